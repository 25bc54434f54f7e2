"""Walks folders that the job may be changing, and follows no link in them."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator

import wire

# What a path gives that was something else a moment ago.
CHANGED = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENXIO)


def walk(top: str, deepest: int) -> Iterator[tuple[int, list[str], os.stat_result]]:
    """Yields each entry beneath top, folders first: the folder that has it, the names on the way, and what it is."""
    folders: list[tuple[int, list[str]]] = []  # those that are open, with the names still to come
    way: list[str] = []

    def enter(name: str, parent: int | None) -> bool:
        if len(folders) > deepest:
            raise wire.error(errno.ENAMETOOLONG, name)
        try:
            fd = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)
        except OSError as cause:
            if cause.errno in CHANGED:
                return False
            raise
        folders.append((fd, []))
        folders[-1][1].extend(sorted(os.listdir(fd), reverse=True))
        return True

    try:
        enter(top, None)
        while folders:
            fd, names = folders[-1]
            if not names:
                os.close(folders.pop()[0])
                continue
            way[len(folders) - 1 :] = [names.pop()]
            try:
                info = os.lstat(way[-1], dir_fd=fd)
            except FileNotFoundError:
                continue
            yield fd, way, info
            if stat.S_ISDIR(info.st_mode):
                enter(way[-1], fd)
    finally:
        for fd, _ in folders:
            os.close(fd)
