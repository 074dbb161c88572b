"""Past each limit of src/base/limits.h comes a refusal that names it, within a cap on memory and CPU time."""

import gzip
import json
import pickle
import pickletools
import re
import struct
import zipfile
from pathlib import Path

import pytest
from support import (
    Tensor,
    bytes_of,
    run,
    safetensors_content,
    size_of,
    tar_content,
    torch_members,
    write_dcp,
    write_file,
    write_tar,
    write_zarr,
    zip_content,
)

from . import layouts
from .harness import GIB, KIB, LONG, MIB, capped, unless_eio


def stated_limits():
    header, values = Path(__file__).parents[2] / "src/base/limits.h", {}
    for name, text in re.findall(r"#define CK_(\w+) (.+)", header.read_text()):
        values[name] = eval(re.sub(r"UINT64_C|CK_|(?<=\d)U", "", text), {}, values)
    return values


LIMIT = stated_limits()
NAMES_A_LIMIT = re.compile(r"limit|more than|at most|too (many|deep|large|long)|deeper than", re.I)
TENSOR = Tensor.random("uint8", (4,))


def cat(source, path, status=0, **caps):
    return run("cat", source, path, status=status, wrapper=capped(**caps))


def assert_refused(source, path="tensors/w", **caps):
    result = cat(source, path, status=2, **caps)
    assert NAMES_A_LIMIT.search(result.stderr.replace(str(source), "")), result.stderr[:1000]


# Pickles, opcode by opcode, as Python's own pickler cannot nest so deep.

MEMBERS = torch_members(TENSOR)
PUSH_TENSOR = pickletools.optimize(MEMBERS["archive/data.pkl"])[2:-1]
PUSH_NUMBER = pickle.BININT1 + b"\7"


def text(string):
    return pickle.BINUNICODE + struct.pack("<I", len(string)) + string.encode()


def put(index):
    return pickle.LONG_BINPUT + struct.pack("<I", index)


def get(index):
    return pickle.LONG_BINGET + struct.pack("<I", index)


def members_with(opcodes):
    """Of a torch.save file of {"x": what the opcodes push, "w": TENSOR}."""
    entries = text("w") + PUSH_TENSOR + text("x") + opcodes
    return {**MEMBERS, "archive/data.pkl": b"\x80\x02}(" + entries + pickle.SETITEMS + pickle.STOP}


def write_pickle(folder, opcodes):
    return write_file(folder / "model.pt", zip_content(members_with(opcodes)))


NESTS = {  # the opcodes before and after the inner value
    "list": (b"]", b"a"),
    "tuple": (b"", b"\x85"),
    "dict": (b"}K\0", b"s"),
    "frozenset": (b"(", b"\x91"),
    "argument": (b"cm\nf\n", b"\x85R"),
    "callable": (b"", b")R"),
    "state": (b"cm\nC\n)\x81}K\0", b"sb"),
    "parameter": (b"ctorch._utils\n_rebuild_parameter\n", b"\x89}\x87R"),
    "subclass": (
        b"ctorch._tensor\n_rebuild_from_type_v2\n(ctorch._utils\n_rebuild_parameter\ncm\nC\n",
        b"\x89}\x87}tR",
    ),
    "OrderedDict": (b"ccollections\nOrderedDict\n]K\0", b"\x86a\x85R"),
}


def nested(kind, depth, inner):
    before, after = NESTS[kind]
    return before * depth + inner + after * depth


def as_key(opcodes):
    return pickle.EMPTY_DICT + opcodes + PUSH_TENSOR + pickle.SETITEM


@pytest.mark.parametrize("kind", [kind for kind in NESTS if kind not in ("parameter", "subclass")])
def test_deep_object_is_refused(kind, tmp_path):
    """The two kinds left out are tensors, and so no objects."""
    assert_refused(write_pickle(tmp_path, nested(kind, 200_000, PUSH_NUMBER)), "objects/x.json")


@pytest.mark.parametrize("kind", NESTS)
@pytest.mark.parametrize("place", ["value", "key"])
def test_deep_nesting_does_not_overflow_the_stack(kind, place, tmp_path):
    """Some of these are never walked, so they need no refusal."""
    deep = nested(kind, 200_000, PUSH_TENSOR)
    result = cat(write_pickle(tmp_path, as_key(deep) if place == "key" else deep), "tensors/w", status=None)
    assert result.stdout == TENSOR.data or NAMES_A_LIMIT.search(result.stderr)


def test_nesting_within_the_limit_works_on_a_daemon_thread(tmp_path, mount):
    depth = LIMIT["MAX_DEPTH"] - 5
    root = mount(write_pickle(tmp_path, nested("list", depth, PUSH_NUMBER)))
    assert b"".join(root.read("objects/x.json").split()) == b"[" * depth + b"7" + b"]" * depth


def doubling(levels, inner):
    """2 ** levels paths to the inner value."""
    return inner + (pickle.DUP + pickle.TUPLE2) * levels


EXPLOSIONS = {
    "tensors": doubling(60, PUSH_TENSOR),
    "numbers": doubling(60, PUSH_NUMBER),
    "empty lists": doubling(60, pickle.EMPTY_LIST),
    "a key": as_key(doubling(60, PUSH_NUMBER)),
    "arguments": b"cm\nf\n" + doubling(60, PUSH_NUMBER) + pickle.REDUCE,
    "a long string": doubling(16, text("s" * MIB)),
    "a long integer": doubling(18, pickle.LONG4 + struct.pack("<I", 2000) + b"\x77" * 2000),
    "tensors under a long key": b"}" + text("k" * 60 * KIB) + doubling(17, PUSH_TENSOR) + pickle.SETITEM,
}


@pytest.mark.parametrize("what", EXPLOSIONS)
def test_exponential_sharing_is_refused(what, tmp_path):
    assert_refused(write_pickle(tmp_path, EXPLOSIONS[what]), "objects/x.json")


def test_modest_sharing_is_followed(tmp_path):
    assert cat(write_pickle(tmp_path, doubling(12, PUSH_TENSOR)), "tensors/x" + ".1" * 12).stdout == TENSOR.data


def test_many_equal_keys_are_numbered_in_linear_time(tmp_path):
    """Splitting "a.a.a…" between levels in every way gives one key by 2 ** 16 paths."""
    opcodes = PUSH_TENSOR + put(0) + pickle.POP
    for level in range(1, 18):
        entries = b"".join(text(".".join("a" * (level - below))) + get(below) for below in range(level))
        opcodes += b"}(" + entries + pickle.SETITEMS + put(level) + pickle.POP
    assert cat(write_pickle(tmp_path, opcodes + get(17)), f"tensors/x{'.a' * 17}~{2**16}").stdout == TENSOR.data


OVERSIZED = {
    "stack": lambda: pickle.NONE * (LIMIT["MAX_PICKLE_STACK"] + 1),
    "marks": lambda: pickle.MARK * (LIMIT["MAX_PICKLE_STACK"] + 1),
    "integer": lambda: pickle.LONG4 + struct.pack("<I", size := LIMIT["MAX_INTEGER_BYTES"] + 1) + b"\x77" * size,
    "integer in decimal": lambda: pickle.LONG + b"7" * MIB + b"L\n",
    "key": lambda: as_key(text("k" * LIMIT["MAX_KEY_BYTES"])),
}


@pytest.mark.parametrize("what", OVERSIZED)
def test_oversized_pickle_is_refused(what, tmp_path):
    assert_refused(write_pickle(tmp_path, OVERSIZED[what]()), "objects/x.json")


@pytest.mark.skipif(not LONG, reason="takes gigabytes; set CKPTFS_LONG=1")
def test_too_many_keys(tmp_path):
    batch = pickle.MARK + get(0) * 1000 + pickle.APPENDS
    opcodes = PUSH_TENSOR + put(0) + pickle.POP + pickle.EMPTY_LIST + batch * (LIMIT["MAX_KEYS"] // 1000)
    assert_refused(write_pickle(tmp_path, opcodes), memory=6 * GIB, seconds=60)


CLAIMS = {
    "bytes": pickle.BINBYTES8 + struct.pack("<Q", 2**62),
    "bytes that wrap": pickle.BINBYTES8 + struct.pack("<Q", 2**64 - 9),
    "text": pickle.BINUNICODE + struct.pack("<I", 2**32 - 1),
    "integer": pickle.LONG4 + struct.pack("<i", -1),
    "memo": pickle.NONE + put(2**32 - 1) + get(2**32 - 2),
}


@pytest.mark.parametrize("what", CLAIMS)
def test_claimed_length_is_not_allocated(what, tmp_path):
    message = cat(write_pickle(tmp_path, CLAIMS[what]), "tensors/w", status=2, memory=128 * MIB).stderr
    assert "model.pt" in message and "memory" not in message


def test_claimed_zip_entries_are_not_allocated(tmp_path):
    image = bytearray(bytes_of(zip_content(MEMBERS)))
    struct.pack_into("<QQ", image, image.rindex(b"PK\6\6") + 24, 2**40, 2**40)
    struct.pack_into("<HH", image, image.rindex(b"PK\5\6") + 8, 0xFFFF, 0xFFFF)
    result = cat(write_file(tmp_path / "model.pt", image), "tensors/w", status=None, memory=128 * MIB)
    assert result.stdout == TENSOR.data or "model.pt" in result.stderr and "memory" not in result.stderr


# Shapes


def one_zarr(folder, tensors):
    return layouts.mark_megatron(write_zarr(folder / "w", tensors["w"], tensors["w"].shape).parent, "zarr")


@pytest.mark.parametrize("layout", [layouts.plain, layouts.pickled, write_dcp, one_zarr])
def test_dimensions(layout, tmp_path):
    most, more = (Tensor("uint8", (1,) * (LIMIT["MAX_DIMS"] - 1 + extra) + (4,), TENSOR.data) for extra in (0, 1))
    assert cat(layout(tmp_path / "most", {"w": most}), "tensors/w").stdout == TENSOR.data
    assert_refused(layout(tmp_path / "more", {"w": more}))


def broadcast(nbytes):
    return Tensor("uint8", (nbytes,), b"\7", strides=(0,))


def test_tensor_bytes(tmp_path):
    most = LIMIT["MAX_TENSOR_BYTES"]
    assert cat(layouts.pickled(tmp_path, {"w": broadcast(most)}), "tensors/w@-2:").stdout == b"\7\7"
    assert_refused(layouts.pickled(tmp_path, {"w": broadcast(most + 1)}), "tensors/w@-2:")
    assert_refused(layouts.pickled(tmp_path, {"w": Tensor("uint8", (2**32, 2**32), b"\7", strides=(0, 0))}))


def test_total_bytes(tmp_path):
    count = LIMIT["MAX_TOTAL_BYTES"] // LIMIT["MAX_TENSOR_BYTES"] + 1
    assert_refused(layouts.pickled(tmp_path, [broadcast(LIMIT["MAX_TENSOR_BYTES"])] * count), "index.tsv")


def claimed_grid(folder, chunks):
    write_zarr(folder / "w", Tensor("uint8", (1,), b"\7"), (1,), shape=[chunks])
    return layouts.mark_megatron(folder, "zarr")


def test_too_many_pieces(tmp_path):
    assert_refused(claimed_grid(tmp_path, LIMIT["MAX_PIECES"] + 1))


def test_grid_of_absent_chunks_costs_little(tmp_path):
    """A hundred bytes of JSON must not buy gigabytes of pieces."""
    message = cat(claimed_grid(tmp_path, LIMIT["MAX_PIECES"] // 2), "tensors/w", status=2).stderr
    assert "memory" not in message


# JSON and paths


def as_safetensors(folder, document):
    return write_file(folder / "model.safetensors", [struct.pack("<Q", size_of(document)), document])


def as_index(folder, document):
    return write_file(folder / "model.safetensors.index.json", document).parent


def as_zarray(folder, document):
    write_file(folder / "w/.zarray", document)
    return layouts.mark_megatron(folder, "zarr")


def as_sharding_info(folder, document):
    content = safetensors_content({"w": TENSOR}, {"DCP_SHARDING_INFO": document.decode()})
    return write_file(folder / "shard-00001-model-00001-of-00001.safetensors", content).parent


@pytest.mark.parametrize("place", [as_safetensors, as_index, as_zarray, as_sharding_info])
@pytest.mark.parametrize("opening, closing", [(b"[", b"]"), (b'{"w":', b"}")])
def test_deep_json(place, opening, closing, tmp_path):
    source = place(tmp_path, b'{"w":' + opening * 200_000 + b"0" + closing * 200_000 + b"}")
    assert "JSON" in cat(source, "tensors/w", status=2).stderr


@pytest.mark.parametrize(
    "place, limit",
    [(as_safetensors, "MAX_SAFETENSORS_HEADER"), (as_index, "MAX_JSON_BYTES"), (as_zarray, "MAX_JSON_BYTES")],
)
def test_large_json_is_not_read(place, limit, tmp_path):
    assert_refused(place(tmp_path, [b"{", LIMIT[limit]]), memory=64 * MIB)


def test_wide_json_is_walked_once(tmp_path):
    """Looking each key up by name would take minutes."""
    header = {f"w{i}": {"dtype": "U8", "shape": [0], "data_offsets": [0, 0]} for i in range(100_000)}
    as_safetensors(tmp_path, json.dumps(header).encode()).rename(tmp_path / "shard.safetensors")
    source = layouts.write_index(tmp_path, dict.fromkeys(header, "shard.safetensors"))
    assert cat(source, "index.tsv").stdout.count(b"\n") == 1 + len(header)


@pytest.mark.parametrize("depth", [LIMIT["MAX_PATH_DEPTH"] + 2, 200_000])
def test_deep_member_name(depth, tmp_path):
    members = {"model.safetensors": safetensors_content({"w": TENSOR}), "d/" * depth + "file": b"deep"}
    assert_refused(write_tar(tmp_path / "model.tar", members))


# Decompression


def zstd_of_zeros(nbytes, window_log=17):
    """A frame of run-length blocks, each four bytes for 128 KiB."""
    block, last = ((128 * KIB << 3 | 2 | final).to_bytes(3, "little") + b"\0" for final in (0, 1))
    return b"\x28\xb5\x2f\xfd\0" + bytes([window_log - 10 << 3]) + block * (nbytes // (128 * KIB)) + last


def zstd_dcp(folder, value, frame):
    return write_dcp(folder, {"w": value}, transform=("stream.zstd/1", lambda _: frame))


def test_zstd_chunk_bomb(tmp_path):
    assert_refused(zstd_dcp(tmp_path, TENSOR, zstd_of_zeros(64 * GIB)))


def test_zstd_window(tmp_path):
    assert_refused(zstd_dcp(tmp_path, TENSOR, zstd_of_zeros(MIB, LIMIT["MAX_ZSTD_WINDOW_LOG"] + 1)))


def test_zstd_byte_entry_bomb(tmp_path):
    assert_refused(zstd_dcp(tmp_path, "value", zstd_of_zeros(16 * LIMIT["MAX_ZSTD_BLOB"])), "objects/w.bin")


def write_deflated(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, bytes_of(data))
    return path


def write_gzipped(path, members):
    return write_file(path, gzip.compress(bytes_of(tar_content({"model_weights.ckpt": zip_content(members)})), 1))


@pytest.mark.parametrize("write", [write_deflated, write_gzipped])
def test_compressed_pickle_bomb(write, tmp_path):
    opcodes = pickle.EMPTY_LIST + (pickle.EMPTY_LIST + pickle.APPEND) * 32 * MIB
    assert_refused(write(tmp_path / "model.pt", members_with(opcodes)))


@pytest.mark.parametrize("write", [write_deflated, write_gzipped])
def test_compressed_tensor_is_never_held_whole(write, tmp_path):
    source = write(
        tmp_path / "model.pt", torch_members({"w": Tensor("uint8", (160 * MIB,), [160 * MIB - 4, TENSOR.data])})
    )
    assert cat(source, "tensors/w@-4:", memory=96 * MIB).stdout == TENSOR.data


def test_large_blob_is_not_decoded(tmp_path, mount):
    root = mount(
        write_dcp(tmp_path, {"w": TENSOR, "blob": [Tensor("uint8", (LIMIT["MAX_OBJECT_BLOB"],))]}), wrapper=capped()
    )
    assert root.list("objects") == ["blob.bin"]


def test_object_past_a_limit_fails_alone(tmp_path, mount):
    root = mount(write_pickle(tmp_path, EXPLOSIONS["a long string"]), wrapper=capped())
    assert unless_eio(root.read, "objects/x.json") is None and NAMES_A_LIMIT.search(root.log)
    assert root.read("tensors/w") == TENSOR.data
