"""The parent of a command. It adopts all that the command starts, so no process can leave its tree."""

from __future__ import annotations

import contextlib
import errno
import os
import resource
import signal
from dataclasses import dataclass

import wire
from system import NOBODY, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS, fork, set_oom_score, turn_on


@dataclass
class Command:
    args: list[str]
    env: dict[str, str]
    folder: str
    streams: list[int]
    rlimits: dict[int, int]


def confine(command: Command) -> None:
    os.setsid()
    for number, fd in enumerate(command.streams):
        os.dup2(fd, number)
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    set_oom_score(1000)
    os.setpriority(os.PRIO_PROCESS, 0, max(os.getpriority(os.PRIO_PROCESS, 0), 0))
    os.setresgid(NOBODY, NOBODY, NOBODY)
    os.setresuid(NOBODY, NOBODY, NOBODY)
    for kind, limit in command.rlimits.items():
        if (hard := resource.getrlimit(kind)[1]) != resource.RLIM_INFINITY:
            limit = min(limit, hard)
        resource.setrlimit(kind, (limit, limit))
    turn_on(PR_SET_NO_NEW_PRIVS)


def execute(command: Command, errors: int) -> None:
    step = "confine"
    try:
        confine(command)
        step = "folder"
        os.chdir(command.folder)
        step = "program"
        os.execvpe(command.args[0], command.args, command.env)
    except ValueError:  # as for a NUL
        wire.Channel(errors).send(wire.failure(wire.error(errno.EINVAL), step))
    except OSError as cause:
        wire.Channel(errors).send(wire.failure(cause, step))


def tend(command: Command, keeper: wire.Channel) -> None:
    """Says whether the command started, then how it ended, and then that its tree is empty. Those two may be one."""
    try:
        turn_on(PR_SET_CHILD_SUBREAPER)
        errors, theirs = os.pipe()
        first = fork(lambda: execute(command, theirs), theirs, *command.streams)
    except OSError as cause:
        keeper.send(wire.failure(cause))
        return
    for fd in (theirs, *command.streams):
        os.close(fd)
    started: wire.Message = {}
    with contextlib.suppress(EOFError):
        started, _ = wire.Channel(errors).receive()
    keeper.send(started)

    news: wire.Message = {}
    with contextlib.suppress(ChildProcessError):
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG if news else 0)
            if pid == first:
                first, news = -1, {"code": os.waitstatus_to_exitcode(status)}
            elif pid == 0:
                keeper.send(news | reaped())
                news = {}
    keeper.send(news | reaped() | {"empty": True})


def reaped() -> wire.Message:
    own, used = resource.getrusage(resource.RUSAGE_SELF), resource.getrusage(resource.RUSAGE_CHILDREN)
    # Each child is as large as this process until it has loaded its program.
    peak = used.ru_maxrss << 10 if used.ru_maxrss > 1.5 * own.ru_maxrss else 0
    return {"cpu": used.ru_utime + used.ru_stime, "peak": peak}
