"""Casts against the installed torch, value by value."""

import pytest
import torch
from frameworks import raw
from makers import float_bits
from support import run

INPUTS = float_bits.inputs()


@pytest.mark.parametrize("target", float_bits.TARGETS)
@pytest.mark.parametrize("dtype", INPUTS)
def test_cast_equals_tensor_to(dtype, target, tmp_path):
    bits = INPUTS[dtype]
    tensor = torch.from_numpy(bits).view(getattr(torch, dtype))
    torch.save({"x": tensor}, tmp_path / "x.pt")
    got = float_bits.with_one_nan(run("cat", tmp_path / "x.pt", f"as/{target}/tensors/x").stdout, target)
    wanted = float_bits.with_one_nan(raw(tensor.to(getattr(torch, target))), target)
    assert [f"{bits[i]:#x} gives {got[i]:#x}, not {wanted[i]:#x}" for i in (got != wanted).nonzero()[0][:5]] == []
