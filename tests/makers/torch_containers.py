"""torch-* cases whose tensors lie in less usual containers. Run under the environment torch."""

import io
import pickle
import zipfile
from pathlib import Path

import torch
from cases import case, expect, same
from torch import nn
from torch_common import TORCH, main, rand, ranks, reload, sharded

SAVE = f"{TORCH} torch.save"


def mixed():
    base = rand(5, 7)
    return {
        "base": base,
        "view": base.t()[2:],
        "half": nn.Parameter(rand(3, 4, dtype=torch.bfloat16)),
        "ids": [rand(4, dtype=torch.int64)],
        "empty": rand(0, 2),
        "epoch": 6,
    }


for protocol in 2, 4:

    @case(f"torch-plain-pickle-protocol{protocol}")
    def _(protocol=protocol):
        state = mixed()
        Path("state.pkl").write_bytes(pickle.dumps(state, protocol))
        same(state, pickle.loads(Path("state.pkl").read_bytes()))
        expect(
            "state.pkl",
            "No zip and no magic number: each storage is a whole legacy torch.save stream inside a bytes value.",
            f"pickle.dump(protocol={protocol}), {TORCH}",
            state,
            {"epoch": 6},
        )


@case("torch-protocol3")
def _():
    state = {**mixed(), "array": rand(3, 2).numpy()}
    torch.save(state, "state.pt", pickle_protocol=3)
    same(state, reload("state.pt"))
    expect(
        "state.pt",
        "Protocol 3: real bytes values, but GLOBAL and no frames.",
        SAVE + "(pickle_protocol=3)",
        state,
        {"epoch": 6},
    )


@case("torch-sparse-layouts")
def _():
    dense = rand(6, 8).relu()
    dense[:2, :4] = 0
    by_row = {"bsr": dense.to_sparse_bsr((2, 4))}
    by_column = {"csc": dense.to_sparse_csc(), "bsc": dense.to_sparse_bsc((2, 4))}
    repeated = torch.sparse_coo_tensor([[1, 0, 1]], rand(3, 2), (4, 2))
    torch.save({**by_row, **by_column, "uncoalesced": repeated}, "sparse.pt")
    parts = {"uncoalesced": {"indices": repeated._indices(), "values": repeated._values()}}
    for table, names in (by_row, ("crow_indices", "col_indices")), (by_column, ("ccol_indices", "row_indices")):
        parts.update({key: {name: getattr(t, name)() for name in (*names, "values")} for key, t in table.items()})
    expect("sparse.pt", "CSC, BSR, BSC and uncoalesced COO tensors show their components.", SAVE, parts)


@case("torch-nested-tensors")
def _():
    rows = [rand(2, 3), rand(4, 3), rand(1, 3)]
    strided, jagged = (torch.nested.nested_tensor(rows, layout=layout) for layout in (torch.strided, torch.jagged))
    torch.save({"strided": strided, "jagged": jagged}, "nested.pt")
    expect(
        "nested.pt",
        "Nested tensors of both layouts have no one shape, and show their components.",
        SAVE,
        {
            "strided": {
                "buffer": strided.values(),
                "sizes": strided._nested_tensor_size(),
                "strides": strided._nested_tensor_strides(),
                "offsets": strided._nested_tensor_storage_offsets(),
            },
            "jagged": {"_values": jagged.values(), "_offsets": jagged.offsets()},
        },
    )


@case("torch-sharded-tensor-one-rank")
def _():
    def work(rank):
        whole, plain = rand(7, 5), rand(3)
        w = sharded(whole, rank, [(0, (0, 0), (4, 5)), (1, (4, 0), (3, 2)), (1, (4, 2), (3, 3))])
        if rank == 1:
            torch.save({"w": w, "plain": plain}, "rank_1.pt")
            expect(
                "rank_1.pt",
                "One rank's torch.save of a ShardedTensor of shape [7, 5]. Its two pieces appear under their "
                "paths in the pickled state, never as w.",
                SAVE + ", 2 processes",
                {"w.0.0.tensor": whole[4:, :2], "w.0.1.tensor": whole[4:, 2:], "plain": plain},
            )

    ranks(2, work)


@case("torch-torchscript-containers")
def _():
    class Tables(torch.jit.ScriptModule):
        def __init__(self, attributes):
            super().__init__()
            for name, value in attributes.items():
                setattr(self, name, value)
            self.define("def forward(self, x):\n    return x\n")

    attributes = {
        "bank": [rand(2, 3), rand(4).half()],
        "named": {"a": rand(3), "b": rand(3, 2).t()},
        "groups": {"g": [rand(2)]},
        "grid": [[rand(1), rand(2)]],
        "pair": (rand(5), 7),
        "widths": [3, 5],
    }
    torch.jit.save(Tables(attributes), "scripted.pt")
    loaded = torch.jit.load("scripted.pt")
    same(attributes, {name: getattr(loaded, name) for name in attributes})
    expect(
        "scripted.pt",
        "TorchScript wraps its lists and dicts in calls of torch.jit._pickle functions.",
        f"{TORCH} torch.jit.save",
        attributes,
    )


def quantized_net():
    return torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(5, 3), nn.ReLU(), nn.Linear(3, 7)))


@case("torch-quantized-state-dict")
def _():
    state = quantized_net().state_dict()
    torch.save(state, "int8.pt")
    expect("int8.pt", "Quantized modules keep weight and bias in a tuple.", f"{SAVE}, quantize_dynamic", state)


@case("torch-torchscript-quantized")
def _():
    net = quantized_net()
    with (
        zipfile.ZipFile(io.BytesIO(torch.jit.script(net).save_to_buffer())) as saved,
        zipfile.ZipFile("int8.pt", "w") as kept,
    ):
        for member in saved.infolist():
            if not member.filename.endswith(".debug_pkl"):  # these hold the paths of torch's source files
                kept.writestr(member, saved.read(member))
    torch.jit.load("int8.pt")
    packed = {f"{i}._packed_params._packed_params": (net[i].weight(), net[i].bias()) for i in (0, 2)}
    expect(
        "int8.pt",
        "Packed parameters are instances whose state is the tuple (weight, bias).",
        f"{TORCH} torch.jit.save, quantize_dynamic; debug records removed",
        packed,
    )


if __name__ == "__main__":
    main()
