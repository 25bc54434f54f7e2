"""The errors of the package, and the server's problems as such."""

from collections.abc import Mapping
from typing import Any


class Error(Exception):
    """A call has no result. A command that fails has one, and raises nothing.

    An error about a path in a sandbox is also the built-in `FileNotFoundError`,
    `PermissionError`, `IsADirectoryError` or `OSError`.
    """

    def __init__(self, message: str, hint: str = "", code: str = "", status: int = 0) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        """What to do about it, if that is known."""
        self.code = code
        """As in the API's problems. It may be empty."""
        self.status = status
        """Of the HTTP response, or 0 if there was none."""

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


class UnreachableError(Error):
    """No server answered within the client's patience."""


class SandboxNotFoundError(Error):
    """No sandbox has the id or the name."""


class SandboxLostError(Error):
    """The sandbox went with its worker."""


class SandboxEndedError(Error):
    """The sandbox was destroyed, has expired or has failed."""


class RequestInterruptedError(Error):
    """A command or a copy broke off, and may have been done in part. The sandbox may live on."""


class NoRoomError(Error):
    """No worker had the memory to set aside for a new sandbox."""


class RefusedError(Error):
    """The capability, the tier or the fleet does not allow it."""


class TooLargeError(Error):
    """What a sandbox sent passed `max_bytes`."""


class PathError(Error, OSError):
    """A path in a sandbox cannot be read or written."""


class _NoFileError(PathError, FileNotFoundError):
    pass


class _PathDeniedError(PathError, PermissionError):
    pass


class _IsFolderError(PathError, IsADirectoryError):
    pass


GONE = (SandboxNotFoundError, SandboxLostError, SandboxEndedError)

_BY_CODE: dict[str, type[Error]] = {
    "sandbox_not_found": SandboxNotFoundError,
    "sandbox_lost": SandboxLostError,
    "sandbox_ended": SandboxEndedError,
    "interrupted": RequestInterruptedError,
    "no_room": NoRoomError,
    "refused": RefusedError,
    "file_not_found": _NoFileError,
    "permission_denied": _PathDeniedError,
    "is_directory": _IsFolderError,
    "invalid_path": PathError,
    "no_space": PathError,
}


def error_of(problem: Mapping[str, Any], status: int) -> Error:
    code = problem.get("code", "")
    return _BY_CODE.get(code, Error)(problem["error"], problem.get("hint", ""), code, status)
