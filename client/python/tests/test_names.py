"""Programs written against a release keep working: none of its public names may go."""

import inspect
import pkgutil
from pathlib import Path

import pytest

LINES = [line for line in Path(__file__).with_name("names.txt").read_text().splitlines() if not line.startswith("#")]


def names_in(thing):
    if inspect.ismodule(thing):
        return {name for name in thing.__all__ if hasattr(thing, name)}
    return {*dir(thing), *inspect.get_annotations(thing), *inspect.signature(thing).parameters}


@pytest.mark.parametrize(("path", "names"), [line.split(": ") for line in LINES])
def test_no_public_name_is_gone(path, names):
    assert set(names.split()) <= names_in(pkgutil.resolve_name(path))
