"""Measures the job, holds it to its limits, and reports to the worker on one stream.

The worker decides what a job's end is called. It hears of usage late, and perhaps not at
all, so the killing is done here. In a sandbox that lasts, that goes for memory alone:
the limits on time are then those of each command, which only the worker knows.
"""

from __future__ import annotations

import asyncio
import resource
import signal
import socket
import time

import disk
import wire
from layout import Layout, free_space
from mux import Stream
from procs import Census, detached_memory
from system import background, kill_the_user
from trees import Tree

MEBIBYTE = 1 << 20
LOOK_PAUSE, DISK_PAUSE = 0.1, 0.25  # at least, in seconds
# The worker hears of a change that is as large as this.
NOTABLE = {"cpu": 0.1, "memory": 4 * MEBIBYTE, "peak": 4 * MEBIBYTE, "disk": MEBIBYTE // 4, "tasks": 1}


class Warden:
    def __init__(self, stream: Stream, request: wire.Message, layout: Layout) -> None:
        self.stream, self.layout = stream, layout
        self.limits: dict[str, float] = request["limits"]
        self.lasting: bool = request["lasting"]
        self.trees: list[Tree] = []
        self.busy = asyncio.Event()  # there is a tree
        self.walking = asyncio.Lock()
        self.retired_cpu = 0.0
        self.memory = self.peak = self.disk = self.inherited = self.kills = 0
        self.passed: wire.Message = {}  # the figures that a job was killed for, which its end would lower
        self.told = self.usage()
        self.told_at = self.stirred_at = time.monotonic()

    def rlimits(self) -> dict[int, int]:
        return {
            resource.RLIMIT_CORE: 0,
            resource.RLIMIT_NPROC: int(self.limits["tasks"]),
            resource.RLIMIT_FSIZE: int(self.limits["disk"]) + MEBIBYTE,
        }

    def usage(self) -> wire.Message:
        return {
            "cpu": self.retired_cpu + sum(tree.cpu for tree in self.trees),
            "tasks": sum(tree.tasks for tree in self.trees),
            "memory": self.memory,
            "peak": self.peak,
            "disk": self.disk,
            "kills": self.kills,
        } | self.passed

    async def report(self, answers: int = 0) -> None:
        self.told, self.told_at = self.usage(), time.monotonic()
        await self.stream.send(self.told | {"answers": answers, "trees": [tree.report() for tree in self.trees]})

    async def serve(self) -> None:
        await asyncio.gather(self.take_orders(), self.watch_processes(), self.watch_disk())

    async def take_orders(self) -> None:
        while True:
            background(self.obey(await wire.receive(self.stream.readexactly)))

    async def obey(self, order: wire.Message) -> None:
        """Each order but that about one tree ends with a measurement of the disk."""
        for tree in [tree for tree in self.trees if tree.number == order["tree"]]:
            if order["do"] == "end":
                await tree.end()
            else:
                tree.shut.add(order["fd"])
        if order["do"] == "kill":
            await self.kill()
        elif order["do"] == "inherit":
            self.inherited = await disk.measure(self.layout.scratch, [], 1 << 50)
        if order["do"] in ("kill", "measure"):
            await self.measure_disk()
        await self.report(order["number"])

    def adopt(self, tree: Tree, shepherd: socket.socket) -> None:
        self.trees.append(tree)
        self.stirred_at = time.monotonic()
        self.busy.set()
        background(self.follow(tree, shepherd))

    async def follow(self, tree: Tree, shepherd: socket.socket) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=shepherd)
        try:
            tree.started.set_result(await wire.receive(reader.readexactly))
            while True:
                await self.hear(tree, await wire.receive(reader.readexactly))
                if tree.empty.done():
                    break
        except (EOFError, OSError):  # the shepherd is gone, and nothing else can tell whose its processes are
            if not tree.started.done():
                tree.started.set_result({})
            kill_the_user()
            await self.hear(tree, {"code": -signal.SIGKILL, "cpu": 0, "peak": 0, "empty": True})
        writer.close()
        self.trees.remove(tree)
        self.retired_cpu += tree.cpu
        if not self.trees:
            self.busy.clear()

    async def hear(self, tree: Tree, news: wire.Message) -> None:
        tree.hear(news)
        self.peak = max(self.peak, news["peak"])
        if news.get("code") == -signal.SIGKILL and news["peak"] > self.limits["memory"] and not tree.doomed:
            self.kills += 1  # the kernel was first
        self.look()
        await self.report()

    def look(self) -> None:
        census = Census()
        for tree in self.trees:
            tree.measure(census)
        alive = [tree for tree in self.trees if not tree.doomed]
        detached = detached_memory()
        if detached + sum(tree.memory for tree in alive) > self.limits["memory"]:
            for tree in alive:
                tree.memory = sum(map(census.share, tree.members))
        self.memory = detached + sum(tree.memory for tree in alive)
        self.peak = max(self.peak, self.memory)
        if self.lasting and alive and self.memory > self.limits["memory"]:
            largest = max(alive, key=lambda tree: tree.memory)
            largest.doomed = True
            self.kills += 1
            self.memory -= largest.memory
            background(largest.end())

    async def enforce(self) -> None:
        if self.lasting:
            return
        usage = self.usage()
        over = {name: usage[name] for name in ("cpu", "memory", "disk", "tasks") if usage[name] > self.limits[name]}
        for tree in self.trees:
            tree.overdue = time.monotonic() - tree.began > self.limits["seconds"]
        if over or any(tree.overdue for tree in self.trees):
            self.passed |= {name: over[name] for name in ("disk", "tasks") if name in over}
            await self.kill()

    async def kill(self) -> None:
        if self.trees:
            self.look()
            for tree in self.trees:
                tree.doomed = True
            kill_the_user()
            await asyncio.gather(*(tree.end() for tree in self.trees))

    async def watch_processes(self) -> None:
        while await self.busy.wait():
            began = time.monotonic()
            self.look()
            cost = time.monotonic() - began
            await self.enforce()
            if self.has_news():
                background(self.report())
            await asyncio.sleep(min(max(LOOK_PAUSE, 5 * cost), 1))

    def has_news(self) -> bool:
        """Each report costs a call, so they get rarer as a command goes on."""
        now, usage = time.monotonic(), self.usage()
        pause = min(max((now - self.stirred_at) / 4, 0.25), 1 if self.lasting else 10)
        changed = any(abs(usage[name] - self.told[name]) >= step for name, step in NOTABLE.items())
        return changed and now - self.told_at >= pause

    async def watch_disk(self) -> None:
        while await self.busy.wait():
            began = time.monotonic()
            await self.measure_disk()
            await asyncio.sleep(min(max(DISK_PAUSE, 5 * (time.monotonic() - began)), 5))

    async def measure_disk(self) -> None:
        async with self.walking:
            limit = int(self.limits["disk"])
            pids = [member.pid for tree in self.trees for member in tree.members]
            used = await disk.measure(self.layout.scratch, pids, self.inherited + 4 * limit)
            self.disk = max(used - self.inherited, 0)
        if free_space() < 0:  # wherever the job has put it
            self.disk = max(self.disk, limit + 1)
            if self.lasting:
                await self.kill()
