"""GGUF files: their metadata, their parts, and blocks that must not pass for weights."""

import gzip
import struct

import pytest
from support import (
    Tensor,
    cat,
    cat_json,
    members_of,
    refusal,
    run,
    run_json,
    tensors_of,
    write_file,
    write_safetensors,
    write_tar,
)
from support.gguf import BF16, F32, IQ4_NL, Q4_0, Q8_0, Stored, gguf_content, string, write_gguf, write_split

A, B, C = (Tensor.random("float32", (3, 5), seed) for seed in range(3))
BYTES = Tensor.random("uint8", (3, 36))
BLOCKS = Stored(Q4_0, (3, 64), BYTES.data)


def plain(**tensors):
    return {key: Stored(F32, tensor.shape, tensor.data) for key, tensor in tensors.items()}


def problems(source):
    return " ".join(problem["message"] for problem in cat_json(source, "metadata.json")["problems"])


def warned(source):
    return run("ls", source, status=None).stderr


@pytest.mark.parametrize("version", [2, 3])
def test_every_type_of_value_is_an_object(version, tmp_path):
    entries = {"B": 255, "b": -128, "H": 65535, "h": -2, "I": 2**32 - 1, "i": -3, "Q": 2**64 - 1, "q": -(2**63)}
    entries |= {"f": 0.25, "d": 0.1, "?": True, "s": "é" * 100_000}
    stored = {f"one.{ord(code)}": (code, content) for code, content in entries.items()}
    stored |= {f"many.{ord(code)}": ("[", (code, [content] * 3)) for code, content in entries.items()}
    half = Tensor.random("bfloat16", (2, 3))
    file = write_gguf(tmp_path / "renamed", {"w": Stored(BF16, (2, 3), half.data)}, stored, version=version)
    assert tensors_of(file) == tensors_of(tmp_path) == {"w": half}
    for code, content in entries.items():
        assert cat_json(file, f"objects/one.{ord(code)}.json") == content
        assert cat_json(file, f"objects/many.{ord(code)}.json") == [content] * 3


def nested(depth):
    return ("[", [nested(depth - 1)]) if depth else ("B", [])


REFUSED = {
    "version 1": gguf_content({}, version=1),
    "big-endian": gguf_content({}, version=3 << 24),
    "general.alignment": gguf_content(plain(a=A), {"general.alignment": ("I", 0)}),
    "cut short or damaged": b"GGUF" + struct.pack("<IQQ", 3, 2**62, 0) + bytes(100),
    "unknown type 13": b"GGUF" + struct.pack("<IQQ", 3, 0, 1) + string("k") + struct.pack("<IQ", 13, 0),
    "limit of 100 levels": gguf_content({}, {"k": ("[", nested(100))}),
    "limit of 1000000 tensors": [b"GGUF" + struct.pack("<IQQ", 3, 1_000_001, 0), 2**25],
    "bytes in a GGUF header": [b"GGUF" + struct.pack("<IQQ", 3, 2**24, 0), 2**30],
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_header_is_refused_by_name(cause, tmp_path):
    assert cause in refusal(write_file(tmp_path / "model.gguf", REFUSED[cause]))


@pytest.mark.parametrize(
    "bad, cause",
    [
        (Stored(9, (32,), bytes(36)), "type 9"),
        (Stored(Q8_0, (2, 48), bytes(102)), "whole blocks"),
        (Stored(F32, (2**40, 2**40), b""), "larger"),
    ],
)
def test_a_bad_tensor_spoils_no_other(bad, cause, tmp_path):
    file = write_gguf(tmp_path / "model.gguf", {"bad": bad, **plain(a=A)})
    assert tensors_of(file) == {"a": A}
    assert cause in problems(file)


def test_blocks_show_as_bytes_and_never_as_numbers(tmp_path):
    file = write_gguf(tmp_path / "model.gguf", {"q": BLOCKS})
    meta = cat_json(file, "meta/q.json")
    assert (meta["dtype"], meta["block_type"], meta["value_shape"]) == ("uint8", "Q4_0", [3, 64])
    assert cat(file, "tensors/q") == cat(file, "as/float32/tensors/q") == BYTES.data
    assert "not as weights" in warned(file)
    (stats,) = run_json("stats", file)["tensors"]
    assert {stats[name] for name in ("min", "max", "mean", "norm", "nan_count", "inf_count")} == {None}


@pytest.mark.parametrize("option", ["--dequantize=float32", "--to=hf", "--average={}", "--lora={}"])
def test_options_that_need_weights_refuse_blocks(option, tmp_path):
    file = write_gguf(tmp_path / "model.gguf", {"q": BLOCKS, **plain(a=A)})
    assert "blocks of Q4_0" in refusal(file, option.format(file))


def test_a_config_beside_it_does_not_make_it_a_model_for_transformers(tmp_path):
    write_gguf(tmp_path / "model.gguf", plain(**{"blk.0.attn_q.weight": A}))
    write_file(tmp_path / "config.json", b'{"architectures": ["LlamaForCausalLM"], "model_type": "llama"}')
    assert "inference engine" in refusal(tmp_path, "--to=hf")
    assert b"LlamaForCausalLM" not in run("info", tmp_path).stdout


def test_rules_can_only_rename_blocks(tmp_path):
    file = write_gguf(tmp_path / "model.gguf", {"q": BLOCKS})
    rules = write_file(tmp_path / "my.rules", b"r = q\n")
    assert run_json("stats", file, "--rules", rules)["tensors"][0]["mean"] is None
    write_file(rules, b"r = q@T\n")
    assert "only be renamed" in refusal(file, "--rules", rules)


def test_diff_knows_the_types_of_blocks_and_gives_them_no_tolerance(tmp_path):
    file = write_gguf(tmp_path / "a.gguf", {"q": BLOCKS})
    retyped = write_gguf(tmp_path / "b.gguf", {"q": BLOCKS._replace(type=IQ4_NL)})
    changed = write_gguf(tmp_path / "c.gguf", {"q": BLOCKS._replace(data=bytes(len(BYTES.data)))})
    run("diff", file, file)
    assert b"IQ4_NL" in run("diff", file, retyped, status=1).stdout
    run("diff", file, changed, "--atol=1000", status=1)


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("lost", range(3))
def test_a_lost_part_takes_only_its_tensors(lost, packed, tmp_path):
    wanted = {"a": A, "b": B, "c": C}
    paths = write_split(tmp_path / "m", "tiny.Q4", [plain(**{key: wanted[key]}) for key in wanted])
    paths[lost].unlink()
    del wanted["abc"[lost]]
    source = write_tar(tmp_path / "m.tar", members_of(tmp_path / "m")) if packed else tmp_path / "m"
    assert tensors_of(source) == wanted
    assert paths[lost].name in problems(source)
    run("verify", source, status=1)


def test_parts_are_held_to_what_they_record(tmp_path):
    paths = write_split(tmp_path / "copied", "m", [plain(a=A), plain(b=B)])
    paths[1].write_bytes(paths[0].read_bytes())
    assert tensors_of(tmp_path / "copied") == {"a": A}
    assert "another part" in problems(tmp_path / "copied")
    write_split(tmp_path / "short", "m", [plain(a=A), plain(b=B)], total=3)
    assert "has 3 tensors" in warned(tmp_path / "short")


def test_a_part_that_was_padded_to_an_unrecorded_alignment_is_not_read(tmp_path):
    write_split(tmp_path, "m", [plain(a=A), plain(b=B)], {"general.alignment": ("I", 256)}, alignment=256)
    assert tensors_of(tmp_path) == {"a": A}
    assert "alignment" in problems(tmp_path)


@pytest.mark.parametrize("alignment", [8, 16, 64, 256])
@pytest.mark.parametrize("length", range(1, 65, 7))
def test_a_later_part_never_gives_bytes_from_the_wrong_place(alignment, length, tmp_path):
    key, entries = "b" * length, {"general.alignment": ("I", alignment)}
    first, second = write_split(tmp_path, "m", [plain(a=A), plain(**{key: B})], entries, alignment=alignment)
    start = second.read_bytes().index(B.data)
    header_end = second.read_bytes().index(string(key)) + len(string(key)) + 32
    if alignment > 32 and start - header_end < 32:
        assert tensors_of(tmp_path) == {"a": A, key: B}
    first.unlink()
    for source in (second, tmp_path):
        result = run("cat", source, f"tensors/{key}", status=None)
        assert result.stdout == (b"" if result.returncode else B.data)


@pytest.mark.parametrize("alignment", [8, 32, 256])
@pytest.mark.parametrize("length", [1, 12, 23])
@pytest.mark.parametrize("flaw", ["unknown first", "unknown last", "cut"])
def test_nor_does_one_whose_size_is_in_doubt(alignment, length, flaw, tmp_path):
    key, unknown = "b" * length, {"u": Stored(999, (4,), bytes(24))}
    tensors = {
        "unknown first": {**unknown, **plain(**{key: B})},
        "unknown last": {**plain(**{key: B}), **unknown},
        "cut": plain(**{key: B}, c=Tensor.random("float32", (1024,))),
    }[flaw]
    entries = {"general.alignment": ("I", alignment)}
    first, second = write_split(tmp_path, "m", [plain(a=A), tensors], entries, alignment=alignment)
    if flaw == "cut":
        second.write_bytes(second.read_bytes()[:-2000])
    if alignment == 32:
        assert cat(tmp_path, f"tensors/{key}") == B.data
    first.unlink()
    for source in (second, tmp_path):
        result = run("cat", source, f"tensors/{key}", status=None)
        assert result.stdout == (b"" if result.returncode else B.data)
    if (alignment, flaw) == (32, "unknown first"):
        assert cat(second, f"tensors/{key}") == B.data


def test_a_merged_file_beside_its_parts_shares_no_key_with_them(tmp_path):
    write_split(tmp_path, "m", [plain(a=A), plain(b=B)])
    write_gguf(tmp_path / "m.gguf", plain(a=C))
    assert tensors_of(tmp_path) == {"m.a": C, "m-00001-of-00002.a": A, "m-00001-of-00002.b": B}


@pytest.mark.parametrize("names", [["logs.tar"], ["logs.tar", "code.tar"]])
def test_an_archive_comes_first_only_if_it_holds_a_checkpoint(names, tmp_path):
    folder = write_gguf(tmp_path / "m/model.gguf", plain(a=A)).parent
    notes = write_file(tmp_path / "notes/notes.txt", b"Some notes.").parent
    for name in names:
        write_tar(folder / name, members_of(notes))
    assert tensors_of(folder) == tensors_of(write_tar(tmp_path / "m.tar", members_of(folder))) == {"a": A}
    assert "no archive is shown" in warned(folder)
    for name in names:
        (folder / name).unlink()
    write_safetensors(notes / "model.safetensors", {"w": B})
    write_tar(folder / "saved.tar", members_of(notes))
    assert tensors_of(folder) == {"w": B}


def test_a_part_on_its_own_is_called_one(tmp_path):
    first, second = write_split(tmp_path, "m", [plain(a=A), plain(b=B)])
    assert "one shard of several" in warned(first)
    assert "one of 2 parts" in warned(second.rename(tmp_path / "renamed.gguf"))


def test_a_folder_with_only_a_renamed_part_fails_verify(tmp_path):
    first, second = write_split(tmp_path, "m", [plain(a=A), plain(b=B)])
    first.rename(tmp_path / "model.gguf")
    second.unlink()
    assert "one of 2 parts" in run("verify", tmp_path, status=1).stderr


def test_several_models_are_side_by_side(tmp_path):
    write_split(tmp_path, "big", [plain(a=A), plain(b=B)])
    write_gguf(tmp_path / "mmproj.gguf", plain(a=C))
    assert tensors_of(tmp_path) == {"big.a": A, "big.b": B, "mmproj.a": C}


def test_a_hub_cache_and_a_gzip_are_looked_into(tmp_path):
    write_file(tmp_path / "hub/refs/main", b"1a2b")
    file = write_gguf(tmp_path / "hub/snapshots/1a2b/m.gguf", plain(a=A))
    assert tensors_of(tmp_path / "hub") == {"a": A}
    assert tensors_of(write_file(tmp_path / "m.gguf.gz", gzip.compress(file.read_bytes()))) == {"a": A}


def test_a_file_that_was_cut_into_bytes_is_to_be_joined(tmp_path):
    whole = gguf_content(plain(a=A, b=B))
    first = write_file(tmp_path / "m.gguf.part1of2", whole[:-50])
    write_file(tmp_path / "m.gguf.part2of2", whole[-50:])
    assert "with cat" in refusal(first)
    assert "with cat" in refusal(tmp_path)


@pytest.mark.parametrize("weights", ["best.safetensors", "saved/best.safetensors"])
def test_other_weights_keep_their_keys(weights, tmp_path):
    write_safetensors(tmp_path / weights, {"w": A})
    write_gguf(tmp_path / "model.gguf", plain(b=B))
    assert tensors_of(tmp_path) == {"w": A}
    assert "model.gguf; to see such a file" in warned(tmp_path)


def test_a_copy_of_an_unsupported_kind_does_not_fail_the_weights_beside_it(tmp_path):
    write_safetensors(tmp_path / "model.safetensors", {"a": A})
    write_file(tmp_path / "model.gguf", gguf_content({}, version=3 << 24))
    assert "model.gguf" in run("verify", tmp_path).stderr
