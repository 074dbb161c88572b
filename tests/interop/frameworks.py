"""Runs scripts under the frameworks' environments, and compares a mount with torch's tensors."""

import os
import subprocess
from pathlib import Path

import pytest
import torch

TESTS = Path(__file__).resolve().parents[1]
OPTIONAL = {"nemo"}  # its many dependencies do not install everywhere


def run_script(environment, script, *arguments):
    made = subprocess.run([TESTS / "environment", environment], capture_output=True, text=True)
    if made.returncode and environment in OPTIONAL:
        pytest.skip(f"the environment {environment} does not install: {made.stderr[-300:]}")
    assert made.returncode == 0, made.stderr
    variables = {**os.environ, "PYTHONPATH": str(TESTS / "makers")}
    subprocess.run([made.stdout.strip(), TESTS / script, *arguments], env=variables, check=True, timeout=900)


def raw(tensor):
    return tensor.contiguous().reshape(-1).view(torch.uint8).numpy().tobytes()


def assert_same(got, wanted):
    """Two dicts hold the same tensors, bit for bit."""
    assert got.keys() == wanted.keys()
    assert [key for key in wanted if _identity(got[key]) != _identity(wanted[key])] == []


def _identity(tensor):
    return tensor.dtype, tensor.shape, raw(tensor)


def tensors_of(mount):
    def read(entry):
        data = bytearray(mount.read(f"tensors/{entry['file']}"))
        return torch.frombuffer(data, dtype=getattr(torch, entry["dtype"])).view(entry["shape"])

    return {key: read(entry) for key, entry in mount.json("metadata.json")["tensors"].items()}
