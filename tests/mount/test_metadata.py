"""The top of the tree: metadata.json, index.tsv, meta/ and files/."""

import os

import pytest
from support import (
    Chunk,
    Sharded,
    Tensor,
    cat,
    cat_json,
    fixture_source,
    members_of,
    run,
    shard,
    write_dcp,
    write_file,
    write_tar,
    write_torch,
)

WEIGHT = Tensor.random("bfloat16", (5, 6))


@pytest.fixture
def checkpoint(tmp_path):
    entries = {"w": shard(WEIGHT, 2, 2), "step": Tensor.random("int64", ()), "none": Tensor("float32", (0, 3))}
    return write_dcp(tmp_path / "ckpt", entries)


def boxes(meta):
    return sorted((box["file"], box["offsets"], box["sizes"]) for box in meta["shards"])


def test_layout(checkpoint, mount):
    tree, views = mount(checkpoint), {"tensors", "meta", "npy", "safetensors"}
    assert set(tree.list()) == {"metadata.json", "index.tsv", "as", "objects", "files"} | views
    assert set(tree.list("as")) == {"float32", "float16", "bfloat16"}
    assert set(tree.list("as/float16")) == views


def test_metadata_json(checkpoint):
    expected = {
        "schema": 1,
        "source": str(checkpoint),
        "container": "folder",
        "tensor_count": 3,
        "parameter_count": 31,
        "nbytes": 68,
        "tensors": {
            "none": {"file": "none", "dtype": "float32", "shape": [0, 3], "nbytes": 0},
            "step": {"file": "step", "dtype": "int64", "shape": [], "nbytes": 8},
            "w": {"file": "w", "dtype": "bfloat16", "shape": [5, 6], "nbytes": 60},
        },
        "problems": [],
    }
    metadata = cat_json(checkpoint, "metadata.json")
    assert {field: metadata[field] for field in expected} == expected


def test_source_is_absolute_and_survives_the_move_to_the_background(checkpoint, mount):
    tree = mount("ckpt", background=True, cwd=checkpoint.parent)
    assert tree.json("metadata.json")["source"] == str(checkpoint)
    assert tree.read("tensors/w") == WEIGHT.data


@pytest.mark.parametrize(
    "name, container, format_name",
    [
        ("nemo-torch-dist-tp2-pp2", "tar", "megatron-torch-dist"),
        ("nemo-zarr-tp2-pp2", "tar", "megatron-zarr"),
        ("nemo-v1-asr-gzip", "tar.gz", "torch"),
        ("torch-views", "file", "torch"),
        ("torch-dtensor-rank-files", "folder", "torch-dtensor"),
        ("dcp-2d-mesh", "folder", "dcp"),
        ("dcp-hf-sharded-writer", "folder", "dcp-safetensors"),
        ("hf-llama-sharded", "folder", "safetensors"),
        ("paddle-nlp-sharded", "folder", "paddle"),
        ("paddle-dist-2.6-two-ids", "folder", "paddle-distributed"),
    ],
)
def test_container_and_format(name, container, format_name):
    metadata = cat_json(fixture_source(name), "metadata.json")
    assert (metadata["container"], metadata["format"]) == (container, format_name)


def test_index_tsv(checkpoint):
    rows = ["name dtype shape nbytes", "none float32 [0,3] 0", "step int64 [] 8", "w bfloat16 [5,6] 60", ""]
    assert cat(checkpoint, "index.tsv").decode() == "\n".join(rows).replace(" ", "\t")


def test_large_numbers_keep_every_digit(tmp_path):
    size = 10**15 + 1  # eleven times this is more than a double can count
    source = write_torch(tmp_path / "wide.pt", [Tensor("int8", (size,), b"x", strides=(0,))] * 11)
    metadata = cat_json(source, "metadata.json")
    assert metadata["nbytes"] == metadata["parameter_count"] == 11 * size
    assert cat(source, "index.tsv").endswith(f"\t[{size}]\t{size}\n".encode())


def test_meta_names_the_shard_of_each_box(checkpoint):
    meta = cat_json(checkpoint, "meta/w.json")
    assert meta.items() >= {"key": "w", "file": "w", "dtype": "bfloat16", "shape": [5, 6], "nbytes": 60}.items()
    assert boxes(meta) == [
        ("__0_0.distcp", [0, 0], [2, 3]),
        ("__1_0.distcp", [0, 3], [2, 3]),
        ("__2_0.distcp", [2, 0], [3, 3]),
        ("__3_0.distcp", [2, 3], [3, 3]),
    ]


def test_meta_of_a_slice_and_of_a_cast(checkpoint):
    meta = cat_json(checkpoint, "as/float32/meta/w@3:,:2@T.json")
    assert (meta["dtype"], meta["shape"], meta["nbytes"]) == ("float32", [2, 2], 16)
    assert ("__2_0.distcp", [2, 0], [3, 3]) in boxes(meta)


@pytest.mark.parametrize("name", ["nemo-torch-dist-tp2-pp2", "nemo-zarr-tp2-pp2", "nemo-top-folder", "torch-views"])
def test_shards_are_named_as_in_files(name, mount):
    tree = mount(fixture_source(name))
    shards = {box["file"] for meta in tree.list("meta") for box in tree.json(f"meta/{meta}")["shards"]}
    assert shards and all((tree / "files" / file).is_file() for file in shards)


def test_meta_gives_the_scale_of_a_quantized_tensor():
    meta = cat_json(fixture_source("torch-quantized-sparse-meta"), "meta/q.json")
    assert (meta["scale"], meta["zero_point"]) == (0.05, 120)


def test_problems_are_known_without_reading_chunks(tmp_path):
    half = Tensor.random("int8", (2,))
    entries = {
        "whole": half,
        "gap": Sharded("int8", (5,), [Chunk((0,), half), Chunk((3,), half)]),
        "lost": Sharded("int8", (2,), [Chunk((0,), half, "__1_0.distcp")]),
        "short": Sharded("int8", (2,), [Chunk((0,), half, "__2_0.distcp")]),
    }
    source = write_dcp(tmp_path / "ckpt", entries)
    (source / "__1_0.distcp").unlink()
    os.truncate(source / "__2_0.distcp", 100)
    metadata = cat_json(source, "metadata.json")
    problems = {problem["key"]: problem["message"] for problem in metadata["problems"]}
    assert set(metadata["tensors"]) == set(entries) and set(problems) == {"gap", "lost", "short"}
    assert "__1_0.distcp" in problems["lost"] and "__2_0.distcp" in problems["short"]
    assert cat_json(source, "meta/lost.json")["shape"] == [2]


def test_descriptions_do_not_depend_on_chunks(checkpoint):
    before = [cat(checkpoint, path) for path in ("metadata.json", "meta/w.json")]
    for file in checkpoint.glob("*.distcp"):
        write_file(file, file.stat().st_size)
    assert [cat(checkpoint, path) for path in ("metadata.json", "meta/w.json")] == before
    run("cat", checkpoint, "tensors/w", status=2)


@pytest.mark.parametrize("prefix", [None, "", "./", "top/", "./.hidden/"])
def test_files_are_verbatim(prefix, checkpoint, mount):
    extras = {"empty": b"", "a/b/c/deep.txt": b"deep", "odd %40@ é\n.txt": b"odd", os.fsdecode(b"\xff"): b"latin"}
    for name, data in extras.items():
        write_file(checkpoint / name, data)
    source = checkpoint if prefix is None else write_tar(checkpoint.parent / "tar", members_of(checkpoint, prefix))
    assert members_of(mount(source) / "files") == members_of(checkpoint)


def test_a_lone_file_appears_as_itself(mount):
    source = fixture_source("torch-views")
    assert members_of(mount(source) / "files") == {source.name: source.read_bytes()}
