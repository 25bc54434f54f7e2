"""Streams and files for a Python guest, whose own end it on a write of 16 KiB and have no folders."""

import builtins
import errno
import io
import os
import weakref
from collections.abc import Callable
from typing import Any

from prelude import ask

unclosed: "weakref.WeakSet[Any]" = weakref.WeakSet()


class Output(io.RawIOBase):
    def __init__(self, stream: int) -> None:
        self.stream = stream

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        part = bytes(memoryview(data)[: 64 << 10])
        ask("print", stream=self.stream, data=part.hex())
        return len(part)


class Input(io.RawIOBase):
    rest = b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.rest = self.rest or bytes.fromhex(ask("input"))
        count = min(len(buffer), len(self.rest))
        buffer[:count], self.rest = self.rest[:count], self.rest[count:]
        return count


class File(io.RawIOBase):
    handle = -1

    def __init__(self, name: str, mode: str) -> None:
        kinds = [letter for letter in mode if letter in "rwax"]
        if len(kinds) != 1 or set(mode) - set("rwaxbt+"):
            raise ValueError(f"invalid mode: {mode!r}")
        self.name, self.mode = name, mode
        self.handle = ask("open", path=name, mode=kinds[0], read=self.readable(), write=self.writable())
        if "a" in mode:
            self.seek(0, os.SEEK_END)

    def readable(self) -> bool:
        return "r" in self.mode or "+" in self.mode

    def writable(self) -> bool:
        return "r" not in self.mode or "+" in self.mode

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        return int(ask("seek", handle=self.handle, offset=offset, whence=whence))

    def truncate(self, size: int | None = None) -> int:
        size = self.tell() if size is None else size
        ask("truncate", handle=self.handle, size=size)
        return size

    def readinto(self, buffer: Any) -> int:
        data = bytes.fromhex(ask("read", handle=self.handle, most=len(buffer)))
        buffer[: len(data)] = data
        return len(data)

    def write(self, data: Any) -> int:
        return int(ask("write", handle=self.handle, data=bytes(memoryview(data)[: 256 << 10]).hex()))

    def close(self) -> None:
        if not self.closed:
            super().close()
            ask("close", handle=self.handle)


def standard(number: int) -> io.RawIOBase:
    if number not in (0, 1, 2):
        raise OSError(errno.EBADF, "Bad file descriptor")
    return Output(number) if number else Input()


class Entry:
    """What os.scandir yields. It shows a link as what that leads to."""

    def __init__(self, folder: str, name: str) -> None:
        self.name, self.path = name, os.path.join(folder, name)

    def __fspath__(self) -> str:
        return self.path

    def stat(self, **_: Any) -> os.stat_result:
        return os.stat(self.path)

    def is_dir(self, **_: Any) -> bool:
        return os.path.isdir(self.path)

    def is_file(self, **_: Any) -> bool:
        return os.path.isfile(self.path)

    def is_symlink(self) -> bool:
        return False

    is_junction = is_symlink


class Listing:
    def __init__(self, path: Any = ".") -> None:
        self.entries = iter([Entry(os.fsdecode(path), name) for name in os.listdir(path)])

    def __iter__(self) -> "Listing":
        return self

    def __next__(self) -> Entry:
        return next(self.entries)

    def close(self, *_: Any) -> None:
        pass

    __enter__, __exit__ = __iter__, close


def open_file(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    closefd: bool = True,
) -> Any:
    raw = standard(file) if isinstance(file, int) else File(os.fsdecode(file), mode)
    kind: Any = io.BufferedRandom if "+" in mode else io.BufferedWriter if raw.writable() else io.BufferedReader
    opened = kind(raw, 64 << 10)
    if "b" not in mode:
        opened = io.TextIOWrapper(opened, encoding or "utf-8", errors, newline, line_buffering=buffering == 1)
    unclosed.add(opened)
    return opened


def on_path(op: str) -> Callable[..., Any]:
    return lambda path=".", *_, **__: ask(op, path=os.fsdecode(path))


def install() -> None:
    def status(path: Any, **_: Any) -> os.stat_result:
        return os.stat_result(ask("stat", path=os.fsdecode(path)))

    def rename(path: Any, to: Any) -> None:
        ask("rename", path=os.fsdecode(path), to=os.fsdecode(to))

    def access(path: Any, mode: int, **_: Any) -> bool:
        return os.path.exists(path) and os.stat(path).st_mode >> 6 & mode == mode

    vars(builtins).update(open=open_file)
    vars(io).update(open=open_file)
    vars(os).update({op: on_path(op) for op in ("listdir", "mkdir", "rmdir", "remove")}, unlink=on_path("remove"))
    vars(os).update(stat=status, lstat=status, rename=rename, replace=rename, scandir=Listing, access=access)
    vars(os).update(getcwd=lambda: "/workspace", write=lambda number, data: standard(number).write(data))
