"""What a guest may ask of its host. No request is trusted.

This process is in a sandbox too, whose network leads only to the worker's gateway.
"""

import base64
import errno
import itertools
import json
import os
import stat
import sysconfig
import time
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]

WORKSPACE = "/workspace"
GUEST_MODULES = ("guest_run", "guest_files", "guest_cache")
LARGEST_BODY = 16 << 20
LARGEST_READ = 256 << 10
OUTPUT_PART = 64 << 10
OPEN_FLAGS = {"r": 0, "w": os.O_CREAT | os.O_TRUNC, "a": os.O_CREAT | os.O_APPEND, "x": os.O_CREAT | os.O_EXCL}


class Services:
    """Each method whose name starts with on_ serves the request of that name. Bytes pass as hex."""

    def __init__(self, tell: Callable[[Message], None], hear: Callable[[], Message]) -> None:
        self._tell, self._hear = tell, hear
        self._files: dict[int, int] = {}  # descriptors, by handles that are never used twice
        self._handles = itertools.count()
        self.expect({"snippet": "", "env": [], "tools": []})

    def expect(self, order: Message) -> None:
        self._order = order
        self._env: dict[str, str] = dict(entry.split("=", 1) for entry in order["env"])
        self.exit_code: int | None = None

    def close_files(self) -> None:
        for handle in list(self._files):
            self.on_close(handle)

    def answer(self, request: str) -> Message:
        try:
            arguments = json.loads(request)
            return {"value": getattr(self, "on_" + arguments.pop("op"))(**arguments)}
        except OSError as error:
            return {"error": error.strerror or str(error), "errno": errno.errorcode.get(error.errno or 0, "")}
        except Exception as error:
            return {"error": str(error) or type(error).__name__}

    def on_seed(self) -> str:
        """Every guest starts from one image, random state included."""
        return os.urandom(16).hex()

    def on_begin(self) -> Message:
        return {"code": self._order["snippet"], "env": self._env, "tools": self._order["tools"]}

    def on_exit(self, code: int) -> None:
        self.exit_code = code & 0xFF

    def on_print(self, stream: int, text: str = "", data: str = "") -> None:
        raw = text.encode(errors="replace") + bytes.fromhex(data)
        for at in range(0, len(raw), OUTPUT_PART):
            part = base64.b64encode(raw[at : at + OUTPUT_PART]).decode()
            self._tell({"op": "stderr" if stream == 2 else "stdout", "data": part})

    def on_input(self) -> str:
        self._tell({"op": "input"})
        return base64.b64decode(self._hear().get("data", "")).hex()

    def on_sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def _path(self, name: str, write: bool) -> str:
        """/input and /output are both the workspace, and the first cannot be written."""
        top, _, rest = os.path.normpath(os.path.join(WORKSPACE, name)).lstrip("/").partition("/")
        found = os.path.realpath(os.path.join(WORKSPACE, rest))
        if top not in ("input", "output", "workspace") or not (found + "/").startswith(WORKSPACE + "/"):
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT))
        if write and top == "input":
            raise OSError(errno.EROFS, os.strerror(errno.EROFS))
        return os.path.join(WORKSPACE, rest)

    def on_open(self, path: str, mode: str, read: bool, write: bool) -> int:
        flags = OPEN_FLAGS[mode] | (os.O_RDWR if read and write else os.O_WRONLY if write else os.O_RDONLY)
        descriptor = os.open(self._path(path, write or mode != "r"), flags, 0o644)
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        handle = next(self._handles)
        self._files[handle] = descriptor
        return handle

    def _descriptor(self, handle: int) -> int:
        if handle not in self._files:
            raise OSError(errno.EBADF, os.strerror(errno.EBADF))
        return self._files[handle]

    def on_close(self, handle: int) -> None:
        if handle in self._files:
            os.close(self._files.pop(handle))

    def on_read(self, handle: int, most: int) -> str:
        return os.read(self._descriptor(handle), max(0, min(most, LARGEST_READ))).hex()

    def on_write(self, handle: int, data: str) -> int:
        return os.write(self._descriptor(handle), bytes.fromhex(data))

    def on_seek(self, handle: int, offset: int, whence: int) -> int:
        return os.lseek(self._descriptor(handle), offset, whence)

    def on_truncate(self, handle: int, size: int) -> None:
        os.ftruncate(self._descriptor(handle), size)

    def on_module(self, name: str) -> Message | None:
        """Finds source in the workspace, or else in this Python's standard library."""
        if not all(part.isidentifier() for part in name.split(".")):
            return None
        for folder in (
            [os.path.dirname(__file__)] if name in GUEST_MODULES else [WORKSPACE, sysconfig.get_path("stdlib")]
        ):
            for end in ("/__init__.py", ".py"):
                path = folder + "/" + name.replace(".", "/") + end
                if os.path.isfile(path):
                    with open(self._path(path, False) if folder == WORKSPACE else path, "rb") as file:
                        source = file.read(LARGEST_BODY).decode("latin-1")
                    return {"path": path, "package": end != ".py", "source": source}
        return None

    def on_stat(self, path: str) -> list[float]:
        return list(os.stat(self._path(path, False)))

    def on_listdir(self, path: str) -> list[str]:
        return sorted(os.listdir(self._path(path, False)))

    def on_mkdir(self, path: str) -> None:
        os.mkdir(self._path(path, True), 0o755)

    def on_rmdir(self, path: str) -> None:
        os.rmdir(self._path(path, True))

    def on_remove(self, path: str) -> None:
        os.remove(self._path(path, True))

    def on_rename(self, path: str, to: str) -> None:
        os.rename(self._path(path, True), self._path(to, True))

    def on_http(self, method: str, url: str, headers: dict[str, str], body: str | None) -> Message:
        """Follows no redirect, and knows no scheme but http and https."""
        import ssl  # slow to load, and most snippets do without
        import urllib.parse
        import urllib.request

        host = urllib.parse.urlsplit(url).hostname or ""
        proxy = self._env.get("HTTPS_PROXY", "") if host not in self._env.get("NO_PROXY", "").split(",") else ""
        opener = urllib.request.OpenerDirector()
        opener.add_handler(urllib.request.ProxyHandler({"http": proxy, "https": proxy} if proxy else {}))
        opener.add_handler(urllib.request.UnknownHandler())
        opener.add_handler(urllib.request.HTTPHandler())
        if url.lower().startswith("https:"):
            trust = ssl.create_default_context(cafile=self._env.get("SSL_CERT_FILE"))
            opener.add_handler(urllib.request.HTTPSHandler(context=trust))
        request = urllib.request.Request(url, None if body is None else body.encode(), headers, method=method)
        with opener.open(request) as response:
            content = response.read(LARGEST_BODY + 1)
            if len(content) > LARGEST_BODY:
                raise OSError(f"the response is larger than {LARGEST_BODY >> 20} MiB")
            if response.length:
                raise OSError("the response was cut short")
        seen = {name.lower(): value for name, value in response.headers.items()}
        return {"status": response.status, "headers": seen, "body": content.decode(errors="replace")}

    def on_tool(self, name: str, arguments: Any) -> Any:
        import urllib.parse

        url = self._env["SBX_TOOLS_URL"] + "/" + urllib.parse.quote(name, safe="")
        response = self.on_http("POST", url, {"Content-Type": "application/json"}, json.dumps(arguments))
        result = json.loads(response["body"])
        if response["status"] != 200:
            raise RuntimeError(f"Tool '{name}' failed: {result['error']}")
        return result
