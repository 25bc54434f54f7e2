import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import sbx
from fleet import until

pytestmark = pytest.mark.usefixtures("leaves_no_sandbox")


def sleepers(box):
    return box.exec("cat /proc/[0-9]*/comm").stdout.split().count("sleep")


def test_a_command_has_its_input_folder_and_variables(box):
    result = box.exec('cat; pwd; printf %s "$A" >&2; exit 3', stdin=b"\xff\0", cwd="/tmp", env={"A": "b c"})
    assert (result.status, result.exit_code, result.stderr) == ("failed", 3, "b c")
    assert (result.stdout_bytes, result.stdout) == (b"\xff\0/tmp\n", "\ufffd\0/tmp\n")
    assert box.exec(["echo", "$A;"]).stdout == "$A;\n"
    assert box.exec("print(6 * 7)", language="python").stdout == "42\n"


def test_output_keeps_its_head_and_tail(box):
    result = box.exec(["seq", "100000"], max_output_bytes=100)
    assert result.truncated and result.stdout.startswith("1\n2\n") and result.stdout.endswith("\n100000\n")
    assert len(result.stdout) < 200
    assert box.exec(["seq", "100000"]).truncated  # at the capability's limit


async def test_cancelling_a_command_kills_its_children(fleet, box):
    async with sbx.AsyncClient() as client:
        running = asyncio.ensure_future(client.sandbox(box.id).exec("setsid sleep 600 & sleep 600", timeout=600))
        await asyncio.to_thread(until, lambda: sleepers(box) == 2)
        running.cancel()
        await asyncio.to_thread(until, lambda: sleepers(box) == 0)
    assert running.cancelled()


async def test_a_cancelled_block_destroys_its_sandbox(client):
    made = asyncio.Future()

    async def work():
        async with sbx.AsyncClient() as own, await own.create() as box:
            made.set_result(box.id)
            await box.exec("sleep 600")

    task = asyncio.ensure_future(work())
    id = await made
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert client.sandbox(id).inspect().status == "destroyed"


def test_threads_share_a_sandbox(box):
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(lambda n: int(box.exec(f"echo {n}").stdout), range(16))) == list(range(16))


def test_errors_about_paths_are_the_built_in_ones(box):
    with pytest.raises(FileNotFoundError, match="missing"):
        box.read_file("missing")
    with pytest.raises(IsADirectoryError):
        box.read_file("/tmp")
    with pytest.raises(PermissionError):
        box.write_file("/usr/new", "")
    box.write_file("a b/ü&?#", "12345")
    assert box.read_file("/workspace/a b/ü&?#", max_bytes=5) == b"12345"
    with pytest.raises(sbx.TooLargeError):
        box.read_file("a b/ü&?#", max_bytes=4)


def test_a_folder_goes_in_and_out(box, tmp_path, caplog):
    (tmp_path / "in/empty").mkdir(parents=True)
    (tmp_path / "in/run").write_text("#!/bin/sh\necho ran > log; ln -s /etc/passwd out\n")
    (tmp_path / "in/run").chmod(0o755)
    (tmp_path / "in/link").symlink_to("log")
    box.upload(tmp_path / "in", "project")
    assert box.exec(["./run"], cwd="project").exit_code == 0
    box.download("project", tmp_path / "back")
    assert sorted(os.listdir(tmp_path / "back")) == ["empty", "link", "log", "run"]
    assert (tmp_path / "back/link").read_text() == "ran\n" and os.access(tmp_path / "back/run", os.X_OK)
    assert "were not copied: ['out']" in caplog.text

    box.download("project/log", tmp_path / "one")
    box.upload(tmp_path / "one", "again")
    assert box.read_file("again") == b"ran\n"


def test_a_folder_that_cannot_be_read_whole_is_an_error(box, tmp_path):
    box.exec("mkdir d; head -c 1000000 /dev/zero > d/a; echo > d/b; chmod 0 d/b")
    with pytest.raises(sbx.Error):
        box.download("d", tmp_path / "d")
    assert not (tmp_path / "d").exists()


def test_checkpoints(client):
    with client.create({"resource_limits": {"max_pids": 77}}) as box:
        box.write_file("state", "saved")
        assert box.save("base").sandbox_id == box.id
        with pytest.raises(sbx.Error, match="base"):
            box.save("base")
        box.write_file("state", "later")
        box.restore("base")
        assert box.read_file("state") == b"saved"
    with client.create(checkpoint="base") as fork:
        assert fork.read_file("state") == b"saved"
        assert fork.inspect().capability["resource_limits"]["max_pids"] == 77
    assert [saved.name for saved in client.checkpoints()] == ["base"]
    client.remove_checkpoint("base")
    assert client.checkpoints() == []


def test_a_sandbox_has_its_options(client, tmp_path, image):
    (tmp_path / "capability.yaml").write_text(f"image: {os.path.relpath(image, tmp_path)}\nuser: root\n")
    options = {"name": "dev", "env": {"A": "b"}, "labels": {"k": "v"}, "requires": {"site": "test"}}
    with client.create(tmp_path / "capability.yaml", **options) as box:
        assert client.sandbox("dev").exec("cat origin; whoami; echo $A").stdout == "from the image\nroot\nb\n"
        info = box.inspect()
    assert (info.labels, info.creator, info.worker) == ({"k": "v"}, "ada", client.workers()[0].name)


def test_errors_have_a_message_and_a_hint(client):
    with pytest.raises(sbx.Error) as typo:
        client.create({"resource_limits": {"max_memory": 1}})
    assert "max_memory" in typo.value.message and "max_memory_mb" in typo.value.hint
    with pytest.raises(sbx.SandboxNotFoundError) as unknown:
        client.sandbox("..").inspect()
    assert unknown.value.status == 404 and str(unknown.value).endswith(f"\nhint: {unknown.value.hint}")
    with client.create() as box:
        assert box.exec("true", user="root").status == "denied"
        with pytest.raises(sbx.Error, match="above 0"):
            box.exec("true", timeout=0)
    with pytest.raises(sbx.SandboxEndedError):
        box.exec("true")


def test_a_server_needs_no_program_for_plain_keys(fleet, monkeypatch):
    monkeypatch.setenv("SBX_BIN", "/nowhere/sbx")
    with sbx.Client().create({"resource_limits": {"max_pids": 77}}) as box:
        assert box.inspect().capability["resource_limits"]["max_pids"] == 77
    with pytest.raises(sbx.Error, match="max_memory"):
        sbx.Client().create({"resource_limits": {"max_memory": 1}})
    with pytest.raises(sbx.Error, match="SBX_BIN"):
        sbx.Client().create("capability.yaml")
