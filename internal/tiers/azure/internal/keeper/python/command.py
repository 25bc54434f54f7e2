"""Runs a command for a stream, which carries its input and its output. The warden reports its end."""

from __future__ import annotations

import asyncio
import contextlib
import fcntl
import os
import socket
import struct
import termios

import shepherd
import wire
from layout import Layout
from mux import CHUNK, Stream
from network import feed
from system import NOBODY, background, fork, ready
from trees import Tree
from warden import Warden

INPUT_WINDOW = 1 << 20


async def run(stream: Stream, request: wire.Message, layout: Layout, warden: Warden) -> None:
    (stdin, to_stdin), (from_stdout, stdout), (from_stderr, stderr) = pipes = [os.pipe() for _ in range(3)]
    for fd, _ in pipes:
        os.fchown(fd, NOBODY, NOBODY)  # or it could not open /dev/stdout
    for fd in (to_stdin, from_stdout, from_stderr):
        os.set_blocking(fd, False)
    command = shepherd.Command(
        args=[wire.text(arg) for arg in request["args"]],
        env={name: value for name, _, value in (wire.text(entry).partition("=") for entry in request["env"])},
        folder=os.path.join(layout.workspace, wire.text(request["folder"])),
        streams=[stdin, stdout, stderr],
        rlimits=warden.rlimits(),
    )
    ours, theirs = socket.socketpair()
    try:
        pid = fork(lambda: shepherd.tend(command, wire.Channel(theirs.fileno())), theirs.fileno(), *command.streams)
    except OSError:
        for fd in (to_stdin, from_stdout, from_stderr):
            os.close(fd)
        raise
    finally:
        theirs.close()
        for fd in command.streams:
            os.close(fd)
    tree = Tree(request["tree"], pid)
    warden.adopt(tree, ours)
    background(end_if_abandoned(stream, tree))
    if request["input"]:
        stream.widen(INPUT_WINDOW)
        background(pass_input(stream, tree, to_stdin))
    else:
        os.close(to_stdin)
    await stream.send(await tree.started)
    await asyncio.gather(pass_output(stream, tree, 1, from_stdout), pass_output(stream, tree, 2, from_stderr))


async def end_if_abandoned(stream: Stream, tree: Tree) -> None:
    await asyncio.wait([stream.closed, tree.exited], return_when=asyncio.FIRST_COMPLETED)
    if not tree.exited.done():
        await tree.end()


async def pass_input(stream: Stream, tree: Tree, fd: int) -> None:
    await feed(stream, fd, tree.exited)
    os.close(fd)


async def pass_output(stream: Stream, tree: Tree, number: int, fd: int) -> None:
    """Sends what is written until the command ends."""
    while not tree.exited.done():
        await ready(fd, tree.exited)
        with contextlib.suppress(BlockingIOError):
            if number in tree.shut or not (data := os.read(fd, CHUNK)):
                os.close(fd)
                return
            await stream.send({"fd": number}, data)
    (left,) = struct.unpack("i", fcntl.ioctl(fd, termios.FIONREAD, bytes(4)))
    with contextlib.suppress(BlockingIOError):  # the job can open the pipe, and read it too
        while left > 0 and (data := os.read(fd, min(left, CHUNK))):
            left -= len(data)
            await stream.send({"fd": number}, data)
    background(drop_output(tree, fd))


async def drop_output(tree: Tree, fd: int) -> None:
    while not tree.empty.done():
        await ready(fd, tree.empty)
        with contextlib.suppress(BlockingIOError):
            if not os.read(fd, CHUNK):
                break
    os.close(fd)
