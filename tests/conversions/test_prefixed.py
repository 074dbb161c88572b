"""to=hf on a source that has transformers' own keys: it loses its prefix and its training state, and nothing else."""

import json

import pytest
from support import Tensor, fixture_source, run, run_json, write_dcp, write_safetensors, write_torch
from support.conversions import read_config, read_model

SIZES = {"num_hidden_layers": 2, "hidden_size": 8, "intermediate_size": 6, "num_attention_heads": 2, "vocab_size": 11}
LLAMA = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "tie_word_embeddings": False, **SIZES}
OTHER = {**LLAMA, "model_type": "granite", "architectures": ["GraniteForCausalLM"]}
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
either_class = pytest.mark.parametrize("config", [LLAMA, OTHER], ids=["known", "unknown"])


def tensors(shapes, seed=0):
    return {key: Tensor.random("float32", shape, seed + i) for i, (key, shape) in enumerate(shapes.items())}


def decoder(seed=0):
    layer = {f"self_attn.{name}_proj": (8, 8) for name in "qkvo"}
    layer |= {"mlp.gate_proj": (6, 8), "mlp.up_proj": (6, 8), "mlp.down_proj": (8, 6)}
    layer |= {"input_layernorm": (8,), "post_attention_layernorm": (8,)}
    shapes = {f"model.layers.{n}.{name}.weight": shape for n in range(2) for name, shape in layer.items()}
    return tensors({**shapes, EMBEDDING: (11, 8), "model.norm.weight": (8,), HEAD: (11, 8)}, seed)


def under(prefix, weights):
    return {prefix + key: tensor for key, tensor in weights.items()}


def without(weights, part):
    return {key: tensor for key, tensor in weights.items() if part not in key}


def model_folder(folder, config, weights=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    if weights:
        write_safetensors(folder / "model.safetensors", weights)
    return folder


@pytest.fixture
def convert(tmp_path):
    """Saves a state and exports it. Returns the weights, or None for a refusal, and the messages."""

    def export(state, config, base=None, flags=(), status=0):
        write_torch(tmp_path / "last.ckpt", state)
        flags = "--to=hf", "--assets", model_folder(tmp_path / "base", config, base), *flags
        result = run("export", tmp_path / "last.ckpt", "safetensors", tmp_path / "out", *flags, status=status)
        return None if status else read_model(tmp_path / "out"), result.stderr

    return export


@either_class
@pytest.mark.parametrize("prefix", ["", "module.", "_orig_mod.", "state_dict.model.", "app.model.", "net.module."])
def test_the_prefix_and_the_training_state_go(convert, tmp_path, config, prefix):
    moments = {"exp_avg": Tensor.random("float32", (11, 8)), "step": Tensor.random("float32", ())}
    state = {"optimizer_states": [{"state": {0: moments}}], "opt": {"state": {HEAD: moments}}}
    weights, _ = convert({**under(prefix, decoder()), **state, "rng_state": Tensor.random("uint8", (9,))}, config)
    assert weights == decoder()
    assert read_config(tmp_path / "out") == config


@either_class
def test_wrappers_within_a_key_go(convert, config):
    wrappers = "._fsdp_wrapped_module._checkpoint_wrapped_module.mlp."
    assert convert({key.replace(".mlp.", wrappers): t for key, t in decoder().items()}, config)[0] == decoder()


def test_the_config_may_be_the_sources_own(tmp_path):
    write_dcp(tmp_path / "actor", under("model.", decoder()))
    model_folder(tmp_path / "actor/huggingface", LLAMA)
    (tmp_path / "actor/fsdp_config.json").write_text("{}")
    run("export", tmp_path / "actor", "safetensors", tmp_path / "out", "--to=hf")
    assert read_model(tmp_path / "out") == decoder()
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"config.json", "model.safetensors"}
    assert run_json("info", tmp_path / "actor")["to_hf"] == "LlamaForCausalLM"


def test_a_lone_file_takes_the_models_files_beside_it(tmp_path):
    folder = model_folder(tmp_path / "run", LLAMA)
    write_torch(folder / "last.ckpt", under("model.", decoder()))
    (folder / "tokenizer.json").write_text('{"model": {"vocab": {"a": 0}}}')
    (folder / "notes.txt").write_text("")
    run("export", folder / "last.ckpt", "safetensors", tmp_path / "out", "--to=hf")
    assert read_model(tmp_path / "out") == decoder() and read_config(tmp_path / "out") == LLAMA
    names = sorted(file.name for file in (tmp_path / "out").iterdir())
    assert names == ["config.json", "model.safetensors", "tokenizer.json"]


def test_counters_alone_are_no_model(convert):
    state = {"state": {0: {"exp_avg": Tensor.random("float32", (11, 8)), "step": Tensor.random("float32", ())}}}
    assert "no weights" in convert(state, {"model_type": "granite"}, status=2)[1]


def test_with_no_config_it_asks_for_assets(tmp_path):
    write_torch(tmp_path / "last.ckpt", under("model.", decoder()))
    assert "assets=DIR" in run("ls", tmp_path / "last.ckpt", "--to=hf", status=2).stderr


@either_class
@pytest.mark.parametrize("base", [None, decoder(100)], ids=["alone", "with-base"])
@pytest.mark.parametrize(
    "extra, named",
    [
        (tensors({"v_head.summary.weight": (1, 8)}), "v_head"),
        (tensors({"policy.v_head.summary.weight": (1, 8)}), "v_head"),
        (under("ema.", decoder(50)), '"ema.'),
        (under("rival.", decoder(50)), '"rival.'),
        (tensors({"policy.model.layers.0.mlp.up_proj.lora_A.default.weight": (2, 8)}), "LoRA"),
    ],
    ids=["head-beside", "head-within", "average", "two-models", "lora"],
)
def test_a_weight_with_no_place_is_refused(convert, config, base, extra, named):
    message = convert({**under("policy.", decoder()), **extra}, config, base, status=2)[1]
    assert named in message or (named == '"rival.' and '"policy.' in message)


@either_class
def test_prefix_chooses_one_of_two_models(convert, config):
    state = {**under("a.", decoder(50)), **under("b.", decoder())}
    assert convert(state, config, flags=["--prefix=b."])[0] == decoder()


@pytest.mark.parametrize(
    "config, base, lost",
    [
        (LLAMA, None, "layers.1.mlp.up"),
        (OTHER, decoder(), "layers.1.mlp.up"),
        (OTHER, None, "layers.1"),
        (OTHER, None, HEAD),
    ],
)
def test_a_missing_weight_is_refused(convert, config, base, lost):
    message = convert(under("module.", without(decoder(), lost)), config, base, status=2)[1]
    assert lost in message and "missing" in message


def test_a_shape_must_be_the_base_models(convert):
    assert "[12,8]" in convert({**decoder(), **tensors({HEAD: (12, 8)})}, OTHER, decoder(), status=2)[1]


def test_an_index_alone_gives_the_keys(convert, tmp_path):
    index = {"weight_map": dict.fromkeys(decoder(), "model-00001-of-00001.safetensors")}
    (model_folder(tmp_path / "base", OTHER) / "model.safetensors.index.json").write_text(json.dumps(index))
    assert "model.norm.weight" in convert(under("x.", without(decoder(), "model.norm")), OTHER, status=2)[1]
    weights, message = convert(under("x.", decoder()), OTHER)
    assert weights == decoder() and "nothing shows" not in message


def test_keys_that_cannot_be_checked_get_a_warning(convert):
    assert "nothing shows that these are all the weights of GraniteForCausalLM" in convert(decoder(), OTHER)[1]


@pytest.mark.parametrize("config, base", [(LLAMA, None), (OTHER, without(decoder(9), HEAD))], ids=["known", "base"])
def test_a_tied_head_goes_only_if_it_is_the_embedding(convert, config, base):
    config, state = {**config, "tie_word_embeddings": True}, decoder()
    assert "tie_word_embeddings" in convert(under("model.", state), config, base, status=2)[1]
    assert convert(under("model.", {**state, HEAD: state[EMBEDDING]}), config, base)[0] == without(state, HEAD)


@either_class
def test_a_tied_model_that_was_saved_without_its_head_keeps_its_first_part(convert, config):
    body = without(decoder(), HEAD)
    assert convert(under("model.", body), {**config, "tie_word_embeddings": True})[0] == body


def test_a_base_model_may_have_old_names_and_buffers(convert):
    weights = tensors({"embeddings.word_embeddings.weight": (11, 8), "embeddings.LayerNorm.weight": (8,)})
    base = {key.replace("Norm.weight", "Norm.gamma"): tensor for key, tensor in weights.items()}
    base["embeddings.position_ids"] = Tensor.random("int64", (1, 4))
    assert convert(under("encoder.", weights), {"model_type": "bert"}, base)[0] == weights


@pytest.mark.parametrize("head", ["embed_out.weight", HEAD])
def test_the_head_of_gpt_neox_has_either_name(convert, head):
    config = {"model_type": "gpt_neox", "architectures": ["GPTNeoXForCausalLM"], "tie_word_embeddings": False}
    body = {"gpt_neox.embed_in.weight": (11, 8), "gpt_neox.final_layer_norm.weight": (8,)}
    base, weights = tensors({**body, "embed_out.weight": (11, 8)}, 9), tensors({**body, head: (11, 8)})
    assert "embed_out" in convert(under("model.", without(weights, head)), config, base, status=2)[1]
    assert convert(under("model.", weights), config, base)[0] == weights


def test_a_tied_head_whose_last_token_was_trained_is_refused(convert):
    state = {**decoder(), **tensors({EMBEDDING: (100, 8)})}
    state[HEAD] = Tensor("float32", (100, 8), state[EMBEDDING].data[:-32] + bytes(32))
    config = {**LLAMA, "vocab_size": 100, "tie_word_embeddings": True}
    assert "tie_word_embeddings" in convert(under("model.", state), config, status=2)[1]


def test_fused_experts_match_a_base_model_that_has_them_one_by_one(convert):
    block = "model.layers.0.block_sparse_moe"
    base = {f"{block}.experts.{e}.w{w}.weight": (8, 8) for e in range(2) for w in (1, 2, 3)}
    base = tensors({**base, f"{block}.gate.weight": (2, 8), EMBEDDING: (11, 8)})
    fused = {"experts.gate_up_proj": (2, 16, 8), "experts.down_proj": (2, 8, 8), "gate.weight": (2, 8)}
    weights = {**under("model.layers.0.mlp.", tensors(fused)), EMBEDDING: base[EMBEDDING]}
    config = {"model_type": "mixtral"}
    assert "down_proj" in convert(under("app.", without(weights, "down_proj")), config, base, status=2)[1]
    assert convert(under("app.", weights), config, base)[0] == weights


def test_an_average_within_the_training_state_gets_a_warning(convert):
    state = {"state_dict": decoder(), "optimizer_states": [{"ema": list(decoder(50).values())}]}
    weights, message = convert(state, LLAMA)
    assert weights == decoder() and "average of the weights" in message


def test_plain_weights_are_refused_with_a_quantized_models_config(convert):
    config = {**LLAMA, "quantization_config": {"quant_method": "awq"}}
    assert "quantization_config" in convert(under("module.", decoder()), config, status=2)[1]


def files_of(source, output, *flags):
    assert run("export", source, "safetensors", output, *flags).stderr.count("warning") == 0
    return {file.name: file.read_bytes() for file in output.iterdir()}


@pytest.mark.parametrize(
    "config, weights",
    [
        (LLAMA, {**decoder(), **tensors({"model.layers.0.self_attn.rotary_emb.inv_freq": (2,)})}),
        ({**LLAMA, "tie_word_embeddings": True}, decoder()),
        (
            {**LLAMA, "quantization_config": {"quant_method": "gptq"}},
            {"model.x.qweight": Tensor.random("int32", (2, 2))},
        ),
        (
            {**LLAMA, "architectures": ["LlamaForSequenceClassification"]},
            tensors({EMBEDDING: (11, 8), "score.weight": (2, 8)}),
        ),
        ({"model_type": "opt"}, tensors({"model.decoder.a.weight": (2, 2), "model.decoder.b.weight": (2, 2)})),
    ],
    ids=["buffers", "tied", "quantized", "other-head", "one-module"],
)
def test_a_folder_that_transformers_wrote_is_itself(tmp_path, config, weights):
    source = model_folder(tmp_path / "model", config, weights)
    (source / "trainer_state.json").write_text("{}")
    assert files_of(source, tmp_path / "converted", "--to=hf") == files_of(source, tmp_path / "plain")
    assert "to_hf" not in run_json("info", source)


@pytest.mark.parametrize("name", ["hf-llama-sharded", "hf-llama-bin-sharded", "hf-trainer-checkpoint"])
def test_a_real_folder_is_itself(name):
    run("diff", fixture_source(name), fixture_source(name), "--a-to=hf")
    assert "to_hf" not in run_json("info", fixture_source(name))


@either_class
def test_a_folder_that_was_saved_from_a_compiled_model_is_mended(tmp_path, config):
    run(
        "export",
        model_folder(tmp_path / "in", config, under("_orig_mod.", decoder())),
        "safetensors",
        tmp_path / "out",
        "--to=hf",
    )
    assert read_model(tmp_path / "out") == decoder()


def test_paddles_weights_are_not_taken_for_transformers():
    assert "transposed" in run("ls", fixture_source("paddle-nlp-sharded"), "--to=hf", status=2).stderr


def test_a_body_alone_is_refused_where_the_class_has_a_head_of_its_own(convert):
    body = {key.replace("model.", "net."): tensor for key, tensor in without(decoder(), HEAD).items()}
    assert HEAD in convert(body, without(LLAMA, "tie_word_embeddings"), status=2)[1]


@either_class
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("run_config.yaml", "model: {_target_: megatron.bridge.models.GPTModelProvider, num_layers: 2}"),
        ("model_config.yaml", "{mcore_gpt: true, num_layers: 2}"),
        ("context/model.yaml", "config: {num_layers: 2}"),
    ],
)
def test_an_export_may_keep_the_settings_of_its_run(tmp_path, config, name, settings):
    folder = model_folder(tmp_path / "hf", config, decoder())
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(settings)
    for source, flags in (folder, ()), (folder / "model.safetensors", ("--assets", folder)):
        run("export", source, "safetensors", tmp_path / "out", "--to=hf", "--force", *flags)
        assert (read_model(tmp_path / "out"), read_config(tmp_path / "out")) == (decoder(), config)
