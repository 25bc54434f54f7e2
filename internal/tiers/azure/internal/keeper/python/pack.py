"""Sends files to the worker. An entry is one message, and more follow for a file that is long."""

from __future__ import annotations

import contextlib
import errno
import os
import stat

import wire
from layout import Layout, outermost
from mux import CHUNK
from system import NOBODY
from walk import CHANGED, walk

KINDS = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
DEEPEST_COPY, DEEPEST_SAVED = 256, 520
MOST_WITH_A_LISTING = 1 << 20  # bytes of small files, which then need no call of their own
READ = os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY


def describe(name: str, info: os.stat_result) -> wire.Message:
    kind = KINDS.get(stat.S_IFMT(info.st_mode), "special")
    size = info.st_size if kind == "file" else 0
    when = max(min(info.st_mtime_ns, 1 << 62), 0)
    return {"name": wire.field(name), "kind": kind, "mode": stat.S_IMODE(info.st_mode), "size": size, "time": when}


def send_content(worker: wire.Channel, name: str, fd: int, info: os.stat_result) -> None:
    """Sends less than the entry says if the file has shrunk."""
    message, left = describe(name, info), info.st_size
    while True:
        data = os.read(fd, min(left, CHUNK))
        left = left - len(data) if data else 0
        worker.send(message | {"more": left > 0}, data)
        if not left:
            return
        message = {}


def send_entry(worker: wire.Channel, name: str, folder: int, base: str, info: os.stat_result) -> bool:
    """Sends an entry of a walk, unless it is special or has become something else."""
    with contextlib.ExitStack() as stack:
        try:
            if stat.S_ISLNK(info.st_mode):
                target = os.readlink(base, dir_fd=folder)
            elif stat.S_ISREG(info.st_mode):
                stack.callback(os.close, fd := os.open(base, READ | os.O_NOFOLLOW, dir_fd=folder))
        except OSError as cause:
            if cause.errno in (*CHANGED, errno.EINVAL, errno.EAGAIN):
                return False
            raise wire.error(cause.errno or errno.EIO, name) from cause
        if stat.S_ISDIR(info.st_mode):
            worker.send(describe(name, info))
        elif stat.S_ISLNK(info.st_mode):
            worker.send(describe(name, info) | {"target": wire.field(target)})
        elif stat.S_ISREG(info.st_mode) and os.path.samestat(info, now := os.fstat(fd)):
            send_content(worker, name, fd, now)
        else:
            return False
    return True


def send_top(worker: wire.Channel, path: str) -> bool:
    """Sends what a path leads to as ".", and returns whether that is a folder."""
    fd = os.open(path, READ)
    info = os.fstat(fd)
    if stat.S_ISDIR(info.st_mode):
        worker.send(describe(".", info))
    elif stat.S_ISREG(info.st_mode):
        send_content(worker, ".", fd, info)
    else:
        raise wire.error(errno.EINVAL, path)
    return stat.S_ISDIR(info.st_mode)


def get(worker: wire.Channel, request: wire.Message, layout: Layout) -> None:
    path = os.path.join(layout.workspace, wire.text(request["path"]))
    if send_top(worker, path):
        for folder, way, info in walk(path + "/.", DEEPEST_COPY):
            send_entry(worker, "/".join(way), folder, way[-1], info)


def look(worker: wire.Channel, request: wire.Message, layout: Layout) -> None:
    parent, base = os.path.split(wire.text(request["path"]))
    path = os.path.join(layout.inside(parent), base)
    info = os.lstat(path)
    worker.send(describe(base, info) | {"target": wire.field(os.readlink(path) if stat.S_ISLNK(info.st_mode) else "")})


def view(worker: wire.Channel, request: wire.Message, layout: Layout) -> None:
    """Sends a file, or a folder and its listing."""
    path, room = layout.inside(wire.text(request["path"])), MOST_WITH_A_LISTING
    if not send_top(worker, path):
        return
    for name in sorted(os.listdir(path)):
        try:
            info = os.lstat(f"{path}/{name}")
        except FileNotFoundError:
            continue
        content = b""
        if stat.S_ISREG(info.st_mode) and info.st_size <= min(room, CHUNK):
            with contextlib.suppress(OSError), open(os.open(f"{path}/{name}", READ | os.O_NOFOLLOW), "rb") as file:
                content = file.read(info.st_size) or b""
        room -= len(content)
        worker.send(describe(name, info), content)


def save(worker: wire.Channel, request: wire.Message) -> None:
    """Sends what the job owns in some folders, by absolute names."""
    first_names: dict[tuple[int, int], str] = {}
    for top in outermost(request["folders"]):
        for folder, way, info in walk(top, DEEPEST_SAVED):
            name, inode = "/".join([top, *way]), (info.st_dev, info.st_ino)
            linked = stat.S_ISREG(info.st_mode) and info.st_nlink > 1
            if info.st_uid != NOBODY:
                continue
            if linked and inode in first_names:
                worker.send(
                    describe(name, info) | {"kind": "hard", "size": 0, "target": wire.field(first_names[inode])}
                )
            elif send_entry(worker, name, folder, way[-1], info) and linked:
                first_names[inode] = name
