"""Serves the worker's streams. The first message of each says what it is for."""

from __future__ import annotations

import asyncio
import contextlib
import os
import socket
import time

import command
import files
import network
import wire
from layout import Layout
from link import Link
from mux import Mux, Stream
from system import fork, kill_the_user
from warden import Warden

BULK_WINDOW = 4 << 20


class Hub:
    def __init__(self) -> None:
        self.connections = asyncio.Semaphore(network.MOST_CONNECTIONS)
        self.failed = asyncio.Event()
        self.layout: Layout
        self.warden: Warden

    async def handle(self, stream: Stream) -> None:
        try:
            request = await wire.receive(stream.readexactly)
            if request["op"] == "watch":
                await self.watch(stream, request)
            elif request["op"] == "run":
                await command.run(stream, request, self.layout, self.warden)
            elif request["op"] == "listen":
                await network.listen(stream, request, self.connections)
            elif request["op"] == "dial":
                await network.dial(stream, request)
            else:
                await self.transfer(stream, request)
        except OSError as cause:
            await stream.send(wire.failure(cause))
        finally:
            stream.close()

    async def watch(self, stream: Stream, request: wire.Message) -> None:
        self.layout = Layout(request)
        greeting = self.layout.prepare()
        self.warden = Warden(stream, request, self.layout)
        await stream.send(greeting)
        try:
            await self.warden.serve()
        finally:
            self.failed.set()

    async def transfer(self, stream: Stream, request: wire.Message) -> None:
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                fork(lambda: files.serve(wire.Channel(theirs.fileno()), request, self.layout), theirs.fileno())
            stream.widen(BULK_WINDOW)
            await network.bridge(stream, ours)


async def serve(listener: socket.socket, lease: float) -> None:
    """Ends, and the job with it, once the worker has been silent for a lease or limits are no longer watched."""
    link, hub = Link(), Hub()
    try:
        await asyncio.start_unix_server(link.answer, sock=listener, limit=1 << 20)
        streams = asyncio.ensure_future(Mux(link).serve(hub.handle))
        while time.monotonic() < link.heard + lease and not hub.failed.is_set() and not streams.done():
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(hub.failed.wait(), lease / 8)
    finally:
        kill_the_user()
        os._exit(0)
