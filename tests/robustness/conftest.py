"""Counts for the summary, and the spy on backing I/O."""

import collections
import subprocess
from pathlib import Path

import pytest

from .spy import Spy

_counts = collections.Counter()


@pytest.fixture
def tally():
    """A Counter that is printed when the run ends."""
    return _counts


def pytest_terminal_summary(terminalreporter):
    for what, count in sorted(_counts.items()):
        terminalreporter.write_line(f"{count:>15,} {what}")


@pytest.fixture(scope="session")
def spy_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("spy") / "spy.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-O1", "-D_GNU_SOURCE", "-o", library, Path(__file__).with_name("spy.c")], check=True
    )
    return library


@pytest.fixture
def spy(spy_library, tmp_path, tmp_path_factory):
    """Watches the files under `tmp_path`."""
    return Spy(spy_library, tmp_path.resolve(), tmp_path_factory.mktemp("spy"))
