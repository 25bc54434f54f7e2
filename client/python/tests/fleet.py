"""Servers and workers for the tests, each a process of the real program."""

import contextlib
import os
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

PROGRAM = os.path.abspath(shutil.which(os.environ.get("SBX_BIN") or "sbx") or "sbx")
SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
PATIENCE = 150  # bounds a wait for what must happen; no measure of speed


def until(done):
    deadline = time.monotonic() + PATIENCE
    while not done():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)


class Fleet(contextlib.ExitStack):
    """A server with no worker of its own, at an address of loopback that nothing else uses."""

    def __init__(self, *flags: str) -> None:
        super().__init__()
        self.address = "127." + ".".join(str(random.randint(1, 250)) for _ in range(3)) + ":7420"
        self._flags = flags

    def __enter__(self) -> "Fleet":
        self._root = Path(self.enter_context(tempfile.TemporaryDirectory()))
        self.data_dir = self._root / "server"
        (self._root / "tools").mkdir()
        (self._root / "tools/python").symlink_to(shutil.which("python3", path=SYSTEM_PATH))
        try:
            self.serve()
        except BaseException:
            self.close()
            raise
        return self

    def serve(self) -> None:
        self.server = self._start("server", "msg=serving", "serve", "--listen", self.address, "--slots=0", *self._flags)

    def join(self) -> None:
        self.worker = self._start(
            "worker", "taking jobs", "worker", "--join", self.token("worker"), "--label=site=test"
        )
        until(lambda: self.run("workers", "--json"))

    def token(self, *words: str) -> str:
        return self.run("token", *words).strip()

    def run(self, *words: str) -> str:
        """Run a command as the operator."""
        return subprocess.check_output([PROGRAM, *words], env=self._env("server"), text=True, timeout=PATIENCE)

    def _env(self, name: str) -> dict[str, str]:
        path = f"{self._root}/tools:{SYSTEM_PATH}"
        return {"PATH": path, "HOME": os.environ["HOME"], "SBX_DATA_DIR": str(self._root / name)}

    def _start(self, name: str, ready: str, *words: str) -> subprocess.Popen:
        log = self._root / f"{name}.log"
        with log.open("w") as stderr:
            child = subprocess.Popen([PROGRAM, *words], env=self._env(name), stdin=subprocess.DEVNULL, stderr=stderr)
        self.callback(child.wait, PATIENCE)
        self.callback(child.terminate)
        until(lambda: child.poll() is not None or ready in log.read_text())
        assert child.poll() is None, log.read_text()
        return child
