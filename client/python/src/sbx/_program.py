"""The sbx binary, which starts a local worker and reads the files that only it can."""

import asyncio
import contextlib
import logging
import os
import shutil
from collections.abc import Mapping, Sequence

from sbx._errors import Error

log = logging.getLogger("sbx")


class Program:
    """Runs `sbx local` for one server, in the environment that the client was made in.

    That environment names the worker in the background, so it must not change between calls.
    """

    def __init__(self, server: str, token: str, data_dir: str, flags: Sequence[str]) -> None:
        self._name = os.environ.get("SBX_BIN") or "sbx"
        found = shutil.which(self._name)
        self.path = found and os.path.abspath(found)
        self._flags = list(flags)
        self._env = {**os.environ, "SBX_SERVER": server, "SBX_TOKEN": token}
        self._env["SBX_DATA_DIR"] = data_dir and os.path.abspath(data_dir)

    async def local(self, words: Sequence[str], stdin: bytes = b"") -> bytes:
        """Return what the command prints. Its warnings go to the log."""
        if not self.path:
            raise Error(
                f"this needs the program sbx, and {self._name!r} was not found",
                "put it on PATH or name it in SBX_BIN; a server that SBX_TOKEN names needs it only to read files",
            )
        pipe = asyncio.subprocess.PIPE
        child = await asyncio.create_subprocess_exec(
            self.path, "local", *words, *self._flags, env=self._env, stdin=pipe, stdout=pipe, stderr=pipe
        )
        try:
            stdout, stderr = await child.communicate(stdin)
        finally:
            if child.returncode is None:
                with contextlib.suppress(ProcessLookupError):
                    child.terminate()
        notes, _, failure = ("\n" + stderr.decode(errors="replace")).partition("\nerror: ")
        for line in notes.splitlines():
            if line.startswith("warning: "):
                log.warning("%s", line.removeprefix("warning: "))
        if child.returncode:
            message, _, hint = failure.strip().partition("\nhint: ")
            raise Error(message or f"sbx ended with the code {child.returncode}: {notes.strip()}", hint)
        return stdout


def spelled(flags: Mapping[str, str | int | os.PathLike[str] | None]) -> list[str]:
    """Return the flags that have a value, each as one word."""
    return [
        f"--{name}={os.path.abspath(value) if isinstance(value, os.PathLike) else value}"
        for name, value in flags.items()
        if value is not None
    ]
