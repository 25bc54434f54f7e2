"""The event loop in a thread of its own on which the blocking calls run, and clean-ups that outlast cancelling."""

import asyncio
import concurrent.futures
import os
import threading
from collections.abc import Awaitable, Coroutine
from typing import Any, TypeVar

_T = TypeVar("_T")


class _Background:
    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def loop(self) -> asyncio.AbstractEventLoop:
        with self._lock:
            if not self._loop:
                self._loop = asyncio.new_event_loop()
                threading.Thread(target=self._loop.run_forever, name="sbx", daemon=True).start()
            return self._loop


_background = _Background()
if hasattr(os, "register_at_fork"):  # a child has no threads
    os.register_at_fork(after_in_child=_background.forget)


def run(work: Awaitable[_T]) -> _T:
    """Wait for the work. Ctrl-C cancels it, and waits until it has cleaned up."""
    loop = _background.loop()
    ended: concurrent.futures.Future[asyncio.Future[_T]] = concurrent.futures.Future()
    tasks: list[asyncio.Future[_T]] = []

    def start() -> None:
        tasks.append(asyncio.ensure_future(work))
        tasks[0].add_done_callback(ended.set_result)

    loop.call_soon_threadsafe(start)
    try:
        task = ended.result()
    except BaseException:
        loop.call_soon_threadsafe(lambda: tasks[0].cancel())
        ended.result()
        raise
    return task.result()


async def uncancelled(cleanup: Coroutine[Any, Any, object], seconds: float = 30) -> None:
    """See a clean-up through, or give it the seconds if the caller is cancelled meanwhile."""
    task = asyncio.ensure_future(cleanup)
    cancellation: asyncio.CancelledError | None = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:  # which AnyIO repeats until the task has ended
            if not cancellation:
                asyncio.get_running_loop().call_later(seconds, task.cancel)
            cancellation = error
    if cancellation:
        raise cancellation from (None if task.cancelled() else task.exception())
    task.result()
