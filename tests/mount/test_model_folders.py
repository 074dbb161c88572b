"""safetensors files, and which files of a Hugging Face folder count."""

import io
import json
import shutil
import struct
import zipfile
from pathlib import Path

import pytest
from support import (
    Tensor,
    bytes_of,
    cat,
    cat_json,
    dumps,
    fixture_source,
    read_safetensors,
    refusal,
    run,
    run_json,
    safetensors_content,
    tensors_of,
    torch_content,
    why_unreadable,
    write_dcp,
    write_file,
    write_safetensors,
    write_torch,
)

A, B, C = (Tensor.random("float16", (2, 3), seed) for seed in range(3))
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"
ENTRY = '{"dtype": "F16", "shape": [2, 3], "data_offsets": [%d, %d]}'


def write_weights(path, tensors):
    return (write_safetensors if path.suffix == ".safetensors" else write_torch)(path, tensors)


def write_index(path, weight_map):
    return write_file(path, json.dumps({"metadata": {"total_size": 1}, "weight_map": weight_map}, indent=2).encode())


def write_header(path, header, data):
    return write_file(path, [struct.pack("<Q", len(header.encode())), header.encode(), data])


@pytest.mark.parametrize(
    "header",
    [
        f'{{"b": {ENTRY % (12, 24)}, "a": {ENTRY % (0, 12)}}}',
        f' \n{{ "a" : {ENTRY % (0, 12)},\t"__metadata__": null, "\\u0062": {ENTRY % (12, 24)} }} ',
        f'{{"a": {ENTRY % (12, 24)}, "b": {ENTRY % (12, 24)}, "a": {ENTRY % (0, 12)}}}',
        f'{{"a": {ENTRY % (0, 12)}, "b": {{"Shape": [6], "more": [{{}}], {(ENTRY % (12, 24))[1:]}}}',
        f'{{"a": {ENTRY % (0, 12)}, "b": {ENTRY % (12, 24)}}}'.ljust(640),
        f'{{"a": {ENTRY % (0, 12)}, "b": {ENTRY % (12, 24)}}}'.ljust(0x8B1F),
    ],
    ids=["order", "spaces-and-escapes", "repeated-key", "unknown-fields", "starts-like-a-pickle", "starts-like-gzip"],
)
def test_headers_that_the_reference_accepts(header, tmp_path):
    assert tensors_of(write_header(tmp_path / "model", header, A.data + B.data)) == {"a": A, "b": B}


def test_a_key_with_a_bad_escape_is_refused(tmp_path):
    assert "JSON" in refusal(write_header(tmp_path / "model", f'{{"a\\uZZZZb": {ENTRY % (0, 12)}}}', A.data))


def test_six_bit_floats_are_listed_but_unreadable(tmp_path):
    header = f'{{"a": {ENTRY % (0, 12)}, "six": {{"dtype": "F6_E2M3", "shape": [4], "data_offsets": [12, 15]}}}}'
    source = write_header(tmp_path / "model", header, A.data + b"six")
    assert tensors_of(source) == {"a": A}
    assert "byte" in why_unreadable(source, "six")


PRECEDENCE = [
    ["model.safetensors"],
    ["model.safetensors.index.json", "part.safetensors"],
    ["model-00001-of-00001.safetensors"],
    ["model.fp16.safetensors"],
    ["pytorch_model.bin"],
    ["pytorch_model.bin.index.json", "part.bin"],
    ["pytorch_model-00001-of-00001.bin"],
    ["pytorch_model.fp16.bin"],
]


@pytest.mark.parametrize("first", range(len(PRECEDENCE)), ids=lambda first: PRECEDENCE[first][0])
def test_which_weights_count(first, tmp_path):
    for rank, (*index, weights) in enumerate(PRECEDENCE[first:]):
        write_weights(tmp_path / "model" / weights, {"w": B if rank else A})
        for name in index:
            write_index(tmp_path / "model" / name, {"w": weights})
    write_torch(tmp_path / "model/optimizer.pt", {"state": C})
    assert tensors_of(tmp_path / "model") == {"w": A}


@pytest.mark.parametrize("name", ["adapter_model.safetensors", "adapter_model.bin", "diffusion_pytorch_model.bin"])
def test_other_names_of_a_model(name, tmp_path):
    write_torch(tmp_path / "model/optimizer.pt", {"state": C})
    assert tensors_of(write_weights(tmp_path / "model" / name, {"w": A}).parent) == {"w": A}


def test_the_config_may_name_the_weights(tmp_path):
    write_safetensors(tmp_path / "model.safetensors", {"w": B})
    write_safetensors(tmp_path / "tuned.safetensors", {"w": A})
    write_file(tmp_path / "config.json", b'{"transformers_weights": "tuned.safetensors"}')
    assert tensors_of(tmp_path) == {"w": A}


def test_a_set_may_count_from_zero(tmp_path):
    for number, (key, tensor) in enumerate(zip("abc", (A, B, C))):
        write_safetensors(tmp_path / f"model-0000{number}-of-00002.safetensors", {key: tensor})
    assert tensors_of(tmp_path) == {"a": A, "b": B, "c": C}


def test_weights_beside_a_set_of_another_name_are_named(tmp_path):
    write_safetensors(tmp_path / "dit-00001-of-00002.safetensors", {"a": A})
    write_safetensors(tmp_path / "dit-00002-of-00002.safetensors", {"b": B})
    write_safetensors(tmp_path / "vae.safetensors", {"c": C})
    assert tensors_of(tmp_path) == {"a": A, "b": B}
    assert "vae.safetensors" in run("ls", tmp_path).stderr


def test_a_zipped_folder_may_have_a_data_pkl_of_its_own(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("model/model.safetensors", bytes_of(safetensors_content({"w": A})))
        archive.writestr("model/data.pkl", dumps({"step": 1}))
    assert tensors_of(tmp_path / "model.zip") == {"w": A}


def test_a_sharded_variant(tmp_path):
    shards = {key: f"model.fp16-0000{number}-of-00002.safetensors" for number, key in enumerate("ab", 1)}
    write_safetensors(tmp_path / "model" / shards["a"], {"a": A})
    write_safetensors(tmp_path / "model" / shards["b"], {"b": B})
    assert tensors_of(tmp_path / "model") == {"a": A, "b": B}
    write_index(tmp_path / "model/model.safetensors.index.fp16.json", shards)
    assert tensors_of(tmp_path / "model") == {"a": A, "b": B}


def test_two_variants_are_not_chosen_between(tmp_path):
    write_safetensors(tmp_path / "model/model.fp16.safetensors", {"w": A})
    write_safetensors(tmp_path / "model/model.ema.safetensors", {"w": B})
    assert tensors_of(tmp_path / "model") == {"model.fp16.w": A, "model.ema.w": B}


def test_loose_weight_files_are_prefixed_with_their_stems(tmp_path):
    write_torch(tmp_path / "model/consolidated.00.pth", {"w": A})
    write_torch(tmp_path / "model/consolidated.01.pth", {"w": B})
    write_safetensors(tmp_path / "model/vision.safetensors", {"w": C})
    write_file(tmp_path / "model/params.json", b"{}")
    write_file(tmp_path / "model/table.bin", A.data)
    assert tensors_of(tmp_path / "model") == {"consolidated.00.w": A, "consolidated.01.w": B, "vision.w": C}


def test_loose_files_with_one_stem_lose_no_tensor(tmp_path):
    write_torch(tmp_path / "model/net.pt", {"w": A})
    write_safetensors(tmp_path / "model/net.safetensors", {"w": B})
    assert tensors_of(tmp_path / "model") == {"net.w": A, "net.w~2": B}


@pytest.mark.parametrize("name", ["b.pth.tar", "b"])
def test_a_cut_loose_file_is_a_problem_whatever_its_name(name, tmp_path):
    write_torch(tmp_path / "a.pt", {"w": A})
    write_file(tmp_path / name, bytes_of(torch_content({"w": B}))[:-100])
    assert tensors_of(tmp_path) == {"a.w": A}
    [problem] = cat_json(tmp_path, "metadata.json")["problems"]
    assert f"{name}:" in problem["message"]


@pytest.mark.parametrize(
    "marker, name", [("config.json", "optimizer.pt"), ("model_config.yaml", "timestamps_asr_model_weights.ckpt")]
)
def test_a_side_file_does_not_stand_in_for_a_lost_model(marker, name, tmp_path):
    write_file(tmp_path / marker, b"{}")
    write_torch(tmp_path / name, {"w": A})
    assert str(tmp_path) in refusal(tmp_path)


def test_a_side_file_does_not_hide_the_model_in_a_subfolder(tmp_path):
    write_dcp(tmp_path / "pytorch_model_fsdp_0", {"w": A})
    write_torch(tmp_path / "rng_state_0.pth", {"cpu": B})
    assert tensors_of(tmp_path) == {"w": A}


def test_a_checkpoint_below_a_loose_file_is_named(tmp_path):
    write_dcp(tmp_path / "sharded", {"w": A})
    write_torch(tmp_path / "ema.pt", {"w": B})
    assert tensors_of(tmp_path) == {"w": B}
    assert "sharded" in run("ls", tmp_path).stderr


@pytest.fixture
def sharded(tmp_path):
    names = {key: f"model-0000{number}-of-00003.safetensors" for number, key in enumerate("abc", 1)}
    for key, tensor in zip("abc", (A, B, C)):
        write_safetensors(tmp_path / "model" / names[key], {key: tensor})
    return tmp_path / "model", names


@pytest.mark.parametrize("lost", "abc")
def test_a_set_without_index_must_be_complete(lost, sharded):
    source, names = sharded
    (source / names[lost]).unlink()
    assert Path(names[lost]).stem.removeprefix("model-") in refusal(source)


@pytest.mark.parametrize(
    "content, cause",
    [(None, ""), (LFS_POINTER, "LFS"), (bytes_of(safetensors_content({"b": B}))[:-1], "")],
    ids=["missing", "pointer", "short"],
)
def test_with_an_index_a_bad_shard_spoils_only_its_keys(content, cause, sharded):
    source, names = sharded
    write_index(source / "model.safetensors.index.json", names)
    (source / names["b"]).unlink() if content is None else write_file(source / names["b"], content)
    assert tensors_of(source) == {"a": A, "c": C}
    [problem] = cat_json(source, "metadata.json")["problems"]
    assert problem["key"] == "b" and names["b"] in problem["message"] and cause in problem["message"]
    run("cat", source, "safetensors/model.safetensors", status=2)


def test_a_key_that_its_shard_lacks_is_a_problem(sharded):
    source, names = sharded
    write_index(source / "model.safetensors.index.json", {**names, "ghost": names["a"]})
    assert tensors_of(source) == {"a": A, "b": B, "c": C}
    assert [problem["key"] for problem in cat_json(source, "metadata.json")["problems"]] == ["ghost"]


def test_an_index_may_name_an_entry_that_is_no_tensor(tmp_path):
    saved = {"w": A, "fc._extra_state": io.BytesIO(b"state")}
    write_torch(tmp_path / "part.bin", saved)
    write_index(tmp_path / "pytorch_model.bin.index.json", dict.fromkeys(saved, "part.bin"))
    assert cat_json(tmp_path, "metadata.json")["problems"] == []
    assert read_safetensors(cat(tmp_path, "safetensors/model.safetensors"))[0] == {"w": A}


def test_the_index_says_which_copy_of_a_key_counts(sharded):
    source, names = sharded
    write_safetensors(source / names["a"], {"a": A, "b": C})
    write_index(source / "model.safetensors.index.json", names)
    assert tensors_of(source)["b"] == B


@pytest.mark.parametrize("name", ["model.safetensors", "pytorch_model.bin", "model.nemo", "model_state.pdparams"])
def test_a_git_lfs_pointer_is_named_for_what_it_is(name, tmp_path):
    pointer = write_file(tmp_path / "model" / name, LFS_POINTER)
    for source in pointer, pointer.parent:
        assert "LFS" in refusal(source) and name in refusal(source)


def test_diffusers_components_follow_the_same_rules(tmp_path):
    write_file(tmp_path / "pipe/model_index.json", b"{}")
    write_file(tmp_path / "pipe/scheduler/scheduler_config.json", b"{}")
    write_safetensors(tmp_path / "pipe/all-in-one.safetensors", {"w": C})
    write_safetensors(tmp_path / "pipe/unet/diffusion_pytorch_model.fp16.safetensors", {"w": C})
    write_safetensors(tmp_path / "pipe/unet/part.safetensors", {"w": A})
    write_index(tmp_path / "pipe/unet/diffusion_pytorch_model.safetensors.index.json", {"w": "part.safetensors"})
    write_torch(tmp_path / "pipe/text_encoder/pytorch_model.bin", {"w": B})
    assert tensors_of(tmp_path / "pipe") == {"unet.w": A, "text_encoder.w": B}


def test_a_diffusers_component_that_has_lost_its_weights(tmp_path):
    write_file(tmp_path / "model_index.json", b"{}")
    for name in "text_encoder/config.json", "tokenizer/config.json", "tokenizer/vocab.json", "vae/config.json":
        write_file(tmp_path / name, b"{}")
    write_safetensors(tmp_path / "vae/diffusion_pytorch_model.safetensors", {"w": A})
    assert tensors_of(tmp_path) == {"vae.w": A}
    [warning] = cat_json(tmp_path, "metadata.json")["warnings"]
    assert warning["kind"] == "incomplete" and "text_encoder" in warning["message"]
    run("verify", tmp_path, status=1)


@pytest.mark.parametrize("lost", [None, "text_encoder", "scheduler"])
@pytest.mark.parametrize("leaves_folder", [False, True])
def test_a_diffusers_component_that_is_wholly_absent(lost, leaves_folder, tmp_path):
    pipeline = shutil.copytree(fixture_source("hf-diffusers-pipeline"), tmp_path / "pipe")
    if lost:
        shutil.rmtree(pipeline / lost)
    if lost and leaves_folder:
        (pipeline / lost).mkdir()
    problems = run_json("verify", pipeline, status=1 if lost else 0)["problems"]
    assert [lost in problem["message"] for problem in problems] == [True] * bool(lost)


@pytest.mark.parametrize("name", ["tokenizer.json", "config.json"])
def test_verify_sees_json_that_is_cut_short(name, tmp_path):
    whole = b'{"added_tokens": [], "model": {"vocab": {"a": 0}, "merges": ["} }", "\\" a"]}}'
    write_safetensors(tmp_path / "model.safetensors", {"w": A})
    write_file(tmp_path / "notes.json", b"{")
    write_file(tmp_path / name, whole + b"\n")
    run("verify", tmp_path)
    for size in 0, *range(whole.index(b'"merges"') - 2, len(whole), 2), len(whole) - 1:
        write_file(tmp_path / name, whole[:size])
        assert [problem["key"] for problem in run_json("verify", tmp_path, status=1)["problems"]] == [name]
    run("verify", tmp_path, "--exclude", name)


@pytest.mark.parametrize("name", ["tokenizer/vocab.json", "unet/config.json", "scheduler/scheduler_config.json"])
def test_verify_sees_that_in_a_diffusers_component_too(name, tmp_path):
    pipeline = shutil.copytree(fixture_source("hf-diffusers-pipeline"), tmp_path / "pipe")
    write_file(pipeline / name, b'{"a": [0]}')
    run("verify", pipeline)
    write_file(pipeline / name, b'{"a": [0]')
    assert [problem["key"] for problem in run_json("verify", pipeline, status=1)["problems"]] == [name]
    for excluded in name, name.split("/")[0]:
        run("verify", pipeline, "--exclude", excluded)


def test_verify_takes_a_vocabulary_that_is_a_list(tmp_path):
    write_safetensors(tmp_path / "model.safetensors", {"w": A})
    write_file(tmp_path / "vocab.json", b'["a", "b"]')
    run("verify", tmp_path)
    write_file(tmp_path / "vocab.json", b'["a", "b"')
    run("verify", tmp_path, status=1)


@pytest.mark.parametrize("name", ["tokenizer.json", "speech_tokenizer/tokenizer.json"])
def test_verify_sees_a_tokenizer_whose_blob_is_lost(name, tmp_path):
    write_safetensors(tmp_path / "model.safetensors", {"w": A})
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).symlink_to("lost")
    assert [problem["key"] for problem in run_json("verify", tmp_path, status=1)["problems"]] == [name]
