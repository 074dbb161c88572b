"""Long work shows a bar on a terminal. The inputs are far too large to finish; each command is ended once it has."""

import gzip
import re
import subprocess

import pytest
from support import Tensor, bytes_of, on_terminal, tar_content, write_file, write_safetensors

BAR = r"\d+%.*B/s.*left"


@pytest.mark.parametrize("line", ["cat SOURCE tensors/w", "stats SOURCE", "diff SOURCE SOURCE", "verify SOURCE"])
def test_reading(line, tmp_path):
    source = write_safetensors(tmp_path / "model", {"w": Tensor("float32", (1 << 36,))})
    shown = on_terminal(
        *line.replace("SOURCE", source.name).split(), until=BAR, stdout=subprocess.DEVNULL, cwd=tmp_path
    )
    assert "\n" not in shown


def test_indexing_a_gzip(tmp_path):
    header = bytes_of(tar_content({"model_weights.ckpt": 1 << 32})[0][0])
    source = write_file(tmp_path / "model.nemo", [gzip.compress(header), [gzip.compress(bytes(1 << 22))] * 1024])
    assert "\n" not in on_terminal("ls", source, until=BAR)


def test_the_bar_fits_a_narrow_terminal(tmp_path):
    source = write_safetensors(tmp_path / "model", {"w": Tensor("float32", (1 << 36,))})
    shown = on_terminal("stats", source, until=r"%.*\r.*%", columns=30)
    assert max(map(len, re.split(r"\r|\x1b\[K", shown))) < 30
