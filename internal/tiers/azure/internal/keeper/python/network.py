"""Carries connections between the sandbox's loopback and streams."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket

import wire
from mux import CHUNK, Stream
from system import background, ready

MOST_CONNECTIONS = 200  # that the job has made. Others wait.


async def feed(stream: Stream, fd: int, unless: asyncio.Future[None]) -> bool:
    """Copies a stream to a descriptor that does not block, and returns whether all of it was taken."""
    while data := await stream.read():
        while data:
            try:
                data = data[os.write(fd, data) :]
            except BlockingIOError:
                if unless.done():
                    return False
                await ready(fd, unless, to_write=True)
            except OSError:
                return False
    return True


async def bridge(stream: Stream, peer: socket.socket) -> None:
    """Copies both ways, each of which ends alone."""

    async def inwards() -> None:
        if await feed(stream, peer.fileno(), asyncio.get_running_loop().create_future()):
            with contextlib.suppress(OSError):
                peer.shutdown(socket.SHUT_WR)

    async def outwards() -> None:
        while not stream.closed.done():
            await ready(peer.fileno(), stream.closed)
            try:
                data = peer.recv(CHUNK)
            except BlockingIOError:
                continue
            except OSError:
                break
            if not data:
                break
            await stream.write(data)
        stream.end()

    peer.setblocking(False)
    await asyncio.gather(inwards(), outwards())


async def dial(stream: Stream, request: wire.Message) -> None:
    with socket.socket() as peer:
        peer.setblocking(False)
        try:
            await asyncio.get_running_loop().sock_connect(peer, ("127.0.0.1", request["port"]))
        except OSError as cause:
            raise wire.error(cause.errno or 0) from cause
        await stream.send({})
        await bridge(stream, peer)


async def listen(stream: Stream, request: wire.Message, slots: asyncio.Semaphore) -> None:
    """Opens a stream for each connection. Once the worker ends its side, those that wait follow, and then a mark."""

    async def carry(own: Stream, peer: socket.socket) -> None:
        with peer, contextlib.closing(own):
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await bridge(own, peer)
        slots.release()

    async def announce(last: bool) -> Stream:
        own = stream.mux.open()
        await own.send({"listener": stream.number, "last": last})
        return own

    async def await_end() -> None:
        await stream.read()

    with socket.create_server((request["address"], request["port"]), backlog=1024) as listener:
        listener.setblocking(False)
        await stream.send({"port": listener.getsockname()[1]})
        finished = asyncio.ensure_future(await_end())
        while not stream.closed.done():
            await ready(listener.fileno(), finished)
            await slots.acquire()
            try:
                peer, _ = listener.accept()
            except OSError:
                slots.release()
                if finished.done():
                    break
            else:
                background(carry(await announce(last=False), peer))
    (await announce(last=True)).close()
