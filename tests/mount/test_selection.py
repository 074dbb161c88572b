"""include, exclude, prefix and rename."""

import pytest
from support import Tensor, cat_json, read_safetensors, refusal, run, tensors_of, write_torch

KEYS = ["model.a.weight", "model.a.bias", "model.b/c.weight", "optim.model.a", ".hidden", "x,y"]
SAVED = {key: Tensor.random("int32", (2,), seed) for seed, key in enumerate(KEYS)}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_torch(tmp_path_factory.mktemp("selection") / "a.pt", {**SAVED, "step": 3})


@pytest.mark.parametrize(
    "options, expected",
    [
        ("--include *weight", {"model.a.weight": 0, "model.b/c.weight": 2}),
        ("--include *hidden --include model.?.[bc]ias", {".hidden": 4, "model.a.bias": 1}),
        ("--include model.b/*", {"model.b/c.weight": 2}),
        ("--exclude model* --exclude *,*", {"optim.model.a": 3, ".hidden": 4}),
        ("--exclude *.a.* --include model*", {"model.b/c.weight": 2}),
        ("--prefix model.", {"a.weight": 0, "a.bias": 1, "b/c.weight": 2}),
        ("--prefix=model.a.bias", {"": 1}),
        ("--prefix model. --include model.a.* --exclude a.*", {"a.weight": 0, "a.bias": 1}),
        ("--rename s/^a/z/ --prefix model.a", {".weight": 0, ".bias": 1}),
        ("--rename s/^a/z/ --prefix model.", {"z.weight": 0, "z.bias": 1, "b/c.weight": 2}),
        (r"--prefix model.a. --rename s/^(w|b)(.+)$/\2_\1/", {"eight_w": 0, "ias_b": 1}),
        ("--prefix model.a. --rename s/bias/gain/ --rename s/gain/scale/", {"weight": 0, "scale": 1}),
        ("--include model.a.bias --rename s/a/A/", {"model.A.bias": 1}),
        ("--include model.a.bias --rename s/^/base./ --rename s/.bias$//", {"base.model.a": 1}),
        (r"--include model.b* --rename s/b\/c/b.c/", {"model.b.c.weight": 2}),
        (r"--include model.a.bias --rename s/(x)?bias/\1b/", {"model.a.b": 1}),
        (
            "--prefix model.a. --rename s/^w/Tw/ --rename s/^b.*/weight/ --rename s/^Tw.*/bias/",
            {"bias": 0, "weight": 1},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_options(options, expected, source):
    assert tensors_of(source, *options.split()) == {key: SAVED[KEYS[i]] for key, i in expected.items()}


@pytest.mark.parametrize(
    "options, named",
    [
        ("--include nothing", "no tensor"),
        ("--include model", "no tensor"),
        ("--exclude *", "no tensor"),
        ("--prefix state_dict.", "no tensor"),
        ("--rename s/bias/weight/", "model.a.weight"),
        ("--rename s/(/x/", "("),
        ("--rename bias", "bias"),
        ("--rename s/bias/x", "s/bias/x"),
        (r"--rename s/(a)/\2/", "(a)"),
    ],
)
def test_errors(options, named, source):
    assert named in refusal(source, *options.split())


def test_every_view_of_a_mount(source, mount):
    tree = mount(source, "include=*.a.*", r"include=x\,y", "exclude=*bias", r"rename=s/^[a-z]{1\,5}[.\,]/m@/")
    expected = {"m@a.weight": SAVED["model.a.weight"], "m@y": SAVED["x,y"]}
    names = ["m%40a.weight", "m%40y"]
    metadata = tree.json("metadata.json")
    assert (list(metadata["tensors"]), metadata["tensor_count"], metadata["nbytes"]) == (list(expected), 2, 16)
    assert tree.list("tensors") == tree.list("as/float32/tensors") == names
    assert tree.list("npy") == [name + ".npy" for name in names]
    assert tree.json("meta/m%40y.json")["key"] == "m@y" and b"\nm%40y\t" in tree.read("index.tsv")
    assert read_safetensors(tree.read("safetensors/model.safetensors"))[0] == expected
    assert not (tree / "tensors/model.a.weight").exists()
    assert tree.json("objects/step.json") == 3 and tree.read("files/a.pt") == source.read_bytes()


@pytest.mark.parametrize("verb", ["info", "ls", "stats"])
def test_every_verb_that_names_keys(verb, source):
    output = run(verb, source, "--prefix", "model.a.", "--rename", "s/bias/shift/").stdout.decode()
    assert "shift" in output and "bias" not in output and "optim" not in output


def test_renamed_keys_are_listed_in_their_new_order(source):
    listed = cat_json(source, "metadata.json", "--prefix", "model.a.", "--rename", "s/bias/z/")["tensors"]
    assert list(listed) == ["weight", "z"]
