"""Measures the space that the job's files take."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator

from procs import deleted_files
from system import NOBODY
from walk import walk

SMALLEST = 4096  # so that a limit on bytes also limits inodes
DEEPEST = 2048
STRIDE = 200  # entries between two turns of everything else


async def measure(folders: list[str], pids: list[int], limit: int) -> int:
    """Stops counting once it is past the limit. What cannot be walked counts as that."""

    def entries() -> Iterator[os.stat_result | None]:
        for folder in folders:
            yield from (info for _, _, info in walk(folder, DEEPEST))
        for pid in pids:
            yield from deleted_files(pid)

    total = 0
    counted: set[tuple[int, int]] = set()
    try:
        for turn, info in enumerate(entries(), 1):
            if turn % STRIDE == 0:
                await asyncio.sleep(0)
            if not info or info.st_uid != NOBODY:
                continue
            if (info.st_dev, info.st_ino) not in counted:
                total += max(info.st_blocks * 512, SMALLEST)
            elif info.st_nlink:
                total += SMALLEST
            if info.st_nlink != 1:
                counted.add((info.st_dev, info.st_ino))
            if total > limit:
                break
    except OSError:
        return limit + 1
    return total
