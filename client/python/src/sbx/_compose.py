"""A Compose file with one prebuilt service, as a capability. Each key is honoured or refused."""

import math
import os
import re
import shlex
from collections.abc import Mapping
from typing import Any

from sbx import _container
from sbx._errors import Error

BUILD_HINT = (
    "build the image and push it to a registry, or docker save it, and name it as `image` in compose.yaml or sbx.yaml"
)
_OTHER_HINT = "remove it, or describe the sandbox in a capability file named sbx.yaml"

# These change nothing that a command in the sandbox could use or notice.
_IDLE_KEYS = {"init", "tty", "stdin_open", "stop_grace_period", "stop_signal", "container_name", "labels", "expose"}
# Commands that only keep a container running.
_KEEP_ALIVE = re.compile(r"(tail -[fF] /dev/null|sleep (infinity|inf|\d+[smhd]?)|(ba)?sh|cat)?")
_VARIABLE = re.compile(r"\$(?:(\$)|([A-Za-z_]\w*)|\{([A-Za-z_]\w*)(?:(:?[-?])([^${}]*))?\}|\{)")
_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}


def translate(document: Any, folder: str, variables: Mapping[str, str]) -> tuple[dict[str, Any], dict[str, str]]:
    """Return the capability and the environment of a parsed file, whose paths start at the folder."""
    top = _mapping(document, "the file")
    services = _mapping(top.pop("services", None), "services")
    if len(services) != 1:
        raise Error(
            f"sbx runs one service for a sample, and the file has {len(services)}",
            "put them in one image, and start the others from the sample's setup script",
        )
    networks = _mapping(_interpolate(top.pop("networks", None), variables), "networks", keep_empty=True)
    _refuse_rest(top, "", {"version", "name"})
    service = _mapping(_interpolate(services.popitem()[1], variables), "the service")

    image = service.pop("image", None)
    if not image or "build" in service or service.get("x-local"):
        raise Error("sbx builds no image and has no Docker engine's, so the service needs a prebuilt one", BUILD_HINT)
    if str(image).startswith("."):
        image = os.path.abspath(os.path.join(folder, image))
    keys = _container.capability(str(image))
    for theirs, ours in (("user", "user"), ("working_dir", "workdir")):
        if theirs in service:
            keys[ours] = str(service.pop(theirs))
    if _flag(service.pop("read_only", False), "read_only"):
        keys["filesystem_config"] = {"mode": "read_only"}
    if service.get("runtime") == "runsc":
        keys["sandbox_tier"] = "gvisor"
        del service["runtime"]
    if _is_connected(service, networks):
        keys["network_egress_rules"] = _container.egress(["*"])
    keys["resource_limits"] |= _limits(service)
    for key in ("entrypoint", "command"):
        _check_idle(key, service.pop(key, ""))
    env = _environment(service.pop("environment", None), variables)
    _refuse_rest(service, "", _IDLE_KEYS)
    return keys, env


def _mapping(value: Any, what: str, *, keep_empty: bool = False) -> dict[str, Any]:
    """Return a copy, less the keys that have no value unless those are to be kept."""
    if value is not None and not isinstance(value, dict):
        raise Error(f"{what} must be a mapping")
    return {str(key): item for key, item in (value or {}).items() if item is not None or keep_empty}


def _refuse_rest(section: Mapping[str, Any], prefix: str, harmless: set[str] | None = None) -> None:
    rest = [prefix + key for key in section if not key.startswith("x-") and key not in (harmless or ())]
    if rest:
        raise Error(f"sbx cannot honour {', '.join(rest)}", _OTHER_HINT)


def _flag(value: Any, key: str) -> bool:
    if str(value).lower() not in ("true", "false"):
        raise Error(f"{key} is {value!r}, and must be true or false")
    return str(value).lower() == "true"


def _is_connected(service: dict[str, Any], networks: Mapping[str, Any]) -> bool:
    mode, joined = service.pop("network_mode", None), service.pop("networks", None) or ["default"]
    if mode not in (None, "none", "bridge"):
        raise Error(f"sbx cannot honour network_mode: {mode}", "write none, or leave it out to reach public hosts")
    if mode:
        return bool(mode == "bridge")
    connected = False
    for name in joined:
        if name not in networks and name != "default":
            raise Error(f"the network {name!r} is not defined", "list it under networks, at the top of the file")
        if isinstance(joined, dict):
            _refuse_rest(_mapping(joined[name], name), f"networks.{name}.")
        network = _mapping(networks.get(name), name)
        connected |= not _flag(network.pop("internal", False), "internal")
        _refuse_rest(network, f"networks.{name}.", {"driver"} if network.get("driver") == "bridge" else None)
    return connected


def _limits(service: dict[str, Any]) -> dict[str, float]:
    deploy = _mapping(service.pop("deploy", None), "deploy")
    resources = _mapping(deploy.pop("resources", None), "deploy.resources")
    caps = _mapping(resources.pop("limits", None), "deploy.resources.limits")
    reserved = _mapping(resources.pop("reservations", None), "deploy.resources.reservations")
    limits: dict[str, float] = {}
    for ours, short, section, long in (
        ("max_memory_mb", "mem_limit", caps, "memory"),
        ("reserve_memory_mb", "mem_reservation", reserved, "memory"),
        ("max_cpus", "cpus", caps, "cpus"),
        ("max_pids", "pids_limit", caps, "pids"),
    ):
        stated = [value for value in (service.pop(short, None), section.pop(long, None)) if value is not None]
        if stated:
            limits[ours] = min(_amount(value, short) for value in stated)
    if "max_memory_mb" in limits:
        limits.setdefault("reserve_memory_mb", min(limits["max_memory_mb"], _container.USUAL_RESERVE_MB))
        service.pop("memswap_limit", None)  # a sandbox has no swap, so it keeps within any
    elif limits.get("reserve_memory_mb", 0) > _container.USUAL_MEMORY_MB:
        limits["max_memory_mb"] = limits["reserve_memory_mb"]
    _refuse_rest(deploy, "deploy.")
    _refuse_rest(resources, "deploy.resources.")
    _refuse_rest(caps, "deploy.resources.limits.")
    _refuse_rest(reserved, "deploy.resources.reservations.")
    return limits


def _amount(value: Any, key: str) -> float:
    is_size = key.startswith("mem_")
    match = re.fullmatch(r"(\d*\.?\d+) ?(?:([kmgt])i?)?b?" if is_size else r"(\d*\.?\d+)()", str(value).lower())
    amount = float(match[1]) if match else 0
    if match and key != "cpus":
        amount = math.floor(amount * _UNITS[match[2] or ""] / _UNITS["m"] if is_size else amount)
    if not amount:
        raise Error(f"{key} is {value!r}, which is no limit that sbx can set", "write 512m, 2g or a number above 0")
    return amount


def _check_idle(key: str, command: Any) -> None:
    try:
        words = [str(word) for word in command] if isinstance(command, list) else shlex.split(str(command))
    except ValueError as error:
        raise Error(f"{key}: {error}") from error
    text = re.sub(r"^(/usr)?/bin/", "", " ".join(words))
    if not _KEEP_ALIVE.fullmatch(re.sub(r"^(ba)?sh -c ", "", text)):
        raise Error(
            f"sbx starts no {key}, and {text!r} does more than keep a container running",
            "start it in the background from the sample's setup script",
        )


def _environment(stated: Any, variables: Mapping[str, str]) -> dict[str, str]:
    if isinstance(stated, list):
        pairs = (str(item).partition("=") for item in stated)
        stated = {name: value if equals else None for name, equals, value in pairs}
    if not isinstance(stated or {}, dict):
        raise Error("environment must be a list or a mapping")
    env = {str(name): variables.get(name) if value is None else value for name, value in (stated or {}).items()}
    return {name: str(v).lower() if isinstance(v, bool) else str(v) for name, v in env.items() if v is not None}


def _interpolate(value: Any, variables: Mapping[str, str]) -> Any:
    def replace(match: re.Match[str]) -> str:
        dollar, bare, braced, operator, word = match.groups()
        if dollar:
            return "$"
        if not bare and not braced:
            raise Error(f"sbx cannot fill in {value!r}", "write $NAME, ${NAME}, ${NAME:-default} or ${NAME:?message}")
        found = variables.get(bare or braced)
        if found or (found is not None and not (operator or "").startswith(":")):
            return found
        if operator in ("-", ":-"):
            return str(word)
        raise Error(f"the variable {bare or braced} is not set", word or "set it, or write ${NAME:-default}")

    if isinstance(value, dict):
        return {key: _interpolate(item, variables) for key, item in value.items()}
    if isinstance(value, list):
        return [_interpolate(item, variables) for item in value]
    return _VARIABLE.sub(replace, value) if isinstance(value, str) else value
