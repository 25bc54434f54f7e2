"""The job's folders, and what it gets of the service's environment."""

from __future__ import annotations

import errno
import os

import wire
from system import FOLDER, NOBODY, jobs_rights

SHARED = ["/tmp", "/var/tmp", "/dev/shm"]
RESERVE = 128 << 20  # of the disk, for the keeper and the service
PROXIES = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"]
CERTIFICATES = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
]


def within(folder: str, path: str) -> bool:
    return path == folder or path.startswith(folder + "/")


def outermost(folders: list[str]) -> list[str]:
    return sorted({f for f in folders if not any(f != other and within(other, f) for other in folders)})


def free_space() -> int:
    disk = os.statvfs(FOLDER)
    return disk.f_bavail * disk.f_frsize - RESERVE


class Layout:
    def __init__(self, request: wire.Message) -> None:
        self.workspace: str = request["workspace"]
        self.home: str = request["home"]
        self.grader: str = request["grader"]
        self.room: int = request["limits"]["disk"]
        self.own = [folder for folder in (self.home, self.grader, self.workspace) if folder]
        self.scratch = outermost(self.own + SHARED)
        self.root = self.grader or self.workspace  # of the files that the worker writes and views

    def prepare(self) -> wire.Message:
        """Makes the folders. EDQUOT is about the disk limit, and an error with the workspace's name about that."""
        if free_space() < self.room:
            raise wire.error(errno.EDQUOT)
        for folder in SHARED:
            os.makedirs(folder, exist_ok=True)
            if os.stat(folder).st_mode & 0o1777 != 0o1777:
                os.chmod(folder, 0o1777)
        for folder in dict.fromkeys(self.own):
            try:
                self.claim(folder)
            except OSError as cause:
                raise wire.error(cause.errno or errno.EIO, folder) from cause
        names = ["PATH", *PROXIES, *map(str.lower, PROXIES), *CERTIFICATES]
        return {"env": {name: os.environ[name] for name in names if name in os.environ}}

    def claim(self, folder: str) -> None:
        if os.path.realpath(folder) != folder:
            raise wire.error(errno.ELOOP)
        if folder in SHARED:
            return
        os.makedirs(folder, exist_ok=True)
        if os.listdir(folder):
            raise wire.error(errno.ENOTEMPTY)
        os.chmod(folder, 0o700 if folder == self.grader else 0o755)
        os.chown(folder, NOBODY, NOBODY)
        with jobs_rights():
            os.listdir(folder)

    def inside(self, path: str) -> str:
        """Follows the links of a path in the root, unless they lead out of it."""
        real = os.path.realpath(os.path.join(self.root, path))
        if not within(self.root, real):
            raise wire.error(errno.EPERM, path)
        return real
