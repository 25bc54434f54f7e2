"""Runs snippets in a Python guest, with HTTP and tools."""

import builtins
import functools
import io
import os
import random
import sys
import time
import types
from collections.abc import Callable
from typing import Any

import guest_files
from guest_cache import lru_cache
from guest_files import Input, Output, unclosed
from prelude import ask

main = sys.modules["__main__"] = types.ModuleType("__main__")


def http_request(method: str, url: str, body: str | None = None, headers: dict[str, str] | None = None) -> Any:
    return ask("http", method=method, url=url if "://" in url else "https://" + url, body=body, headers=headers or {})


def http_get(url: str, headers: dict[str, str] | None = None) -> Any:
    return http_request("GET", url, None, headers)


def http_post(
    url: str, body: str = "", content_type: str = "application/json", headers: dict[str, str] | None = None
) -> Any:
    return http_request("POST", url, body, {"Content-Type": content_type, **(headers or {})})


def call_tool(name: str, /, *values: Any, **named: Any) -> Any:
    if values and named:
        raise TypeError("give a tool its arguments all by position, or all by name")
    return ask("tool", name=name, arguments=values[0] if len(values) == 1 else list(values) or named)


def tool(name: str) -> Callable[..., Any]:
    return lambda *values, **named: call_tool(name, *values, **named)


def install() -> None:
    guest_files.install()
    vars(builtins).update(call_tool=call_tool, http_get=http_get, http_post=http_post, http_request=http_request)
    # The guest's monotonic clock stands still, and its sleep ends it.
    vars(time).update(monotonic=time.time, perf_counter=time.time, monotonic_ns=time.time_ns)
    vars(time).update(perf_counter_ns=time.time_ns, sleep=lambda seconds: ask("sleep", seconds=seconds))
    for older in ("_sha256", "_sha512"):  # the names that hashlib uses before 3.12
        sys.modules[older] = __import__("_sha2")
    functools.lru_cache, functools.cache = lru_cache, lru_cache(None)
    random.seed(ask("seed"))


def describe(error: BaseException) -> str:
    lines, step = ["Traceback (most recent call last):"], error.__traceback__
    while step:
        code = step.tb_frame.f_code
        if not code.co_filename.startswith((os.path.dirname(__file__), "<frozen")) and code.co_name != "ask":
            lines.append(f'  File "{code.co_filename}", line {step.tb_lineno}, in {code.co_name}')
        step = step.tb_next
    try:
        last = f"{type(error).__name__}: {error}".removesuffix(": ")
    except Exception:
        last = type(error).__name__
    return "\n".join([lines[0], *lines[1:][-20:], last, ""])


def run() -> None:
    begun = ask("begin")
    os.environ.clear()
    os.environ.update(begun["env"])
    for name in begun["tools"]:
        vars(builtins).setdefault(name, tool(name))
    sys.stdin = io.TextIOWrapper(io.BufferedReader(Input()), "utf-8")
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(Output(1)), "utf-8", line_buffering=True)
    sys.stderr = io.TextIOWrapper(io.BufferedWriter(Output(2)), "utf-8", "backslashreplace", line_buffering=True)
    vars(sys).update(__stdin__=sys.stdin, __stdout__=sys.stdout, __stderr__=sys.stderr, argv=["-c"])
    streams, code, last_words = [sys.stdout, sys.stderr], 0, ""
    try:
        exec(compile(begun["code"], "<string>", "exec"), vars(main))
    except SystemExit as end:
        if isinstance(end.code, int):
            code = end.code
        elif end.code is not None:
            code, last_words = 1, f"{end.code}\n"
    except BaseException as error:
        code, last_words = 1, describe(error)
    for file in [*unclosed, sys.stdout, sys.stderr, *streams]:
        try:
            file.flush()
        except OSError as error:
            unclosed.discard(file)
            last_words += describe(error)
        except Exception:  # it is closed, or no file
            pass
    ask("print", stream=2, text=last_words)
    ask("exit", code=code)
