"""A command and all that it starts, as the keeper knows them."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
import time

import wire
from procs import Census, Process
from system import kill_the_user, settle

CHASE = 5.0  # seconds for which a tree may outrun its end, before all trees pay for it


class Tree:
    def __init__(self, number: int, shepherd: int) -> None:
        loop = asyncio.get_running_loop()
        self.number, self.shepherd = number, shepherd
        self.started: asyncio.Future[wire.Message] = loop.create_future()
        self.exited: asyncio.Future[None] = loop.create_future()
        self.empty: asyncio.Future[None] = loop.create_future()
        self.began = time.monotonic()
        self.exit: wire.Message | None = None
        self.shut: set[int] = set()  # the streams that the worker no longer takes
        self.doomed = self.overdue = False
        self.members: list[Process] = []
        self.cpu = self.unreaped_cpu = 0.0
        self.memory = 0

    @property
    def tasks(self) -> int:
        # A process that keeps forking can slip through a census, and not past its shepherd.
        return 0 if self.empty.done() else max(sum(member.threads for member in self.members), 1)

    def hear(self, news: wire.Message) -> None:
        """Takes in what its shepherd says."""
        self.cpu = max(self.cpu, news["cpu"] + self.unreaped_cpu)
        if "code" in news and not self.exit:
            self.exit = {"code": news["code"], "seconds": time.monotonic() - self.began, "overdue": self.overdue}
            settle(self.exited)
        if news.get("empty"):
            self.members, self.memory = [], 0
            settle(self.empty)

    def measure(self, census: Census) -> None:
        if self.empty.done() or not (shepherd := census.all.get(self.shepherd)):
            return
        careless = {member.pid for member in self.members if member.ignores_children}
        gone = [member for member in self.members if member.parent in careless and member.pid not in census.all]
        self.unreaped_cpu += cpu_of(gone)
        self.members = census.beneath(self.shepherd)
        self.cpu = max(self.cpu, shepherd.reaped_cpu + self.unreaped_cpu + cpu_of(self.members))
        self.memory = sum(member.resident for member in self.members)

    async def end(self) -> None:
        self.doomed, began = True, time.monotonic()
        while not self.empty.done():
            for member in (census := Census()).beneath(self.shepherd):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(member.pid, signal.SIGKILL)
            self.measure(census)
            if time.monotonic() > began + CHASE:
                kill_the_user()
            await asyncio.wait([self.empty], timeout=0.02)

    def report(self) -> wire.Message:
        return {"tree": self.number, "cpu": self.cpu, "memory": self.memory, "tasks": self.tasks, "exit": self.exit}


def cpu_of(processes: list[Process]) -> float:
    return sum(process.own_cpu + process.reaped_cpu for process in processes)
