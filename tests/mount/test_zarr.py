"""zarr arrays, as Megatron writes them and as zarr at large allows."""

import os

import numpy as np
import pytest
from support import DTYPES, Tensor, cat, cat_json, run, tensors_of, why_unreadable, write_file, write_torch, write_zarr

ARRAY = np.arange(12 * 7, dtype="f4").reshape(12, 7)
WEIGHT, INTACT = Tensor.of(ARRAY), Tensor.random("int8", (2,))


@pytest.fixture
def source(tmp_path):
    write_zarr(tmp_path / "ckpt/intact", INTACT, (1,))
    return write_file(tmp_path / "ckpt/metadata.json", b'{"sharded_backend": "zarr"}').parent


def assert_holds(source, tensor):
    assert tensors_of(source) == {"intact": INTACT, "w": tensor}


def assert_unreadable(source, cause):
    assert tensors_of(source) == {"intact": INTACT}
    [problem] = cat_json(source, "metadata.json")["problems"]
    assert problem["key"] == "w" and cause in problem["message"]
    assert cause in why_unreadable(source, "w")


@pytest.mark.parametrize("dtype", ["bfloat16", *(name for name, dtype in DTYPES.items() if dtype.numpy)])
def test_dtypes(dtype, source):
    tensor = Tensor.random(dtype, (4, 3))
    write_zarr(source / "w", tensor, (2, 2))
    assert_holds(source, tensor)


def test_void_of_two_bytes_is_bfloat16(source):
    tensor = Tensor.random("bfloat16", (4, 3))
    write_zarr(source / "w", tensor, (2, 3), dtype="<V2")
    assert_holds(source, tensor)


@pytest.mark.parametrize("chunks", [(12, 7), (1, 7), (1, 1), (5, 3), (11, 6), (20, 9)], ids=str)
def test_grids_with_edge_chunks(chunks, source):
    write_zarr(source / "w", WEIGHT, chunks)
    assert_holds(source, WEIGHT)
    assert cat(source, "tensors/w@9:,-2:@T") == ARRAY[9:, -2:].T.tobytes()


@pytest.mark.parametrize("shape, chunks", [((), ()), ((0, 3), (1, 3))], ids=["0-d", "empty"])
def test_degenerate_shapes(shape, chunks, source):
    tensor = Tensor.random("int32", shape)
    write_zarr(source / "w", tensor, chunks)
    assert_holds(source, tensor)


@pytest.mark.parametrize("separator", "./")
def test_dimension_separator(separator, source):
    write_zarr(source / "w", WEIGHT, (1, 4), dimension_separator=separator)
    assert_holds(source, WEIGHT)


def test_fortran_order(source):
    for chunk in write_zarr(source / "w", WEIGHT, (5, 3), order="F").glob("[0-9]*"):
        chunk.write_bytes(np.fromfile(chunk, "f4").reshape(5, 3).tobytes("F"))
    assert_holds(source, WEIGHT)


@pytest.mark.parametrize("code", ["f4", "i2", "c8"])
def test_big_endian(code, source):
    write_zarr(source / "w", Tensor.of(ARRAY.astype(">" + code)), (5, 3), dtype=">" + code)
    assert_holds(source, Tensor.of(ARRAY.astype(code)))


@pytest.mark.parametrize(
    "settings, cause",
    [
        ({"compressor": {"id": "blosc", "cname": "lz4"}}, "compress"),
        ({"filters": [{"id": "delta", "dtype": "<f4"}]}, "filter"),
        ({"dtype": "<U1"}, "<U1"),
        ({"order": "K"}, "order"),
        ({"zarr_format": 3}, "zarr"),
        ({"dimension_separator": "-"}, "separator"),
    ],
    ids=str,
)
def test_a_setting_that_is_not_supported_is_named(settings, cause, source):
    write_zarr(source / "w", WEIGHT, (6, 7), **settings)
    assert_unreadable(source, cause)


@pytest.mark.parametrize("size", [None, 0, 59, 61])
def test_a_missing_chunk_or_one_of_another_length(size, source):
    chunk = write_zarr(source / "w", WEIGHT, (5, 3)) / "1.2"
    chunk.unlink() if size is None else os.truncate(chunk, size)
    assert "1.2" in why_unreadable(source, "w")
    assert cat(source, "tensors/w@:5") == ARRAY[:5].tobytes()
    assert cat(source, "tensors/intact") == INTACT.data
    run("verify", source, status=1)


def test_stray_files_are_neither_chunks_nor_arrays(source):
    write_zarr(source / "w", WEIGHT, (6, 7))
    for name in "w/2.0", "w/0.0.partial", "w/._0.0", "w.sync/.zarray", "w.sync/0.0", "notes/readme":
        write_file(source / name, b"")
    assert_holds(source, WEIGHT)
    assert cat_json(source, "metadata.json")["problems"] == []


def test_common_pt_does_not_hide_the_arrays_of_an_unfinished_save(source):
    (source / "metadata.json").unlink()
    write_torch(source / "common.pt", {"loss_scale": WEIGHT})
    assert tensors_of(source) == {"intact": INTACT}
