import contextlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.log import read_eval_log
from inspect_ai.solver import solver
from inspect_ai.util import SandboxUnavailableError, SandboxUserUnsupportedError, sandbox

import sbx
from fleet import Fleet
from sbx.inspect_ai import SbxSandboxEnvironment

pytestmark = pytest.mark.usefixtures("leaves_no_sandbox")


@contextlib.asynccontextmanager
async def sample(config=None, **metadata):
    environments = await SbxSandboxEnvironment.sample_init("task", config and str(config), metadata)
    try:
        yield next(iter(environments.values()))
    finally:
        await SbxSandboxEnvironment.sample_cleanup("task", config, environments, False)


def evaluate(folder, config="sbx", command="true", **options):
    """Run one sample, whose solver runs the command and fails if that does."""

    @solver
    def run():
        async def solve(state, _):
            result = await sandbox().exec(["sh", "-c", command])
            assert result.success
            state.metadata["stdout"] = result.stdout
            return state

        return solve

    task = Task([Sample("go")], solver=run(), sandbox=config)
    return eval(task, model="mockllm/model", log_dir=str(folder), display="none", **options)[0]


def test_inspect_eval(tmp_path):
    shutil.copy(Path(__file__).with_name("inspect_task.py"), tmp_path)
    command = ["inspect", "eval", "inspect_task.py", "--sandbox", "sbx", "--display", "plain"]
    subprocess.run([Path(sys.executable).with_name(command[0]), *command[1:]], cwd=tmp_path, check=True)
    log = read_eval_log(*(tmp_path / "logs").glob("*.eval"))
    assert log.status == "success", log.error
    assert [one.scores["answer_file"].answer for one in log.samples] == ["42 pears", "10 apples"]
    assert log.results.scores[0].metrics["accuracy"].value == 0.5


def test_a_task_for_docker_keeps_its_compose_file(tmp_path, image):
    (tmp_path / "compose.yaml").write_text(f"services: {{default: {{image: {image}, network_mode: none}}}}")
    log = evaluate(tmp_path, ("docker", str(tmp_path / "compose.yaml")), "cat origin; whoami", sandbox="sbx")
    assert log.samples[0].metadata["stdout"] == "from the image\nroot\n"


def test_a_sample_that_fails_is_cleaned_up(tmp_path):
    assert "AssertionError" in evaluate(tmp_path, command="false").error.traceback


async def test_cleanup_takes_only_what_inspect_kept_for_this_user(fleet, client, box, tmp_path, monkeypatch):
    kept = (await SbxSandboxEnvironment.sample_init("task", None, {}))["default"]._sandbox
    with monkeypatch.context() as patch:
        patch.setenv("SBX_TOKEN", fleet.token("user", "bob"))
        await SbxSandboxEnvironment.cli_cleanup(None)
    assert (await kept.inspect()).status == "created"
    await SbxSandboxEnvironment.cli_cleanup(None)
    assert ((await kept.inspect()).status, box.inspect().status) == ("destroyed", "created")


def test_sandboxes_are_kept_on_request(client, tmp_path, capsys):
    evaluate(tmp_path, command="echo mine > note", sandbox_cleanup=False)
    (info,) = (info for info in client.sandboxes() if "inspect_task" in info.labels)
    with client.sandbox(info.sandbox_id) as kept:
        assert kept.read_file("note") == b"mine\n"
    assert info.sandbox_id in capsys.readouterr().out


async def test_a_timeout_kills_the_children_of_that_command_alone():
    async with sample() as env:
        await env.exec(["sh", "-c", "sleep 600 >/dev/null 2>&1 & echo $! > bystander"])
        family = "sleep 600 & echo $! >> pids; (setsid sleep 600 & echo $! >> pids); echo begun; wait"
        for timeout in (1, 4, 16, 64):  # until a busy machine has started them in time
            with pytest.raises(TimeoutError) as late:
                await env.exec(["sh", "-c", family], timeout=timeout)
            if late.value.truncated_output:
                break
        assert late.value.truncated_output == "begun\n"
        pids, bystander = (await env.read_file("pids")).split(), (await env.read_file("bystander")).strip()
        alive = (await env.exec(["ls", "/proc"])).stdout.split()
        assert len(pids) >= 2 and not set(pids) & set(alive)
        assert bystander in alive


async def test_a_capability_file_is_taken_as_it_is(tmp_path):
    (tmp_path / "sbx.yaml").write_text("process_config: {denied_commands: [cat]}")
    async with sample(tmp_path / "sbx.yaml") as env:
        denied = await env.exec(["cat"])
        assert denied.returncode == 126 and "denied_commands" in denied.stderr
        with pytest.raises(SandboxUserUnsupportedError):
            await env.exec(["true"], user="root")
        assert not (await env.exec(["echo", "\0"])).success
        assert env._sandbox.id in (await env.connection()).command
    with pytest.raises(SandboxUnavailableError):
        await env.exec(["true"])
    with pytest.raises(ConnectionError):
        await env.connection()


async def test_a_compose_file_sets_limits_and_variables(tmp_path, image, many_users):
    (tmp_path / "compose.yaml").write_text(f"""
services:
  default:
    image: {image}
    command: tail -f /dev/null
    user: agent
    working_dir: /srv
    mem_limit: 0.25g
    environment: [LEVEL=$SAMPLE_METADATA_LEVEL]
""")
    async with sample(tmp_path / "compose.yaml", level="3") as env:
        assert (await env.exec(["sh", "-c", "whoami; pwd; echo $LEVEL"])).stdout == "agent\n/srv\n3\n"
        capability = (await env._sandbox.inspect()).capability
    assert capability["resource_limits"]["max_memory_mb"] == 256
    assert [rule["domain"] for rule in capability["network_egress_rules"]] == ["*"]


async def test_a_compose_file_may_start_in_the_root(tmp_path, image):
    (tmp_path / "compose.yaml").write_text(f"services: {{default: {{image: {image}, working_dir: /}}}}")
    async with sample(tmp_path / "compose.yaml") as env:
        await env.write_file("tmp/a", "b")
        assert (await env.exec(["sh", "-c", "pwd; cat /tmp/a"])).stdout == "/\nb"
        assert (await env.exec(["cat", "a"], cwd="tmp")).stdout == await env.read_file("tmp/a")
        with pytest.raises(PermissionError, match="not a directory"):
            await env.write_file("tmp/a/b", "")


async def test_a_config_that_may_not_be_the_tasks_is_warned_of(tmp_path, caplog):
    (tmp_path / "compose.yaml").touch()
    await SbxSandboxEnvironment.task_init("task", str(tmp_path / "compose.yaml"))
    assert not caplog.text
    (tmp_path / "offline-compose.yaml").touch()
    await SbxSandboxEnvironment.task_init("task", str(tmp_path / "compose.yaml"))
    await SbxSandboxEnvironment.task_init("task", None)
    assert "offline-compose.yaml" in caplog.text and "names no image" in caplog.text


async def test_a_lost_worker_is_no_wrong_answer(monkeypatch):
    with Fleet() as own:
        own.join()
        monkeypatch.setenv("SBX_TOKEN", own.token("user", "ada"))
        async with sample() as env:
            own.worker.terminate()
            own.worker.wait()
            with pytest.raises(sbx.Error):  # and none that Inspect would hand to the model
                await env.exec(["true"])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("Dockerfile", "FROM scratch", "builds no image"),
        ("compose.yaml", "services: {a: {image: x, privileged: true}}", "compose.yaml: sbx cannot honour privileged"),
        ("compose.yaml", "services: [", "cannot read"),
        ("sbx.yaml", "resource_limit: {}", "resource_limits"),
    ],
)
async def test_a_config_that_cannot_be_honoured_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(sbx.Error, match=message):
        await SbxSandboxEnvironment.sample_init("task", str(tmp_path / name), {})
