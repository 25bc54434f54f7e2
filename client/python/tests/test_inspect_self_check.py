"""Inspect's own checks of a sandbox provider, all of them, in one sandbox with no config."""

import asyncio

import pytest
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from sbx.inspect_ai import SbxSandboxEnvironment


@pytest.fixture(scope="module")
def sandbox_env(fleet, many_users):
    environments = asyncio.run(SbxSandboxEnvironment.sample_init("self_check", None, {}))
    yield environments["default"]
    asyncio.run(SbxSandboxEnvironment.sample_cleanup("self_check", None, environments, False))
