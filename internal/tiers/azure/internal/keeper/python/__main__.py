"""Starts the keeper of a sandbox, unless it runs already. The argument is its lease in seconds."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import resource
import signal
import socket
import sys
import zipfile

from hub import serve
from system import FOLDER, SOCKET, set_oom_score

MOST_FILES = 65536


def detach() -> None:
    """Returns only in a process that outlives the service's call."""
    if os.fork():
        os._exit(0)
    os.setsid()
    null = os.open(os.devnull, os.O_RDWR)
    for fd in range(3):
        os.dup2(null, fd)


def main() -> None:
    if os.geteuid() != 0:
        sys.exit("the service does not run commands as root")
    os.chmod(FOLDER, 0o700)
    os.chdir("/")
    os.umask(0o022)
    os.setgroups([])
    with open(f"{FOLDER}/lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.path.exists(SOCKET):
            return
        with zipfile.ZipFile(sys.argv[0]) as own:
            own.extract("relay.py", FOLDER)
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(SOCKET)
        listener.listen()
    files = min(resource.getrlimit(resource.RLIMIT_NOFILE)[1], MOST_FILES)
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    with contextlib.suppress(OSError):
        os.nice(-10)
    set_oom_score(-1000)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # its children say how they ended by themselves
    detach()
    asyncio.run(serve(listener, float(sys.argv[1])))


main()
