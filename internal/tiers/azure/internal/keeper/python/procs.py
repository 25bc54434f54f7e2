"""Reads the kernel's account of processes."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import stat
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from system import NOBODY, jobs_rights

T = TypeVar("T")
TICK = 1 / os.sysconf("SC_CLK_TCK")
PAGE = os.sysconf("SC_PAGE_SIZE")
PF_FORKNOEXEC, PF_KTHREAD = 0x40, 0x200000


@dataclass
class Process:
    pid: int
    parent: int
    flags: int
    own_cpu: float
    reaped_cpu: float
    threads: int
    mapped: int
    resident: int
    # The time of its children is added to nobody's.
    ignores_children: bool


def read(pid: int) -> Process:
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        fields = file.read(4096).rpartition(b")")[2].split()

    def column(number: int) -> int:  # as proc(5) counts
        return int(fields[number - 3])

    return Process(
        pid=pid,
        parent=column(4),
        flags=column(9),
        own_cpu=(column(14) + column(15)) * TICK,
        reaped_cpu=(column(16) + column(17)) * TICK,
        threads=max(column(20), 1),
        mapped=column(23),
        resident=column(24) * PAGE,
        ignores_children=bool(column(33) >> (signal.SIGCHLD - 1) & 1),
    )


def visible() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


@functools.cache
def proc_hides() -> bool:
    with open("/proc/self/mounts", "rb") as mounts:
        return any(b" /proc " in line and b"hidepid=" in line for line in mounts)


kernel_threads: set[int] = set()


class Census:
    """The processes of one moment."""

    def __init__(self) -> None:
        self.all: dict[int, Process] = {}
        self.children: dict[int, list[Process]] = defaultdict(list)
        kernel_threads.intersection_update(pids := visible())
        self.add(pids - kernel_threads)
        if proc_hides():  # also from a root that lacks the capability to trace
            with jobs_rights():
                self.add(visible() - pids)

    def add(self, pids: set[int]) -> None:
        for pid in sorted(pids):  # parents first, or a child that is reaped meanwhile counts twice
            with contextlib.suppress(OSError, IndexError):
                self.all[pid] = process = read(pid)
                self.children[process.parent].append(process)
                if process.flags & PF_KTHREAD:
                    kernel_threads.add(pid)

    def beneath(self, pid: int) -> list[Process]:
        found = list(self.children[pid])
        for process in found:
            found += self.children[process.pid]
        return found

    def share(self, process: Process) -> int:
        """Returns its memory with the pages that others have too split among them. That is slow."""
        parent = self.all.get(process.parent)
        size = (process.mapped, process.resident)
        if process.flags & PF_FORKNOEXEC and parent and size == (parent.mapped, parent.resident):
            return 0  # as after vfork, it has its parent's
        try:
            return inspect(lambda: proportional_size(process.pid))
        except (ProcessLookupError, FileNotFoundError):
            return 0 if os.path.exists("/proc/self/smaps_rollup") else process.resident
        except OSError:
            return process.resident


def inspect(look: Callable[[], T]) -> T:
    """Looks into one of the job's processes. Root may lack the capability for that."""
    try:
        return look()
    except (PermissionError, FileNotFoundError):
        with jobs_rights():
            return look()


def proportional_size(pid: int) -> int:
    with open(f"/proc/{pid}/smaps_rollup", "rb") as file:
        return sum(int(line.split()[1]) << 10 for line in file if line.startswith(b"Pss:"))


def detached_memory() -> int:
    """Returns the size of the job's System V segments that no process has mapped."""
    with contextlib.suppress(OSError), open("/proc/sysvipc/shm") as file:
        names = file.readline().split()
        rows = (dict(zip(names, line.split())) for line in file)
        return sum(int(row.get("rss", 0)) for row in rows if row["cuid"] == str(NOBODY) and row["nattch"] == "0")
    return 0


def deleted_files(pid: int) -> Iterator[os.stat_result | None]:
    """Yields once for each descriptor of a process: what it is, if that is a file with no name."""
    with contextlib.suppress(OSError):
        for fd in inspect(lambda: os.listdir(f"/proc/{pid}/fd")):
            with contextlib.suppress(OSError):
                info = inspect(functools.partial(os.stat, f"/proc/{pid}/fd/{fd}"))
                yield info if stat.S_ISREG(info.st_mode) and info.st_nlink == 0 else None
