"""Opening, keys, options, warnings, errors, pickling and display."""

import errno
import gc
import os
import pickle
import shutil
import sys
import warnings
from collections.abc import Mapping

import ckptfs
import numpy as np
import pytest
from scripts import run_script
from support import Tensor, gzip_file, shard, write_dcp, write_safetensors, write_torch
from support.slow_store import Store

W = np.arange(24, dtype="float32").reshape(4, 6)
B = np.array([7, 8], "int64")


@pytest.fixture
def source(tmp_path):
    return write_dcp(tmp_path / "ckpt", {"m.w": shard(Tensor.of(W), 2), "m.b": Tensor.of(B), "a/step": 3})


def lists(state):
    return {key: array.tolist() for key, array in state.items()}


def test_it_is_a_mapping(source):
    checkpoint = ckptfs.open(source)
    assert isinstance(checkpoint, Mapping) and list(checkpoint) == ["m.b", "m.w"] and len(checkpoint) == 2
    assert "m.w" in checkpoint and 1 not in checkpoint and checkpoint.get("m.w@1") is None
    assert repr(checkpoint.keys()) == repr({"m.b": B, "m.w": W}.keys())
    pytest.raises(KeyError, lambda: checkpoint["absent"])
    assert dict(checkpoint.objects) == {"a/step": 3} and checkpoint.metadata["format"] == "dcp"
    assert checkpoint.read("tensors/m.w@1") == W[1].tobytes()
    pytest.raises(FileNotFoundError, checkpoint.read, "absent")
    pytest.raises(IsADirectoryError, checkpoint.read, "tensors")
    pytest.raises(NotADirectoryError, checkpoint.listdir, "metadata.json")


def test_objects_have_their_whole_keys(tmp_path):
    objects = {"a" * 300: 1, "a" * 301: 2, "é/" * 60: 3, "%~" + "0" * 32: 4, "b\0c": 5, "d" * 200: 6}
    assert dict(ckptfs.open(write_dcp(tmp_path / "ckpt", {"w": Tensor.of(B), **objects})).objects) == objects


def test_state_dict(source):
    checkpoint, reports = ckptfs.open(source), []
    state = checkpoint.state_dict(framework="numpy", progress=lambda *report: reports.append(report))
    assert lists(state) == lists({"m.b": B, "m.w": W}) and reports[-1] == (112, 112)
    state = checkpoint.state_dict(lambda key, tensor: tensor[::-1, 3:] if key == "m.w" else None, framework="numpy")
    assert lists(state) == lists({"m.w": W[::-1, 3:]})
    assert checkpoint.state_dict(lambda *_: None, framework="numpy") == {}
    pytest.raises(TypeError, checkpoint.state_dict, lambda *_: 1)


def test_awkward_keys_survive(tmp_path):
    keys = ["", "a\0b", "a\0c", "a/b", "a%2Fb", "w@1", ".hidden", "é", "x" * 300]
    tensors = {key: Tensor("int8", (1,), bytes([number])) for number, key in enumerate([*keys, "odd"])}
    path = write_safetensors(tmp_path / "keys.safetensors", tensors)
    checkpoint = pickle.loads(pickle.dumps(ckptfs.open(path, rename=b"s/odd/not-UTF-8-\xff/")))
    expected = {key: [number] for number, key in enumerate([*keys, "not-UTF-8-\udcff"])}
    assert lists(checkpoint.state_dict(framework="numpy")) == expected


def test_options(source, tmp_path):
    def keys(**options):
        return list(ckptfs.open(source, **options))

    assert keys(prefix="m.", exclude=["*b", "m.b"], join=True, to=None) == ["w"]
    assert keys(rename="s/m,?/n/", include=("m.b",), join=False, shard_size=10) == ["n.b"]
    (tmp_path / "rules").write_text("v = m.w | reshape rows 12\ndrop *\n")
    assert ckptfs.open(source, rules=tmp_path / "rules", set={"rows": 2})["v"].shape == (2, 12)
    for options, words in ({"colour": "red"}, "colour"), ({"run": True}, "saves"), ({"uid": 1}, "mount"):
        with pytest.raises(ValueError, match=words) as raised:
            keys(**options)
        assert raised.value.errno == errno.EINVAL
    pytest.raises(TypeError, keys, lora=["a", "b"])
    pytest.raises(ValueError, keys, include=[])
    pytest.raises(ValueError, keys, prefix="m.\0x")
    pytest.raises(ValueError, ckptfs.open, f"{source}\0x")
    pytest.raises(FileNotFoundError, ckptfs.open, tmp_path / "absent")


def test_values_are_taken_as_python_writes_them(source, tmp_path):
    assert len(ckptfs.open(source, shard_size=5e9, timeout=np.float32(5), join=np.False_)) == 2
    (tmp_path / "rules").write_text("v = m.w | reshape rows 12\ndrop *\n")
    assert ckptfs.open(source, rules=tmp_path / "rules", set={"rows": np.int64(2)})["v"].shape == (2, 12)
    words = ckptfs._options.option_words({"set": {"a": {"b": None, "c": (np.int8(1), True)}, "d": "x", "e": None}})
    assert words == ['set=a={"b": null, "c": [1, true]}', "set=d=x", "set=e=null"]
    for options, cause in ({"colour": True}, "no such option"), ({"to": True}, "needs a value"):
        with pytest.raises(ckptfs.UsageError, match=cause):
            ckptfs.open(source, **options)


def test_an_address_of_another_scheme_is_named_as_such_without_its_secrets():
    with pytest.raises(OSError, match="gs://bucket/key: it is no http") as raised:
        ckptfs.open("gs://user:secret@bucket/key?signature=secret")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("scheme", ["http", "s3", "hf"])
def test_each_kind_of_address(scheme, tmp_path, monkeypatch):
    path = write_safetensors(tmp_path / "owner/name/model.safetensors", {"w": Tensor.of(W)})
    with Store(tmp_path) as store:
        variables = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key", "HOME": str(tmp_path)}
        for name, value in {**variables, "AWS_ENDPOINT_URL": store.url, "HF_ENDPOINT": store.url}.items():
            monkeypatch.setenv(name, value)
        code = """
        import pickle
        tensor = ckptfs.open(sys.argv[1], average=sys.argv[1])["w"][1]
        print(pickle.loads(pickle.dumps(tensor)).numpy().tolist())
        """
        assert run_script(code, store.address(scheme, path)) == f"{W[1].tolist()}\n"


def test_a_remote_source_is_fetched_ahead_across_tensors(tmp_path):
    tensors = {f"w{n}": Tensor.random("int16", (100, 500), n) for n in range(100)}
    path = write_safetensors(tmp_path / "model.safetensors", tensors)
    with Store(tmp_path) as store:
        state = ckptfs.open(store.address("http", path)).state_dict(framework="numpy")
        assert store.counts()["requests"] < 50
    assert [key for key in tensors if state[key].tobytes() != tensors[key].data] == []


def test_a_tensor_keeps_its_checkpoint_and_close_ends_both(source):
    gc.collect()
    descriptors = os.listdir("/proc/self/fd")
    assert ckptfs.open(source)["m.w"][1:].numpy().tolist() == W[1:].tolist()
    with ckptfs.open(source) as checkpoint:
        tensor, objects = checkpoint["m.w"], checkpoint.objects
        assert tensor.numpy().any() and checkpoint.metadata
    assert os.listdir("/proc/self/fd") == descriptors and checkpoint.closed and "closed" in repr(checkpoint)
    uses = tensor.numpy, checkpoint.state_dict, lambda: checkpoint["m.w"], lambda: len(checkpoint)
    for use in *uses, lambda: checkpoint.metadata, lambda: objects["a/step"], lambda: checkpoint.read("index.tsv"):
        with pytest.raises(ValueError, match="closed"):
            use()
    checkpoint.close()


def test_damage_is_warned_of_and_costs_only_what_needs_it(source):
    (source / "__1_0.distcp").unlink()
    with pytest.warns(ckptfs.CheckpointWarning, match="__1_0.distcp") as caught:
        checkpoint = ckptfs.open(source)
    assert "damaged" in [warning.message.kind for warning in caught]
    assert checkpoint["m.w"][0].numpy().tolist() == W[0].tolist()
    for read in checkpoint["m.w"].numpy, checkpoint.state_dict:
        with pytest.raises(OSError, match="__1_0.distcp") as raised:
            read()
        assert raised.value.errno == errno.EBADMSG
    with pytest.warns(ckptfs.CheckpointWarning, match="lacks 1"):
        assert list(ckptfs.open(source, exclude="m.w").state_dict(framework="numpy")) == ["m.b"]


def test_warnings_point_at_the_caller_and_come_once(tmp_path):
    for name in "a", "b":
        write_torch(tmp_path / f"{name}.pt", {"w": Tensor.of(np.array([1e30], "float32"))})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        checkpoint = ckptfs.open(tmp_path)
        for _ in range(2):
            next(iter(checkpoint.values())).astype("float16").numpy()
    assert [(item.message.kind, item.filename) for item in caught] == [("not_joined", __file__), ("other", __file__)]
    assert "float16" in str(caught[1].message) and len(checkpoint.warnings) == 2


def test_a_pickle_opens_the_same_save_or_fails(source, tmp_path, monkeypatch):
    shutil.copytree(source, tmp_path / "other")
    monkeypatch.chdir(tmp_path)
    pickled = pickle.dumps(ckptfs.open("ckpt", average="other", prefix="m.")["w"].T[1:].astype("float16"))
    monkeypatch.chdir("/")
    code = "import pickle; print(pickle.loads(bytes.fromhex(sys.argv[1])).numpy().tolist())"
    assert run_script(code, pickled.hex()) == f"{W.T[1:].tolist()}\n"
    os.utime(tmp_path / "other/__1_0.distcp", (1, 1))
    with pytest.raises(OSError, match="changed") as raised:
        pickle.loads(pickled)
    assert raised.value.errno == errno.ESTALE


@pytest.mark.parametrize("step, keeps_time", [("@1", False), ("@0 | cast float16", True), ("@:1", True)])
def test_a_pickle_fails_if_its_rules_have_changed(step, keeps_time, source, tmp_path):
    def write_rules(step, time):
        (tmp_path / "rules").write_text(f"v = m.w | {step:20}\ndrop *\n")
        os.utime(tmp_path / "rules", (time, time))

    write_rules("@0", 1)
    pickled = pickle.dumps(ckptfs.open(source, rules=tmp_path / "rules")["v"])
    assert pickle.loads(pickled).numpy().tolist() == W[0].tolist()
    write_rules(step, 1 if keeps_time else 2)
    with pytest.raises(OSError, match="changed"):
        pickle.loads(pickled)


def test_indexing_a_gzip_tells_its_progress(tmp_path):
    path, reports = gzip_file(write_safetensors(tmp_path / "model.gz", {"w": Tensor.of(W)})), []
    ckptfs.open(path, progress=lambda *report: reports.append(report))
    assert reports[-1] == (path.stat().st_size,) * 2


def test_what_is_shown_is_short_and_stays_text(tmp_path):
    tensors = {"<b>\x1b[2J": Tensor("bfloat16", (2, 3)), **{f"w{n}": Tensor("int8", (1,)) for n in range(99)}}
    checkpoint = ckptfs.open(write_safetensors(tmp_path / "model.safetensors", tensors))
    text, page = repr(checkpoint), checkpoint._repr_html_()
    assert all(part in text for part in ("safetensors", "100 tensors", "105 parameters", "bfloat16", "[2, 3]", "90"))
    assert len(text.splitlines()) == 12 and "\x1b" not in text + page and "&lt;b&gt;" in page and "<b>" not in page
    assert repr(checkpoint["w1"][None]) == "<ckptfs.Tensor 'w1' int8 [1, 1]>"


def test_odd_names_are_shown_briefly(tmp_path):
    tensors = {key: Tensor("int8", (1,)) for key in ("", "a" * 60000 + "z", "\u202e\n")}
    text = repr(ckptfs.open(os.fsencode(write_safetensors(tmp_path / "\udcff\x1b.safetensors", tensors))))
    assert len(text) < 1000 and "aaz " in text and "'' " in text
    assert [line.isprintable() for line in text.split("\n")] == [True] * 4


def test_without_torch_the_error_says_what_to_use(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ModuleNotFoundError, match='framework="numpy"'):
        ckptfs.open(source).state_dict()


def test_importing_loads_little():
    assert run_script("print('torch' in sys.modules, 'curl' in open('/proc/self/maps').read())") == "False False\n"
