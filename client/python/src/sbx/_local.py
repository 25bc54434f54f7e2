"""The server on this machine, as `sbx local` finds or starts it."""

import contextlib
import json
import os
import sys
import weakref
from collections.abc import Iterator

from sbx._errors import Error


class Local:
    """Keeps a worker in the background until it is closed or collected."""

    def __init__(self, printed: bytes) -> None:
        if sys.platform == "win32":
            raise Error("on Windows this package needs a server", "set SBX_TOKEN")
        import fcntl

        found = json.loads(printed)
        self._socket: str = found["socket"]
        self.home: str = found.get("home", "")
        self._held = contextlib.ExitStack()
        weakref.finalize(self, self._held.close)
        if found.get("lock"):
            lock = os.open(found["lock"], os.O_RDONLY)
            self._held.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_SH)

    @contextlib.contextmanager
    def address(self) -> Iterator[str]:
        """Lend a name of the socket that fits in an address, however long its path is."""
        if sys.platform != "linux":
            yield self._socket
            return
        folder, name = os.path.split(self._socket)
        descriptor = os.open(folder, os.O_PATH)
        try:
            yield f"/proc/self/fd/{descriptor}/{name}"
        finally:
            os.close(descriptor)

    def close(self) -> None:
        self._held.close()
