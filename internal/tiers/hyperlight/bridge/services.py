"""What a guest may ask of its host during one snippet. No request is trusted.

This process is in a sandbox too, whose network leads only to the worker's gateway.
"""

import base64
import errno
import json
import os
import stat
import time
from collections.abc import Callable
from typing import Any

Message = dict[str, Any]

WORKSPACE = "/workspace"
LARGEST_BODY = 16 << 20
LARGEST_READ = 256 << 10
OUTPUT_PART = 64 << 10
OPEN_FLAGS = {"r": 0, "w": os.O_CREAT | os.O_TRUNC, "a": os.O_CREAT, "x": os.O_CREAT | os.O_EXCL}


class Services:
    """Each method whose name starts with on_ serves the request of that name. Bytes pass as hex."""

    def __init__(self, order: Message, tell: Callable[[Message], None], hear: Callable[[], Message]) -> None:
        self._order, self._tell, self._hear = order, tell, hear
        self._env: dict[str, str] = dict(entry.split("=", 1) for entry in order["env"])
        self.exit_code: int | None = None

    def answer(self, request: str) -> Message:
        try:
            arguments = json.loads(request)
            return {"value": getattr(self, "on_" + arguments.pop("op"))(**arguments)}
        except OSError as error:
            return {"error": error.strerror or str(error), "errno": errno.errorcode.get(error.errno or 0, "")}
        except Exception as error:
            return {"error": str(error) or type(error).__name__}

    def on_begin(self) -> Message:
        seed = os.urandom(16).hex()  # every guest starts from one image, random state included
        return {"code": self._order["snippet"], "env": self._env, "tools": self._order["tools"], "seed": seed}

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

    def on_open(self, path: str, mode: str, write: bool) -> None:
        flags = OPEN_FLAGS[mode] | (os.O_WRONLY if write else os.O_RDONLY)
        descriptor = os.open(self._path(path, write or mode != "r"), flags, 0o644)
        is_folder = stat.S_ISDIR(os.fstat(descriptor).st_mode)
        os.close(descriptor)
        if is_folder:
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))

    def on_read(self, path: str, at: int, most: int) -> str:
        with open(self._path(path, False), "rb") as file:
            file.seek(at)
            return file.read(max(0, min(most, LARGEST_READ))).hex()

    def on_write(self, path: str, at: int | None, data: str) -> int:
        """With no place it appends. Returns where the data ends."""
        with open(self._path(path, True), "r+b") as file:
            file.seek(at or 0, os.SEEK_END if at is None else os.SEEK_SET)
            file.write(bytes.fromhex(data))
            return file.tell()

    def on_truncate(self, path: str, size: int) -> None:
        os.truncate(self._path(path, True), size)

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
