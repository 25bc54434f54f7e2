"""The calls of a client that submit, read and steer batches."""

import asyncio
import base64
import hashlib
import io
import json
import math
import os
import tempfile
import time
from collections.abc import AsyncGenerator, Iterable, Mapping
from pathlib import Path
from typing import IO, Any, Literal

from sbx import _archive
from sbx._errors import Error
from sbx._http import Outage, Request, Transport, as_json, lines, segment
from sbx._program import log, spelled
from sbx._records import Batch, LogChunk, Result, decode
from sbx._sandbox import StrPath

_WAIT_SECONDS = 5.0
_FOLLOW_SECONDS = 0.1


def _name(batch: Batch | str) -> str:
    return batch.id if isinstance(batch, Batch) else batch


def _path(batch: Batch | str) -> str:
    return "/batches" + segment(_name(batch))


class BatchCalls:
    """A batch is named by its record, its id, a unique prefix of that, or its name."""

    _transport: Transport

    async def submit(
        self,
        file: StrPath,
        *,
        name: str | None = None,
        capability: StrPath | None = None,
        image: StrPath | None = None,
        tier: str | None = None,
        set: Mapping[str, str] | None = None,
        limit: int | None = None,
        new: bool = False,
    ) -> Batch:
        """Store a batch file's jobs, or resume their unfinished batch, and return without waiting.

        The options are those of `sbx submit`, where `capability` is `--config`.
        """
        if limit is not None and limit < 1:
            raise Error(f"limit is {limit}, so no job would run", "give 1 or more")
        await self._transport.home()  # so that a worker in the background stays
        words = spelled({"name": name, "config": capability, "image": image, "tier": tier, "limit": limit})
        words += [f"--set={field}={value}" for field, value in (set or {}).items()] + ["--new"] * new
        printed = await self._transport.program.local(["submit", os.path.abspath(file), *words])
        return await self.status(printed.decode().strip())

    async def batches(self) -> list[Batch]:
        """List all batches, newest first."""
        return [decode(Batch, item) for item in await self._transport.call(Request("GET", "/batches"))]

    async def status(self, batch: Batch | str) -> Batch:
        """Return a batch as it stands."""
        return decode(Batch, await self._transport.call(Request("GET", _path(batch))))

    async def wait(self, batch: Batch | str, *, timeout: float | None = None) -> Batch:
        """Return a batch once every job has a result, or raise `TimeoutError` after so many seconds.

        Jobs that no worker can take are waited for too, with a warning in the log.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        told = []
        while True:
            seconds = max(0.001, min(_WAIT_SECONDS, deadline - time.monotonic()))
            batch = decode(Batch, await self._transport.call(Request("GET", _path(batch), {"wait": f"{seconds:.3f}s"})))
            if batch.finished_at:
                return batch
            for wait in batch.waiting:
                if wait["no_worker"] and wait["reason"] not in told:
                    told.append(wait["reason"])
                    log.warning("jobs of batch %s wait: %s; %s", batch.id, wait["reason"], wait.get("hint", ""))
            if time.monotonic() >= deadline:
                raise TimeoutError(f"batch {batch.id} has {batch.queued} jobs queued and {batch.running} running")

    async def results(self, batch: Batch | str, *, job: str | None = None) -> AsyncGenerator[Result, None]:
        """Stream the results that a batch has so far, in input order, or those of one job."""
        path = _path(batch if isinstance(batch, Batch) else await self.status(batch)) + "/results"
        outage, after = Outage(self._transport.patience), None
        while True:
            try:
                async with self._transport.open(Request("GET", path, _only(job) | {"after": after}), outage) as answer:
                    async for line in lines(answer):
                        outage.end()
                        after = line["job_id"]
                        yield decode(Result, line)
                return
            except Error as error:
                await outage.sit_out(error)

    async def logs(
        self, batch: Batch | str, job: str, *, sample: int | None = None, follow: bool = False
    ) -> AsyncGenerator[LogChunk, None]:
        """Stream a job's output so far, byte for byte, or with `follow` until it has its result.

        `job` is its id, with `sample` if that is not the first, or the `job_id` of a sample.
        """
        samples = await self._transport.call(Request("GET", _path(batch) + "/samples", _only(job)))
        chosen = [item["job_id"] for item in samples if sample in (None, item["sample"])]
        if not chosen:
            raise Error(f"the job {job!r} has no sample {sample}", "samples count from 0")
        path, cursor, attempt = f"/jobs{segment(chosen[0])}/logs", 0, ""
        given = {"stdout": 0, "stderr": 0}
        while True:
            page = await self._transport.call(Request("GET", path, {"cursor": str(cursor)}))
            if page["attempt"] != attempt:
                given = dict.fromkeys(given, 0)
            cursor, attempt = page["cursor"], page["attempt"]
            for chunk in page["chunks"] or []:
                stream, data = chunk["stream"], base64.b64decode(chunk["data"] or "")
                # A chunk may repeat output. One after a gap must wait for the result.
                if 0 <= (seen := given[stream] - chunk["offset"]) < len(data):
                    given[stream] = chunk["offset"] + len(data)
                    yield LogChunk(stream=stream, data=data[seen:], attempt=attempt)
            if not page["more"]:
                if page["ended"] or not follow:
                    return
                await asyncio.sleep(_FOLLOW_SECONDS)

    async def artifacts(self, result: Result, to: StrPath) -> list[Path]:
        """Write a result's artifacts into a folder, under their names, and return their paths."""
        paths = []
        for n, artifact in enumerate(result.artifacts):
            parts = _archive.parts_of(artifact.name)
            with tempfile.TemporaryFile() as content:
                digest = await self._fetch(Request("GET", f"/jobs{segment(result.job_id)}/artifacts/{n}"), content)
                if digest != artifact.sha256:
                    raise Error(f"the artifact {artifact.name!r} is not the result's", "read the result again")
                content.seek(0)
                mode = 0o777 if artifact.executable else 0o666
                await asyncio.to_thread(_archive.write_file, Path(to), parts, content, mode)
            paths.append(Path(to, *parts))
        return paths

    async def report(
        self,
        batch: Batch | str,
        *,
        k: int | Iterable[int] = (),
        by: str | None = None,
        other: Batch | str | None = None,
        format: Literal["json", "text", "csv", "junit", "html"] = "json",
    ) -> Any:
        """Return a batch's scores and costs, or what changed from it to `other`, as `sbx report` does.

        JSON comes as a dictionary, and any other format as a string.
        """
        if "" in (by, other):  # the API would read that as none
            raise Error("by or other is empty", "leave it out, or give None")
        ks = ",".join(map(str, k)) if isinstance(k, Iterable) else str(k)
        query = {"k": ks or None, "by": by, "other": _name(other) if other else None, "format": format}
        content = io.BytesIO()
        await self._fetch(Request("GET", _path(batch) + "/report", query, silence=None), content)
        return json.loads(content.getvalue()) if format == "json" else content.getvalue().decode()

    async def _fetch(self, request: Request, to: IO[bytes]) -> str:
        """Write all of an answer, and return its SHA-256."""
        outage = Outage(self._transport.patience)
        while True:
            to.truncate(to.seek(0))
            digest = hashlib.sha256()
            try:
                async with self._transport.open(request, outage) as response:
                    async for chunk in response.content.iter_any():
                        to.write(chunk)
                        digest.update(chunk)
                return digest.hexdigest()
            except Error as error:
                await outage.sit_out(error)

    async def cancel(self, batch: Batch | str, *, job: str | None = None) -> int:
        """Cancel the jobs that have no result, or the samples of one job, and return how many."""
        answer = await self._transport.call(Request("POST", _path(batch) + "/cancel", _only(job)))
        return int(answer["cancelled"])

    async def retry(
        self, batch: Batch | str, *, max_cost_usd: float | None = None, max_tokens: int | None = None
    ) -> Batch:
        """Run again the error, skipped and cancelled jobs of a finished batch, on a new budget if one is given."""
        now = await self.status(batch)
        budget = {"max_cost_usd": max_cost_usd or 0, "max_tokens": max_tokens or 0}
        body = as_json({"retries": now.retries, "budget": budget, "home": await self._transport.home()})
        return decode(Batch, await self._transport.call(Request("POST", _path(now) + "/retry", body=body)))

    async def remove(self, batch: Batch | str, *, force: bool = False) -> None:
        """Delete a batch with its results, logs and artifacts. `force` cancels an unfinished one first."""
        path = _path(await self.status(batch))  # a name would stand for an older batch at a second try
        await self._transport.call(Request("DELETE", path, {"force": "true" if force else None}))


def _only(job: str | None) -> dict[str, str | None]:
    if job == "":  # the API would read that as all
        raise Error("the job's id is empty")
    return {"job": job}
