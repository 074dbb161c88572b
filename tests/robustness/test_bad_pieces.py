"""Well-formed indexes that describe something impossible. Only the tensor concerned is lost."""

import json
import struct

import pytest
from support import (
    Chunk,
    Sharded,
    Tensor,
    run,
    shard,
    size_of,
    torch_members,
    write_dcp,
    write_file,
    write_safetensors,
    write_torch,
    zip_content,
)

from . import layouts
from .harness import capped

GOOD = Tensor.random("int32", (4, 6))


def assert_only_bad_is_lost(source):
    assert run("cat", source, "tensors/good", wrapper=capped()).stdout == GOOD.data
    refused = run("cat", source, "tensors/bad", status=2, wrapper=capped())
    assert refused.stdout == b"" and "bad" in refused.stderr.replace(str(source), "")
    assert b"bad" in run("verify", source, status=1, wrapper=capped()).stdout.replace(bytes(source), b"")


BOXES = {  # (offsets, sizes) of the chunks of a 4 x 6 tensor
    "no chunks": [],
    "gap": [((0, 0), (1, 6)), ((2, 0), (2, 6))],
    "overlap": [((0, 0), (3, 6)), ((2, 0), (2, 6))],
    "overlap as large as a gap": [((0, 0), (2, 6)), ((1, 0), (2, 6))],
    "crossing bars of the right volume": [((1, 0), (2, 6)), ((0, 1), (4, 3))],
    "one inside another, with a gap": [((0, 0), (3, 6)), ((1, 1), (2, 3))],
    "past the last row": [((0, 0), (2, 6)), ((3, 0), (2, 6))],
    "past the last column": [((0, 0), (4, 3)), ((0, 4), (4, 3))],
    "larger than the tensor": [((0, 0), (5, 6))],
    "negative offset": [((-2, 0), (2, 6)), ((0, 0), (2, 6))],
    "offset that wraps 32 bits": [((0, 0), (2, 6)), ((2**32 + 2, 0), (2, 6))],
    "offset that wraps 64 bits": [((0, 0), (2, 6)), ((2**64 + 2, 0), (2, 6))],
    "end that overflows": [((0, 0), (2, 6)), ((2**63 - 1, 0), (2, 6))],
    "too few axes": [((0,), (24,))],
    "too many axes": [((0, 0, 0), (4, 6, 2))],
}


@pytest.mark.parametrize("fault", BOXES)
def test_chunks_that_do_not_tile(fault, tmp_path):
    chunks = [Chunk(offsets, Tensor.random("int32", sizes)) for offsets, sizes in BOXES[fault]]
    assert_only_bad_is_lost(write_dcp(tmp_path, {"good": GOOD, "bad": Sharded("int32", (4, 6), chunks)}))


IMPOSTORS = {  # what lies where the index promises 2 x 6 of int32
    "another dtype of that width": Tensor.random("float32", (2, 6)),
    "a narrower dtype": Tensor.random("int16", (2, 6)),
    "another shape of that size": Tensor.random("int32", (6, 2)),
    "fewer rows": Tensor.random("int32", (1, 6)),
    "more rows": Tensor.random("int32", (3, 6)),
    "a short storage": Tensor("int32", (2, 6), bytes(44)),
    "no tensor": {"step": 3},
}


@pytest.mark.parametrize("fault", IMPOSTORS)
def test_chunk_that_disagrees_with_its_index(fault, tmp_path):
    """The impostor keeps the promised offset and length, so only its own header gives it away."""
    top, bottom = shard(GOOD, 2).chunks
    roomy = bottom._replace(tensor=Tensor("int32", (2, 6), 4096))
    file = write_dcp(tmp_path, {"good": GOOD, "bad": Sharded("int32", (4, 6), [top, roomy])}) / roomy.file
    members = torch_members(IMPOSTORS[fault])
    padding = file.stat().st_size - size_of(zip_content({**members, "archive/padding": 1})) + 1
    write_file(file, zip_content({**members, "archive/padding": padding}))
    assert_only_bad_is_lost(tmp_path)


VIEWS = {  # of a storage of 24 elements
    "more elements than stored": ((5, 6), (6, 1), 0),
    "offset pushes the end out": ((4, 6), (6, 1), 1),
    "stride pushes the end out": ((4, 6), (7, 1), 0),
    "negative offset": ((4, 6), (6, 1), -1),
    "negative stride": ((4, 6), (-6, 1), 0),
    "negative size": ((-4, 6), (6, 1), 0),
    "reach that wraps 64 bits": ((5, 6), (2**62, 1), 0),
    "byte offset that wraps 64 bits": ((4, 6), (6, 1), 2**62),
    "fewer strides than axes": ((4, 6), (1,), 0),
}


@pytest.mark.parametrize("fault", VIEWS)
def test_view_outside_its_storage(fault, tmp_path):
    shape, strides, offset = VIEWS[fault]
    bad = Tensor("int32", shape, b"\1" * 96, strides, offset)
    assert_only_bad_is_lost(write_torch(tmp_path / "model.pt", {"bad": bad, "good": GOOD}))


ENTRIES = {  # beside "other" at bytes 0 to 96 of 192
    "overlap": {"data_offsets": [48, 144]},
    "past the end": {"data_offsets": [144, 240]},
    "reversed": {"data_offsets": [192, 96]},
    "inside the header": {"data_offsets": [-96, 0]},
    "wraps 32 bits": {"data_offsets": [2**32 + 96, 2**32 + 192]},
    "fractional": {"data_offsets": [95.5, 191.5]},
    "shape larger than the range": {"shape": [5, 6]},
    "shape smaller than the range": {"shape": [3, 6]},
    "shape that wraps 64 bits": {"shape": [2**62 + 6, 4]},
    "negative shape": {"shape": [-4, -6]},
    "unknown dtype": {"dtype": "I33"},
}


@pytest.mark.parametrize("fault", ENTRIES)
def test_impossible_safetensors_entry(fault, tmp_path):
    other = {"dtype": "I32", "shape": [4, 6], "data_offsets": [0, 96]}
    header = json.dumps({"other": other, "bad": {**other, "data_offsets": [96, 192], **ENTRIES[fault]}}).encode()
    write_file(tmp_path / "a.safetensors", [struct.pack("<Q", len(header)), header, GOOD.data * 2])
    write_safetensors(tmp_path / "b.safetensors", {"good": GOOD})
    files = {"other": "a.safetensors", "bad": "a.safetensors", "good": "b.safetensors"}
    assert_only_bad_is_lost(layouts.write_index(tmp_path, files))


@pytest.mark.parametrize("length", [None, 0, 23, 25], ids=["missing", "empty", "short", "long"])
def test_zarr_chunk_of_the_wrong_length(length, tmp_path):
    chunk = layouts.zarr(tmp_path, {"good": GOOD, "bad": GOOD}) / "bad/1.1"
    chunk.unlink()
    if length is not None:
        chunk.write_bytes(b"\1" * length)
    assert_only_bad_is_lost(tmp_path)
