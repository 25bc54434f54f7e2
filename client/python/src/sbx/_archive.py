"""Moves a file or folder of this machine to and from a tar archive whose top entry is named "."."""

import contextlib
import os
import secrets
import shutil
import stat
import tarfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

from sbx._errors import Error

_END = bytes(2 * tarfile.BLOCKSIZE)


def pack(top: Path, archive: IO[bytes]) -> None:
    """Write what is at a path, which may be a link. Below that, links stay links and special files are left out."""
    top = top.resolve(strict=True)
    if not top.is_dir() and not top.is_file():
        raise Error(f"{top} is neither a file nor a folder")
    with tarfile.open(fileobj=archive, mode="w") as out:
        _pack(out, top, ".")


def _pack(out: tarfile.TarFile, path: Path, name: str) -> None:
    info, entry = path.lstat(), tarfile.TarInfo(name)
    entry.mode = info.st_mode & 0o777
    if stat.S_ISREG(info.st_mode):
        entry.size = info.st_size
        with path.open("rb") as content:
            out.addfile(entry, content)
    elif stat.S_ISLNK(info.st_mode):
        entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
        out.addfile(entry)
    elif stat.S_ISDIR(info.st_mode):
        entry.type = tarfile.DIRTYPE
        out.addfile(entry)
        for child in sorted(path.iterdir()):
            _pack(out, child, f"{name}/{child.name}".removeprefix("./"))


def is_whole(archive: IO[bytes]) -> bool:
    """tarfile takes one that was cut off between entries for whole."""
    size = archive.seek(0, os.SEEK_END)
    archive.seek(max(0, size - len(_END)))
    return size % tarfile.BLOCKSIZE == 0 and archive.read() == _END


def unpack(archive: IO[bytes], target: Path) -> list[str]:
    """Write an archive that is not trusted to a path, and nothing beside that.

    Return the names of the links that were left out, because they could lead out of it.
    """
    archive.seek(0)
    try:
        with tarfile.open(fileobj=archive, mode="r:") as entries:
            top = entries.next()
            if not top or top.name != "." or not (top.isdir() or _is_file(top)):
                raise Error("the archive does not start with the file or folder itself")
            if top.isdir():
                return _unpack_folder(entries, target)
            write_file(target.parent, [target.name], _content(entries, top), top.mode)
            return []
    except tarfile.TarError as error:
        raise Error(f"the archive is damaged: {error}") from error


def _unpack_folder(entries: tarfile.TarFile, target: Path) -> list[str]:
    if target.is_symlink():  # an earlier copy could have left it
        raise Error(f"{target} is a symbolic link", "remove it, or name what it leads to")
    target.mkdir(parents=True, exist_ok=True)
    left_out = []
    while entry := entries.next():
        parts = parts_of(entry.name)
        if entry.isdir():
            with _folder(target, parts, entry.mode):
                pass
        elif _is_file(entry):
            write_file(target, parts, _content(entries, entry), entry.mode)
        elif not entry.issym():
            raise Error(f"the archive has {entry.name!r}, which is no file, folder or symbolic link")
        elif _stays_inside(entry.linkname, len(parts) - 1):
            with _replacing(target, parts) as (folder, partial, _):
                os.symlink(entry.linkname, partial, dir_fd=folder)
        else:
            left_out.append(entry.name)
    return left_out


def _is_file(entry: tarfile.TarInfo) -> bool:
    return entry.isreg() and not entry.issparse()  # whose size no archive's would bound


def _content(entries: tarfile.TarFile, entry: tarfile.TarInfo) -> IO[bytes]:
    content = entries.extractfile(entry)
    assert content  # a regular file has one
    return content


def parts_of(name: str) -> list[str]:
    """Split a relative name that a job chose."""
    parts = name.split("/")
    if {"", ".", ".."} & set(parts) or "\0" in name:
        raise Error(f"the name {name!r} lies outside the folder")
    return parts


def _stays_inside(link: str, depth: int) -> bool:
    """A `..` after a name could follow another link, so only those at the start can be counted."""
    parts = [part for part in link.split("/") if part not in ("", ".")]
    ups = parts.count("..")
    return link[:1] not in ("", "/") and "\0" not in link and ups <= depth and ".." not in parts[ups:]


@contextlib.contextmanager
def _folder(root: Path, parts: Sequence[str], mode: int = 0o777) -> Iterator[int]:
    """Lend a descriptor of a folder, which is made if need be. No link beneath the root is followed."""
    root.mkdir(parents=True, exist_ok=True)
    at = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for part in parts:
            with contextlib.suppress(FileExistsError):
                os.mkdir(part, mode & 0o777 | 0o700, dir_fd=at)
            if not stat.S_ISDIR(os.lstat(part, dir_fd=at).st_mode):
                raise Error(f"cannot copy to {root.joinpath(*parts)}: {part!r} is there, and is no folder")
            above, at = at, os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=at)
            os.close(above)
        yield at
    finally:
        os.close(at)


@contextlib.contextmanager
def _replacing(root: Path, parts: Sequence[str]) -> Iterator[tuple[int, str, int]]:
    """Lend a folder, a new name there that is then moved into place, and the mode of what it replaces, or 0."""
    with _folder(root, parts[:-1]) as folder:
        try:
            before = os.lstat(parts[-1] or ".", dir_fd=folder).st_mode
        except FileNotFoundError:
            before = 0
        if before and not stat.S_ISREG(before) and not stat.S_ISLNK(before):
            raise Error(f"cannot copy a file to {root.joinpath(*parts)}, which is a folder or a special file")
        partial = f".sbx-{secrets.token_hex(5)}"
        try:
            yield folder, partial, before
            os.replace(partial, parts[-1], src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(partial, dir_fd=folder)


def write_file(root: Path, parts: Sequence[str], content: IO[bytes], mode: int) -> None:
    """Write a file beneath a folder. It replaces another only once it is whole, and keeps that one's mode."""
    with _replacing(root, parts) as (folder, partial, before):
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(partial, flags, mode & 0o777 | 0o600, dir_fd=folder), "wb") as file:
            if stat.S_ISREG(before):
                os.fchmod(file.fileno(), before & 0o777)
            shutil.copyfileobj(content, file)
