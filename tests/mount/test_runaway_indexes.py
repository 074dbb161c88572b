"""Small indexes that share one large value many times end within a cap on memory and CPU time."""

import gzip
import pickle
import struct

import pytest
from robustness.harness import MIB, capped
from support import dumps, instance, named, run, strict_json, write_file
from support.dcp import METADATA

REPEATS = 80_000


def cat(source, path, status=0, **caps):
    return run("cat", source, path, status=status, wrapper=capped(**caps))


def assert_refused(source, **caps):
    assert "limit" in cat(source, "index.tsv", status=2, **caps).stderr.replace(str(source), "")


SHARED_ARGUMENTS = {  # a callable, and the opcodes of its arguments
    "pairs, but for the last": (b"collections\nOrderedDict", b"](NN\x86" + pickle.DUP * 500_000 + b"Ne\x85"),
    "a scope without the name": (b"__builtin__\neval", b"U\4data}(U\1a" + pickle.DUP * 499_999 + b"u\x86"),
}


@pytest.mark.parametrize("what", SHARED_ARGUMENTS)
def test_many_calls_on_one_large_argument(what, tmp_path):
    function, arguments = SHARED_ARGUMENTS[what]
    calls = b"](" + b"h\0h\1R" * REPEATS + pickle.APPENDS
    source = write_file(tmp_path / "a.pkl", b"\x80\2c" + function + b"\nq\0" + arguments + b"q\1" + calls + pickle.STOP)
    result = cat(source, "index.tsv", status=None)
    assert result.stdout.count(b"\n") == 1 or "limit" in result.stderr


@pytest.mark.parametrize("size", [0, 1])
def test_many_keys_with_one_long_list_of_chunks(size, tmp_path):
    entry = instance(
        METADATA + "TensorStorageMetadata",
        properties=instance(METADATA + "TensorProperties", (named("torch.float32"),)),
        size=(1,),
        chunks=[instance(METADATA + "ChunkStorageMetadata", offsets=(0,), sizes=(size,))] * 300_000,
    )
    keys = [f"w{i}" for i in range(10_000)]
    place = instance("torch.distributed.checkpoint.filesystem._StorageInfo", relative_path="data", offset=0, length=1)
    stored = {instance(METADATA + "MetadataIndex", fqn=key, offset=(0,)): place for key in keys}
    index = instance(METADATA + "Metadata", state_dict_metadata=dict.fromkeys(keys, entry), storage_data=stored)
    write_file(tmp_path / "data", b"x")
    assert_refused(write_file(tmp_path / ".metadata", dumps(index)).parent)


def test_extra_state_within_extra_state_stays_bytes(tmp_path):
    """The pickles are ASCII, so that no level of latin-1 doubles their size."""
    opening = b"}q\0U\x0c_extra_statec_io\nBytesIO\n)R(c_codecs\nencode\n(X"
    nest = b"}q\0." + bytes(20_000)
    for _ in range(40):
        nest += bytes(-len(nest) % 256)
        while not (length := struct.pack("<I", len(nest))).isascii():
            nest += bytes(256)
        nest = opening + length + nest + b"U\6latin1tRtbs."
    shown = strict_json(cat(write_file(tmp_path / "a.pkl", nest), "objects/_extra_state.json").stdout)
    assert list(shown) == ["_extra_state"] and "$bytes" in str(shown)


def test_a_gzipped_header_of_countless_values(tmp_path):
    header = b'{"w":[' + b"0," * 20_000_000 + b"0]}"
    source = write_file(tmp_path / "model.gz", gzip.compress(struct.pack("<Q", len(header)) + header, 1))
    assert_refused(source, memory=256 * MIB)
