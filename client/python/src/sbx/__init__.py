"""Persistent sandboxes and batches of sbx, on this machine or on a fleet.

Start with `Client`, or in asyncio with `AsyncClient`.
"""

from sbx._blocking import Client, Sandbox
from sbx._client import AsyncClient
from sbx._errors import (
    Error,
    NoRoomError,
    PathError,
    RefusedError,
    RequestInterruptedError,
    SandboxEndedError,
    SandboxLostError,
    SandboxNotFoundError,
    TooLargeError,
    UnreachableError,
)
from sbx._records import (
    Artifact,
    Batch,
    Checkpoint,
    ExecResult,
    Grader,
    LogChunk,
    Result,
    SandboxInfo,
    Usage,
    Worker,
)
from sbx._sandbox import AsyncSandbox

__all__ = [
    "Artifact",
    "AsyncClient",
    "AsyncSandbox",
    "Batch",
    "Checkpoint",
    "Client",
    "Error",
    "ExecResult",
    "Grader",
    "LogChunk",
    "NoRoomError",
    "PathError",
    "RefusedError",
    "RequestInterruptedError",
    "Result",
    "Sandbox",
    "SandboxEndedError",
    "SandboxInfo",
    "SandboxLostError",
    "SandboxNotFoundError",
    "TooLargeError",
    "UnreachableError",
    "Usage",
    "Worker",
]
