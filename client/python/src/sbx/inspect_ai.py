"""The sandbox provider for Inspect AI, which finds it by itself: `inspect eval --sandbox sbx`."""

import contextlib
import errno
import hashlib
import os
import posixpath
import shlex
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Literal, overload

import yaml
from inspect_ai.util import (
    ComposeConfig,
    ExecResult,
    OutputLimitExceededError,
    SandboxConnection,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxTimeoutError,
    SandboxUnavailableError,
    SandboxUserUnsupportedError,
    is_compose_yaml,
    is_dockerfile,
    sandboxenv,
)

from sbx import _compose, _container
from sbx._client import AsyncClient
from sbx._errors import Error, PathError, RefusedError, SandboxEndedError, TooLargeError
from sbx._program import log
from sbx._sandbox import LIVE, AsyncSandbox

__all__ = ["SbxSandboxEnvironment"]

_OWNER = "inspect_owner"
_ERRNO = {
    "file_not_found": errno.ENOENT,
    "permission_denied": errno.EACCES,
    "is_directory": errno.EISDIR,
    "no_space": errno.ENOSPC,
}
# The sandboxes of one configuration that no sample has cleaned up.
_unclean: ContextVar[set["SbxSandboxEnvironment"]] = ContextVar("sbx_unclean")


@sandboxenv(name="sbx")
class SbxSandboxEnvironment(SandboxEnvironment):
    """One persistent sandbox for each sample. Its config is a capability file, a Compose file or none."""

    def __init__(self, client: AsyncClient, sandbox: AsyncSandbox, folder: str = "") -> None:
        super().__init__()
        self._folder = folder  # in which relative paths start, if that is not the sandbox's working folder
        self._client = client
        self._sandbox = sandbox

    @classmethod
    def config_files(cls) -> list[str]:
        # A Dockerfile is found to be refused, lest its task run without what that installs.
        return ["sbx.yaml", "compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]

    def default_polling_interval(self) -> float:
        return 0.2

    @classmethod
    async def task_init(cls, task_name: str, config: SandboxEnvironmentConfigType | None) -> None:
        _refuse_dockerfile(config)
        _warn_of_surprises(config)
        _unclean.set(set())

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        name, keys, env = _read_config(config, metadata)
        # A capability cannot have the root as its working folder.
        folder = keys.pop("workdir") if isinstance(keys, dict) and keys.get("workdir") == "/" else ""
        labels = {_OWNER: _owner(), "inspect_task": task_name, "inspect_sample": str(metadata.get("__sample_id__"))}
        with contextlib.ExitStack() as undo:
            client = AsyncClient()
            undo.callback(client.close)
            try:
                sandbox = await _container.create(client, keys, labels=labels, env=env)
            except Error as error:
                if config is not None or not (isinstance(error, RefusedError) or error.status == 400):
                    raise
                # Not every worker can give a writable root without an image.
                stricter = _container.capability() | {"filesystem_config": {"mode": "read_only"}}
                sandbox = await _container.create(client, stricter, labels=labels)
            undo.pop_all()
        made = cls(client, sandbox, folder)
        _unclean.get(set()).add(made)
        return {name: made}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for environment in environments.values():
            await environment.as_type(cls)._destroy()

    @classmethod
    async def task_cleanup(cls, task_name: str, config: SandboxEnvironmentConfigType | None, cleanup: bool) -> None:
        for environment in list(_unclean.get(set())):
            if cleanup:
                await environment._destroy()
            else:
                environment._client.close()
                print(f"sbx keeps {environment._sandbox.id}; to destroy it: inspect sandbox cleanup sbx")

    async def _destroy(self) -> None:
        async with self._client, self._sandbox:
            _unclean.get(set()).discard(self)

    @classmethod
    async def cli_cleanup(cls, id: str | None) -> None:
        async with AsyncClient() as client:
            ids = [id] if id else [s.sandbox_id for s in await client.sandboxes() if s.labels.get(_OWNER) == _owner()]
            for one in ids:
                await client.sandbox(one).destroy()
                print(f"destroyed {one}")

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        # Inspect wants the tail, which is half of what sbx keeps.
        limit = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        cwd = posixpath.join(self._folder, cwd or "") or None
        kept = min(2 * limit, _container.MOST_OUTPUT)
        try:
            with _translated():
                result = await self._sandbox.exec(
                    cmd, stdin=input or b"", cwd=cwd, env=env, user=user, timeout=timeout or None, max_output_bytes=kept
                )
        except Error as error:
            if error.status != 400:
                raise
            # What a model wrote, such as a NUL in an argument, must not end its sample.
            return ExecResult(success=False, returncode=126, stdout="", stderr=f"sbx: {error}\n")
        tail = min(limit, kept // 2) if result.truncated else limit
        stdout, stderr = (data[-tail:].decode(errors="replace") for data in (result.stdout_bytes, result.stderr_bytes))
        if result.status == "timeout":
            raise SandboxTimeoutError(result.message, stdout + stderr or None, reason="command")
        if result.exit_code == 126 and _container.never_started(result):
            raise PermissionError(result.message)
        if result.status == "denied" and user:
            with _translated():
                await _container.check_user(self._sandbox, user)
        code = _container.exit_code(result)
        return ExecResult(success=code == 0, returncode=code, stdout=stdout, stderr=stderr + _container.remark(result))

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        with _translated(file):
            await self._sandbox.write_file(posixpath.join(self._folder, file), contents, user=user)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...

    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...

    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        with _translated(file):
            path = posixpath.join(self._folder, file)
            data = await self._sandbox.read_file(path, user=user, max_bytes=SandboxEnvironmentLimits.MAX_READ_FILE_SIZE)
        return data.decode() if text else data

    async def connection(self, *, user: str | None = None) -> SandboxConnection:
        try:
            status = (await self._sandbox.inspect()).status
        except Error as error:
            raise ConnectionError(str(error)) from error
        if status not in LIVE:
            raise ConnectionError(f"the sandbox {self._sandbox.id} is {status}")
        words = ["sbx", "exec", "-it", self._sandbox.id, *(["--user", user] if user else []), "--", "bash", "-l"]
        return SandboxConnection(type="sbx", command=shlex.join(words))


def _owner() -> str:
    """Any user of a fleet may destroy any sandbox, and a clean-up must not take those of others."""
    if token := os.environ.get("SBX_TOKEN", "").strip():
        return hashlib.sha256(f"inspect {token}".encode()).hexdigest()[:12]
    return "operator"


@contextlib.contextmanager
def _translated(file: str | None = None) -> Iterator[None]:
    """Raise the errors that Inspect acts on."""
    try:
        yield
    except SandboxEndedError as error:
        # Inspect tells the model, and scores the sample. A lost worker or server must end it with an error.
        raise SandboxUnavailableError(str(error)) from error
    except RefusedError as error:
        raise SandboxUserUnsupportedError(str(error)) from error
    except TooLargeError as error:
        raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None) from error
    except PathError as error:
        # Inspect tells the model `strerror` and `filename`.
        if number := _ERRNO.get(error.code):
            raise OSError(number, os.strerror(number), file) from error
        raise OSError(errno.EACCES, error.message, file) from error  # it would end the sample for any other


def _refuse_dockerfile(config: SandboxEnvironmentConfigType | None) -> None:
    if is_dockerfile(config):
        raise Error(f"sbx builds no image, and the task has {config}", _compose.BUILD_HINT)


def _warn_of_surprises(config: SandboxEnvironmentConfigType | None) -> None:
    """A provider is not told what a task names for Docker, if Inspect finds a file beside it."""
    if config is None:
        log.warning(
            "the task names no image, so it runs on the worker's own programs, as nobody; "
            "one that is missing there, such as `python`, fails its commands"
        )
    elif isinstance(config, str) and (chosen := Path(config)).name in SbxSandboxEnvironment.config_files():
        near = [*chosen.parent.glob("*.y*ml"), *chosen.parent.glob("*/*.y*ml")]
        if others := sorted(str(path) for path in near if is_compose_yaml(str(path)) and path != chosen):
            log.warning("the task uses %s, and not %s; to choose, give --sandbox sbx:FILE", config, others[0])


def _read_config(
    config: SandboxEnvironmentConfigType | None, metadata: Mapping[str, object]
) -> tuple[str, dict[str, Any] | str, dict[str, str]]:
    """Return the sandbox's name, its capability and its environment."""
    _refuse_dockerfile(config)
    if config is None:
        return "default", _container.capability(), {}
    where, document = "", None
    try:
        if isinstance(config, ComposeConfig):
            document = config.model_dump(by_alias=True, exclude_unset=True)
        elif not isinstance(config, str):
            raise Error(f"sbx cannot use a {type(config).__name__}", "name a capability file or a Compose file")
        elif is_compose_yaml(config):
            with open(where := config, "rb") as file:
                document = yaml.safe_load(file)
        else:
            return "default", str(config), {}
        variables = {f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": str(value) for key, value in metadata.items()}
        keys, env = _compose.translate(document, os.path.dirname(where), {**os.environ, **variables})
    except Error as error:
        raise Error(f"{where or 'the sandbox config'}: {error.message}", error.hint) from None
    except (OSError, yaml.YAMLError) as error:
        raise Error(f"cannot read the Compose file: {error}") from error
    return str(next(iter(document["services"]))), keys, env
