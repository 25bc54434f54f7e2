"""The blocking classes. Each method runs the asynchronous one of the same name, and has its signature."""

import functools
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

from sbx._client import AsyncClient
from sbx._loop import run
from sbx._sandbox import AsyncSandbox, StrPath

_P = ParamSpec("_P")
_T = TypeVar("_T")


def _blocking(method: Callable[Concatenate[Any, _P], Awaitable[_T]]) -> Callable[Concatenate[Any, _P], _T]:
    @functools.wraps(method)
    def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return run(method(self._async, *args, **kwargs))

    return call


def _iterating(
    method: Callable[Concatenate[Any, _P], AsyncGenerator[_T, None]],
) -> Callable[Concatenate[Any, _P], Iterator[_T]]:
    @functools.wraps(method)
    def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> Iterator[_T]:
        # The loop closes a generator that is dropped.
        items = method(self._async, *args, **kwargs)

        async def step() -> list[_T]:
            async for item in items:
                return [item]
            return []

        while got := run(step()):
            yield got[0]

    return call


def _creating(
    method: Callable[Concatenate[Any, _P], Awaitable[AsyncSandbox]],
) -> Callable[Concatenate[Any, _P], "Sandbox"]:
    @functools.wraps(method)
    def call(self: Any, /, *args: _P.args, **kwargs: _P.kwargs) -> "Sandbox":
        return Sandbox(run(method(self._async, *args, **kwargs)))

    return call


class Sandbox:
    """`AsyncSandbox` with calls that block. The end of `with` destroys the sandbox.

    Get one from `Client.create` or `Client.sandbox`: the constructor is not for users.
    """

    id: str

    def __init__(self, sandbox: AsyncSandbox) -> None:
        self.id = sandbox.id
        self._async = sandbox

    def __repr__(self) -> str:
        return f"<sbx.Sandbox {self.id}>"

    def __enter__(self) -> "Sandbox":
        return self

    def __exit__(self, *_: object) -> None:
        run(self._async.__aexit__())

    inspect = _blocking(AsyncSandbox.inspect)
    destroy = _blocking(AsyncSandbox.destroy)
    exec = _blocking(AsyncSandbox.exec)
    read_file = _blocking(AsyncSandbox.read_file)
    write_file = _blocking(AsyncSandbox.write_file)
    upload = _blocking(AsyncSandbox.upload)
    download = _blocking(AsyncSandbox.download)
    save = _blocking(AsyncSandbox.save)
    restore = _blocking(AsyncSandbox.restore)


class Client:
    """`AsyncClient` with calls that block. They work from any thread, also beneath a running event loop."""

    def __init__(
        self,
        *,
        token: str | None = None,
        server: str | None = None,
        data_dir: StrPath | None = None,
        flags: Sequence[str] = (),
        patience: float = 60,
    ) -> None:
        self._async = AsyncClient(token=token, server=server, data_dir=data_dir, flags=flags, patience=patience)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """As `AsyncClient.close`."""
        self._async.close()

    def sandbox(self, id: str) -> Sandbox:
        """As `AsyncClient.sandbox`."""
        return Sandbox(self._async.sandbox(id))

    create = _creating(AsyncClient.create)
    sandboxes = _blocking(AsyncClient.sandboxes)
    checkpoints = _blocking(AsyncClient.checkpoints)
    remove_checkpoint = _blocking(AsyncClient.remove_checkpoint)
    workers = _blocking(AsyncClient.workers)

    submit = _blocking(AsyncClient.submit)
    batches = _blocking(AsyncClient.batches)
    status = _blocking(AsyncClient.status)
    wait = _blocking(AsyncClient.wait)
    results = _iterating(AsyncClient.results)
    logs = _iterating(AsyncClient.logs)
    artifacts = _blocking(AsyncClient.artifacts)
    report = _blocking(AsyncClient.report)
    cancel = _blocking(AsyncClient.cancel)
    retry = _blocking(AsyncClient.retry)
    remove = _blocking(AsyncClient.remove)
