"""A persistent sandbox: its commands, files and checkpoints."""

import asyncio
import base64
import contextlib
import io
import os
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import aiohttp

from sbx import _archive
from sbx._errors import GONE, Error, RequestInterruptedError, TooLargeError, error_of
from sbx._http import BrokenError, Request, Transport, as_json, lines, segment
from sbx._loop import uncancelled
from sbx._program import log
from sbx._records import Checkpoint, ExecResult, SandboxInfo, decode

StrPath = str | os.PathLike[str]

LIVE = ("created", "running", "stopped")
_CHUNK = 1 << 18
_INQUEST_SECONDS = 20


class AsyncSandbox:
    """A handle on a persistent sandbox. The end of `async with` destroys the sandbox.

    Calls may overlap. A relative path starts at the working folder. `user` is a name, a
    number or `USER:GROUP`, and needs the permission `exec_as_root` or a sandbox of root's.
    Get one from `AsyncClient.create` or `AsyncClient.sandbox`: the constructor is not for users.
    """

    id: str

    def __init__(self, transport: Transport, id: str, output_limit: int | None = None) -> None:
        self.id = id
        self._transport = transport
        self._path = "/sandboxes" + segment(id)
        self._output_limit = output_limit

    def __repr__(self) -> str:
        return f"<sbx.AsyncSandbox {self.id}>"

    async def __aenter__(self) -> "AsyncSandbox":
        return self

    async def __aexit__(self, *_: object) -> None:
        with contextlib.suppress(*GONE):
            await uncancelled(self.destroy())

    async def inspect(self) -> SandboxInfo:
        """Return the sandbox as it stands, also for a while after it has ended."""
        return decode(SandboxInfo, await self._transport.call(Request("GET", self._path)))

    async def destroy(self) -> None:
        """Kill its processes and remove its files. It may be repeated."""
        await self._transport.call(Request("DELETE", self._path))

    async def exec(
        self,
        command: str | Sequence[str],
        *,
        language: str | None = None,
        stdin: str | bytes = b"",
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        user: str | None = None,
        timeout: float | None = None,
        max_output_bytes: int | None = None,
    ) -> ExecResult:
        """Run a command, at most once. Cancelling the call kills it, with all that it started.

        A list is a program and its arguments. A string is text for `sh -c` or, with
        `language`, a snippet. A command that fails, times out, is killed or is denied has a
        result that says so. `timeout`, in seconds, and `max_output_bytes`, for each stream,
        replace the capability's.
        """
        for name, limit in (("timeout", timeout), ("max_output_bytes", max_output_bytes)):
            if limit is not None and not limit > 0:  # the API would read 0 as the default
                raise Error(f"{name} is {limit}, and must be above 0", "leave it out for the capability's")
        what: dict[str, Any] = {"code" if language else "shell": command}
        if not isinstance(command, str):
            what = {"command": list(command)}
        head = as_json(
            {
                **what,
                "language": language,
                "cwd": cwd,
                "env": None if env is None else dict(env),
                "user": user,
                "timeout_seconds": None if timeout is None else min(timeout, 1e9),
                # Unless the request names a limit, a stream can have none.
                "max_output_bytes": max_output_bytes or await self._capability_output_limit(),
            }
        )
        body = head + b"\n" + _encoded(stdin)
        request = Request("POST", self._path + "/exec", {"stream": "true"}, _chunks(io.BytesIO(body)), len(body), None)
        streams = {"stdout": bytearray(), "stderr": bytearray()}
        async with self._once(request) as response:
            async for line in lines(response):
                if "stream" in line:
                    streams[line["stream"]] += base64.b64decode(line.get("data", ""))
                elif "problem" in line:
                    raise error_of(line["problem"], 500)
                elif "result" in line:
                    for name, data in streams.items():
                        line["result"] |= {name: data.decode(errors="replace"), f"{name}_bytes": bytes(data)}
                    return decode(ExecResult, line["result"])
            raise BrokenError("the answer ended before the command")

    async def _capability_output_limit(self) -> int:
        if self._output_limit is None:
            self._output_limit = output_limit_of(await self.inspect())
        return self._output_limit

    async def read_file(self, path: str, *, user: str | None = None, max_bytes: int | None = None) -> bytes:
        """Return all of a file, or raise `TooLargeError` if it has more than `max_bytes`."""
        content = io.BytesIO()
        await self._get("/file", path, user, max_bytes, content)
        return content.getvalue()

    async def write_file(
        self, path: str, content: str | bytes, *, user: str | None = None, executable: bool = False
    ) -> None:
        """Write a file in place, and make its parents. Text is written as UTF-8."""
        query = {"path": path, "user": user, "executable": "true" if executable else None}
        await self._put("/file", query, io.BytesIO(_encoded(content)))

    async def upload(self, local: StrPath, remote: str, *, user: str | None = None) -> None:
        """Copy a file or folder of this machine. `remote` names the copy, and a folder there is added to."""
        with tempfile.TemporaryFile() as archive:
            await asyncio.to_thread(_archive.pack, Path(local), archive)
            await self._put("/archive", {"path": remote, "user": user}, archive)

    async def download(
        self, remote: str, local: StrPath, *, user: str | None = None, max_bytes: int | None = None
    ) -> None:
        """Copy a file or folder to this machine. `local` names the copy, and a folder there is added to.

        Whatever the sandbox sends, nothing is written outside `local`. A link that could lead
        out of it is left out, with a warning in the log. `max_bytes` bounds the archive.
        """
        with tempfile.TemporaryFile() as archive:
            await self._get("/archive", remote, user, max_bytes, archive)
            if not _archive.is_whole(archive):
                hint = "the user may be unable to read a part of it; sbx cp says which"
                raise await self._explain(f"the copy of {remote} broke off", hint)
            left_out = await asyncio.to_thread(_archive.unpack, archive, Path(local))
        if left_out:
            log.warning("%d links lead out of %s, and were not copied: %.500r", len(left_out), remote, left_out)

    async def save(self, name: str, *, replace: bool = False) -> Checkpoint:
        """Keep its files as a checkpoint. The sandbox runs on."""
        body = as_json({"sandbox_id": self.id, "replace": replace})
        request = Request("PUT", "/checkpoints" + segment(name), body=_chunks(io.BytesIO(body)), silence=None)
        async with self._once(request) as response:
            return decode(Checkpoint, await response.json(content_type=None))

    async def restore(self, name: str) -> None:
        """Kill its processes, and put its files back to a checkpoint."""
        request = Request("POST", self._path + "/restore", body=as_json({"checkpoint": name}), silence=None)
        async with self._once(request) as response:
            await response.read()

    async def _get(self, route: str, path: str, user: str | None, max_bytes: int | None, to: IO[bytes]) -> None:
        request = Request("GET", self._path + route, {"path": path, "user": user}, silence=None)
        async with self._once(request) as response:
            async for chunk in response.content.iter_any():
                if max_bytes is not None and max(to.tell() + len(chunk), response.content_length or 0) > max_bytes:
                    raise TooLargeError(f"{path} has more than {max_bytes} bytes")
                to.write(chunk)

    async def _put(self, route: str, query: Mapping[str, str | None], content: IO[bytes]) -> None:
        size = content.seek(0, os.SEEK_END)
        async with self._once(Request("PUT", self._path + route, query, _chunks(content), size, None)) as response:
            await response.read()

    @contextlib.asynccontextmanager
    async def _once(self, request: Request) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with self._transport.open(request) as response:
                yield response
        except BrokenError as error:
            hint = "the request was not repeated, and may have been carried out in part"
            raise await self._explain(f"the connection to the server broke: {error.message}", hint) from error

    async def _explain(self, message: str, hint: str) -> Error:
        """Return the error for a request that broke off, which may be that its sandbox has ended."""
        with contextlib.suppress(Error, asyncio.TimeoutError):
            now = await asyncio.wait_for(self.inspect(), _INQUEST_SECONDS)
            if now.status not in LIVE:
                problem = {
                    "error": f"sandbox {now.sandbox_id}: {now.status}: {now.message}".removesuffix(": "),
                    "hint": "create another, from a checkpoint if you have one",
                    "code": "sandbox_lost" if now.status == "lost" else "sandbox_ended",
                }
                return error_of(problem, 410)
        return RequestInterruptedError(message, hint, "interrupted")


def output_limit_of(info: SandboxInfo) -> int:
    return int(info.capability["resource_limits"]["max_output_bytes"])


def _encoded(content: str | bytes) -> bytes:
    return content.encode() if isinstance(content, str) else content


async def _chunks(content: IO[bytes]) -> AsyncIterator[bytes]:
    """A body that aiohttp cannot rewind, and so never sends twice."""
    content.seek(0)
    while chunk := content.read(_CHUNK):
        yield chunk
