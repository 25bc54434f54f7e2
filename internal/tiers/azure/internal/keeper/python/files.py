"""Serves one request about files, in a process of its own."""

from __future__ import annotations

import pack
import unpack
import wire
from layout import Layout
from system import jobs_rights

WITH_JOBS_RIGHTS = {
    "get": pack.get,
    "look": pack.look,
    "open": pack.view,
    "put": unpack.put,
    "restore": unpack.restore,
    "write": unpack.write,
}


def serve(worker: wire.Channel, request: wire.Message, layout: Layout) -> None:
    try:
        if request["op"] == "save":  # which also takes what the job has locked
            pack.save(worker, request)
        else:
            with jobs_rights():
                WITH_JOBS_RIGHTS[request["op"]](worker, request, layout)
        worker.send({"kind": "end"})
    except OSError as cause:
        worker.send(wire.failure(cause))
