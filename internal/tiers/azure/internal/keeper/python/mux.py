"""The server's side of yamux: many streams on one link, each with flow control of its own."""

from __future__ import annotations

import asyncio
import struct
from collections.abc import Callable, Coroutine

import wire
from link import Link
from system import background, settle

HEADER = struct.Struct(">BBHII")  # version, type, flags, stream, length
DATA, WINDOW, PING = range(3)
SYN, ACK, FIN, RST = 1, 2, 4, 8
FIRST_WINDOW = 256 << 10
CHUNK = 60 << 10


class Mux:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.streams: dict[int, Stream] = {}
        self.last_id = 0

    def send(self, kind: int, flags: int, stream: int, length: int, data: bytes = b"") -> None:
        self.link.write(HEADER.pack(0, kind, flags, stream, length) + data)

    def open(self) -> Stream:
        self.last_id += 2
        return Stream(self, self.last_id, SYN)

    async def serve(self, handle: Callable[[Stream], Coroutine[None, None, None]]) -> None:
        while True:
            _, kind, flags, number, length = HEADER.unpack(await self.link.incoming.readexactly(HEADER.size))
            data = await self.link.incoming.readexactly(length) if kind == DATA else b""
            if kind == PING:
                self.send(PING, ACK, 0, length)
                continue
            if flags & SYN:
                background(handle(Stream(self, number, ACK)))
            if stream := self.streams.get(number):
                stream.arrive(flags, data, length if kind == WINDOW else 0)


class Stream:
    """What arrived before a reset can still be read. What is written after one is dropped."""

    def __init__(self, mux: Mux, number: int, flags: int) -> None:
        self.mux, self.number = mux, number
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.inbox = bytearray()
        self.credit = self.window = FIRST_WINDOW
        self.consumed = 0
        self.got_end = self.sent_end = False
        self.changed = asyncio.Event()
        self.turn = asyncio.Lock()
        mux.streams[number] = self
        mux.send(WINDOW, flags, number, 0)

    def arrive(self, flags: int, data: bytes, credit: int) -> None:
        self.inbox += data
        self.credit += credit
        self.got_end |= bool(flags & FIN)
        self.changed.set()
        if flags & RST:
            self.forget()

    def forget(self) -> None:
        self.mux.streams.pop(self.number, None)
        settle(self.closed)
        self.changed.set()

    async def change(self) -> None:
        self.changed.clear()
        await self.changed.wait()

    def widen(self, window: int) -> None:
        self.mux.send(WINDOW, 0, self.number, window - self.window)
        self.window = window

    async def read(self, most: int = CHUNK) -> bytes:
        while not (self.inbox or self.got_end or self.closed.done()):
            await self.change()
        data = bytes(self.inbox[:most])
        del self.inbox[:most]
        self.consumed += len(data)
        if self.consumed >= self.window // 2 and not self.closed.done():
            self.mux.send(WINDOW, 0, self.number, self.consumed)
            self.consumed = 0
        return data

    async def readexactly(self, length: int) -> bytes:
        data = bytearray()
        while len(data) < length:
            if not (part := await self.read(length - len(data))):
                raise EOFError
            data += part
        return bytes(data)

    async def write(self, data: bytes) -> None:
        async with self.turn:
            while data and not self.closed.done():
                if length := min(len(data), self.credit, CHUNK):
                    self.mux.send(DATA, 0, self.number, length, data[:length])
                    self.credit -= length
                    data = data[length:]
                else:
                    await self.change()

    async def send(self, message: wire.Message, body: bytes = b"") -> None:
        await self.write(wire.encode(message, body))

    def end(self) -> None:
        """Ends what is written."""
        if not self.sent_end and not self.closed.done():
            self.sent_end = True
            self.mux.send(WINDOW, FIN, self.number, 0)

    def close(self) -> None:
        self.end()
        if not self.got_end and not self.closed.done():
            self.mux.send(WINDOW, RST, self.number, 0)
        self.forget()
