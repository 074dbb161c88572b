"""casts/answers.json: hashes of Tensor.to's results for float_bits.inputs(). Run under the environment torch."""

import json
from pathlib import Path

import float_bits
import torch
from cases import case, stored
from torch_common import TORCH, main


@case("casts")
def _():
    answers = {}
    for dtype, bits in float_bits.inputs().items():
        tensor = torch.from_numpy(bits).view(getattr(torch, dtype))
        answers[dtype] = {
            target: float_bits.digest(stored(tensor.to(getattr(torch, target)))[1], target)
            for target in float_bits.TARGETS
        }
    Path("answers.json").write_text(json.dumps({"writer": f"{TORCH} Tensor.to", "sha256": answers}, indent=1) + "\n")


if __name__ == "__main__":
    main()
