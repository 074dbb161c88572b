"""The files that to=hf puts beside the weights, and the token ids in its config.json."""

import base64
import json
import shutil
import struct
import tarfile

import pytest
from support import Tensor, run, write_torch
from support.conversions import Conversion, read_config

NORMAL, UNKNOWN, CONTROL = 1, 2, 3
MODEL_FILES = {"config.json", "model.safetensors"}


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def sentencepiece(pieces, trainer=b""):
    score = b"\x15" + struct.pack("<f", -1)
    return b"".join(field(1, field(1, text) + score + field(3, kind)) for text, kind in pieces) + field(2, trainer)


PIECES = sentencepiece([(b"<unk>", UNKNOWN), (b"<s>", CONTROL), (b"</s>", CONTROL), (b"a", NORMAL)])


def put(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return folder


def meta_model(folder, files, rows=20, **params):
    names = [f"attention.w{name}" for name in "qkvo"] + [f"feed_forward.w{n}" for n in (1, 2, 3)]
    shapes = {f"layers.0.{name}": (8, 8) for name in names} | {"tok_embeddings": (rows, 8), "output": (rows, 8)}
    shapes |= dict.fromkeys(["norm", "layers.0.attention_norm", "layers.0.ffn_norm"], (8,))
    params = {
        "dim": 8,
        "n_layers": 1,
        "n_heads": 2,
        "multiple_of": 8,
        "norm_eps": 1e-5,
        "rope_theta": 1e4,
        "vocab_size": rows,
        **params,
    }
    put(folder, {"params.json": params, **files})
    write_torch(folder / "consolidated.00.pth", {f"{key}.weight": Tensor("float32", s) for key, s in shapes.items()})
    return folder


class Result:
    def __init__(self, source, tmp_path, assets=None):
        flags = ["--assets", put(tmp_path / "assets", assets)] if assets else []
        self.folder = tmp_path / "out"
        self.messages = run("export", source, "safetensors", self.folder, "--to=hf", *flags).stderr
        self.names = {file.name for file in self.folder.iterdir()} - MODEL_FILES
        self.ids = [read_config(self.folder)[f"{role}_token_id"] for role in ("bos", "eos", "pad")]

    def __getitem__(self, name):
        data = (self.folder / name).read_bytes()
        return json.loads(data) if name.endswith(".json") else data


def nemo_1(tmp_path, tokenizer, files):
    """The NeMo 1 case, unpacked, with these lines as the settings of its tokenizer."""
    folder = tmp_path / "nemo"
    with tarfile.open(Conversion.named("nemo-v1-nemotron-zarr").source) as archive:
        put(folder, {member.name: archive.extractfile(member).read() for member in archive if member.isfile()})
    settings = (folder / "model_config.yaml").read_text().replace("\ntokenizer:", "\nformer:")
    return put(folder, {"model_config.yaml": f"{settings}\ntokenizer: {json.dumps(tokenizer)}\n".encode(), **files})


def test_nemo_1s_sentencepiece_model_loses_its_hash(tmp_path):
    source = Conversion.named("nemo-v1-nemotron-zarr").source
    with tarfile.open(source) as archive:
        [stored] = [
            archive.extractfile(member).read() for member in archive if member.name.endswith("_tokenizer.model")
        ]
    result = Result(source, tmp_path)
    assert result.names == {"tokenizer.model", "tokenizer_config.json"}
    assert (result["tokenizer.model"], result.ids) == (stored, [1, 2, None])
    assert result["tokenizer_config.json"]["add_bos_token"] is False


def test_nemo_1s_vocabulary_and_merges(tmp_path):
    settings = {"library": "megatron", "vocab_file": "nemo:0a_gpt2-vocab.json", "merge_file": "nemo:0b_gpt2-merges.txt"}
    files = {"0a_gpt2-vocab.json": {"\u0120a": 0, '"': 1, "\\": 2, "<|endoftext|>": 3}, "0b_gpt2-merges.txt": b"a b\n"}
    result = Result(nemo_1(tmp_path, settings, files), tmp_path)
    assert result.names == {"vocab.json", "merges.txt", "tokenizer_config.json"}
    assert (result["tokenizer_config.json"]["tokenizer_class"], result.ids) == ("GPT2Tokenizer", [3, 3, None])


def test_a_tokenizer_on_the_hub_is_named(tmp_path):
    result = Result(nemo_1(tmp_path, {"library": "huggingface", "type": "acme/tiny"}, {}), tmp_path)
    assert (result.names, result.ids) == (set(), [None] * 3)
    assert '"acme/tiny"' in result.messages and "assets=DIR" in result.messages


def test_nemo_2s_folder(tmp_path):
    result = Result(Conversion.named("nemo-v2-gemma").source, tmp_path)
    assert (result.names, result.ids) == ({"tokenizer.json", "tokenizer_config.json"}, [1, 2, None])


def test_nemo_2s_sentencepiece_model(tmp_path):
    source = shutil.copytree(Conversion.named("nemo-v2-gemma").source, tmp_path / "nemo")
    shutil.rmtree(source / "context/nemo_tokenizer")
    settings = (source / "context/model.yaml").read_bytes()
    settings = settings.replace(b"pretrained_model_name: nemo_tokenizer", b"model_path: /data/mt.model")
    result = Result(put(source, {"context/model.yaml": settings, "context/mt.model": PIECES}), tmp_path)
    assert result["tokenizer.model"] == PIECES


def test_bridges_folder_comes_without_the_trainers_files(tmp_path):
    source = shutil.copytree(Conversion.named("megatron-bridge-llama-nested").source, tmp_path / "run")
    files = {"tokenizer.model": PIECES, "tokenizer_config.json": {"eos_token": "a"}, "chat_template.jinja": b"x"}
    put(source / "iter_0001200/tokenizer", files)
    result = Result(source, tmp_path)
    assert (result.names, result.ids) == (files.keys(), [1, 3, None])
    assert result["tokenizer_config.json"] == files["tokenizer_config.json"]


def test_no_tokenizer_gets_a_warning(tmp_path):
    result = Result(meta_model(tmp_path / "in", {"notes.txt": b""}), tmp_path)
    assert (result.names, result.ids) == (set(), [None] * 3)
    assert "no tokenizer" in result.messages and "assets=DIR" in result.messages


def test_the_latest_numbered_model_is_taken(tmp_path):
    result = Result(meta_model(tmp_path / "in", {"tokenizer.model.v1": b"", "tokenizer.model.v3": PIECES}), tmp_path)
    assert (result.names, result["tokenizer.model"]) == ({"tokenizer.model", "tokenizer_config.json"}, PIECES)
    assert result["tokenizer_config.json"]["add_bos_token"] is True


def test_a_role_needs_a_control_piece_with_the_trainers_text(tmp_path):
    pieces = [(b"<pad>", CONTROL), (b"<s>", NORMAL), (b"</s>", CONTROL), (b"<eos>", CONTROL)]
    model = sentencepiece(pieces, trainer=field(47, b"<eos>"))
    assert Result(meta_model(tmp_path / "in", {"tokenizer.model": model}), tmp_path).ids == [None, 3, 0]


@pytest.mark.parametrize(
    "is_31, stops, eighth", [(False, [5, 13], "reserved_special_token_4"), (True, [5, 13, 12], "eom_id")]
)
def test_llama_3s_special_tokens_follow_its_ranks(tmp_path, is_31, stops, eighth):
    ranks = b"".join(b"%s %d\n" % (base64.b64encode(bytes([33 + i])), i) for i in range(4))
    result = Result(meta_model(tmp_path / "in", {"tokenizer.model": ranks}, 260, use_scaled_rope=is_31), tmp_path)
    added = {int(id): token["content"] for id, token in result["tokenizer_config.json"]["added_tokens_decoder"].items()}
    assert result.ids == [4, stops, None]
    assert list(added) == list(range(4, 260)) and len(set(added.values())) == 256
    assert (added[4], added[12], added[13]) == ("<|begin_of_text|>", f"<|{eighth}|>", "<|eot_id|>")


@pytest.mark.parametrize(
    "vocab", [{"a": 0, "}": 1, "é": 2}, [["a", 0.0], ["]", -1.5], ["é", -2]]], ids=["bpe", "unigram"]
)
@pytest.mark.parametrize("is_model_first", [False, True])
def test_ids_are_found_anywhere_in_a_tokenizer_json(tmp_path, vocab, is_model_first):
    added = [{"content": "x" * 50000, "id": 6}, {"id": 7, "content": '<"end">', "special": True}]
    members = [
        ("added_tokens", added),
        ("decoder", {"vocab": {"é": 9}}),
        ("model", {"merges": [["a", "b"]], "vocab": vocab}),
    ]
    files = {"tokenizer.json": dict(reversed(members) if is_model_first else members)}
    files["special_tokens_map.json"] = {"bos_token": "é", "eos_token": {"content": '<"end">'}, "pad_token": "absent"}
    assert Result(meta_model(tmp_path / "in", files), tmp_path).ids == [2, 7, None]


def test_assets_win_and_are_not_mixed_with_the_sources_tokenizer(tmp_path):
    source = meta_model(tmp_path / "in", {"tokenizer.json": {}, "tokenizer_config.json": {"eos_token": "a"}})
    result = Result(source, tmp_path, {"tokenizer.model": PIECES, "params.json": {}})
    assert (result.names, result.ids) == ({"tokenizer.model", "tokenizer_config.json"}, [1, 2, None])


def test_the_given_config_comes_first_and_the_sources_tokenizer_stays(tmp_path):
    assets = {"config.json": {"bos_token_id": 5, "pad_token_id": 20}}
    assets["generation_config.json"] = {"bos_token_id": 6, "eos_token_id": [7, 8], "pad_token_id": -1}
    result = Result(meta_model(tmp_path / "in", {"tokenizer.model": PIECES}), tmp_path, assets)
    assert (result["tokenizer.model"], result.ids) == (PIECES, [5, [7, 8], None])


def test_more_tokens_than_rows_get_a_warning(tmp_path):
    result = Result(meta_model(tmp_path / "in", {"tokenizer.model": PIECES}, rows=3), tmp_path)
    assert "has 4 tokens, but the embedding has only 3 rows" in result.messages


@pytest.mark.parametrize(
    "name, content",
    [
        ("tokenizer.model", PIECES[:-5]),
        ("tokenizer.model", b"version https://git-lfs"),
        ("tokenizer.json", b'{"model": {'),
        ("tokenizer.json", b'{"added_tokens": [], "model": {"vocab": {"a": 0}, "merges": ["a'),
    ],
    ids=["cut", "pointer", "cut-json", "cut-merges"],
)
def test_a_damaged_tokenizer_gets_a_warning_and_gives_no_ids(tmp_path, name, content):
    result = Result(meta_model(tmp_path / "in", {name: content}), tmp_path)
    assert (result.names, result.ids) == ({name}, [None] * 3)
    assert f"{name}: " in result.messages


@pytest.mark.parametrize(
    "config, named",
    [
        ({"model_type": "mistral"}, "model_type"),
        ({"rope_theta": 5e5}, "rope_theta"),
        ({"rope_parameters": {"rope_theta": 5e5, "rope_type": "default"}}, "rope_theta"),
        ({"rope_scaling": {"type": "yarn"}}, "rope_type"),
        ({"tie_word_embeddings": True}, "tie_word_embeddings"),
        ({"model_type": "nemotron", "rope_theta": 10000, "rope_scaling": None, "tie_word_embeddings": False}, None),
    ],
)
def test_a_given_config_that_is_overruled_gets_a_warning(tmp_path, config, named):
    result = Result(Conversion.named("nemo-v1-nemotron-zarr").source, tmp_path, {"config.json": config})
    assert result.messages.count("the given config.json has") == bool(named)
    assert not named or f"config.json has {named} " in result.messages
    assert (result["config.json"]["model_type"], result["config.json"]["rope_theta"]) == ("nemotron", 10000)


def test_the_merges_of_an_indented_tokenizer_are_not_read(tmp_path):
    text = json.dumps({"added_tokens": [], "model": {"vocab": {"a": 0}, "merges": ["a" * 999] * 8000}}, indent=2)
    source = meta_model(tmp_path / "in", {"tokenizer.json": text.encode()})
    counting = "sh", "-c", '"$@" >/dev/null && cat /proc/$$/io', "sh"
    assert int(run("ls", source, "--to=hf", wrapper=counting).stdout.split()[1]) < len(text) // 4
    put(source, {"tokenizer.json": text[:-2].encode()})
    assert "cut short" in run("ls", source, "--to=hf").stderr
