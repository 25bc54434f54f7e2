"""Runs once in a Python guest, and gives snippets streams, files, HTTP and tools through the bridge.

The guest's own versions end it on a write of 16 KiB or on a sleep, and keep all output until the end.
It can import only the modules that its image has loaded.
"""

import builtins
import errno
import io
import json
import os
import random
import sys
import time
import types
import weakref
from collections.abc import Callable
from typing import Any

PART = 7000  # characters, each of which may double when the part is sent as JSON
door: Callable[..., dict[str, Any]] = globals()["call_tool"]
unclosed: "weakref.WeakSet[Any]" = weakref.WeakSet()
main = sys.modules["__main__"] = types.ModuleType("__main__")


def ask(op: str, **arguments: Any) -> Any:
    request = json.dumps({"op": op, **arguments})
    for at in range(0, len(request), PART):
        reply = door("sbx", part=request[at : at + PART], last=at + PART >= len(request))
    parts = [reply["part"]]
    while reply["more"]:
        reply = door("sbx")
        parts.append(reply["part"])
    answer = json.loads("".join(parts))
    if answer.get("errno"):
        raise OSError(getattr(errno, answer["errno"], errno.EIO), answer["error"], arguments.get("path"))
    if "error" in answer:
        raise (OSError if "errno" in answer else RuntimeError)(answer["error"])
    return answer["value"]


class Output(io.RawIOBase):
    def __init__(self, stream: int) -> None:
        self.stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        part = bytes(memoryview(data)[: 64 << 10])
        ask("print", stream=self.stream, data=part.hex())
        return len(part)


class Input(io.RawIOBase):
    rest = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.rest = self.rest or bytes.fromhex(ask("input"))
        count = min(len(buffer), len(self.rest))
        buffer[:count], self.rest = self.rest[:count], self.rest[count:]
        return count


class File(io.RawIOBase):
    """The bridge opens the file anew for each read or write."""

    def __init__(self, name: str, mode: str) -> None:
        kinds = [letter for letter in mode if letter in "rwax"]
        if len(kinds) != 1 or set(mode) - set("rwaxbt+"):
            raise ValueError(f"invalid mode: {mode!r}")
        self.name, self.mode, self.at = name, mode, 0
        ask("open", path=name, mode=kinds[0], write=self.writable())
        if "a" in mode:
            self.seek(0, os.SEEK_END)

    def readable(self) -> bool:
        return "r" in self.mode or "+" in self.mode

    def writable(self) -> bool:
        return "r" not in self.mode or "+" in self.mode

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.at = offset + (os.stat(self.name).st_size if whence == os.SEEK_END else self.at if whence else 0)
        return self.at

    def truncate(self, size: int | None = None) -> int:
        size = self.at if size is None else size
        ask("truncate", path=self.name, size=size)
        return size

    def readinto(self, buffer: Any) -> int:
        data = bytes.fromhex(ask("read", path=self.name, at=self.at, most=len(buffer)))
        buffer[: len(data)] = data
        self.at += len(data)
        return len(data)

    def write(self, data: Any) -> int:
        part = bytes(memoryview(data)[: 256 << 10])
        self.at = ask("write", path=self.name, at=None if "a" in self.mode else self.at, data=part.hex())
        return len(part)


def open_file(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> Any:
    raw = File(os.fsdecode(file), mode)
    kind: Any = io.BufferedRandom if "+" in mode else io.BufferedWriter if raw.writable() else io.BufferedReader
    opened = kind(raw, 64 << 10)
    if "b" not in mode:
        opened = io.TextIOWrapper(opened, encoding or "utf-8", errors, newline, line_buffering=buffering == 1)
    unclosed.add(opened)
    return opened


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


def on_path(op: str) -> Callable[..., Any]:
    return lambda path=".", *_, **__: ask(op, path=os.fsdecode(path))


def install() -> None:
    def stat(path: Any, **_: Any) -> os.stat_result:
        return os.stat_result(ask("stat", path=os.fsdecode(path)))

    def rename(path: Any, to: Any) -> None:
        ask("rename", path=os.fsdecode(path), to=os.fsdecode(to))

    vars(builtins).update(open=open_file, call_tool=call_tool)
    vars(builtins).update(http_get=http_get, http_post=http_post, http_request=http_request)
    vars(io).update(open=open_file)
    vars(time).update(sleep=lambda seconds: ask("sleep", seconds=seconds))
    vars(os).update({op: on_path(op) for op in ("listdir", "mkdir", "rmdir", "remove")}, unlink=on_path("remove"))
    vars(os).update(stat=stat, lstat=stat, rename=rename, replace=rename, getcwd=lambda: "/workspace")


def describe(error: BaseException) -> str:
    lines, step = ["Traceback (most recent call last):"], error.__traceback__
    while step:
        if step.tb_frame.f_globals is not globals():
            code = step.tb_frame.f_code
            lines.append(f'  File "{code.co_filename}", line {step.tb_lineno}, in {code.co_name}')
        step = step.tb_next
    last = f"{type(error).__name__}: {error}".removesuffix(": ")
    return "\n".join([lines[0], *lines[1:][-20:], last, ""])


def _sbx_run() -> None:
    begun = ask("begin")
    random.seed(begun["seed"])
    os.environ.clear()
    os.environ.update(begun["env"])
    for name in begun["tools"]:
        vars(builtins).setdefault(name, tool(name))
    sys.stdin = io.TextIOWrapper(io.BufferedReader(Input()), "utf-8")
    sys.stdout = io.TextIOWrapper(io.BufferedWriter(Output(1)), "utf-8", line_buffering=True)
    sys.stderr = io.TextIOWrapper(io.BufferedWriter(Output(2)), "utf-8", "backslashreplace", line_buffering=True)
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
    for file in [*unclosed, *streams]:
        try:
            file.flush()
        except ValueError:  # it is closed
            pass
        except OSError as error:
            code, last_words = code or 1, last_words + describe(error)
    ask("print", stream=2, text=last_words)
    ask("exit", code=code)


install()
