"""What a sandbox sends is not trusted: no archive may write outside its target."""

import io
import os
import tarfile
from tarfile import CHRTYPE, DIRTYPE, FIFOTYPE, LNKTYPE, REGTYPE, SYMTYPE

import pytest

import sbx
from sbx import _archive


def archive_of(*entries, top=DIRTYPE):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for name, kind, link in [(".", top, "../outside"), *entries]:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname, entry.mode, entry.size = kind, link, 0o6777, 3 * (kind == REGTYPE)
            archive.addfile(entry, io.BytesIO(b"bad"))
    return out


@pytest.fixture
def target(tmp_path):
    """A folder to unpack in, beside one that must stay as it is."""
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("mine")
    (tmp_path / "target").mkdir()
    yield tmp_path / "target"
    assert sorted(os.listdir(tmp_path)) == ["outside", "target"]
    assert [(path.name, path.read_text()) for path in (tmp_path / "outside").iterdir()] == [("file", "mine")]


@pytest.mark.parametrize(
    "entries",
    [
        [("../outside/file", REGTYPE, "")],
        [("a/../../outside/file", REGTYPE, "")],
        [("OUTSIDE/file", REGTYPE, "")],
        [("../new", DIRTYPE, "")],
        [("hard", LNKTYPE, "../outside/file")],
        [("device", CHRTYPE, "")],
        [("pipe", FIFOTYPE, "")],
        [("here", SYMTYPE, "."), ("here/up", SYMTYPE, "..")],
        [("a", DIRTYPE, ""), ("a", SYMTYPE, ".")],
    ],
)
def test_refused(target, entries):
    entries = [(name.replace("OUTSIDE", str(target.parent / "outside")), *rest) for name, *rest in entries]
    with pytest.raises(sbx.Error):
        _archive.unpack(archive_of(*entries), target)


@pytest.mark.parametrize("link", ["/etc/passwd", "../../outside", "up/../outside", "./.././../outside"])
def test_a_link_that_could_lead_out_is_left_out(target, link):
    assert _archive.unpack(archive_of(("a/up", SYMTYPE, ".."), ("a/link", SYMTYPE, link)), target) == ["a/link"]
    assert os.listdir(target / "a") == ["up"]


def test_links_that_were_there_are_not_followed(target):
    (target / "file").symlink_to("../outside/file")
    (target / "folder").symlink_to("../outside")
    _archive.unpack(archive_of(("file", REGTYPE, "")), target)
    assert (target / "file").read_text() == "bad" and not (target / "file").lstat().st_mode & 0o7000
    with pytest.raises(sbx.Error, match="is no folder"):
        _archive.unpack(archive_of(("folder/file", REGTYPE, "")), target)
    with pytest.raises(sbx.Error, match="symbolic link"):
        _archive.unpack(archive_of(("file", REGTYPE, "")), target / "folder")


def test_the_top_is_no_link(target):
    with pytest.raises(sbx.Error, match="does not start with"):
        _archive.unpack(archive_of(top=SYMTYPE), target / "new")


def test_an_archive_that_was_cut_off_is_noticed():
    whole = archive_of(("a", REGTYPE, ""), ("b", REGTYPE, "")).getvalue()
    assert _archive.is_whole(io.BytesIO(whole))
    assert not any(_archive.is_whole(io.BytesIO(whole[:size])) for size in (0, 512, 1100, 1536))
