"""From keys to file names, and their order."""

import collections
import hashlib
import pathlib
import random
import re

import numpy as np
import pytest
from support import Call, Tensor, cat_json, tensors_of, write_safetensors, write_torch

NAMES = {
    "plain.weight": "plain.weight",
    "a/b": "a%2Fb",
    "a%2Fb": "a%252Fb",
    "w@3": "w%403",
    ".hidden.w": "%2Ehidden.w",
    ".": "%2E",
    "..": "%2E.",
    "": "%",
    "%": "%25",
    "tab\tline\n\x1b[0m\x7f": "tab%09line%0A%1B[0m%7F",
    'é 权重 😀 "\\*?~': 'é 权重 😀 "\\*?~',
    "x": "x",
    "x.json": "x.json",
    "x.npy": "x.npy",
    "X": "X",
    "k" * 200: "k" * 200,
}


def numbered(keys):
    return {key: Tensor.random("int32", (2,), seed) for seed, key in enumerate(keys)}


@pytest.mark.parametrize("write", [write_torch, write_safetensors])
def test_escapes(write, mount, tmp_path):
    saved = numbered(NAMES)
    tree = mount(write(tmp_path / "keys", saved))
    assert {key: entry["file"] for key, entry in tree.json("metadata.json")["tensors"].items()} == NAMES
    for folder, suffix in ("tensors", ""), ("meta", ".json"), ("npy", ".npy"), ("as/float16/tensors", ""):
        assert sorted(tree.list(folder)) == sorted(name + suffix for name in NAMES.values())
    for key, name in NAMES.items():
        assert tree.read(f"tensors/{name}") == saved[key].data
        assert tree.read(f"tensors/{name}@1") == saved[key].data[4:]
        assert tree.read(f"npy/{name}.npy").endswith(saved[key].data)
        assert tree.json(f"meta/{name}.json").items() >= {"key": key, "file": name}.items()
    assert len(tree.read("index.tsv").split(b"\n")) == len(NAMES) + 2


def test_a_tensor_has_one_name(mount, tmp_path):
    tree = mount(write_torch(tmp_path / "keys", numbered(["a/b", "w"])))
    for path in "tensors/a%2fb", "tensors/%77", "tensors/W", "tensors/w.npy", "npy/w", "meta/w", "meta/w.npy":
        assert not (tree / path).exists(), path


@pytest.mark.parametrize("write", [write_torch, write_safetensors])
def test_nul_does_not_end_a_key(write, tmp_path):
    saved = numbered(["a\0b", "a\0c", "a"])
    found = tensors_of(write(tmp_path / "keys", saved))
    assert found == {"a%00b": saved["a\0b"], "a%00c": saved["a\0c"], "a": saved["a"]}


def test_bytes_that_are_not_utf8(tmp_path):
    source = write_torch(tmp_path / "keys", numbered(["a\udc80é"]))  # pickled as ED B2 80, which UTF-8 forbids
    assert cat_json(source, "metadata.json")["tensors"]["a%ED%B2%80é"]["file"] == "a%ED%B2%80é"


@pytest.mark.parametrize("unit, spelled", [("k", "k"), ("/", "%2F"), ("é", "é"), ("😀", "😀")])
def test_long_names_are_cut_between_characters_and_stay_distinct(unit, spelled, mount, tmp_path):
    saved = numbered("k" * lead + unit * 300 + tail for lead in range(4) for tail in "ab")
    tree = mount(write_torch(tmp_path / "keys", saved))
    listed = tree.json("metadata.json")["tensors"]
    assert len(set(tree.list("tensors"))) == len(saved)
    for key, tensor in saved.items():
        name = listed[key]["file"]
        assert len(name.encode()) <= 200 and re.fullmatch(f"k*({spelled})+%~[0-9a-f]{{32}}", name)
        assert name.endswith(hashlib.sha256(key.encode()).hexdigest()[:32])
        assert tree.read(f"as/float32/tensors/{name}@0") == tensor.data[:4]


def test_clashing_paths_get_the_first_free_number(tmp_path):
    a, b, c, d, e, f = numbered(range(6)).values()
    saved = {"a.b.c~2": a, "a.b.c": b, "a": {"b.c": c, "b": {"c": d}}, 1: e, "1": f}
    expected = {"a.b.c~2": a, "a.b.c": b, "a.b.c~3": c, "a.b.c~4": d, "1": e, "1~2": f}
    assert tensors_of(write_torch(tmp_path / "keys", saved)) == expected


def test_nested_containers_join_with_dots(tmp_path):
    a, b, c = numbered(range(3)).values()
    saved = {"list": [3, a, (b,)], "ordered": collections.OrderedDict({None: c, 2.5: a, (1, "b"): b})}
    expected = {"list.1": a, "list.2.0": b, "ordered.None": c, "ordered.2.5": a, "ordered.(1, 'b')": b}
    assert tensors_of(write_torch(tmp_path / "keys", saved)) == expected


@pytest.mark.parametrize("protocol", [2, 4])
def test_scalars_paths_and_devices_are_spelled_as_by_str(protocol, tmp_path):
    keys = [np.int64(-3), np.uint8(200), np.bool_(True), np.float32(0.1), np.float64(2.5), np.str_("é权")]
    saved = numbered([*keys, pathlib.PosixPath("/a/b")])
    expected = {str(key): tensor for key, tensor in saved.items()}
    saved[Call("torch.device", "cuda", 0)] = expected["cuda:0"] = saved[-3]
    assert tensors_of(write_torch(tmp_path / "keys", saved, protocol)) == expected


def test_listings_are_in_natural_order(mount, tmp_path):
    numbers = [0, 1, 2, 9, 10, 11, 100, 2**64, 10**30]
    keys = ["embed", *(f"layers.{i}.experts.{j}.w" for i in numbers for j in numbers), "norm"]
    tree = mount(write_torch(tmp_path / "keys", numbered(random.Random(0).sample(keys, len(keys)))))
    assert tree.list("tensors") == tree.list("as/bfloat16/tensors") == keys
    assert tree.list("meta") == [key + ".json" for key in keys]
    assert tree.list("npy") == [key + ".npy" for key in keys]
    assert [line.split("\t")[0] for line in tree.read("index.tsv").decode().splitlines()[1:]] == keys


def test_leading_zeros_keep_keys_apart(tmp_path):
    saved = numbered(["l.1", "l.01", "l.001", "l.0", "l.00"])
    assert tensors_of(write_torch(tmp_path / "keys", saved)) == saved


def test_a_listing_longer_than_one_reply(mount, tmp_path):
    keys = [f"layers.{i}.{'w' * (i % 90)}" for i in range(5000)]
    tree = mount(write_safetensors(tmp_path / "keys", dict.fromkeys(keys, Tensor("int8", (1,), b"x"))))
    assert tree.list("tensors") == tree.list("tensors") == keys
    assert list(tree.json("metadata.json")["tensors"]) == keys
