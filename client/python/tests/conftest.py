"""The fixtures: a real server, a worker in another process, and an image. SBX_BIN names the program."""

import os
import socket
import tempfile
from pathlib import Path

import pytest

import sbx
from fleet import Fleet
from image import write_image


@pytest.fixture(scope="session", autouse=True)
def own_environment():
    """Keep the tests from the user's own sbx, and the frameworks from the network and the user's home."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as home, socket.socket() as dead_end:
        for name in list(os.environ):
            if name != "SBX_BIN" and name.upper().startswith(("SBX_", "XDG_", "INSPECT_", "LANGSMITH_", "NO_PROXY")):
                patch.delenv(name)
        dead_end.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            patch.setenv(name, f"http://127.0.0.1:{dead_end.getsockname()[1]}")
        patch.setenv("HOME", home)
        patch.setenv("HARBOR_TELEMETRY", "0")
        patch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
        yield


@pytest.fixture(scope="session")
def fleet(own_environment):
    """A fleet, whose user token is in SBX_TOKEN."""
    with Fleet() as started, pytest.MonkeyPatch.context() as patch:
        started.join()
        patch.setenv("SBX_TOKEN", started.token("user", "ada"))
        yield started


@pytest.fixture(scope="session")
def client(fleet):
    with sbx.Client() as opened:
        yield opened


@pytest.fixture
def box(client):
    with client.create() as made:
        yield made


@pytest.fixture
def leaves_no_sandbox(client):
    before = {info.sandbox_id for info in client.sandboxes()}
    yield
    assert {info.sandbox_id for info in client.sandboxes()} == before


@pytest.fixture(scope="session")
def image(tmp_path_factory) -> Path:
    return write_image(tmp_path_factory.mktemp("image") / "image.tar")


@pytest.fixture(scope="session")
def many_users():
    if os.geteuid() != 0:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("a sandbox has several users only under root")
