import base64
import fcntl
import json
import os
import threading

import pytest

import sbx
from fleet import PROGRAM, SYSTEM_PATH, Fleet, until


def altered(token, **members):
    body = json.loads(base64.urlsafe_b64decode(token.removeprefix("sbx_user_") + "===")) | members
    return "sbx_user_" + base64.urlsafe_b64encode(json.dumps(body).encode()).decode().rstrip("=")


@pytest.fixture(scope="module")
def secure():
    """A server that is advertised under a name has TLS, on loopback too."""
    with Fleet("--advertise=sbx.test") as fleet:
        yield fleet, altered(fleet.token("user", "ada"), urls=[f"https://{fleet.address}"])


def test_a_token_is_all_that_it_takes(secure):
    assert sbx.Client(token=secure[1]).batches() == []


def test_another_server_is_not_trusted(secure):
    with Fleet("--advertise=sbx.test") as other, pytest.raises(sbx.Error, match="not the one that the token pins"):
        sbx.Client(token=secure[1], server=other.address).batches()


def test_a_server_that_takes_the_place_of_a_trusted_one_is_not():
    with Fleet("--advertise=sbx.test") as first:
        client = sbx.Client(token=first.token("user", "ada"), server=first.address)
        assert client.batches() == []
    second = Fleet("--advertise=sbx.test")
    second.address = first.address
    with second, pytest.raises(sbx.Error, match="certificate"):
        client.batches()


def test_a_token_with_no_pin_needs_a_certificate_that_the_system_trusts(secure):
    with pytest.raises(sbx.Error, match="CERTIFICATE_VERIFY_FAILED"):
        sbx.Client(token=altered(secure[1], pin="")).batches()


def test_a_wrong_secret_is_refused(secure):
    with pytest.raises(sbx.Error) as refusal:
        sbx.Client(token=altered(secure[1], secret="wrong")).batches()
    assert refusal.value.status == 401 and refusal.value.hint


def test_a_call_rides_out_a_restart(secure):
    fleet, token = secure
    fleet.server.terminate()
    fleet.server.wait()
    with pytest.raises(sbx.UnreachableError, match=fleet.address):
        sbx.Client(token=token, patience=0).batches()
    restart = threading.Thread(target=fleet.serve)
    restart.start()
    assert sbx.Client(token=token, patience=150).batches() == []
    restart.join()


PINNED = "sbx_user_" + base64.urlsafe_b64encode(b'{"urls": ["https://a"], "pin": "p", "secret": "hunter2"}').decode()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"token": ""}, "is empty"),
        ({"token": "hunter2"}, "not a token"),
        ({"token": "sbx_user_hunter2"}, "damaged"),
        ({"token": "sbx_worker_hunter2"}, "only a user token"),
        ({"server": "http://sbx.test:7420"}, "not encrypted"),
        ({"server": "http://127.0.0.1:7420", "token": PINNED}, "not encrypted"),
        ({"server": "sbx_user_hunter2"}, "not a URL"),
        ({"server": "sbx.test", "flags": ["--slots=1"]}, "for this machine"),
    ],
)
def test_bad_settings_are_refused_and_not_quoted(options, message):
    with pytest.raises(sbx.Error, match=message) as bad:
        sbx.Client(**options)
    assert "hunter2" not in str(bad.value)


def test_the_server_that_owns_the_data_directory_is_found(fleet):
    with sbx.Client(data_dir=fleet.data_dir) as client:
        assert [worker.labels["site"] for worker in client.workers()] == ["test"]


def is_unused(data_dir):
    for lock in data_dir.rglob("*.alive"):
        with lock.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
    return True


def test_with_no_server_a_worker_starts_and_ends(tmp_path, monkeypatch):
    monkeypatch.setenv("SBX_BIN", PROGRAM)
    monkeypatch.setenv("SBX_LINGER", "1")
    monkeypatch.setenv("PATH", SYSTEM_PATH)
    data_dir = tmp_path / ("long" * 30)  # more than the address of a socket holds
    (tmp_path / "one.jsonl").write_text('{"shell": "echo batch", "requires": {"own": "yes"}}\n')
    with sbx.Client(data_dir=data_dir, flags=["--label=own=yes"]) as client:
        with client.create() as box:
            assert box.exec("echo sandbox").stdout == "sandbox\n"
        assert [r.stdout for r in client.results(client.wait(client.submit(tmp_path / "one.jsonl")))] == ["batch\n"]
        assert len(client.workers()) == 1 and not is_unused(data_dir)
    until(lambda: is_unused(data_dir))
    assert os.listdir(data_dir / "run") == []
