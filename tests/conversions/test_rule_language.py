"""What rules make, and how they are refused."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from rule_files import counting, rules, tensors, write_arrays
from support import Tensor, cat, read_safetensors, refusal, run, tensors_of, write_safetensors, write_torch
from support.conversions import Conversion, conversions
from support.manual import CHECKOUT, examples

STORED = Path(__file__).with_name("rules")
BUILT_IN = CHECKOUT / "src/derive/rules/builtin"
W = counting(4, 6)

EXAMPLE = """\
# TARGET = SOURCE[@INDEX…] [| OPERATION ARGUMENT…]…       {name} stands for a decimal number
model.layers.{n}.mlp.down_proj.weight = decoder.layers.mlp.linear_fc2.weight@{n}     # {n} runs over the axis
lm_head.weight = head.weight@T
embed.weight = mp_rank_{rank}.embed.weight | concat rank 0                           # in numeric order, along axis 0
drop optimizer.*
keep *                                                                               # what is left passes unchanged
"""
STACKED, PARTS = counting(3, 2, 4), [counting(2, 3, start=6 * rank) for rank in range(11)]
EXAMPLE_SOURCE = {
    "decoder.layers.mlp.linear_fc2.weight": STACKED,
    "head.weight": W,
    "optimizer.state.m": W,
    "norm.weight": W[0],
    **{f"mp_rank_{rank:02}.embed.weight": part for rank, part in enumerate(PARTS)},
}
EXAMPLE_RESULT = tensors(
    {
        **{f"model.layers.{n}.mlp.down_proj.weight": STACKED[n] for n in range(3)},
        "lm_head.weight": W.T,
        "embed.weight": np.concatenate(PARTS),
        "norm.weight": W[0],
    }
)
SAVED_AS = {
    "plain": EXAMPLE,
    "crlf": EXAMPLE.replace("\n", "\r\n"),
    "cr": EXAMPLE.replace("\n", "\r"),
    "bom": "\ufeff" + EXAMPLE,
    "tabs": EXAMPLE.replace(" ", "\t"),
    "no last newline": EXAMPLE.rstrip(),
    "reversed": "\n".join(reversed(EXAMPLE.splitlines())),
    "latin-1 comment": EXAMPLE.encode() + b"# caf\xe9\n",
    "the manual's": examples("docs/rules.md", "")[0],
}


@pytest.fixture
def source(tmp_path):
    return write_arrays(tmp_path, {"w": W, "p.0": W, "p.1": W + 50})


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_example(form, tmp_path):
    source, flag = write_arrays(tmp_path, EXAMPLE_SOURCE), rules(tmp_path, SAVED_AS[form])
    assert tensors_of(source, flag) == EXAMPLE_RESULT
    assert run("ls", source, flag).stderr == ""


def test_the_example_in_a_mount(mount, tmp_path):
    tree = mount(write_arrays(tmp_path, EXAMPLE_SOURCE), rules(tmp_path, EXAMPLE).removeprefix("--"))
    assert read_safetensors(tree.read("safetensors/model.safetensors"))[0] == EXAMPLE_RESULT
    assert tree.read("as/float16/tensors/lm_head.weight@1::2") == W.T[1::2].astype("float16").tobytes()


def test_rules_may_come_from_a_pipe(source):
    result = run("cat", source, "tensors/t", "--rules=/dev/stdin", stdin=None, input=b"t = w@T\ndrop *")
    assert result.stdout == W.T.tobytes()


def test_version_1_keeps_its_meaning():
    stored, _ = read_safetensors((STORED / "model.safetensors").read_bytes())
    given = {key: np.frombuffer(tensor.data, "float32").reshape(tensor.shape) for key, tensor in stored.items()}
    cube, fused, ranks = given["cube"], given["fused"], [given[f"rank{rank}.w"] for rank in range(11)]
    q, k, v = fused[[0, 1, 2, 3, 8, 9, 10, 11]], fused[[4, 5, 12, 13]], fused[[6, 7, 14, 15]]
    expected = {
        "renamed.7.weight": given["layer_007.weight"],
        "renamed.7.bias": given["layer_007.bias"],
        "text.a.b": given["named.a.b"],
        "twice.1": given["pair.1.1"],
        "odd =|@%FF": given["odd#{}%"],
        "keep": given["end"],
        "sliced": cube[1:, ::2].swapaxes(1, 2)[-1],
        **{f"rows.{i}.{j}": cube[i, j] for i in range(2) for j in range(3)},
        "own.1": given["pair.1.1"][1],
        "late": cube.reshape(4, 6)[1, :2],
        "joined": np.concatenate(ranks, 1),
        "stacked": np.stack(ranks),
        "reshaped": cube.reshape(4, 6),
        "scalar": given["end"][0],
        "permuted": cube.transpose(2, 0, 1),
        "ranged": cube[..., 1:3],
        "parted": cube[..., 2:],
        "q": q,
        "k": k,
        "v": v,
        "qkv": np.concatenate([q, k, v]),
        "rotated": fused.reshape(2, 4, 2, 3).swapaxes(1, 2).reshape(16, 3),
        "partly": fused[[0, 2, 1, 3, 4, 5, 6, 7, 8, 10, 9, 11, 12, 13, 14, 15]],
        "half": cube.astype("float16"),
        "single": cube,  # Its values are whole numbers below 256, which bfloat16 holds.
        **{key: given[key] for key in ("cube", "kept.a", "kept.c")},
        "final": fused[0],
    }
    assert tensors_of(STORED, f"--rules={STORED}/version-1.rules") == tensors(expected)


def test_a_layout_of_version_1_keeps_its_meaning(tmp_path):
    case = Conversion.named("megatron-llama")
    case.check(case.export(tmp_path / "out", f"--rules={STORED}/version-1-to-hf.rules"))


def test_a_fork_is_one_edited_file_away(tmp_path):
    case = Conversion.named("megatron-llama")
    fork = shutil.copytree(case.source, tmp_path / "fork")
    (index,) = fork.glob("*/.metadata")
    index.write_bytes(index.read_bytes().replace(b"linear_proj", b"output_proj"))
    assert "output_proj" in refusal(fork, *case.flags)
    builtin = (BUILT_IN / "megatron.rules").read_text()
    flag = rules(tmp_path, builtin.replace("linear_proj", "output_proj"))
    case.check(case.export(tmp_path / "out", flag, source=fork))
    case.check_weights(tensors_of(fork, flag))  # The file's `to hf` implies the option.


@pytest.mark.parametrize("file", sorted(BUILT_IN.glob("*.rules")), ids=lambda file: file.stem)
def test_a_copy_of_any_built_in_layout_replaces_it(file, tmp_path):
    case = next(case for case in conversions() if case.name.startswith(f"{file.stem}-"))
    case.check(case.export(tmp_path / "out", rules(tmp_path, file.read_text())))


def test_a_layout_is_held_to_the_settings(tmp_path):
    text = (STORED / "version-1-to-hf.rules").read_text().replace("fc2.weight@{n}", "fc2.weight@{n}@T")
    assert "down_proj" in refusal(Conversion.named("megatron-llama").source, rules(tmp_path, text))


def test_other_rules_come_after_the_conversion(tmp_path):
    source = Conversion.named("megatron-llama").source
    flag = rules(tmp_path, "words = lm_head.weight | reshape -1 hidden_size\ndrop *")
    assert tensors_of(source, "--to=hf", flag) == {"words": tensors_of(source, "--to=hf")["lm_head.weight"]}


def test_rules_see_the_selected_keys(source, tmp_path):
    flag = rules(tmp_path, "t = {n} | stack n 0")
    assert tensors_of(source, "--prefix=p.", flag) == tensors({"t": np.stack([W, W + 50])})


MISTAKES = {
    "nonsense": "expected TARGET = SOURCE",
    "= w": "a key on each side",
    "t = @T": "a key on each side",
    "t == w": "one =",
    '"t" = "w"': "no quotes",
    "drop 'p.*'": "no quotes",
    "drop w, p.*": "only blanks",
    "t\u00a0= w": "%C2%A0",
    "t = w\x1a": "%1A",
    "t = p.{n": "a { has no }",
    "t = p.n}": "a } has no {",
    "t = p.{}": "a name in the braces",
    "t.{m} = p.{n}": "{m} is not in the source",
    "t.{n:*} = p.{n}": "write only its name",
    "t = w@": "an index must follow",
    "t = w@0, 1": "no blanks",
    "t = w@x": "expected an index",
    "t = p.{x:*}@{x}": "expected an index",
    "t = w@4": "out of range",
    "t = w@0@T": "T needs two axes",
    "t.{i} = w@0,0,{i}": "fewer axes",
    "t = w |": "an operation must follow",
    "t = w | transpose": 'no operation "transpose"',
    "t = w | range 0 1": "range AXIS START STOP",
    "t = w | range 0 -1 2": '"-1" does not fit',
    "t = w | range 0 0 5": "no range from 0 to 5",
    "t = w | range 2 0 1": "no axis 2",
    "t = w | part 1 0 4": "no part 0 of 4",
    "t = w | part 0 0 0": "no part 0 of 0",
    "t = w | permute 0": "does not have 1 axes",
    "t = w | permute 1 1": "named twice",
    "t = w | reshape 5 -1": "cannot become",
    "t = w | reshape -1 -1": "only one size",
    "t = w | reshape 18446744073709551614 0": "does not fit",
    "t = w | reshape heads -1": "set=heads=VALUE",
    "t = w | qkv x 2 1": '"x" does not fit',
    "t = w | qkv q 3 1": "3 query heads",
    "t = w | rotary 3": "heads of 3 rows",
    "t = w | cast int8": '"int8" does not fit',
    "t = w | concat n 0": '"n" does not fit',
    "t = p.{n} | stack n 3": "cannot gain an axis 3",
    "t = p.{n} | concat n 0 | concat n 0": '"n" does not fit',
    "t.{n} = p.{n} | concat n 0": "joins over {n}",
    "t = p.{n} | concat n 0 | @{n}": "joins over {n}",
    "t = p.{n}": 'the key "t" is made twice',
    "first = p.0": "on line 2",
    "drop": "expected a glob",
    "if": "the name of a setting",
    "if a": "has no end",
    "if a\nend": "no setting a",
    "else": "has no if",
    "end": "has no if",
    "then what": 'not "what"',
    "to hf": "before any rule",
    "version one": "expected a version",
    "version 2": "upgrade",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_an_error_gives_the_file_and_line(line, source, tmp_path):
    message = refusal(source, rules(tmp_path, f"# A comment.\r\nfirst = w\n\n{line}\nkeep *\n"))
    assert f"{tmp_path}/my.rules:4: " in message and MISTAKES[line] in message


@pytest.mark.parametrize(
    "text, words",
    [
        ("", '"p.0" has no place'),
        ("t = w\nu.{n} = q.{n}", '"p.0" has no place: nothing uses, keeps or drops it; the rule on line 2 matches'),
        ("t = w\ndrop *\nthen\nkeep u", '"t", which comes from line 1, has no place'),
        ("w = p.0\nkeep *", 'my.rules:2: the key "w" is made twice'),
        ("drop *", "leave no tensor"),
        ("keep *".encode("utf-16"), "UTF-16"),
        (b"\nt\xe9 = w", "my.rules:2: it is not UTF-8"),
    ],
)
def test_a_mistake_in_the_whole_file(text, words, source, tmp_path):
    message = refusal(source, rules(tmp_path, text))
    assert "my.rules" in message and words in message


@pytest.mark.parametrize("name, words", [("absent", "No such file"), ("", "Is a directory")])
def test_rules_that_cannot_be_read(name, words, source, tmp_path):
    assert words in refusal(source, f"--rules={tmp_path / name}")


@pytest.mark.parametrize(
    "arrays, words",
    [
        ({"a.0": W, "a.2": W}, "lack the one where {n} is 1"),
        ({"a.0": W, "a.1": W, "b.0": W}, "lack the one where {n} is 1"),
        ({"a.0": W, "a.1": W, "a.01": W}, "one part too many"),
        ({"a.0": W, "a.1": W.T}, "do not join"),
        ({"a.0": W, "a.1": W.astype("float16")}, "do not join"),
    ],
)
def test_parts_that_do_not_make_a_whole(arrays, words, tmp_path):
    message = refusal(write_arrays(tmp_path, arrays), rules(tmp_path, "{x} = {x:a,b}.{n} | concat n 0"))
    assert "my.rules:1: " in message and words in message


def test_what_is_suspect_gets_a_warning(tmp_path):
    source = write_arrays(tmp_path, {"a.1": W, "a.2": W})
    warnings = run("ls", source, rules(tmp_path, "a = a.{n} | concat n 0\nb = c")).stderr
    assert "numbered from 1" in warnings and "my.rules:2: the rule matches no key" in warnings


def test_a_used_key_is_kept_only_by_name(source, tmp_path):
    flag = rules(tmp_path, "tied = w\nq.{n} = p.{n}\nkeep w p.*")
    assert tensors_of(source, flag) == tensors({"tied": W, "w": W, "q.0": W, "q.1": W + 50})


@pytest.mark.parametrize("operation", ["@T", "| permute 1 0", "| @0,0", "| range 0 0 1 | range 1 0 1 | reshape"])
def test_packed_values_are_not_torn_apart(operation, tmp_path):
    source = write_safetensors(tmp_path / "w", {"w": Tensor.random("float4_e2m1fn_x2", (2, 2))})
    assert "packed" in refusal(source, rules(tmp_path, f"t = w {operation}"))


@pytest.mark.parametrize("key", ["a b", "a\0b", "a\nb", "a/b@c", "{n}", "50%", "#", "é", "a=b|c", "..", "*", "'", ""])
def test_any_key_can_be_matched_and_made(key, tmp_path):
    source = write_torch(tmp_path / "w.pt", tensors({f"in.{key}": W}))
    spelled = "".join(f"%{byte:02X}" for byte in key.encode())
    flag = rules(tmp_path, f"{{k}} = in.{{k:*}}\nout{spelled} = in.{spelled}@T")
    shown = key.replace("\0", "%00")  # JSON shows a NUL so.
    assert tensors_of(source, flag) == tensors({shown: W, f"out{shown}": W.T})


def test_a_key_that_is_not_utf8(source, tmp_path):
    flag = rules(tmp_path, "a%FF = w\nb%FE = w\ndrop *\nthen\nc%FF = a%FF@T\ndrop b%FE")
    assert run("ls", source, flag).stdout.split(b"\t")[0] == b"c%FF"
    assert cat(source, "tensors/c%FF", flag) == W.T.tobytes()


LIMITS = {
    "bytes in a file of rules": "#" * (2**20 + 1),
    "bytes in a line": "t = " + "w" * 4096,
    "placeholders in a rule": "t = " + ".".join(f"{{{name}}}" for name in "abcdefghi"),
    "conditions within one another": "if a\n" * 33,
    "stages": "keep *\nthen\n" * 32,
    "tries to match one key": "t = {a:*}{b:*}{c:*}{d:*}{e:*}!",
    "tensors that rules make": "t.{n} = huge@{n}",
    "pieces in rearranged tensors": "t = huge@T | reshape -1 | reshape 2 -1 | @T | reshape -1",
    "bytes in a key": "{k}" * 400 + " = {k:*}",
    "computations one behind another": "t = w" + " | cast float16 | cast float32" * 5,
    "dimensions": "t = w | reshape 24" + " 1" * 31 + " | rotary 2",
    "elements on an axis": f"t = w@:0 | reshape 3 {2**63 - 1} 0 | @{{n}} | concat n 0",
    "steps to apply rules": "t.{n} = huge@:5000@{n}\ndrop *\nthen\n" + ("drop" + " a" * 2000 + "\n") * 101,
}


@pytest.mark.parametrize("limit", LIMITS)
def test_a_limit_is_named(limit, tmp_path):
    entries = {"w": Tensor.of(W), "k" * 200: Tensor.of(W), "huge": Tensor("uint8", (10**7, 2))}
    message = refusal(write_safetensors(tmp_path / "w", entries), rules(tmp_path, LIMITS[limit]))
    assert "my.rules" in message and re.search(rf"over the limit of \d+ {limit}", message)


SIZED = "if flat\nt = w | reshape -1\nelse\nt = w | reshape rows -1\nend\ndrop *"


@pytest.mark.parametrize(
    "config, stated, shape",
    [
        (None, ["flat=false", "rows=3"], (3, 8)),
        (None, ["flat=True", "rows=3"], (24,)),
        (None, ["flat=None", "rows=3", "rows=8"], (8, 3)),
        ('{"flat": 0, "rows": 2.0}', [], (2, 12)),
        ('{"flat": false, "rows": 2}', ["rows=12"], (12, 2)),
    ],
)
def test_settings_come_from_set_and_then_from_the_config(config, stated, shape, source, tmp_path):
    if config:
        (tmp_path / "config.json").write_text(config)
    flags = [rules(tmp_path, SIZED), *(f"--set={item}" for item in stated)]
    assert tensors_of(tmp_path, *flags) == tensors({"t": W.reshape(shape)})


def test_sizes_may_name_a_frameworks_own_settings(tmp_path):
    flag = rules(tmp_path, "t = output_layer.weight | range 0 0 num_layers\ndrop *")
    assert tensors_of(Conversion.named("megatron-llama").source, flag)["t"].shape == (2, 16)


@pytest.mark.parametrize(
    "stated, words",
    [
        ("flat=flase", "my.rules:1: the setting flat is flase"),
        ("rows=three", "my.rules:4: the setting rows is three"),
        ("rows='3'", "the setting rows is 3 (as text"),
        ("rows=0", "the setting rows is 0"),
        ("rows=1e999", "the setting rows is inf"),
        ("rows=", "the setting rows is not set"),
        ("rows=[1", "set=rows=[1: it is not valid YAML"),
        ("row=3", 'nothing here uses a setting named "row"'),
        ("rows", "NAME=VALUE"),
    ],
)
def test_a_setting_that_is_stated_wrongly(stated, words, source, tmp_path):
    assert words in refusal(source, rules(tmp_path, SIZED), "--set=flat=false", "--set=rows=3", f"--set={stated}")
