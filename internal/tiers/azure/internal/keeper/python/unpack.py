"""Makes the files that the worker sends. The worker has checked their names."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import stat
from collections.abc import Iterator

import wire
from disk import SMALLEST
from layout import Layout, within

WRITE = os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY


class Entry:
    def __init__(self, worker: wire.Channel) -> None:
        self.worker = worker
        self.head, self.first = worker.receive()
        self.kind: str = self.head["kind"]
        self.mode: int = self.head.get("mode", 0)
        self.name, self.target = wire.text(self.head.get("name")), wire.text(self.head.get("target"))

    def fill(self, fd: int) -> None:
        with open(fd, "wb") as file:
            file.write(self.first)
            message = self.head
            while message.get("more"):
                message, data = self.worker.receive()
                file.write(data)

    def replace(self, path: str) -> None:
        """Makes a file or link in the place of what is there. Writing through would follow a link."""
        with contextlib.suppress(FileNotFoundError):
            if stat.S_ISDIR(os.lstat(path).st_mode):
                os.rmdir(path)
            else:
                os.unlink(path)
        if self.kind == "link":
            os.symlink(self.target, path)
        elif self.kind == "hard":
            os.link(self.target, path, follow_symlinks=False)
        else:
            self.fill(os.open(path, WRITE | os.O_EXCL, self.mode & 0o777))

    def date(self, path: str) -> None:
        if self.kind != "link":
            os.chmod(path, self.mode)
        os.utime(path, ns=(self.head["time"],) * 2, follow_symlinks=False)


def entries(worker: wire.Channel) -> Iterator[Entry]:
    while (entry := Entry(worker)).kind != "end":
        yield entry


def make_folders(path: str, mode: int = 0o755) -> None:
    try:
        os.makedirs(path, mode, exist_ok=True)
    except FileExistsError:
        raise wire.error(errno.ENOTDIR, path) from None
    except RecursionError:
        raise wire.error(errno.ENAMETOOLONG, path) from None


def write(worker: wire.Channel, _: wire.Message, layout: Layout) -> None:
    for entry in entries(worker):
        parent, base = (entry.name, "") if entry.kind == "folder" else os.path.split(entry.name)
        make_folders(parent := layout.inside(parent))
        if base:
            entry.replace(f"{parent}/{base}")


def restore(worker: wire.Channel, _request: wire.Message, _layout: Layout) -> None:
    """Makes entries with absolute names, and none through a link. No process of the job's is there yet."""
    folders: list[Entry] = []
    for entry in entries(worker):
        if entry.kind == "emptied":
            empty(entry.name)
            folders = [folder for folder in folders if not within(entry.name, folder.name)]
            continue
        parents = [entry.name if entry.kind == "folder" else os.path.dirname(entry.name)]
        if entry.kind == "hard":
            parents.append(entry.target)
        if any(os.path.realpath(path) != path for path in parents):
            raise wire.error(errno.ELOOP, entry.name)
        make_folders(parents[0])
        if entry.kind == "folder":
            folders.append(entry)
        else:
            entry.replace(entry.name)
            entry.date(entry.name)
    for entry in sorted(folders, key=lambda entry: entry.name, reverse=True):  # a locked one after what it holds
        if os.path.realpath(entry.name) == entry.name and os.lstat(entry.name).st_uid == os.geteuid():
            entry.date(entry.name)


def empty(folder: str) -> None:
    for child in list(os.scandir(folder)):
        if child.stat(follow_symlinks=False).st_uid != os.geteuid():
            continue
        if child.is_dir(follow_symlinks=False):
            shutil.rmtree(child)
        else:
            os.unlink(child)


def put(worker: wire.Channel, request: wire.Message, layout: Layout) -> None:
    top, room = os.path.join(layout.workspace, wire.text(request["path"])), request["room"]
    if (name := wire.text(request["name"])) and (top.endswith("/") or os.path.isdir(top)):
        top = os.path.join(top, name)
    for entry in entries(worker):
        path, size = top if entry.name == "." else os.path.join(top, entry.name), entry.head["size"]
        with contextlib.suppress(OSError):
            if entry.kind == "file" and stat.S_ISREG((old := os.lstat(path)).st_mode):
                room += min(old.st_blocks * 512, size)
        if (room := room - max(size, SMALLEST)) < 0:
            raise wire.error(errno.EDQUOT, path)
        make_folders(os.path.dirname(path.rstrip("/")) or "/")
        if entry.kind == "folder":
            make_folders(path, entry.mode & 0o777 | 0o700)
        elif entry.kind == "link":
            entry.replace(path)
        else:
            write_through(entry, path)


def write_through(entry: Entry, path: str) -> None:
    try:
        fd = os.open(path, WRITE | os.O_TRUNC, entry.mode & 0o777)
    except PermissionError:
        if entry.name == ".":
            raise
        entry.replace(path)  # as cp -f does, or no repository could be copied twice
        return
    had = os.fstat(fd).st_mode
    if not stat.S_ISREG(had):
        raise wire.error(errno.EINVAL, path)
    if entry.mode & ~had & 0o100:
        with contextlib.suppress(PermissionError):
            os.fchmod(fd, had & 0o777 | entry.mode & 0o111)
    entry.fill(fd)
