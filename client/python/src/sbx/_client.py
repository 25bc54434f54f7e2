"""The client: how it finds its server, and its calls on sandboxes and the fleet."""

import asyncio
import contextlib
import json
import os
import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from sbx._batches import BatchCalls
from sbx._errors import Error
from sbx._http import Request, Transport, as_json, segment
from sbx._loop import uncancelled
from sbx._program import Program, spelled
from sbx._records import Checkpoint, SandboxInfo, Worker, decode
from sbx._sandbox import AsyncSandbox, StrPath, output_limit_of
from sbx._token import endpoint_of


class AsyncClient(BatchCalls):
    """A client for asyncio. It connects when it is first used, from any event loop or thread.

    It uses the server that `token` and `server` name, or else SBX_TOKEN and SBX_SERVER.
    With none of those, or with `data_dir`, it uses the server that owns the data directory,
    or has the sbx in SBX_BIN or on PATH start a worker in the background, with the operator's
    `flags`. Calls that can be repeated wait `patience` seconds for a server that is away.
    """

    def __init__(
        self,
        *,
        token: str | None = None,
        server: str | None = None,
        data_dir: StrPath | None = None,
        flags: Sequence[str] = (),
        patience: float = 60,
    ) -> None:
        if "" in (token, server, data_dir):  # an unset variable must not mean this machine
            raise Error("token, server or data_dir is empty", "leave it out, or give None")
        if data_dir is None:
            token, server = token or os.environ.get("SBX_TOKEN"), server or os.environ.get("SBX_SERVER")
        endpoint = endpoint_of(server or "", token or "") if token or server else None
        if endpoint and (flags or data_dir):
            raise Error("flags and data_dir are for this machine, and a server is named", "give flags to sbx worker")
        folder = os.fspath(data_dir or os.environ.get("SBX_DATA_DIR", ""))
        self._transport = Transport(endpoint, Program(server or "", token or "", folder, flags), patience)

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Let a worker in the background end once it is idle. Sandboxes and batches go on."""
        self._transport.close()

    async def create(
        self,
        capability: Mapping[str, Any] | StrPath | None = None,
        *,
        image: StrPath | None = None,
        tier: str | None = None,
        checkpoint: str | None = None,
        name: str | None = None,
        env: Mapping[str, str] | None = None,
        labels: Mapping[str, str] | None = None,
        requires: Mapping[str, str] | None = None,
        idle: float | None = None,
        wait: float | None = None,
    ) -> AsyncSandbox:
        """Make a sandbox, which lasts until it is destroyed or has gone unused for `idle` seconds.

        `capability` is a capability file, or its keys. It lies over that of the `checkpoint`, and
        under `image` and `tier`. `requires` are labels that the worker must have, and `wait` is
        the seconds to wait for one that has room.
        """
        own = {
            "name": name,
            "from": checkpoint,
            "env": env and dict(env),
            "labels": labels and dict(labels),
            "requires": requires and dict(requires),
            "idle_seconds": idle,
            "wait_seconds": wait,
        }
        request = await self._request_for(capability, image, tier, checkpoint)
        body = as_json(request | {key: value for key, value in own.items() if value is not None})
        id = secrets.token_hex(6)
        try:  # a pull may take any time
            made = await self._transport.call(Request("PUT", f"/sandboxes/{id}", body=body, silence=None))
        except asyncio.CancelledError:
            with contextlib.suppress(Error, asyncio.TimeoutError):
                await uncancelled(asyncio.wait_for(self.sandbox(id).destroy(), 5))
            raise
        return AsyncSandbox(self._transport, id, output_limit_of(decode(SandboxInfo, made)))

    async def _request_for(
        self,
        capability: Mapping[str, Any] | StrPath | None,
        image: StrPath | None,
        tier: str | None,
        checkpoint: str | None,
    ) -> dict[str, Any]:
        """Have the binary read a capability, as for sbx create. A server can do without, for plain keys."""
        await self._transport.home()  # so that a worker in the background stays
        program, keys = self._transport.program, {} if capability is None else capability
        words = ["request", *spelled({"image": image, "tier": tier, "from": checkpoint})]
        if not isinstance(keys, Mapping):
            printed = await program.local([*words, *spelled({"config": keys})])
        elif program.path or isinstance(image, os.PathLike) or "read_env" in (keys.get("permissions") or ()):
            printed = await program.local([*words, "--stdin"], json.dumps(dict(keys), default=os.fspath).encode())
        else:
            named = {"image": image, "sandbox_tier": tier}
            return {"capability": {**keys, **{key: value for key, value in named.items() if value is not None}}}
        request: dict[str, Any] = json.loads(printed)
        return request

    def sandbox(self, id: str) -> AsyncSandbox:
        """Return the handle for an id, a unique prefix of one, or a name. It asks the server nothing."""
        return AsyncSandbox(self._transport, id)

    async def sandboxes(self) -> list[SandboxInfo]:
        """List the sandboxes that were not destroyed, newest first."""
        return [decode(SandboxInfo, item) for item in await self._transport.call(Request("GET", "/sandboxes"))]

    async def checkpoints(self) -> list[Checkpoint]:
        """List all checkpoints, newest first."""
        return [decode(Checkpoint, item) for item in await self._transport.call(Request("GET", "/checkpoints"))]

    async def remove_checkpoint(self, name: str) -> None:
        """Delete a checkpoint. What has started from it goes on."""
        await self._transport.call(Request("DELETE", "/checkpoints" + segment(name)))

    async def workers(self) -> list[Worker]:
        """List the live workers."""
        return [decode(Worker, item) for item in await self._transport.call(Request("GET", "/workers"))]
