"""The environment for Harbor: `harbor run --env sbx.harbor:SbxEnvironment`."""

from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment, ExecResult, SandboxBuildFailedError
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.environments.options import EnvironmentOptions
from harbor.models.trial.config import ResourceMode
from pydantic import Field

from sbx import _container
from sbx._client import AsyncClient
from sbx._errors import Error
from sbx._sandbox import AsyncSandbox

__all__ = ["SbxEnvironment"]


class _Options(EnvironmentOptions):
    tier: str | None = Field(default=None, description="The isolation tier, such as gvisor. The default is seccomp.")


class SbxEnvironment(BaseEnvironment):
    """One persistent sandbox in the task's `docker_image`. What sbx cannot enforce, it refuses."""

    options_model = _Options
    options: _Options
    _client: AsyncClient | None = None
    _started: AsyncSandbox | None = None

    @staticmethod
    def type() -> str:
        return "sbx"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        # No addresses: only programs that use the proxy could reach them.
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(
            cpu_limit=True, fractional_cpus=True, memory_limit=True, memory_request=True
        )

    def _validate_definition(self) -> None:
        if not self.task_env_config.docker_image:
            raise Error(
                "sbx builds no image, and the task names none",
                "build it, push or docker save it, and name it as docker_image under [environment] in task.toml",
            )
        if (self.environment_dir / "docker-compose.yaml").exists():
            raise Error("sbx runs no Compose file, and the task has one", "put all that it needs in its docker_image")
        if self._host_mounts:
            raise Error("sbx mounts no host path in a task", "leave out --mounts; logs and artifacts are copied back")

    def _capability(self) -> dict[str, Any]:
        config = self.task_env_config
        image = config.docker_image or ""
        if image.startswith("."):  # a path, from the task's folder
            image = str(self.environment_dir.absolute().parent / image)
        keys = _container.capability(image)
        if config.workdir and config.workdir != "/":  # which commands start in all the same
            keys["workdir"] = config.workdir
        # Unlike Harbor's, a leading *. of sbx would also match the name that follows it.
        hosts = [host.replace("*.", "?*.") for host in self.network_policy.allowed_hosts]
        keys["network_egress_rules"] = _container.egress(["*"] if self._network_is_public else hosts)

        cap = self._resource_limit_value("memory", auto_mode=ResourceMode.GUARANTEE)
        reserve = self._resource_request_value("memory", auto_mode=ResourceMode.GUARANTEE)
        memory = cap or max(reserve or 0, _container.USUAL_MEMORY_MB)
        limits = {
            "max_memory_mb": memory,
            "reserve_memory_mb": reserve or min(memory, _container.USUAL_RESERVE_MB),
            "max_cpus": self._resource_limit_value("cpu", auto_mode=ResourceMode.LIMIT),
            "max_disk_mb": self._effective_storage_mb,
        }
        keys["resource_limits"] |= {key: value for key, value in limits.items() if value is not None}
        return keys

    @property
    def _sandbox(self) -> AsyncSandbox:
        if not self._started:
            raise Error("the environment has not been started")
        return self._started

    async def start(self, force_build: bool) -> None:
        if force_build and (self.environment_dir / "Dockerfile").exists():
            raise SandboxBuildFailedError("sbx builds no image; leave out --force-build to use the docker_image")
        self._client = AsyncClient()
        labels = {"harbor_session": self.session_id}
        try:
            self._started = await _container.create(
                self._client, self._capability(), labels=labels, env=self._startup_env(), tier=self.options.tier
            )
        except Error as error:
            if error.status == 422:  # trying again does not help
                raise SandboxBuildFailedError(str(error)) from error
            raise
        made = await self.ensure_dirs(self._mount_targets(writable_only=True))
        if made and made.return_code:
            raise Error(f"cannot make Harbor's folders in the image: exit code {made.return_code}: {made.stderr}")
        await self._upload_environment_dir_after_start()

    async def stop(self, delete: bool) -> None:
        sandbox, self._started = self._started, None
        try:
            if sandbox and delete:
                await sandbox.__aexit__()
            elif sandbox:
                self.logger.info("sbx keeps the sandbox; to destroy it: sbx destroy %s", sandbox.id)
        finally:
            if self._client:
                self._client.close()

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        user = self._resolve_user(user)
        result = await self._sandbox.exec(
            ["bash", "-c", command],
            cwd=cwd or self.task_env_config.workdir,
            env=self._merge_env(env),
            user=None if user is None else str(user),
            timeout=timeout_sec or None,
            max_output_bytes=_container.MOST_OUTPUT,
        )
        if result.status == "timeout":  # as Harbor's Docker environment reports one
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        if result.status == "denied" and user is not None:
            await _container.check_user(self._sandbox, str(user))  # or the task would score 0 for it
        if result.status == "killed":  # Harbor's own error may be of a later step, such as its upload of the tests
            self.logger.warning("sbx killed a command: %s", result.message)
        stderr = result.stderr + _container.remark(result)
        if callback := self._output_callback():
            if result.stdout:
                await callback(result.stdout, "stdout")
            if stderr:
                await callback(stderr, "stderr")
        return ExecResult(stdout=result.stdout, stderr=stderr, return_code=_container.exit_code(result))

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self._sandbox.upload(source_path, target_path, user="root")

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await self._sandbox.upload(source_dir, target_dir, user="root")

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await self._sandbox.download(source_path, target_path, user="root")

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await self._sandbox.download(source_dir, target_dir, user="root")
