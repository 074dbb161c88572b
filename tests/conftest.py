"""Fixtures for every test: a private cache, and mounts that are always undone."""

import contextlib
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import mounted, why_no_fuse  # noqa: E402


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that takes the `mount` fixture has the marker too, before -m looks at it."""
    for item in items:
        if "mount" in item.fixturenames:
            item.add_marker(pytest.mark.mount)
        if item.get_closest_marker("mount") and why_no_fuse():
            item.add_marker(pytest.mark.skip(reason=why_no_fuse()))


@pytest.fixture(autouse=True)
def cache_home(monkeypatch):
    """The XDG_CACHE_HOME that all commands and mounts of one test share."""
    with tempfile.TemporaryDirectory(prefix="ckptfs-") as folder:
        monkeypatch.setattr("support.binary.cache_home", folder)
        yield Path(folder)


@pytest.fixture
def mount():
    """`mount(source, *options)` is support.mounted, undone when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *arguments, **keywords: stack.enter_context(mounted(*arguments, **keywords))
