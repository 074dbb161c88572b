"""A path inside a checkpoint never leads out of it. Each one here points at a valid file that would be served."""

import os
import pickle
import tarfile

import numpy as np
import pytest
from support import (
    Chunk,
    Link,
    Sharded,
    Tensor,
    dumps,
    instance,
    members_of,
    run,
    safetensors_content,
    write_dcp,
    write_file,
    write_safetensors,
    write_tar,
)

from . import layouts

TENSOR = Tensor.random("uint8", (64,))
ESCAPES = ["{outside}", "/{outside}", "../outside", "./../outside", "sub/../../outside", "sub//..//..//outside"]


def dcp_naming(folder, path):
    return write_dcp(folder, {"w": Sharded("uint8", (64,), [Chunk((0,), TENSOR, f"{path}/__0_0.distcp")])})


def weight_map_naming(folder, path):
    write_safetensors(folder / path / "weights.safetensors", {"w": TENSOR})
    return layouts.write_index(folder, {"w": f"{path}/weights.safetensors"})


def paddle_naming(folder, path):
    module = "paddle.distributed.checkpoint.metadata."
    block = instance(module + "LocalTensorMetadata", global_offset=(0,), local_shape=(64,), dtype="uint8")
    index = instance(module + "LocalTensorIndex", tensor_key="w", global_offset=(0,))
    fields = {"state_dict_metadata": {"w": [block]}, "storage_metadata": {index: f"{path}/0_0.distcp"}}
    write_file(folder / "0.metadata", dumps(instance(module + "Metadata", fields)))
    for file, state in ("0_0.distcp", {}), (f"{path}/0_0.distcp", {"w": np.frombuffer(TENSOR.data, np.uint8)}):
        write_file(folder / file, pickle.dumps({**state, "StructuredToParameterName@@": {}}, 4))
    return folder


def tracker_naming(folder, path):
    layouts.mark_megatron(write_dcp(folder / path, {"w": TENSOR}), "torch_dist")
    return write_file(folder / "latest_checkpointed_iteration.txt", path.encode()).parent


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "ckpt/sub").mkdir(parents=True)
    return tmp_path / "ckpt"


@pytest.mark.parametrize("writer", [dcp_naming, weight_map_naming, paddle_naming, tracker_naming])
@pytest.mark.parametrize("escape", ESCAPES)
def test_escaping_path_is_refused(writer, escape, folder, spy):
    source = writer(folder, escape.format(outside=folder.parent / "outside"))
    assert layouts.files_of(folder.parent / "outside")
    assert run("cat", source, "tensors/w", status=2, env=spy.env).stdout == b""
    touched = {file for call in ("open", "read") for file, _ in spy.started(call)}
    assert touched and all(file.startswith("ckpt/") for file in touched)


@pytest.mark.parametrize(
    "writer, path",
    [(dcp_naming, "sub"), (weight_map_naming, "sub"), (paddle_naming, "sub"), (tracker_naming, "release")],
)
@pytest.mark.parametrize("linked", [False, True], ids=["subfolder", "the user's symbolic link"])
def test_path_inside_is_followed(writer, path, linked, folder):
    source = writer(folder, path)
    if linked:
        (folder / path).rename(folder.parent / "outside")
        (folder / path).symlink_to("../outside")
    assert run("cat", source, "tensors/w").stdout == TENSOR.data


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE], ids=["symbolic", "hard"])
@pytest.mark.parametrize("target", ["{outside}/w.safetensors", "../outside/w.safetensors", "w.safetensors"])
def test_tar_link_does_not_reach_the_disk(kind, target, folder):
    outside = folder.parent / "outside"
    for place in outside, folder:
        write_safetensors(place / "w.safetensors", {"w": TENSOR})
    source = write_tar(folder / "model.tar", {"model.safetensors": Link(target.format(outside=outside), kind)})
    for path in "tensors/w", "files/model.safetensors":
        assert run("cat", source, path, status=2, cwd=folder).stdout == b""


@pytest.mark.parametrize("escape", ESCAPES)
def test_tar_name_is_not_exported_outside(escape, folder):
    name = escape.format(outside=folder.parent / "outside") + "/planted"
    members = {"model.safetensors": safetensors_content({"w": TENSOR}), "sub/kept": b"kept", name: b"planted"}
    source = write_tar(folder / "model.tar", members)
    exported = run("export", source, "files", folder.parent / "out", status=None)
    assert not list(folder.parent.rglob("planted"))
    if exported.returncode == 0:
        assert sorted(members_of(folder.parent / "out")) == ["model.safetensors", "sub/kept"]
    else:
        assert "planted" in exported.stderr


def test_keys_are_not_exported_as_paths(folder):
    keys = ["../planted", str(folder / "planted"), "..", ".", "a/../../planted"]
    source = layouts.pickled(folder, dict.fromkeys(keys, TENSOR))
    run("export", source, "tensors", folder / "out")
    assert list(members_of(folder / "out").values()) == [TENSOR.data] * len(keys)
    assert sorted(os.listdir(folder)) == ["model.pt", "out", "sub"]


@pytest.mark.parametrize("path", ["files/../outside/secret", "files/sub/../../outside/secret", "../outside/secret"])
def test_tree_path_does_not_climb(path, folder):
    write_file(folder.parent / "outside/secret", b"secret")
    assert run("cat", layouts.plain(folder, {"w": TENSOR}), path, status=2, cwd=folder).stdout == b""


@pytest.mark.parametrize("name", ["model-00001-of-00001.safetensors", "model.safetensors.index.json", "config.json"])
def test_fifo_does_not_hang(name, folder):
    source = layouts.plain(folder, {"w": TENSOR})
    (source / name).unlink(missing_ok=True)
    os.mkfifo(source / name)
    assert run("cat", source, f"files/{name}", status=2, timeout=20).stdout == b""


def test_symbolic_link_loops_end(folder):
    source = layouts.plain(folder, {"w": TENSOR})
    for name, target in {"self": "self", "a": ".", "b": ".", "sub/up": ".."}.items():
        (source / name).symlink_to(target)
    assert run("cat", source, "tensors/w", timeout=20).stdout == TENSOR.data
    exported = run("export", source, "files", folder.parent / "out", status=None, timeout=20)
    assert (exported.returncode, len(layouts.files_of(folder.parent / "out"))) in [(0, 2), (2, 0)]
