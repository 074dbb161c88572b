"""objects/: what is not a tensor, as strict JSON."""

import argparse
import base64
import collections
import io
import math
import pathlib
import struct

import numpy as np
import pytest
from support import (
    Call,
    Tensor,
    bytes_of,
    cat,
    cat_json,
    dumps,
    fixture_source,
    instance,
    named,
    run,
    strict_json,
    tensors_of,
    torch_content,
    write_dcp,
    write_file,
    write_torch,
    write_zarr,
)

WEIGHT = Tensor.random("float32", (2, 3))
LISTED = {"dtype": "float32", "shape": [2, 3]}
SCALES = np.array([1.5, 0.25, 448], "f4")


def as_bytes(data):
    return {"$bytes": {"length": len(data), "base64": base64.b64encode(data).decode()}}


def as_tensor(dtype, shape, values):
    return {"$tensor": {"dtype": dtype, "shape": shape, "values": values}}


def same(value):
    return value, value


def shown(value, tmp_path, protocol=2):
    return cat_json(write_torch(tmp_path / "a.pt", {"w": WEIGHT, "x": value}, protocol), "objects/x.json")


def shown_in_dcp(value, tmp_path):
    return cat_json(write_dcp(tmp_path / "ckpt", {"w": WEIGHT, "x": [value]}), "objects/x.json")[0]


def write_megatron(folder, entries):
    write_file(folder / "metadata.json", b'{"sharded_backend": "torch_dist", "sharded_backend_version": 1}')
    return write_dcp(folder, {"w": WEIGHT, **entries})


VALUES = {
    "atoms": same([None, True, False, "", [], {}]),
    "integers": same([0, -1, 255, 256, 65535, 65536, -(2**31), 2**53 + 1, 2**63, -(2**63) - 1, 10**15, -(7**200)]),
    "floats": same([0.1, 1 / 3, 3.0, -0.0, 1e-300, 5e-324, 1.7976931348623157e308, 1e15, 1e22]),
    "text": same(['"\\/\n\t\x1b\x7f', "é权😀\u2028", "nul\0inside", "$class"]),
    "tuples-and-sets": ([(), (1, (2,)), {3}, frozenset([4]), set()], [[], [1, [2]], [3], [4], []]),
    "complex": ([1.5 - 2j, complex(math.inf, 0)], [{"$complex": [1.5, -2.0]}, {"$complex": [{"$float": "inf"}, 0.0]}]),
    "not-finite": ([math.nan, math.inf, -math.inf], [{"$float": "nan"}, {"$float": "inf"}, {"$float": "-inf"}]),
    "numpy-scalars": (
        [np.float32(0.5), np.float16(-2.5), np.int8(-3), np.uint64(2**64 - 1), np.bool_(True), np.array(7, ">i4")],
        [0.5, -2.5, -3, 2**64 - 1, True, 7],
    ),
    "numpy-odd-scalars": ([np.float64("nan"), np.complex64(0.5 + 1.5j)], [{"$float": "nan"}, {"$complex": [0.5, 1.5]}]),
    "bytes": (
        [b"", b"a", b"\x80\xff", bytes(range(256))],
        [*map(as_bytes, [b"", b"a", b"\x80\xff", bytes(range(256))])],
    ),
    "bytearray": (bytearray(b"\0\xfe"), as_bytes(b"\0\xfe")),
    "dict-keys": (
        {7: 0, None: 1, True: 2, 2.5: 3, (1, "b"): 4, ("a",): 5, 1e22: 6, 3.0: 7, 2**70: 8},
        {"7": 0, "None": 1, "True": 2, "2.5": 3, "(1, 'b')": 4, "('a',)": 5, "1e+22": 6, "3.0": 7, str(2**70): 8},
    ),
    "dollar-keys": ({"$tensor": 1, "$$": 2, "a$": 3}, {"$$tensor": 1, "$$$": 2, "a$": 3}),
    "clashing-keys": ({"1~2": "a", 1: "b", "1": "c"}, {"1~2": "a", "1": "b", "1~3": "c"}),
    "dict-classes": (
        [collections.OrderedDict(b=1, a=2), collections.defaultdict(list, a=[1]), collections.Counter(a=2)],
        [{"b": 1, "a": 2}, {"a": [1]}, {"a": 2}],
    ),
    "global": (named("torch.nn.Linear"), {"$class": "torch.nn.Linear"}),
    "call": (Call("my.lib.Color", 2, "x"), {"$class": "my.lib.Color", "args": [2, "x"]}),
    "instance": (argparse.Namespace(lr=0.5), {"$class": "argparse.Namespace", "state": {"lr": 0.5}}),
    "instance-without-state": (instance("my.lib.Empty"), {"$class": "my.lib.Empty"}),
    "tuple-state": (instance("my.lib.Slots", (None, {"a": 1})), {"$class": "my.lib.Slots", "state": [None, {"a": 1}]}),
    "list-subclass": (Call("my.lib.List", appended=[1, 2]), {"$class": "my.lib.List", "items": [1, 2]}),
    "dict-subclass": (
        Call("my.lib.Dict", 1, state={"s": 2}, items={"k": 3}),
        {"$class": "my.lib.Dict", "args": [1], "state": {"s": 2}, "items": {"k": 3}},
    ),
}


@pytest.mark.parametrize("protocol", [2, 5])
@pytest.mark.parametrize("name", VALUES)
def test_value(name, protocol, tmp_path):
    value, expected = VALUES[name]
    assert repr(shown(value, tmp_path, protocol)) == repr(expected)  # repr tells 3 from 3.0 and True from 1


def test_a_lone_surrogate_leaves_the_json_valid(tmp_path):
    text = shown("a\udc80b", tmp_path)
    assert text[0] + text[-1] == "ab"


def test_nothing_is_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return pathlib.Path.touch, (tmp_path / "ran",)

    assert "$class" in shown(Touch(), tmp_path, protocol=4)
    assert not (tmp_path / "ran").exists()


def test_only_a_reference_to_an_ancestor_is_cut(tmp_path):
    shared, loop = [1], {}
    loop.update(a=shared, b=shared, inner=[loop])
    assert shown(loop, tmp_path) == {"a": [1], "b": [1], "inner": [{"$cycle": True}]}


def test_a_listed_tensor_is_a_reference(tmp_path):
    found = shown({"lr": 1, "state": [WEIGHT], "array": np.zeros((2, 3), "f4")}, tmp_path)
    assert found == {
        "lr": 1,
        "state": [{"$tensor": {"key": "x.state.0", **LISTED}}],
        "array": {"$tensor": {"key": "x.array", **LISTED}},
    }


def test_a_reference_in_a_shared_container_gives_the_key_of_its_own_entry(tmp_path):
    source = write_torch(tmp_path / "a.pt", dict.fromkeys("ab", {"w": WEIGHT, "n": 1}))
    for name in "ab":
        assert cat_json(source, f"objects/{name}.json")["w"] == {"$tensor": {"key": f"{name}.w", **LISTED}}


def test_numpy_scalars_as_keys(tmp_path):
    assert shown({np.int64(1): "cat", np.str_("dog"): 2}, tmp_path) == {"1": "cat", "dog": 2}


def test_a_reference_gives_the_key_after_a_clash(tmp_path):
    source = write_torch(tmp_path / "a.pt", {"x.w": WEIGHT, "x": {"w": Tensor.random("float32", (2, 3), 1), "n": 1}})
    assert cat_json(source, "objects/x.json")["w"] == {"$tensor": {"key": "x.w~2", **LISTED}}


@pytest.mark.parametrize(
    "tensor, values",
    [
        (Tensor.of(np.array([[1.5, np.nan], [-np.inf, 0]], "f4")), [1.5, {"$float": "nan"}, {"$float": "-inf"}, 0]),
        (Tensor.of(np.array([2**63 - 1, -(2**63)])), [2**63 - 1, -(2**63)]),
        (Tensor.of(np.array([2**64 - 1], "u8")), [2**64 - 1]),
        (Tensor.of(np.array([True, False])), [True, False]),
        (Tensor.of(np.array([0.5 - 2j], "c8")), [{"$complex": [0.5, -2]}]),
        (Tensor("bfloat16", (2,), b"\xc0\x3f\x00\xc0"), [1.5, -2]),
        (Tensor("float8_e4m3fn", (1,), b"\x7e"), [448]),
        (Tensor("int8", (2, 2), bytes(range(6)), strides=(1, 3), offset=1), [1, 4, 2, 5]),
        (Tensor("int8", (), b"\x07"), [7]),
        (Tensor("int8", (0, 2)), []),
        (Tensor("int8", (65536,)), [0] * 65536),
    ],
    ids=lambda value: getattr(value, "dtype", ""),
)
def test_any_other_tensor_shows_its_values(tensor, values, tmp_path):
    assert shown_in_dcp(tensor, tmp_path) == as_tensor(tensor.dtype, list(tensor.shape), values)


def test_large_values_are_only_described(tmp_path):
    assert shown_in_dcp(Tensor("int8", (65537,)), tmp_path) == {"$tensor": {"dtype": "int8", "shape": [65537]}}
    data = b"\xff" * 2**20
    assert shown([data, data + b"x"], tmp_path) == [as_bytes(data), {"$bytes": {"length": 2**20 + 1}}]


def test_one_file_per_entry_that_holds_anything_but_tensors(mount, tmp_path):
    saved = {"epoch": 3, "w": WEIGHT, "model": {"a": [WEIGHT]}, "mixed": [WEIGHT, 1], "a/b": None, 5: "five", "5": "5"}
    tree = mount(write_torch(tmp_path / "a.pt", saved))
    assert tree.list("objects") == ["5.json", "5~2.json", "a%2Fb.json", "epoch.json", "mixed.json"]
    assert [tree.json(f"objects/{name}.json") for name in ("epoch", "5", "5~2")] == [3, "five", "5"]


def test_a_root_that_is_no_dict(tmp_path):
    source = write_torch(tmp_path / "a.pt", [WEIGHT, "note"])
    assert cat_json(source, "objects/root.json") == [{"$tensor": {"key": "0", **LISTED}}, "note"]


def test_names_take_the_prefixes_of_keys(tmp_path):
    for rank in range(2):
        write_torch(tmp_path / f"ranks/mp_rank_0{rank}/model_optim_rng.pt", {"rank": [rank, WEIGHT]})
        write_torch(tmp_path / f"loose/part.0{rank}.pth", {"w": WEIGHT, "rank": rank})
    found = cat_json(tmp_path / "ranks", "objects/mp_rank_01.rank.json")
    assert found == [1, {"$tensor": {"key": "mp_rank_01.rank.1", **LISTED}}]
    assert cat_json(tmp_path / "loose", "objects/part.01.rank.json") == 1


def test_a_blob_appears_verbatim_too(mount, tmp_path):
    tree = mount(write_dcp(tmp_path / "ckpt", {"w": WEIGHT, "optim.lr": [0.5]}))
    assert sorted(tree.list("objects")) == ["optim.lr.bin", "optim.lr.json"]
    assert tree.json("objects/optim.lr.json") == [0.5]
    assert tree.read("objects/optim.lr.bin") == bytes_of(torch_content([0.5]))


def test_a_blob_over_64_mib_appears_only_verbatim(mount, tmp_path):
    tree = mount(write_dcp(tmp_path / "ckpt", {"w": WEIGHT, "state": [Tensor("int8", (64 << 20,))]}))
    assert tree.list("objects") == ["state.bin"]
    assert (tree / "objects/state.bin").stat().st_size > 64 << 20


def test_a_blob_that_is_no_pickle_spoils_nothing_else(tmp_path):
    source = write_dcp(tmp_path / "ckpt", {"custom": 1, "w": WEIGHT})
    size = len(bytes_of(torch_content(1)))
    with open(source / "__0_0.distcp", "r+b") as file:
        file.write(b"?" * size)
    assert tensors_of(source) == {"w": WEIGHT}
    assert cat(source, "objects/custom.bin") == b"?" * size


def test_lightning_meta_pt_joins_the_byte_entries(tmp_path):
    source = write_dcp(tmp_path / "last.ckpt", {"w": WEIGHT, "lr": 0.5})
    write_torch(source / "meta.pt", {"epoch": 2, "best": [Tensor.of(SCALES), "loss"]})
    assert tensors_of(source) == {"w": WEIGHT}
    assert [cat_json(source, f"objects/{name}.json") for name in ("lr", "epoch")] == [0.5, 2]
    assert cat_json(source, "objects/best.json") == [as_tensor("float32", [3], SCALES.tolist()), "loss"]


def test_megatron_objects_lose_their_list(tmp_path):
    source = write_megatron(tmp_path / "ckpt", {"rng_state/shard_0.1_1.2": [[4, 5]]})
    assert cat_json(source, "objects/rng_state%2Fshard_0.1_1.2.json") == [4, 5]


def test_common_pt_counts_before_the_common_state_object(tmp_path):
    source = write_megatron(tmp_path / "ckpt", {"common_state/shard_0_1": [{"iteration": 1}]})
    assert cat_json(source, "objects/iteration.json") == 1
    write_torch(source / "common.pt", {"iteration": 2, "loss_scale": {"scale": Tensor.of(SCALES), "window": 9}})
    assert cat_json(source, "objects/iteration.json") == 2
    assert tensors_of(source) == {"w": WEIGHT}


def test_zarr_objects(tmp_path):
    write_file(tmp_path / "ckpt/metadata.json", b'{"sharded_backend": "zarr", "sharded_backend_version": 1}')
    write_zarr(tmp_path / "ckpt/w", WEIGHT, (1, 3))
    blob = write_torch(tmp_path / "ckpt/rng_state/shard_1.0_2.1.pt", [4])
    assert cat_json(tmp_path / "ckpt", "objects/rng_state%2Fshard_1.0_2.1.json") == [4]
    assert cat(tmp_path / "ckpt", "objects/rng_state%2Fshard_1.0_2.1.bin") == blob.read_bytes()


def te1_state(state):
    return io.BytesIO(bytes_of(torch_content(state)))


def te2_state(state):
    return Tensor.of(np.frombuffer(dumps(state), "u1"))


def plainly_pickled(array):
    """A float32 vector as pickle.dumps writes it: its storage is a whole legacy torch.save stream."""
    storage = b"\x80\x02(U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK%cNtQ." % len(array)
    head = [dumps(value, 2) for value in (0x1950A86A20F9469CFC6C, 1001, {})]
    stream = b"".join([*head, storage, dumps(["0"], 2), struct.pack("<q", len(array)), array.tobytes()])
    view = 0, array.shape, (1,), False, collections.OrderedDict()
    return Call("torch._utils._rebuild_tensor_v2", Call("torch.storage._load_from_bytes", stream), *view)


FP8 = {"scale_fwd": as_tensor("float32", [3], SCALES.tolist()), "extra_fp8_variables": {"fp8_max_fwd": 448}}
EXTRA_STATES = {
    "te1-fp8": (te1_state({**FP8, "scale_fwd": Tensor.of(SCALES)}), FP8),
    "te2-fp8": (te2_state({**FP8, "scale_fwd": plainly_pickled(SCALES)}), FP8),
    "te1": (te1_state(None), None),
    "te2": (te2_state(None), None),
    "te2.4": (Tensor("uint8", (0,)), None),
    "other-layer": (None, None),
}


@pytest.mark.parametrize("name", EXTRA_STATES)
def test_extra_state_is_decoded(name, tmp_path):
    value, expected = EXTRA_STATES[name]
    source = write_megatron(tmp_path / "ckpt", {"fc._extra_state/shard_3_32": [value]})
    assert cat_json(source, "objects/fc._extra_state%2Fshard_3_32.json") == expected


def test_extra_state_in_a_single_file(tmp_path):
    (stream, expected), (tensor, _) = EXTRA_STATES["te1-fp8"], EXTRA_STATES["te2-fp8"]
    source = write_torch(tmp_path / "a.ckpt", {"a._extra_state": stream, "b._extra_state": tensor})
    assert cat_json(source, "objects/a._extra_state.json") == expected
    assert tensors_of(source) == {"b._extra_state": tensor}


def test_bytes_under_another_name_are_not_decoded(tmp_path):
    source = write_megatron(tmp_path / "ckpt", {"rng/shard_0_1": [te2_state(None)]})
    assert cat_json(source, "objects/rng%2Fshard_0_1.json") == as_tensor("uint8", [4], list(dumps(None)))


def test_fp8_scales_written_by_torch(tmp_path):
    shapes = set()
    for name in "nemo-torch-dist-tp2-pp2", "nemo-zarr-tp2-pp2", "nemo-v2-folder":
        run("export", fixture_source(name), "objects", tmp_path / name)
        for file in (tmp_path / name).glob("*_extra_state*.json"):
            if state := strict_json(file.read_bytes()):
                assert state["extra_fp8_variables"]["fp8_max_fwd"] == 448
                assert all(scale >= 1 for scale in state["scale_fwd"]["$tensor"]["values"])
                shapes.add((*state["amax_history_fwd"]["$tensor"]["shape"], "recipe" in state))
    assert shapes == {(4, 3, False), (4, 3, True)}
