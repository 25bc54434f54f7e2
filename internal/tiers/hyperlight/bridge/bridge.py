"""Holds one Hyperlight machine for a worker, which it hears and answers in lines of JSON.

The arguments are the guest's language, the path of its module, and its memory in MiB.
"""

import gc
import json
import os
import sys
from pathlib import Path
from typing import Any

from hyperlight_sandbox import Sandbox  # type: ignore[import-not-found, unused-ignore]

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE))

from services import Services  # noqa: E402

# The prelude of each guest, and the code that has it fetch a snippet and run that.
PRELUDES = {
    "python": ("prelude.py", "snippets.run()"),
    "javascript": ("prelude.js", "await globalThis.__sbxRun()"),
}
# The runtime ends a guest that sends 16 KiB at once, so messages pass in parts.
ANSWER_PART = 32 << 10
LARGEST_REQUEST = 32 << 20


class Worker:
    """The streams that this process came with. A guest can reach descriptors 0 and 1, so they move."""

    def __init__(self) -> None:
        self._in, self._out = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        null = os.open(os.devnull, os.O_RDWR)
        os.dup2(null, 0)
        os.dup2(null, 1)

    def tell(self, message: dict[str, Any]) -> None:
        self._out.write(json.dumps(message).encode() + b"\n")
        self._out.flush()

    def hear(self) -> dict[str, Any]:
        line = self._in.readline()
        if not line:
            os._exit(0)
        message: dict[str, Any] = json.loads(line)
        return message


class Door:
    """The guest's one host function."""

    def __init__(self, services: Services) -> None:
        self.services = services
        self._request: list[str] = []
        self._size = 0
        self._answer, self._sent = "", 0

    def __call__(self, part: str = "", last: bool = False) -> dict[str, Any]:
        self._size += len(part)
        if part and self._size <= LARGEST_REQUEST:
            self._request.append(part)
        if last:
            self._answer, self._sent = json.dumps(self._serve()), 0
            self._request, self._size = [], 0
        start, self._sent = self._sent, self._sent + ANSWER_PART
        return {"part": self._answer[start : self._sent], "more": self._sent < len(self._answer)}

    def _serve(self) -> dict[str, Any]:
        if self._size > LARGEST_REQUEST:
            return {"error": f"a request may have {LARGEST_REQUEST >> 20} MiB"}
        return self.services.answer("".join(self._request))


def boot(language: str, module: str, memory_mb: str, door: Door) -> Sandbox:
    """The machine gets no folder and no host of the runtime's own, so all that it reaches is behind the door."""
    # What the package calls the stack is the memory that a guest may write to.
    machine = Sandbox(backend="wasm", module_path=module, stack_size=memory_mb + "Mi")
    machine.register_tool("sbx", lambda **arguments: door(**arguments))
    prepared = machine.run((HERE / PRELUDES[language][0]).read_text())
    if not prepared.success:
        raise RuntimeError(f"the module is no {language} guest: {prepared.stderr}")
    return machine


def run(machine: Sandbox, trigger: str, services: Services) -> dict[str, Any]:
    """A machine is of no more use after a crash."""
    try:
        result = machine.run(trigger)
        crash = "" if services.exit_code is not None else "it gave no exit code: " + result.stderr
    except BaseException as error:  # which a panic of the runtime is
        crash = str(error) or type(error).__name__
    return {"op": "exit", "code": services.exit_code or 0, "crash": crash}


def main() -> None:
    language, module, memory_mb = sys.argv[1:]
    worker, snapshot = Worker(), None
    door = Door(Services(worker.tell, worker.hear))
    try:
        machine = boot(language, module, memory_mb, door)
    except (RuntimeError, ImportError, OSError, ValueError) as error:
        worker.tell({"op": "done", "crash": str(error)})
        return
    worker.tell({"op": "done"})
    while True:
        order = worker.hear()
        if order["op"] == "run":
            door.services.expect(order)
            worker.tell(run(machine, PRELUDES[language][1], door.services))
            continue
        if order["op"] == "snapshot":
            snapshot = None
            gc.collect()  # there is room for one
            snapshot = machine.snapshot()
        elif order["op"] == "restore":
            machine.restore(snapshot)
            door.services.close_files()
        worker.tell({"op": "done"})


if __name__ == "__main__":
    main()
