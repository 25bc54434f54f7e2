"""An image as docker save writes one, of this machine's bash and a few of its tools."""

import hashlib
import io
import json
import platform
import re
import shutil
import subprocess
import tarfile
from pathlib import Path

from fleet import SYSTEM_PATH

_TOOLS = ("bash", "sh", "cat", "chmod", "chown", "env", "find", "ls", "mkdir", "rm", "sleep", "tar", "whoami")


def _tar(files: dict[str, bytes], links: dict[str, str]) -> bytes:
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
        for name, target in links.items():
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    return out.getvalue()


def write_image(path: Path) -> Path:
    """It starts in /app, which holds `origin`. It names no user, and has one called agent."""
    programs = {f"usr/bin/{name}": shutil.which(name, path=SYSTEM_PATH) for name in _TOOLS}
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs.values()], text=True))
    files = {name: Path(source).read_bytes() for name, source in (programs | {p[1:]: p for p in libraries}).items()}
    files["etc/passwd"] = b"root:x:0:0::/root:/bin/sh\nagent:x:1000:1000::/home/agent:/bin/sh\n"
    files["etc/group"] = b"root:x:0:\nagent:x:1000:\n"
    files["app/origin"] = b"from the image\n"
    layer = _tar(files, {"bin": "usr/bin"})
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"WorkingDir": "/app", "Env": ["PATH=/usr/bin"]},
        "rootfs": {"type": "layers", "diff_ids": ["sha256:" + hashlib.sha256(layer).hexdigest()]},
    }
    manifest = [{"Config": "config.json", "Layers": ["layer.tar"]}]
    parts = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    path.write_bytes(_tar(parts | {"layer.tar": layer}, {}))
    return path
