import pytest
import yaml

import sbx
from sbx import _compose


def translate(service, rest="", **variables):
    return _compose.translate(yaml.safe_load(f"services: {{a: {{image: x, {service}}}}}\n{rest}"), "/task", variables)


@pytest.mark.parametrize(
    ("service", "rest", "connected"),
    [
        ("", "", True),
        ("network_mode: none", "", False),
        ("networks: [n]", "networks: {n: {internal: true}}", False),
        ("", "networks: {default: {internal: true}}", False),
        ("networks: [n, m]", "networks: {n: {internal: true}, m: }", True),
    ],
)
def test_the_network_is_as_in_docker(service, rest, connected):
    assert ("network_egress_rules" in translate(service, rest)[0]) == connected


def test_the_tighter_limit_holds():
    keys, _ = translate("mem_limit: 1gb, cpus: 2, deploy: {resources: {limits: {memory: 2G, cpus: '0.5', pids: 9}}}")
    assert [keys["resource_limits"][key] for key in ("max_memory_mb", "max_cpus", "max_pids")] == [1024, 0.5, 9]


def test_what_restricts_is_carried_over():
    keys, _ = translate("read_only: true, runtime: runsc, image: ./a.tar")
    assert keys["filesystem_config"] == {"mode": "read_only"}
    assert (keys["sandbox_tier"], keys["image"]) == ("gvisor", "/task/a.tar")


def test_variables():
    _, env = translate("environment: {A: '${X}$$', B: '${E:-b}', C: '${E-c}', D: true, X: , Y: }", X="x", E="")
    assert env == {"A": "x$", "B": "b", "C": "", "D": "true", "X": "x"}


@pytest.mark.parametrize(
    ("service", "rest", "message"),
    [
        ("build: .", "", "builds no image"),
        ("x-local: true", "", "builds no image"),
        ("volumes: ['.:/data'], cap_drop: [ALL]", "", "cannot honour volumes, cap_drop"),
        ("network_mode: host", "", "network_mode: host"),
        ("networks: [n]", "", "not defined"),
        ("command: python -m http.server", "", "starts no command"),
        ("command: sh -c 'sleep 1; rm x'", "", "starts no command"),
        ("mem_limit: lots", "", "no limit"),
        ("deploy: {resources: {reservations: {devices: [{}]}}}", "", "reservations.devices"),
        ("user: $UNSET", "", "UNSET is not set"),
        ("", "secrets: {s: {file: s}}", "cannot honour secrets"),
        ("}, b: {image: y", "", "one service"),
    ],
)
def test_refused(service, rest, message):
    with pytest.raises(sbx.Error, match=message) as refusal:
        translate(service, rest)
    assert refusal.value.hint
