"""What the frameworks' adapters share: sandboxes that behave as their tasks expect of a container."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

from sbx._client import AsyncClient
from sbx._errors import NoRoomError, PathError
from sbx._program import log
from sbx._records import ExecResult
from sbx._sandbox import AsyncSandbox, StrPath

UNLIMITED = 10**9
MOST_OUTPUT = 64 << 20
USUAL_MEMORY_MB = 4096
USUAL_RESERVE_MB = 256
# A sample may wait long for its model. This only bounds what a killed program leaves behind.
_IDLE_SECONDS = 24 * 3600


def capability(image: str | None = None) -> dict[str, Any]:
    """Return one with a private writable root, any user on request, no network and no limit on time."""
    keys: dict[str, Any] = {
        "filesystem_config": {"mode": "read_write"},
        "permissions": ["exec_as_root"],
        "resource_limits": {
            "timeout_seconds": UNLIMITED,
            "max_cpu_seconds": UNLIMITED,
            "max_memory_mb": USUAL_MEMORY_MB,
            "reserve_memory_mb": USUAL_RESERVE_MB,
            "max_disk_mb": 10240,
            "max_pids": 4096,
        },
    }
    return keys | {"image": image, "user": "image-or-root"} if image else keys


def egress(domains: Iterable[str]) -> list[dict[str, Any]]:
    """Return rules for the hosts, at any rate."""
    return [{"domain": domain, "rate_limit_per_min": UNLIMITED} for domain in domains]


async def create(
    client: AsyncClient,
    keys: Mapping[str, Any] | StrPath,
    *,
    labels: Mapping[str, str],
    env: Mapping[str, str] | None = None,
    tier: str | None = None,
) -> AsyncSandbox:
    """Make a sandbox, however long it takes for others to make room."""
    wait = None
    while True:
        try:
            return await client.create(keys, labels=labels, env=env, tier=tier, idle=_IDLE_SECONDS, wait=wait)
        except NoRoomError as error:
            if wait is None:
                log.warning("%s, so it waits; %s", error.message, error.hint)
            wait = 600


async def check_user(sandbox: AsyncSandbox, user: str) -> None:
    """Raise `RefusedError` if the sandbox cannot act as the user.

    A command may be denied for many reasons, and a transfer is refused only for that.
    """
    with contextlib.suppress(PathError):
        await sandbox.read_file("/dev/null", user=user)


def remark(result: ExecResult) -> str:
    """Return a line on why sbx refused or ended a command, which the command's own output lacks."""
    if result.status in ("completed", "failed") and not never_started(result):
        return ""
    return f"sbx: {result.message}" + (f" ({result.hint})" if result.hint else "") + "\n"


def never_started(result: ExecResult) -> bool:
    """Tell a program that cannot be run from one that exits with 126 or 127."""
    return result.status == "failed" and result.message.startswith("cannot run ")


def exit_code(result: ExecResult) -> int:
    """A command that was denied has none. It gets a shell's for one that cannot be run."""
    return 126 if result.exit_code is None else result.exit_code
