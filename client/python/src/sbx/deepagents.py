"""The backend for Deep Agents: `create_deep_agent(backend=SbxBackend(sandbox))`."""

from deepagents.backends.protocol import ExecuteResponse, FileDownloadResponse, FileUploadResponse, WriteResult
from deepagents.backends.sandbox import BaseSandbox

from sbx import _container
from sbx._blocking import Sandbox
from sbx._errors import Error, PathError, TooLargeError
from sbx._loop import run
from sbx._program import log
from sbx._sandbox import AsyncSandbox

__all__ = ["CAPABILITY", "SbxBackend"]

_OFFLOADS = ["/large_tool_results", "/conversation_history"]
CAPABILITY = {"filesystem_config": {"mode": "read_write", "writable_paths": _OFFLOADS}}
"""The default capability, with the folders in which Deep Agents keeps what is too long for a model."""

# Models write for bash. One pipe keeps the two streams in order.
_SHELL = 'exec 2>&1; command -v bash >/dev/null && exec bash -c "$1"; exec sh -c "$1"'


class SbxBackend(BaseSandbox):
    """Gives an agent the files and the shell of a sandbox, which stays the caller's to destroy.

    The file tools need python3 there, and pass up to 500 KiB through a command's output. So
    `max_output_bytes` replaces the capability's. `max_file_bytes` bounds each download.
    """

    def __init__(
        self, sandbox: Sandbox | AsyncSandbox, *, max_output_bytes: int = 4 << 20, max_file_bytes: int = 256 << 20
    ) -> None:
        self._sandbox = sandbox._async if isinstance(sandbox, Sandbox) else sandbox
        self._max_output_bytes = max_output_bytes
        self._max_file_bytes = max_file_bytes

    @property
    def id(self) -> str:
        return self._sandbox.id

    def execute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        return run(self.aexecute(command, timeout=timeout))

    def upload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        return run(self.aupload_files(files))

    def download_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        return run(self.adownload_files(paths))

    def write(self, file_path: str, content: str) -> WriteResult:
        return _noted(file_path, super().write(file_path, content))

    async def awrite(self, file_path: str, content: str) -> WriteResult:
        return _noted(file_path, await super().awrite(file_path, content))

    async def aexecute(self, command: str, *, timeout: int | None = None) -> ExecuteResponse:
        """A timeout of None is the capability's, and 0 is none."""
        try:
            result = await self._sandbox.exec(
                ["sh", "-c", _SHELL, "sh", command],
                timeout=_container.UNLIMITED if timeout == 0 else timeout,
                max_output_bytes=self._max_output_bytes,
            )
        except Error as error:
            if error.status != 400:
                raise
            return ExecuteResponse(f"sbx: {error}\n", 126)  # for the model to mend
        output = result.stdout + result.stderr + _container.remark(result)
        return ExecuteResponse(output, _container.exit_code(result), result.truncated)

    async def aupload_files(self, files: list[tuple[str, bytes]]) -> list[FileUploadResponse]:
        responses = []
        for path, content in files:
            try:
                await self._sandbox.write_file(_absolute(path), content)
                responses.append(FileUploadResponse(path))
            except PathError as error:
                responses.append(FileUploadResponse(path, error.code))
        return responses

    async def adownload_files(self, paths: list[str]) -> list[FileDownloadResponse]:
        responses = []
        for path in paths:
            try:
                content = await self._sandbox.read_file(_absolute(path), max_bytes=self._max_file_bytes)
                responses.append(FileDownloadResponse(path, content))
            except (PathError, TooLargeError) as error:
                responses.append(FileDownloadResponse(path, error=error.code or error.message))
        return responses


def _noted(path: str, result: WriteResult) -> WriteResult:
    """Deep Agents says nothing when it cannot move a long text aside."""
    if result.error and path.startswith(tuple(folder + "/" for folder in _OFFLOADS)):
        log.warning("cannot write %s, so the model may get all of a long text; see sbx.deepagents.CAPABILITY", path)
    return result


def _absolute(path: str) -> str:
    if not path.startswith("/"):
        raise PathError(f"{path!r} is not absolute", code="invalid_path")
    return path
