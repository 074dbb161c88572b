"""The checkpoint that these tests use, and small helpers."""

import subprocess
import time
from pathlib import Path

from support import Case, Tensor

CHECKOUT = Path(__file__).resolve().parents[2]
CASE = Case("nemo-torch-dist-tp2-pp2")
SOURCE = CASE.source(None)
KEY = "model.embedding.word_embeddings.weight"
DIGEST = CASE.expected["tensors"][KEY]["sha256"]
WEIGHT = Tensor.random("int16", (1001, 777))  # several kernel requests long
PATIENCE = 60


def output_of(*words, status=0, timeout=PATIENCE, **popen):
    """Both streams as one text."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    result = subprocess.run([str(word) for word in words], text=True, timeout=timeout, **streams, **popen)
    assert result.returncode == status, result.stdout
    return result.stdout


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
