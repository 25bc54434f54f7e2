"""What the keeper asks of the kernel."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import gc
import os
import signal
from collections.abc import Callable, Coroutine, Iterator

FOLDER = "/.sbx"
SOCKET = f"{FOLDER}/socket"
NOBODY = 65534  # the job's user and group
STRANGER = 65533  # owns nothing

PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

libc = ctypes.CDLL(None, use_errno=True)


def turn_on(option: int) -> None:
    if libc.prctl(option, *map(ctypes.c_ulong, (1, 0, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), "prctl")


def set_oom_score(score: int) -> None:
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write(str(score))


def fork(work: Callable[[], object], *kept: int) -> int:
    """Runs work in a child that has only some descriptors, and returns its id."""
    if pid := os.fork():
        return pid
    try:
        gc.disable()  # or the parent's garbage would close descriptors that are reused by then
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for fd in map(int, os.listdir("/proc/self/fd")):
            if fd > 2 and fd not in kept:
                with contextlib.suppress(OSError):
                    os.close(fd)
        work()
    finally:
        os._exit(0)


@contextlib.contextmanager
def jobs_rights() -> Iterator[None]:
    """Gives up root's rights for a while. The real id stays, so the job can send no signal."""
    os.setegid(NOBODY)
    os.seteuid(NOBODY)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        turn_on(PR_SET_DUMPABLE)  # as it was, or /proc could hide its children from it


def kill_the_user() -> None:
    """Has the kernel kill all of the job's processes in one step, which no fork outruns."""

    def kill() -> None:
        os.setresuid(STRANGER, NOBODY, STRANGER)  # it may signal the job, and the job may not signal it
        os.kill(-1, signal.SIGKILL)

    with contextlib.suppress(ChildProcessError):  # which comes once it has ended
        os.waitpid(fork(kill), 0)


async def ready(fd: int, unless: asyncio.Future[None], *, to_write: bool = False) -> None:
    """Waits until a descriptor can be read or written, or something else has happened."""
    loop = asyncio.get_running_loop()
    add, remove = (loop.add_writer, loop.remove_writer) if to_write else (loop.add_reader, loop.remove_reader)
    now: asyncio.Future[None] = loop.create_future()
    add(fd, lambda: settle(now))
    try:
        await asyncio.wait([now, unless], return_when=asyncio.FIRST_COMPLETED)
    finally:
        remove(fd)


def settle(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)


running: set[asyncio.Future[None]] = set()


def background(work: Coroutine[None, None, None]) -> None:
    """Runs a task that nothing waits for. The loop itself would let it be collected."""
    task = asyncio.ensure_future(work)
    running.add(task)
    task.add_done_callback(running.discard)
