"""A stream of bytes each way, over calls that the service may lose or repeat.

Each call names an offset, so a second try changes nothing:

    send OFFSET LENGTH [BASE64]   answers "ok". Without data, that is in the file up-OFFSET.
    poll OFFSET SECONDS           answers "data LENGTH BASE64", or "file LENGTH" for down-OFFSET-LENGTH.
"""

from __future__ import annotations

import asyncio
import base64
import contextlib
import os
import time

from system import FOLDER

MOST_INLINE = 45 << 10
MOST_IN_A_FILE = 4 << 20
LINGER = 0.015  # seconds in which more may join an answer


class Link:
    def __init__(self) -> None:
        self.incoming = asyncio.StreamReader()
        self.heard = time.monotonic()
        self.received = 0
        self.outgoing = bytearray()
        self.acknowledged = 0  # the offset of outgoing
        self.written = asyncio.Event()
        self.spilled: list[str] = []

    def write(self, data: bytes) -> None:
        self.outgoing += data
        self.written.set()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer):
            verb, offset, number, *data = (await reader.readline()).split()
            self.heard = time.monotonic()
            if verb == b"send":
                writer.write(self.take(int(offset), int(number), data))
            else:
                writer.write(await self.poll(int(offset), float(number)))

    def take(self, offset: int, length: int, inline: list[bytes]) -> bytes:
        name = f"{FOLDER}/up-{offset}"
        if offset == self.received:
            if inline:
                data = base64.b64decode(inline[0])
            else:
                with open(name, "rb") as file:
                    data = file.read()
            if len(data) != length:
                return b"cut short"
            self.received += length
            self.incoming.feed_data(data)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(name)
        return b"ok"

    async def poll(self, offset: int, seconds: float) -> bytes:
        if offset > self.acknowledged:
            del self.outgoing[: offset - self.acknowledged]
            self.acknowledged = offset
            while self.spilled:
                os.unlink(self.spilled.pop())
        if not self.outgoing:
            self.written.clear()
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.written.wait(), seconds)
        await asyncio.sleep(LINGER)
        if offset != self.acknowledged:  # a try that the worker has given up on
            return b"stale"
        if len(self.outgoing) > MOST_INLINE:
            with contextlib.suppress(OSError):  # a job may have filled the disk
                return self.spill(self.outgoing[:MOST_IN_A_FILE])
        data = self.outgoing[:MOST_INLINE]
        return b"data %d %b" % (len(data), base64.b64encode(data))

    def spill(self, data: bytearray) -> bytes:
        name = f"{FOLDER}/down-{self.acknowledged}-{len(data)}"
        if name not in self.spilled:
            with open(f"{FOLDER}/down", "wb") as file:
                file.write(data)
            os.rename(file.name, name)
            self.spilled.append(name)
        return b"file %d" % len(data)
