"""Casts give the bits of torch's Tensor.to, as recorded by makers/torch_casts.py."""

import json

import pytest
from makers import float_bits
from support import Tensor, run, write_torch
from support.cases import FIXTURES

ANSWERS = json.loads((FIXTURES / "casts/answers.json").read_bytes())["sha256"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    tensors = {dtype: Tensor(dtype, bits.shape, bits.tobytes()) for dtype, bits in float_bits.inputs().items()}
    return write_torch(tmp_path_factory.mktemp("casts") / "inputs.pt", tensors)


@pytest.mark.parametrize("target", float_bits.TARGETS)
@pytest.mark.parametrize("dtype", ANSWERS)
def test_cast_has_torchs_bits(source, dtype, target):
    output = run("cat", source, f"as/{target}/tensors/{dtype}").stdout
    assert float_bits.digest(output, target) == ANSWERS[dtype][target]
