"""torch-* cases written by a current torch (2.13). Needs Info-ZIP's zip."""

import argparse
import collections
import copy
import datetime
import enum
import os
import pathlib
import subprocess
import sys
import types
import zipfile
from unittest import mock

import numpy as np
import torch
from cases import case, expect, flatten, same, scratch
from torch import nn
from torch_common import TORCH, main, module_tensors, rand, ranks, reload

SAVE = TORCH + " torch.save"
NUMPY = ", numpy " + np.__version__


def save(obj, path, about, objects=None, writer=SAVE, **options):
    torch.save(obj, path, **options)
    same(obj, reload(path))
    listed = {key: x for key, x in flatten(obj).items() if torch.is_tensor(x) or x.ndim}  # a 0-d array is a plain value
    expect(path, about, writer, listed, objects)


def rezip(path, *flags):
    """Unpack a torch.save zip and pack it again with Info-ZIP, members in another order."""
    with scratch() as home:
        target = os.path.join(home, path)
        with zipfile.ZipFile(target) as z:
            z.extractall()
        os.remove(target)
        subprocess.run(["zip", "-q", "-r", *flags, target, os.listdir()[0]], check=True)


def save_big_endian(obj, path, **options):
    """Write a flat dict as a big-endian host would: swapped storages, byteorder record 'big'."""
    swapped, done = copy.deepcopy(obj), set()
    for t in swapped.values():
        if t.untyped_storage().data_ptr() not in done:
            done.add(t.untyped_storage().data_ptr())
            t.untyped_storage().byteswap(t.dtype)
    with mock.patch.object(sys, "byteorder", "big"):
        torch.save(swapped, path, **options)
    same(obj, reload(path))


def invent(module, **members):
    """Make classes and functions picklable under a module name that no reader knows."""
    holder = sys.modules.setdefault(module, types.ModuleType(module))
    for name, member in members.items():
        member.__module__, member.__qualname__, member.__name__ = module, name, name
        setattr(holder, name, member)


@case("torch-dtypes")
def _():
    names = """bool uint8 int8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64
        complex32 complex64 complex128 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz
        float8_e8m0fnu float4_e2m1fn_x2""".split()
    obj = {n: rand(3, 5, dtype=getattr(torch, n)) for n in names}
    obj["uint32_view"] = rand(6, 7, dtype=torch.uint32)[2:, 1:4].t()
    obj["special"] = torch.tensor([float("nan"), float("inf"), -float("inf"), -0.0, 1e-42, 3.4e38])
    save(
        obj,
        "dtypes.pt",
        "One tensor per numeric dtype. The newer ones use _rebuild_tensor_v3, whose storage "
        "is counted in bytes while offset and strides are counted in elements (see uint32_view).",
    )


def views():
    base, tied = rand(7, 11), rand(13, 5, dtype=torch.bfloat16)
    return collections.OrderedDict(
        base=base,
        transposed=base.t(),
        rows=base[2:5],
        columns=base[:, 3:8],
        stepped=base[1::2, ::3],
        diagonal=base.diagonal(1),
        element=base[4, 9],
        windows=rand(17).unfold(0, 5, 2),
        expanded=rand(1, 5).expand(4, 5),
        expanded_middle=rand(3, 1, 2, dtype=torch.int64).expand(3, 4, 2),
        channels_last=rand(2, 3, 5, 7, dtype=torch.float16).contiguous(memory_format=torch.channels_last),
        permuted=rand(2, 3, 4, 5, 3, dtype=torch.int16).permute(3, 0, 4, 2, 1),
        unit_dims=rand(40).as_strided((1, 6, 1), (999, 1, 77), 3),
        tail_of_big=rand(900, dtype=torch.float64)[-3:],
        embed=tied,
        head=tied,
        head_detached=tied.detach(),
        scalar=rand(dtype=torch.float64),
        flag=torch.tensor(True),
        empty=rand(0),
        empty_3d=rand(3, 0, 2),
        empty_view=base[7:],
    )


@case("torch-views")
def _():
    save(
        views(),
        "views.pt",
        "Views that share storages: transposed, offset, stepped, overlapping, stride 0, "
        "channels_last, tied (same object and same storage), 0-d and empty tensors.",
    )


@case("torch-legacy")
def _():
    obj = {"state": views(), "mask": rand(5, 3, dtype=torch.bool), "z": rand(3, dtype=torch.complex64), "epoch": 12}
    save(
        obj,
        "legacy.pth",
        "The non-zip format, with shared storages of mixed widths and an empty one.",
        {"epoch": 12},
        SAVE + "(_use_new_zipfile_serialization=False)",
        _use_new_zipfile_serialization=False,
    )


@case("torch-awkward-keys")
def _():
    keys = [
        "a/b",
        "/abs",
        "a%2Fb",
        "100%",
        "wéight",
        "权重.层",
        "\U0001f600",
        "w",
        "w[0]",
        "w[0:2,:]",
        "with space",
        "line\nbreak",
        'quote"back\\slash',
        ".",
        "..",
        "../up",
        ".hidden",
        "trailing.",
        "two..dots",
        "",
        "Case",
        "case",
        "x",
        "x.json",
        "x.npy",
        "layer",
        "layer.weight",
        "layer.weight.scale",
        "__metadata__",
        "k" * 255,
        "k" * 300 + "1",
        "k" * 300 + "2",
        "é" * 140,
        7,
        -1,
        None,
        2.5,
    ]
    obj = {k: rand(2, 3) for k in keys}
    obj["nest"] = {0: [rand(2), (rand(3), {"deep": rand(1)})], (1, "b"): rand(2), True: rand(4)}
    save(
        obj,
        "keys.pt",
        "Keys that are not valid or not distinct as file names, keys that look like slices or "
        "suffixes, keys that are prefixes of others, and int, float, None, bool and tuple keys.",
    )


def arrays():
    r = np.random.default_rng(int(torch.randint(1 << 30, ())))
    frozen = r.standard_normal((3, 4)).astype("f4")
    frozen.flags.writeable = False
    return {
        "f32": r.standard_normal((5, 7)).astype("f4"),
        "f16": r.standard_normal(9).astype("f2"),
        "fortran": np.asfortranarray(r.standard_normal((3, 4, 5))),
        "read_only": frozen,
        "permuted": r.integers(-999, 999, (2, 3, 5)).astype("i2").transpose(1, 2, 0),
        "stepped": r.integers(0, 1 << 62, (6, 7))[::2, 1::3],
        "big_endian": r.standard_normal((2, 3)).astype(">f4"),
        "all_bytes": r.permutation(256).astype("u1"),
        "mask": r.random((3, 3)) < 0.5,
        "empty": np.zeros((0, 3), "f4"),
        "c64": (r.standard_normal(3) + 1j * r.standard_normal(3)).astype("c8"),
        "rng": np.random.RandomState(5).get_state(),
        "zero_d": np.array(1.5),
        "words": np.array(["ab", "c"]),
        "ragged": np.array([None, "x"], object),
        "best": np.float64(0.25),
        "step": np.int64(41),
        "w": rand(4, 3),
    }


@case("torch-numpy-protocol2")
def _():
    save(
        arrays(),
        "arrays.pt",
        "NumPy arrays inside a protocol 2 pickle, where bytes are latin-1 text stored as "
        "UTF-8. Fortran order and big-endian too; 0-d, string and object arrays are not tensors.",
        {"best": 0.25, "step": 41},
        SAVE + NUMPY,
    )


@case("torch-numpy-protocol5")
def _():
    save(
        arrays(),
        "arrays.pt",
        "NumPy arrays under protocol 5: _frombuffer with orders C, F and K (axis order), BYTEARRAY8, frames.",
        {"best": 0.25, "step": 41},
        SAVE + "(pickle_protocol=5)" + NUMPY,
        pickle_protocol=5,
    )


@case("torch-unknown-globals-protocol4")
def _():
    def make_schedule(*args):
        return list(args)

    class Schedule:
        def __reduce__(self):
            return make_schedule, ("cosine", 100)

    class Averager:
        pass

    class Options(dict):
        pass

    class Sized:
        def __new__(cls, *, n):
            return object.__new__(cls)

        def __getnewargs_ex__(self):
            return (), {"n": 3}

    Mode = enum.Enum("Mode", "TRAIN EVAL")
    invent("acme_lab", make_schedule=make_schedule, Averager=Averager, Options=Options, Sized=Sized, Mode=Mode)
    ema, loop = Averager(), []
    ema.decay, ema.shadow, ema.owner = 0.99, {"w": rand(3, 5)}, ema
    loop.append(loop)
    model = {f"w{i}": rand(2, 1 + i % 3) for i in range(40)}
    options = Options(lr=0.1, prior=rand(7))
    obj = {
        "schedule": Schedule(),
        "ema": ema,
        "options": options,
        "sized": Sized(n=3),
        "mode": Mode.EVAL,
        "args": argparse.Namespace(
            out=pathlib.PurePosixPath("runs/a"), dtype=torch.bfloat16, device=torch.device("cuda:1")
        ),
        "misc": [
            {1, 2},
            frozenset("a"),
            b"\xff\x00",
            1j,
            range(3),
            2**70,
            -(2**40),
            float("nan"),
            datetime.date(2024, 2, 29),
        ],
        "loop": loop,
        "model": model,
        "name": "run é",
        "tokens": 2**53 + 1,
    }
    torch.save(obj, "run.pt", pickle_protocol=4)
    expect(
        "run.pt",
        "Protocol 4 with harmless unknown classes, a REDUCE of an unknown function, a dict subclass, "
        "cycles and more than 256 memo slots. An instance's attribute dict is walked like a dict.",
        SAVE + "(pickle_protocol=4)",
        {"model": model, "options": options, "ema": {"shadow": ema.shadow}},
        {"name": "run é", "tokens": 2**53 + 1},
    )


@case("torch-conj-neg-subclass")
def _():
    class Tagged(torch.Tensor):
        pass

    invent("acme_lab", Tagged=Tagged)
    z, noted, marked = rand(3, 5, dtype=torch.complex64), rand(4, 3), nn.Parameter(rand(5, 2))
    noted.note, marked.tensor_model_parallel = "hello", True
    obj = {
        "z": z,
        "conj": z.conj(),
        "adjoint": z.mH,
        "neg": rand(3, 5, dtype=torch.complex64).conj().imag,
        "parameter": nn.Parameter(rand(2, 7)),
        "parameter_with_state": marked,
        "with_attribute": noted,
        "subclass": rand(3, 4).t().as_subclass(Tagged),
    }
    save(
        obj,
        "wrapped.pt",
        "Lazy conj and neg bits (the stored bytes have the other sign), Parameters with and "
        "without state, and _rebuild_from_type_v2 wrappers.",
    )


@case("torch-whole-module")
def _():
    net = nn.Sequential(
        collections.OrderedDict(
            embed=nn.Embedding(11, 6),
            body=nn.Sequential(nn.Conv1d(6, 5, 3), nn.BatchNorm1d(5), nn.ReLU()),
            head=nn.Linear(6, 11, bias=False),
        )
    )
    net.head.weight = net.embed.weight
    net.body(rand(4, 6, 9))
    net.register_buffer("cache", rand(3), persistent=False)
    net.scale = rand(2)
    torch.save(net, "module.pt")
    expect(
        "module.pt",
        "A pickled nn.Module. Keys are attribute paths, as in state_dict(), plus the non-persistent "
        "buffer 'cache' and the plain attribute 'scale'.",
        SAVE,
        module_tensors(reload("module.pt")),
    )


@case("torch-torchscript")
def _():
    class Affine(torch.jit.ScriptModule):
        def __init__(self, n, m):
            super().__init__()
            self.weight = nn.Parameter(rand(m, n).t())
            self.register_buffer("bias", rand(m))
            self.define("def forward(self, x):\n    return x @ self.weight + self.bias\n")

    class Net(torch.jit.ScriptModule):
        def __init__(self):
            super().__init__()
            self.first, self.second = Affine(3, 5), Affine(5, 7)
            self.define("def forward(self, x):\n    return self.second(self.first(x))\n")

    torch.jit.save(Net(), "scripted.pt")
    expect(
        "scripted.pt",
        "A TorchScript archive: data.pkl is not the first member and holds __torch__ objects.",
        TORCH + " torch.jit.save",
        dict(torch.jit.load("scripted.pt").state_dict()),
    )


@case("torch-rezipped-deflate-zip64")
def _():
    table = torch.randint(0, 4, (301, 67)).float()
    obj = {"table": table, "table_t": table.t()[5:], **{f"b{i}": rand(3 + i, dtype=torch.float16) for i in range(12)}}
    torch.save(obj, "original.pt")
    rezip("original.pt", "-9", "-fz")
    os.rename("original.pt", "renamed.pt")
    same(obj, reload("renamed.pt"))
    expect(
        "renamed.pt",
        "Repacked: deflated and stored members, zip64 extra fields, folder entries, no alignment, "
        "another member order, and a top folder that is not the file's name.",
        SAVE + ", then zip -9 -fz",
        obj,
    )


@case("torch-lone-tensor-no-crc")
def _():
    from torch.utils.serialization import config

    with config.patch({"save.compute_crc32": False, "save.storage_alignment": 4096}):
        save(rand(9, 5, 3, dtype=torch.bfloat16), "lone.bin", "A bare tensor; every CRC field is 0; alignment 4096.")


@case("torch-big-endian")
def _():
    obj = {
        str(d)[6:]: rand(3, 5, dtype=d)
        for d in (torch.float32, torch.bfloat16, torch.int64, torch.uint8, torch.complex64)
    }
    obj["view"] = obj["float32"].t()[1:]
    save_big_endian(obj, "big.pt")
    expect(
        "big.pt",
        "The byteorder record says 'big'; complex numbers are swapped per component.",
        SAVE + " on a little-endian host, with storages swapped by script; checked with torch.load",
        obj,
    )


@case("torch-quantized-sparse-meta")
def _():
    per_tensor = torch.quantize_per_tensor(rand(5, 3), 0.05, 120, torch.quint8)
    per_channel = torch.quantize_per_channel(
        rand(3, 7), torch.rand(3).double() / 20 + 0.01, torch.tensor([0, 1, -2]), 0, torch.qint8
    )
    coo, csr = rand(5, 7).relu().to_sparse(), rand(4, 9).relu().to_sparse_csr()
    obj = {
        "dense": rand(3, 2),
        "q": per_tensor,
        "qc": per_channel,
        "coo": coo,
        "csr": csr,
        "meta": torch.empty(4, 5, device="meta"),
    }
    torch.save(obj, "odd.pt")
    expect(
        "odd.pt",
        "Quantized tensors show their stored integers, sparse tensors their components, and a meta "
        "tensor has no data to read.",
        SAVE,
        {
            "dense": obj["dense"],
            "q": per_tensor,
            "qc": per_channel,
            "qc.scales": per_channel.q_per_channel_scales(),
            "qc.zero_points": per_channel.q_per_channel_zero_points(),
            "coo": {"indices": coo._indices(), "values": coo._values()},
            "csr": {"crow_indices": csr.crow_indices(), "col_indices": csr.col_indices(), "values": csr.values()},
        },
        unreadable=["meta"],
    )


@case("torch-dtensor-one-rank")
def _():
    from torch.distributed.tensor import Shard, distribute_tensor, init_device_mesh

    def work(rank):
        w, plain = distribute_tensor(rand(7, 5), init_device_mesh("cpu", (2,)), [Shard(0)]), rand(3)
        if rank == 1:
            torch.save({"w": w, "plain": plain}, "rank_1.pt")
            expect(
                "rank_1.pt",
                "One rank's torch.save of a DTensor: the pickle declares shape [7, 5] but holds three "
                "rows. The piece appears as w._local_tensor, never as w.",
                SAVE + ", 2 processes",
                {"w._local_tensor": w.to_local(), "plain": plain},
            )

    ranks(2, work)


@case("torch-truncated")
def _():
    torch.save({"a": rand(31, 17), "b": rand(29, 19)}, "cut.pt")
    os.truncate("cut.pt", os.path.getsize("cut.pt") // 3)
    expect(
        "cut.pt",
        "A zip cut inside its first storage: no central directory.",
        SAVE + ", then truncated",
        refuse="cut.pt",
    )


if __name__ == "__main__":
    main()
