"""Messages: two lengths, a JSON object and a body of bytes. Paths and arguments are in base64."""

from __future__ import annotations

import base64
import errno
import json
import os
import struct
from collections.abc import Awaitable, Callable
from typing import Any

Message = dict[str, Any]
LENGTHS = struct.Struct(">II")


def encode(message: Message, body: bytes = b"") -> bytes:
    head = json.dumps(message).encode()
    return LENGTHS.pack(len(head), len(body)) + head + body


async def receive(read_exactly: Callable[[int], Awaitable[bytes]]) -> Message:
    """Reads a message that has no body."""
    length, _ = LENGTHS.unpack(await read_exactly(LENGTHS.size))
    message: Message = json.loads(await read_exactly(length))
    return message


def text(field: str | None) -> str:
    return os.fsdecode(base64.b64decode(field or ""))


def field(text: str) -> str:
    return base64.b64encode(os.fsencode(text)).decode()


def error(number: int, path: str = "") -> OSError:
    return OSError(number, os.strerror(number), path)


def failure(cause: OSError, step: str = "") -> Message:
    path = cause.filename2 or cause.filename
    return {
        "errno": errno.errorcode.get(cause.errno or 0, "EIO"),
        "why": cause.strerror,
        "step": step,
        "name": field(path if isinstance(path, str) else ""),
    }


class Channel:
    """A child's end of a socket, on which it blocks."""

    def __init__(self, fd: int) -> None:
        self.reader = os.fdopen(fd, "rb")
        self.writer = os.fdopen(fd, "wb", closefd=False)

    def send(self, message: Message, body: bytes = b"") -> None:
        self.writer.write(encode(message, body))
        self.writer.flush()

    def receive(self) -> tuple[Message, bytes]:
        head, body = LENGTHS.unpack(self.read(LENGTHS.size))
        return json.loads(self.read(head)), self.read(body)

    def read(self, length: int) -> bytes:
        if len(data := self.reader.read(length)) < length:
            raise EOFError
        return data
