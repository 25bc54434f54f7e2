import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from harbor.models.task.config import EnvironmentConfig, NetworkPolicy
from harbor.models.trial.paths import TrialPaths

import sbx
from sbx.harbor import SbxEnvironment

pytestmark = pytest.mark.usefixtures("leaves_no_sandbox")

TEST = '[ "$(cat /app/answer)" = "from the image" ] && reward=1 || reward=0; echo $reward > /logs/verifier/reward.txt'


def write_task(folder, image, solution):
    files = {
        "instruction.md": "Copy origin to answer.",
        "task.toml": f'[environment]\ndocker_image = "{os.path.relpath(image, folder)}"\nmemory_mb = 256\n'
        'network_mode = "no-network"\n',
        "environment/Dockerfile": "FROM scratch",
        "solution/solve.sh": f"#!/bin/bash\n{solution}\n",
        "tests/test.sh": f"#!/bin/bash\n{TEST}\n",
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def test_the_oracle_gets_its_reward(tmp_path, image):
    write_task(tmp_path / "tasks/right", image, "cat origin > answer; echo note > /logs/artifacts/note")
    write_task(tmp_path / "tasks/wrong", image, "echo guess > answer")
    words = ["run", "--path", "tasks", "--agent", "oracle", "--env", "sbx.harbor:SbxEnvironment", "--job-name", "j"]
    subprocess.run([Path(sys.executable).with_name("harbor"), *words], cwd=tmp_path, check=True)
    trials = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("jobs/j/*/result.json"))]
    assert [trial["exception_info"] for trial in trials] == [None, None]
    rewards = {trial["task_name"]: trial["verifier_result"]["rewards"] for trial in trials}
    assert rewards == {"right": {"reward": 1}, "wrong": {"reward": 0}}
    assert [path.read_text() for path in tmp_path.glob("jobs/j/right*/artifacts/**/note")] == ["note\n"]


def environment(folder, policy=None, **config):
    paths = TrialPaths(folder / "trial")
    return SbxEnvironment(folder, "task", "session", paths, EnvironmentConfig(**config), network_policy=policy)


async def test_limits_users_and_hosts_reach_the_sandbox(fleet, client, tmp_path, image, many_users):
    policy = NetworkPolicy(network_mode="allowlist", allowed_hosts=["*.example.test"])
    env = environment(tmp_path, policy, docker_image=str(image), cpus=0.5, memory_mb=256, storage_mb=99, env={"A": "b"})
    await env.start(force_build=False)
    try:
        assert (await env.exec("whoami; pwd; echo $A")).stdout == "root\n/app\nb\n"
        assert (await env.exec("whoami", user="agent")).stdout == "agent\n"
        with pytest.raises(RuntimeError, match="timed out"):
            await env.exec("sleep 600", timeout_sec=1)
        (capability,) = (info.capability for info in client.sandboxes() if "harbor_session" in info.labels)
    finally:
        await env.stop(delete=True)
    assert [capability["resource_limits"][key] for key in ("max_cpus", "max_memory_mb", "max_disk_mb")] == [
        0.5,
        256,
        99,
    ]

    (tmp_path / "capability.json").write_text(json.dumps(capability))
    check = ["check", "--config", str(tmp_path / "capability.json"), "--url"]
    fleet.run(*check, "https://a.example.test")
    with pytest.raises(subprocess.CalledProcessError):
        fleet.run(*check, "https://example.test")


def test_what_cannot_be_enforced_is_refused(tmp_path):
    with pytest.raises(sbx.Error, match="builds no image"):
        environment(tmp_path)
    with pytest.raises(RuntimeError, match="GPU"):
        environment(tmp_path, docker_image="x", gpus=1)
    with pytest.raises(ValueError, match="CIDR"):
        environment(tmp_path, NetworkPolicy(network_mode="allowlist", allowed_hosts=["192.0.2.0/24"]), docker_image="x")
    (tmp_path / "docker-compose.yaml").touch()
    with pytest.raises(sbx.Error, match="Compose"):
        environment(tmp_path, docker_image="x")
