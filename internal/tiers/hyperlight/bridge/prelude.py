"""The first code in a Python guest: its line to the bridge, and imports over that line.

Until those work, it has only the modules that the guest's image has loaded or built in.
"""

import errno
import gc
import sys
import types
from collections.abc import Callable
from json import dumps, loads
from typing import Any

PART = 7000  # characters, each of which may double when the part is sent as JSON
door: Callable[..., dict[str, Any]] = globals()["call_tool"]
door.__globals__["json"] = types.SimpleNamespace(dumps=dumps, loads=loads)  # which a snippet may replace


def ask(op: str, **arguments: Any) -> Any:
    request, collecting = dumps({"op": op, **arguments}), gc.isenabled()
    gc.disable()  # a file that is collected would ask in between
    try:
        for at in range(0, len(request), PART):
            reply = door("sbx", part=request[at : at + PART], last=at + PART >= len(request))
        parts = [reply["part"]]
        while reply["more"]:
            reply = door("sbx")
            parts.append(reply["part"])
    finally:
        if collecting:
            gc.enable()
    answer = loads("".join(parts))
    if answer.get("errno"):
        raise OSError(getattr(errno, answer["errno"], errno.EIO), answer["error"], arguments.get("path"))
    if "error" in answer:
        raise (OSError if "errno" in answer else RuntimeError)(answer["error"])
    return answer["value"]


class Importer:
    """Loads the modules that the guest's image lacks."""

    def find_spec(self, name: str, *_: Any) -> Any:
        found = ask("module", name=name)
        spec: Any = type(sys.__spec__)
        return found and spec(name, self, origin=found["path"], loader_state=found, is_package=found["package"])

    def create_module(self, _: Any) -> None:
        pass

    def exec_module(self, module: Any) -> None:
        found = module.__spec__.loader_state
        module.__file__ = found["path"]
        exec(compile(found.pop("source").encode("latin-1"), found["path"], "exec"), vars(module))


own: Any = types.SimpleNamespace(ask=ask)
sys.modules["prelude"] = own
sys.meta_path[-1] = Importer()  # in place of the one for folders, of which the guest has none
snippets = __import__("guest_run")
snippets.install()
