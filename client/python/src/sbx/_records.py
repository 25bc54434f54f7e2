"""What the server reports. Members have the API's names, and unknown ones are passed over."""

import dataclasses
import functools
import re
import types
import typing
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

_T = TypeVar("_T")


@dataclass(frozen=True, kw_only=True)
class Usage:
    """What a whole process tree used."""

    cpu_seconds: float
    peak_memory_mb: float
    tokens_used: int
    cost_usd: float
    elapsed_seconds: float


@dataclass(frozen=True, kw_only=True)
class _Outcome:
    status: str
    """completed, failed, timeout, killed, denied, cancelled, skipped or error."""
    exit_code: int | None
    """128+N for signal N, 124 for a timeout, 137 at a limit, and None if it never ran."""
    stdout: str
    """Bytes that are not UTF-8 have become U+FFFD."""
    stderr: str
    truncated: bool
    """A stream passed `max_output_bytes`, so only its head and its tail are kept."""
    message: str
    hint: str = ""
    limit: str = ""
    """The one at which it was killed."""
    duration_ms: float
    resource_usage: Usage
    refusals: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class ExecResult(_Outcome):
    """How a command in a sandbox ended."""

    stdout_bytes: bytes = field(repr=False)
    stderr_bytes: bytes = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Artifact:
    """A file that a job left. The job chose its name."""

    name: str
    size: int
    sha256: str
    executable: bool = False


@dataclass(frozen=True, kw_only=True)
class Grader:
    """How a job's grader ended."""

    status: str
    limit: str = ""
    message: str
    exit_code: int | None
    stdout: str
    stderr: str
    truncated: bool
    duration_ms: float
    resource_usage: Usage
    refusals: list[dict[str, Any]] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Result(_Outcome):
    """How one sample of a job ended."""

    batch: str
    id: str
    task: str
    sample: int
    job_id: str
    score: float | None
    scores: dict[str, float] = field(default_factory=dict)
    grader: Grader | None = None
    tier: str
    image: str = ""
    enforcement: list[str] = field(default_factory=list)
    worker: str
    attempts: int
    artifacts: list[Artifact] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)
    charges: list[dict[str, Any]] = field(default_factory=list)
    trace_id: str


@dataclass(frozen=True, kw_only=True)
class LogChunk:
    """A piece of a job's output, which may end within a character."""

    stream: str
    """stdout or stderr."""
    data: bytes
    attempt: str
    """Changes when the job starts anew, and its output with it."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    """A batch and its progress."""

    id: str
    name: str
    state: str
    """queued, running, finished or cancelled."""
    total: int
    queued: int
    running: int
    counts: dict[str, int] = field(default_factory=dict)
    """The results so far, by status."""
    cost_usd: float
    tokens_used: int
    waiting: list[dict[str, Any]] = field(default_factory=list)
    """Why the queued jobs have not started."""
    retries: int
    created_at: datetime
    finished_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class SandboxInfo:
    """A sandbox as it stood."""

    sandbox_id: str
    name: str = ""
    status: str
    """created, running or stopped while it takes commands; else expired, failed, lost or destroyed."""
    message: str = ""
    tier: str
    worker: str
    workspace: str
    image: str = ""
    enforcement: list[str] = field(default_factory=list)
    execs: int
    running: int
    resource_usage: Usage
    labels: dict[str, str] = field(default_factory=dict)
    capability: dict[str, Any]
    creator: str = ""
    created_at: datetime
    expires_at: datetime | None = None


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """The saved files of a sandbox."""

    name: str
    sandbox_id: str
    size: int
    sha256: str
    image: str = ""
    creator: str = ""
    created_at: datetime


@dataclass(frozen=True, kw_only=True)
class Worker:
    """A live worker, as it describes itself."""

    name: str
    state: str
    version: str
    platform: str
    tiers: list[str] = field(default_factory=list)
    slots: int
    running: int
    sandboxes: int
    memory_mb: int
    reserved_memory_mb: int
    providers: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)


def decode(record: type[_T], members: Mapping[str, Any]) -> _T:
    """Make a record of a JSON object."""
    values = {}
    for name, (kind, optional) in _members_of(typing.cast(type, record)).items():
        if members.get(name) is not None:
            values[name] = _convert(kind, members[name])
        elif optional:
            values[name] = None
    return record(**values)


@functools.cache
def _members_of(record: type) -> dict[str, tuple[Any, bool]]:
    return {
        name: (typing.get_args(kind)[0], True) if isinstance(kind, types.UnionType) else (kind, False)
        for name, kind in typing.get_type_hints(record).items()
    }


def _convert(kind: Any, value: Any) -> Any:
    if typing.get_origin(kind) is list:
        return [_convert(typing.get_args(kind)[0], item) for item in value]
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        return decode(kind, value)
    if kind is datetime:  # Python 3.10 reads neither a Z nor any number of digits
        text = re.sub(r"\.\d+", lambda fraction: fraction[0][:7].ljust(7, "0"), value)
        return datetime.fromisoformat(text.replace("Z", "+00:00"))
    return float(value) if kind is float else value
