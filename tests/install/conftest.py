"""An installed copy of the build, and a throwaway machine with its package on it."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support import Tensor, unmount, write_safetensors

from .common import CHECKOUT, SOURCE, WEIGHT, output_of
from .machine import Machine


@pytest.fixture(scope="session")
def build():
    folder = Path(os.environ.get("CKPTFS_BUILD") or CHECKOUT / "build").resolve()
    if re.search(r"^CKPTFS_SANITIZE:STRING=.", (folder / "CMakeCache.txt").read_text(), re.MULTILINE):
        pytest.skip("a build with sanitizers is not for installing")
    return folder


@pytest.fixture(scope="session")
def prefix(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prefix")
    output_of("cmake", "--install", build, "--prefix", folder)
    return folder


@pytest.fixture(scope="session")
def package(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    output_of("cpack", "--config", build / "CPackConfig.cmake", "-B", folder)
    (deb,) = folder.glob("*.deb")
    return deb


@pytest.fixture
def machine(package):
    """It has the package, /srv/model.nemo and an empty /srv/mnt, and cannot see the checkout."""
    if os.geteuid() != 0:
        pytest.skip("only root can make a throwaway machine")
    with Machine() as machine:
        shutil.copyfile(SOURCE, machine / "srv/model.nemo")
        shutil.copyfile(package, machine / "srv/ckptfs.deb")
        machine.run(f"mount -t tmpfs hidden '{CHECKOUT}' && chmod 644 model.nemo && install -d -o nobody mnt")
        machine.run("dpkg --no-triggers -i ckptfs.deb")
        yield machine


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mnt").mkdir()
    yield tmp_path / "mnt"
    unmount(tmp_path / "mnt")


@pytest.fixture
def plain(tmp_path):
    return write_safetensors(tmp_path / "plain", {"odd": Tensor.random("int8", (3,)), "w": WEIGHT})
