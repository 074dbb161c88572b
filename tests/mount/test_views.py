"""Slices, transposes, casts and npy/, against NumPy."""

import errno
import io
import os
import random

import numpy as np
import pytest
from support import (
    DTYPES,
    Chunk,
    Sharded,
    Tensor,
    cat,
    cat_json,
    fixture_source,
    run,
    shard,
    tensors_of,
    why_unreadable,
    write_dcp,
    write_torch,
)

CUBE = np.arange(4 * 5 * 6, dtype="i2").reshape(4, 5, 6)


def to_bfloat16(array):
    """The bits, rounded to the nearest and to even, as torch rounds a float32 that is not a NaN."""
    bits = array.astype("f4").view("u4").astype("i8")
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16).astype("u2")


def from_bfloat16(bits):
    return np.asarray(bits.astype("u4") << np.uint32(16), "u4").view("f4")


def stored_strangely(array, rng):
    """The same values, with the axes in any order in memory, gaps between elements, and an offset."""
    order, step, offset = rng.sample(range(array.ndim), array.ndim), rng.choice([1, 1, 2]), rng.randrange(3)
    storage = np.zeros(offset + array.size * step, array.dtype)
    view = storage[offset::step].reshape([array.shape[axis] for axis in order]).transpose(np.argsort(order))
    view[...] = array
    strides = tuple(stride // array.itemsize for stride in view.strides)
    return Tensor(array.dtype.name, array.shape, storage.tobytes(), strides, offset)


def random_chunks(array, rng, offsets, depth=4):
    axis = rng.randrange(array.ndim)
    if depth == 0 or array.shape[axis] < 2:
        return [Chunk(offsets, stored_strangely(array, rng), f"__{rng.randrange(3)}_0.distcp")]
    at = rng.randrange(1, array.shape[axis])
    low, high = np.split(array, [at], axis)
    moved = tuple(offset + at * (i == axis) for i, offset in enumerate(offsets))
    return random_chunks(high, rng, moved, depth - 1) + random_chunks(low, rng, offsets, depth - 1)


def random_position(size, rng):
    if size and rng.random() < 0.2:
        return str(rng.randrange(-size, size))
    start, stop = rng.randint(-1, size // 3), rng.randint(size - size // 3, size + 2)
    ends = [rng.choice(["", end, end - size]) for end in (start, stop)]
    return ":".join(map(str, ends + rng.choice([[], [], [""], [1], [2], [3]])))


def indexed(array, index):
    if index == "T":
        return array.swapaxes(-1, -2)
    return np.asarray(eval(f"array[{index}]"))


def random_chain(array, rng):
    suffix = ""
    for _ in range(rng.randint(0, 4)):
        if array.ndim:
            positions = (random_position(size, rng) for size in array.shape[: rng.randint(1, array.ndim)])
            index = "T" if array.ndim > 1 and rng.random() < 0.4 else ",".join(positions)
            array, suffix = indexed(array, index), f"{suffix}@{index}"
    return suffix, array


def assert_same_array(found, expected, note=""):
    assert (found.dtype, found.shape, found.tobytes()) == (expected.dtype, expected.shape, expected.tobytes()), note


@pytest.mark.parametrize("seed", range(12))
def test_random_chains_over_random_pieces(seed, mount, tmp_path):
    rng = random.Random(seed)
    shape = [rng.randint(1, [3000, 200, 30, 12][seed % 4]) + 1 for _ in range(seed % 4 + 1)]
    array = (np.random.default_rng(seed).standard_normal(shape) * 100).astype(["f4", "f2", "i8"][seed % 3])
    pieces = Sharded(array.dtype.name, array.shape, random_chunks(array, rng, (0,) * array.ndim))
    tree = mount(write_dcp(tmp_path / "ckpt", {"w": pieces}))
    for _ in range(60):
        suffix, view = random_chain(array, rng)
        cast = rng.choice([None, "float32", "float16", "bfloat16"])
        top, dtype, raw = f"as/{cast}/" if cast else "", array.dtype.name, view
        if cast and array.dtype.kind == "f":
            dtype, raw = cast, to_bfloat16(view) if cast == "bfloat16" else view.astype(cast)
        path, data = f"{top}tensors/w{suffix}", raw.tobytes()
        with open(os.open(tree / path, os.O_RDONLY | os.O_DIRECT)) as file:
            start, length = rng.randint(0, len(data)), rng.randint(1, 3000)
            assert os.pread(file.fileno(), length, start) == data[start : start + length], (path, start, length)
        assert tree.read(path) == data, path
        meta = tree.json(f"{top}meta/w{suffix}.json")
        assert (meta["dtype"], meta["shape"], meta["nbytes"]) == (dtype, list(view.shape), len(data)), path
        widened = from_bfloat16(raw) if dtype == "bfloat16" else raw
        assert_same_array(np.load(tree / f"{top}npy/w{suffix}.npy"), widened, path)


@pytest.fixture(scope="module")
def cube(tmp_path_factory):
    entries = {"w": shard(Tensor.of(CUBE), 2, 2, 2), "vector": Tensor.of(CUBE[0, 0]), "scalar": Tensor("int8", ())}
    return write_dcp(tmp_path_factory.mktemp("cube"), entries)


@pytest.mark.parametrize(
    "chain",
    "3 -4 : :: 1,2,3 :,-2: 2:2 3:1 9: -99:99 ::99 1::2,::4,5 :,:,-1 T T@T 3@T T@3 1:@1:@1 ::2@::2 2:2@T :,5:@1".split(),
)
def test_index(chain, cube):
    expected = CUBE
    for index in chain.split("@"):
        expected = indexed(expected, index)
    assert_same_array(np.load(io.BytesIO(cat(cube, f"npy/w@{chain}.npy"))), expected)


def test_bounds_and_steps_past_64_bits_never_wrap(cube):
    for index in f":{2**63 - 1}", f"-{2**63}:", f"::{2**63 - 1}", f"1::{2**62}", f"{2**64 + 1}:", f"::{2**64 + 2}":
        result = run("cat", cube, f"tensors/w@{index}", status=None)
        assert (result.returncode, result.stdout) in [(0, indexed(CUBE, index).tobytes()), (2, b"")], index


def test_a_bad_index_does_not_exist(cube, mount):
    tree = mount(cube)
    indexes = ["", "4", "-5", "0,5", "0,0,0,0", "::0", "::-1", "1:2:3:4", "x", "1.0", "0x1", "-", ",", ",1", "[1]", "t"]
    indexes += ["T,0", "TT", "1@", "@1", "0,0@T", "0,0,0@0", "2:2@0", str(2**64), str(2**32), "1 2"]
    names = [f"w@{index}" for index in indexes] + ["vector@T", "scalar@0", "scalar@:", "@0", "nothing@0"]
    for name in names:
        for path in f"tensors/{name}", f"npy/{name}.npy", f"as/float32/meta/{name}.json":
            with pytest.raises(FileNotFoundError):
                os.stat(tree / path)


def test_slices_are_never_listed(cube, mount):
    tree = mount(cube)
    assert tree.read("tensors/w@1") == CUBE[1].tobytes()
    assert tree.list("tensors") == ["scalar", "vector", "w"]


def test_an_open_slice_outlives_many_lookups(cube, mount):
    tree = mount(cube)
    with open(tree / "tensors/w@2@T", "rb") as file:
        assert {(tree / f"tensors/w@:{stop}").stat().st_size for stop in range(4, 3000)} == {CUBE.nbytes}
        assert file.read() == CUBE[2].T.tobytes()


def test_a_slice_needs_only_its_own_shards(mount, tmp_path):
    source = write_dcp(tmp_path / "ckpt", {"w": shard(Tensor.of(CUBE), 4), "other": Tensor("int8", (1,))})
    (source / "__1_0.distcp").unlink()
    tree = mount(source)
    for index in "0", "2:", "::2", "::3,1", "1:1":
        assert tree.read(f"tensors/w@{index}") == indexed(CUBE, index).tobytes()
    for path in "tensors/w", "tensors/w@1", "tensors/w@:,0", "npy/w@1::2.npy", "as/float16/tensors/w@T":
        with pytest.raises(OSError) as raised:
            os.open(tree / path, os.O_RDONLY)
        assert raised.value.errno == errno.EIO
    assert "__1_0.distcp" in tree.log


def test_a_transpose_larger_than_any_buffer(tmp_path):
    array = np.arange(1500 * 2100, dtype="f4").reshape(1500, 2100)
    source = write_dcp(tmp_path / "ckpt", {"w": shard(Tensor.of(array), 3, 2)})
    assert cat(source, "tensors/w@T") == array.T.tobytes()
    assert cat(source, "as/bfloat16/tensors/w@1::2@T") == to_bfloat16(array[1::2].T).tobytes()


def test_packed_values_keep_their_last_axis_whole(tmp_path):
    packed = Tensor.random("float4_e2m1fn_x2", (3, 4))
    source = write_torch(tmp_path / "a.pt", {"w": packed})
    assert cat(source, "tensors/w@1:") == packed.data[4:]
    for name in "w@T", "w@:,1", "w@0,:2", "w@0@1":
        assert name in why_unreadable(source, name)


def test_only_real_floats_are_cast(tmp_path):
    dtypes = ["int64", "uint8", "bool", "complex64", "complex32", "float4_e2m1fn_x2"]
    saved = {dtype: Tensor.random(dtype, (2, 3)) for dtype in dtypes}
    source = write_torch(tmp_path / "a.pt", saved)
    for dtype, tensor in saved.items():
        assert cat(source, f"as/float16/tensors/{dtype}") == tensor.data
        assert cat_json(source, f"as/float16/meta/{dtype}.json")["dtype"] == dtype


def test_npy_holds_what_numpy_can(mount, tmp_path):
    saved = {dtype: Tensor.random(dtype, (2, 3)) for dtype in DTYPES}
    tree = mount(write_torch(tmp_path / "a.pt", saved))
    assert {name[:-4] for name in tree.list("npy")} == set(DTYPES) - {"complex32", "float4_e2m1fn_x2"}
    assert not (tree / "npy/complex32.npy").exists() and not (tree / "npy/complex32@0.npy").exists()
    for name in tree.list("npy"):
        dtype = name[:-4]
        code = DTYPES[dtype].numpy
        data = saved[dtype].data if code else tree.read(f"as/float32/tensors/{dtype}")
        assert_same_array(np.load(tree / "npy" / name), np.frombuffer(data, code or "f4").reshape(2, 3), name)
        assert (len(tree.read(f"npy/{name}")) - len(data)) % 64 == 0


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0, 3), (1,) * 15 + (2,)], ids=str)
def test_npy_shapes(shape, tmp_path):
    array = np.ones(shape, "f8")
    source = write_torch(tmp_path / "a.pt", {"w": Tensor.of(array)})
    assert_same_array(np.load(io.BytesIO(cat(source, "npy/w.npy"))), array)


def test_quantized_tensors_show_their_integers():
    source = fixture_source("torch-quantized-sparse-meta")
    for name, dtype in ("q", "u1"), ("qc", "i1"):
        found = np.load(io.BytesIO(cat(source, f"as/float32/npy/{name}.npy")))
        assert (found.dtype, found.tobytes()) == (dtype, cat(source, f"tensors/{name}"))


def test_one_layer_of_a_stacked_tensor_maps_into_numpy(mount):
    source, key = fixture_source("nemo-torch-dist-tp2-pp2"), "model.decoder.layers.mlp.linear_fc1.weight"
    stacked = tensors_of(source)[key]
    layer = np.load(mount(source) / f"npy/{key}@3.npy", mmap_mode="r")
    assert_same_array(layer, from_bfloat16(np.frombuffer(stacked.data, "u2")).reshape(stacked.shape)[3])
    del layer
