"""The figures and the exit status of ckptfs history, against NumPy."""

import os
import shutil
import subprocess

import numpy as np
import pytest
from support import (
    BINARY,
    Tensor,
    environment,
    gguf,
    on_terminal,
    run,
    run_json,
    shard,
    strict_json,
    torch_content,
    write_dcp,
    write_file,
    write_torch,
)
from support.deepspeed import write_zero, zero_files
from support.history import as_tensors, backdate, expected_tensors, figures, tensors_by_step, wander, write_saves
from support.orbax import write_item, zarr2
from support.runs import weight


def write_pickles(folder, saves):
    for i, arrays in enumerate(saves):
        write_torch(folder / f"epoch=0-step={i}.ckpt", as_tensors(arrays))
    return backdate(folder)


def changes(report, key="w"):
    return [tensors[key]["relative_change"] for tensors in tensors_by_step(report) if key in tensors]


def on_one_processor():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})


def bytes_read(folder, **popen):
    """What history reads, as the kernel counts it for the shell that has waited for it."""
    counting = "sh", "-c", '"$@" >/dev/null && cat /proc/$$/io', "sh"
    return int(run("history", folder, wrapper=counting, **popen).stdout.split()[1])


def test_steps_come_in_order(tmp_path):
    saves = wander(["a", "b"], 40)
    report = run_json("history", write_saves(tmp_path, saves))
    assert [(s["name"], s["step"]) for s in report["steps"]] == [(f"checkpoint-{n}", n) for n in range(10, 401, 10)]
    assert tensors_by_step(report) == expected_tensors(saves)
    assert (report["first_bad"], report["problems"], report["warnings"]) == (None, [], [])


def test_a_step_that_only_the_save_records(tmp_path):
    saves = wander(["state_dict.w"], 3)
    for name, step, save in zip(["best.ckpt", "epoch=0-step=5.ckpt", "last.ckpt"], [2, 5, 7], saves):
        write_torch(tmp_path / name, {"global_step": step, **as_tensors(save)})
    report = run_json("history", backdate(tmp_path))
    assert [step["step"] for step in report["steps"]] == [2, 5, 7]
    assert tensors_by_step(report) == expected_tensors(saves)


def test_a_moving_average_is_no_step_between_the_saves(tmp_path):
    saves, averages = wander(["w"], 3), [{"w": np.full(3, value, "f4")} for value in (1, 2, 4)]
    for step in range(3):
        write_torch(tmp_path / f"gpt--step={step}.ckpt", as_tensors(saves[step]))
        write_torch(tmp_path / f"gpt--step={step}-EMA.ckpt", as_tensors(averages[step]))
    assert run_json("info", tmp_path, "--run")["latest"] == "gpt--step=2.ckpt"
    report = run_json("history", tmp_path)
    assert tensors_by_step(report) == expected_tensors(saves)
    assert [warning["kind"] for warning in report["warnings"]] == ["left_out"]
    for step in range(3):
        (tmp_path / f"gpt--step={step}.ckpt").unlink()
    assert tensors_by_step(run_json("history", tmp_path)) == expected_tensors(averages)


@pytest.mark.parametrize(("other", "warning_count"), [(0, 0), (7, 1)])
def test_two_models_in_one_folder_get_a_warning(other, warning_count, tmp_path):
    for step in 1, 2:
        write_torch(tmp_path / f"student_{step}.pt", {"w": weight(step)})
        write_torch(tmp_path / f"teacher_{step}.pt", {"w": weight(step + other)})
    assert run("history", tmp_path).stderr.count("differ at the same step") == warning_count


def test_zero_stage_3_gives_no_all_clear_until_it_is_joined(tmp_path):
    for step, value in (1, 1), (2, np.nan):
        groups = [as_tensors({"w": np.full(6, value, "f4")})]
        write_zero(
            tmp_path / f"global_step{step}", zero_files(groups, 3, 2, buffers={"b": Tensor.of(np.ones(2, "f4"))})
        )
    for globs in [], ["*.w"]:
        report = run_json("history", backdate(tmp_path), *globs, status=1)
        assert ["--join" in problem["message"] for problem in report["problems"]] == [True, True]
    assert run_json("history", tmp_path, "--join", status=1)["first_bad"]["name"] == "global_step2"


def test_a_model_of_placeholders_gives_no_all_clear(tmp_path):
    write_saves(tmp_path, [{"a": np.zeros(0, "f4"), "b": np.zeros(0, "f4")}] * 2)
    screen = on_terminal("history", tmp_path, status=1)
    assert "empty tensors" in screen and "No NaN seen" in screen


def test_files_that_are_not_shown_are_named(tmp_path):
    for step in 1, 2:
        for part in "actor", "critic":
            write_torch(tmp_path / f"run/global_step_{step}/{part}/model_world_size_1_rank_0.pt", {"w": weight(step)})
    run("history", backdate(tmp_path / "run"), "--svg", tmp_path / "run.svg")
    assert "critic/" in (tmp_path / "run.svg").read_text()
    assert "critic/" in on_terminal("history", tmp_path / "run")
    assert "critic/" in run("history", tmp_path / "run", "critic*", status=2).stderr


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    ("file", "key", "status"),
    [
        ("critic/model_world_size_1_rank_0.pt", "head.weight", 1),
        ("reward/deep/model.pt", "head.weight", 1),
        ("critic/optim_world_size_1_rank_0.pt", "head.weight", 0),
        ("critic/adam.pt", "state.0.exp_avg", 0),
    ],
)
def test_a_bad_weight_that_is_not_shown_gives_no_all_clear(file, key, status, value, tmp_path):
    for step, last in (1, 0), (2, value):
        write_torch(tmp_path / f"global_step_{step}/actor/model_world_size_1_rank_0.pt", {"w": weight(step)})
        write_torch(tmp_path / f"global_step_{step}/{file}", as_tensors({key: np.array([1, last], "f4")}))
    report = run_json("history", backdate(tmp_path), status=status)
    assert (report["first_bad"], report["problems"]) == (None, [])
    named = [warning["message"].split(":")[0] for warning in report["warnings"] if key in warning["message"]]
    assert named == ["global_step_2"] * status
    screen = on_terminal("history", tmp_path, status=status)
    assert (key in screen, "No NaN" in screen) == (bool(status), not status)
    run("history", tmp_path, "*.w")
    run("history", tmp_path, "--exclude", file.split("/")[0])
    run("history", tmp_path, "--exclude", f"*{key}")


def test_nor_do_damaged_weights_that_are_not_shown(tmp_path):
    write_torch(tmp_path / "global_step_1/actor/model_world_size_1_rank_0.pt", {"w": weight(1)})
    write_torch(tmp_path / "global_step_1/critic/model_world_size_2_rank_0.pt", {"w": weight(1)})
    (problem,) = run_json("history", backdate(tmp_path), status=1)["problems"]
    assert "critic" in problem["message"]


@pytest.mark.parametrize(
    ("name", "content", "status"),
    [
        ("model_optim_rng.pt", torch_content(as_tensors({"w": np.array([np.nan], "f4")})), 1),
        ("critic.pt", b"", 1),
        ("model-q8_0.gguf", gguf.gguf_content({"w": gguf.Stored(gguf.Q8_0, (32,), bytes(34))}), 0),
    ],
    ids=["with its optimizer", "empty", "a quantized copy"],
)
def test_which_files_beside_the_weights_count(name, content, status, tmp_path):
    write_saves(tmp_path, wander(["w"], 2))
    for save in list(tmp_path.iterdir()):
        write_file(save / name, content)
        write_file(save / "trainer_state.json", b"{}")
    assert name in run("history", backdate(tmp_path), status=status).stderr


@pytest.mark.parametrize("size", [1, 100_003])
def test_every_dtype_against_every_other(size, tmp_path):
    codes = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "c8"]
    dice = np.random.default_rng(size)
    saves = [{"w": dice.uniform(1, 100, size).astype(code)} for a in codes for b in codes for code in (a, b)]
    assert tensors_by_step(run_json("history", write_pickles(tmp_path, saves))) == expected_tensors(saves)


def test_bfloat16_against_its_float32_source(tmp_path):
    source = wander(["w"], 1, (64, 50))[0]["w"]
    bits = (source.view("u4") >> 16).astype("u2")
    saves = [{"w": source}, {"w": Tensor("bfloat16", source.shape, bits.tobytes())}]
    found = tensors_by_step(run_json("history", write_saves(tmp_path, saves)))[1]["w"]
    assert found == figures((bits.astype("u4") << 16).view("f4"), source)


def test_large_tensors_in_changing_shardings_on_any_number_of_threads(tmp_path):
    saves = wander(["w"], 3, (2200, 2048))
    for i, cuts in enumerate([(1,), (4, 2), (1, 8)]):
        write_dcp(tmp_path / f"step-{i}", {"w": shard(Tensor.of(saves[i]["w"]), *cuts)})
    report = run_json("history", backdate(tmp_path))
    assert tensors_by_step(report) == expected_tensors(saves)
    assert run_json("history", tmp_path, preexec_fn=on_one_processor) == report


def test_compressed_saves_and_their_optimizer(tmp_path):
    saves = wander(["params.w"], 3, (64, 64))
    for i, save in enumerate(saves):
        array = zarr2(Tensor.of(save["params.w"]), (16, 64))
        write_item(tmp_path / f"{i}/default", {"params.w": array, "opt_state.mu": array})
        (tmp_path / f"{i}/_CHECKPOINT_METADATA").write_text('{"commit_timestamp_nsecs": 1}')
    assert tensors_by_step(run_json("history", backdate(tmp_path))) == expected_tensors(saves)


@pytest.mark.parametrize("count, rereads", [(16, 0), (40, 2)])
def test_each_save_is_read_once_but_the_last_of_a_window(count, rereads, tmp_path):
    size = 2 << 20
    write_saves(tmp_path, [{"w": np.full(size // 4, i, "f4")} for i in range(count)])
    assert bytes_read(tmp_path) // size == count + rereads


def test_the_window_shrinks_to_what_the_decoders_can_follow(tmp_path):
    """Each row crosses 32 compressed chunks, so sixteen saves at once would need 512 decoders."""
    tensor = Tensor.of(np.ones((4096, 2048), "f4"))
    first = write_item(tmp_path / "0", {"w": zarr2(tensor, (4096, 64))})
    for step in range(1, 16):
        shutil.copytree(first, tmp_path / str(step), copy_function=os.link)
    assert bytes_read(backdate(tmp_path), preexec_fn=on_one_processor) < 2 * 16 * tensor.nbytes


def test_a_long_run_needs_few_descriptors(tmp_path):
    saves = wander(["w"], 300)
    report = run_json("history", write_saves(tmp_path, saves), wrapper=("prlimit", "--nofile=64"))
    assert tensors_by_step(report) == expected_tensors(saves)


@pytest.mark.parametrize("code", ["f2", "f4", "f8"])
@pytest.mark.parametrize("at", [0, 4999])
def test_the_first_bad_weight(code, at, tmp_path):
    saves = [{key: np.full(5000, -2, code) for key in "abc"} for _ in range(4)]
    saves[1]["c"][at], saves[1]["b"][at], saves[1]["b"][2500], saves[3]["a"][:] = np.nan, -np.inf, np.nan, np.nan
    report = run_json("history", write_saves(tmp_path, saves), status=1)
    assert report["first_bad"] == {"name": "checkpoint-20", "key": "b"}
    bad = {"norm": pytest.approx(2 * 4998**0.5), "max_abs": 2, "nan_count": 1, "inf_count": 1, "relative_change": None}
    assert tensors_by_step(report)[1]["b"] == bad
    assert changes(report, "b") == [None, None, None, 0]
    assert list(tensors_by_step(report)[3]["a"].values()) == [None, None, 5000, 0, None]


def test_zeros_and_empty_tensors(tmp_path):
    saves = [{"w": np.full(40, value, "f4"), "empty": np.zeros((0, 3), "f4")} for value in (0, -0.0, 2, 0)]
    report = run_json("history", write_saves(tmp_path, saves))
    assert changes(report) == [None, 0, None, 1]
    assert changes(report, "empty") == [None, 0, 0, 0]


def test_never_moved_is_exact(tmp_path):
    def save(n):
        tiny, huge = np.full(4096, 1e30, "f4"), np.full(3, 2**62, "i8")
        tiny[77], huge[1] = n * 1e-45, 2**62 + n
        swapped = np.array([1, 2][:: 1 - 2 * n], "f4")
        return {"tiny": tiny, "huge": huge, "swapped": swapped, "still": np.ones(9, "f4")}

    screen = on_terminal("history", write_saves(tmp_path, [save(0)] * 17 + [save(1)] + [save(0)]))
    assert screen.split("Never moved")[1].split() == ["1", "of", "4", "tensors:", "still"]


def test_keys_that_come_go_and_change_shape(tmp_path):
    one = np.ones(6, "f4")
    saves = [{"w": one, "old": one}, {"w": one.reshape(2, 3), "gap": one}, {"w": 2 * one.reshape(2, 3)}]
    saves.append({**saves[-1], "gap": one})
    report = run_json("history", write_saves(tmp_path, saves))
    assert [changes(report, key) for key in ("w", "old", "gap")] == [[None, None, 1, 0], [None], [None, None]]
    assert "vanished, such as old after checkpoint-10" in report["warnings"][0]["message"]
    words = " ".join(on_terminal("history", tmp_path).split())
    assert "w got another shape or type in checkpoint-20." in words and "old vanished after checkpoint-10." in words
    assert "gap appeared in checkpoint-20." in words and "0 of 3 tensors" in words


def test_training_state_needs_a_glob_and_is_no_bad_weight(tmp_path):
    state = "optimizer.state.0.exp_avg"
    write_saves(tmp_path, [{"w": np.ones(3, "f4"), state: np.full(3, value, "f4")} for value in (1, np.nan)])
    assert list(tensors_by_step(run_json("history", tmp_path))[1]) == ["w"]
    report = run_json("history", tmp_path, "optim*")
    assert (list(tensors_by_step(report)[1]), report["first_bad"]) == ([state], None)
    screen = on_terminal("history", tmp_path, "optim*")
    assert f"checkpoint-20: {state} has 3 NaNs" in screen and "No NaN" not in screen


def test_a_glob_need_match_in_one_save_only(tmp_path):
    one = np.ones(3, "f4")
    write_saves(tmp_path, [{"early": one, "other": one}, {"late": one, "other": one}])
    assert [list(t) for t in tensors_by_step(run_json("history", tmp_path, "late", "ear*"))] == [["early"], ["late"]]
    result = run("history", tmp_path, "late", "othre", status=2)
    assert '"othre"' in result.stderr and '"other"' in result.stderr and not result.stdout


def test_options_apply_to_each_save(tmp_path):
    write_saves(tmp_path, wander(["net.w", "net.b", "head"], 2))
    report = run_json("history", tmp_path, "--prefix", "net.", "--exclude", "*.b")
    assert [list(tensors) for tensors in tensors_by_step(report)] == [["w"], ["w"]]


def test_a_pipe_gets_a_line_for_each_tensor_of_each_save(tmp_path):
    write_saves(tmp_path, [{"a\tb": np.array(values, "f4")} for values in ([3, -4], [6, -8])])
    assert run("history", tmp_path).stdout.decode().splitlines() == [
        "checkpoint-10\t10\ta%09b\t5.0\t4.0\t0\t0\t-",
        "checkpoint-20\t20\ta%09b\t10.0\t8.0\t0\t0\t1.0",
    ]


def test_blocks_are_compared_and_give_no_all_clear(tmp_path):
    for i in range(2):
        blocks = {"still": bytes(34), "moved": bytes([i]) * 34}
        tensors = {key: gguf.Stored(gguf.Q8_0, (32,), data) for key, data in blocks.items()}
        gguf.write_gguf(tmp_path / f"checkpoint-{i}/model.gguf", tensors)
    report = run_json("history", backdate(tmp_path), status=1)
    assert {key: list(found.values()) for key, found in tensors_by_step(report)[1].items()} == {
        "moved": [None] * 5,
        "still": [None] * 4 + [0],
    }
    assert report["first_bad"] is None and "block-quantized" in report["warnings"][0]["message"]


@pytest.mark.parametrize("harm", ["cut", "garbled", "emptied"])
def test_a_bad_save_is_passed_over_and_gives_no_all_clear(harm, tmp_path):
    saves = wander(["w"], 3)
    file = write_saves(tmp_path, saves) / "checkpoint-20/model.safetensors"
    content = file.read_bytes()
    file.write_bytes({"cut": content[:-4], "garbled": content.replace(b'"w":', b'"w"!'), "emptied": b""}[harm])
    report = run_json("history", backdate(tmp_path), status=1)
    assert [tensors for tensors in tensors_by_step(report) if tensors] == expected_tensors(saves[::2])
    assert [problem["name"] for problem in report["problems"]] == ["checkpoint-20"] and report["first_bad"] is None
    assert [warning["message"].split(":")[0] for warning in report["warnings"]] == ["checkpoint-20"]
    assert "checkpoint-20" in run("history", tmp_path, status=1).stderr
    screen = on_terminal("history", tmp_path, status=1)
    assert "Not read" in screen and "but not all were" in screen


@pytest.mark.parametrize("harmed", [1, 15, 16])
def test_a_damaged_tensor_is_compared_across_the_gap(harmed, tmp_path):
    saves = wander(["a", "b"], 18)
    for i, save in enumerate(saves):
        write_dcp(tmp_path / f"step-{i}", as_tensors(save))
    file = tmp_path / f"step-{harmed}/__0_0.distcp"
    content = file.read_bytes()
    file.write_bytes(content[:-100] + bytes(100))
    report = run_json("history", backdate(tmp_path), status=1)
    expected = expected_tensors(saves)
    del expected[harmed]["b"]
    expected[harmed + 1]["b"] = figures(saves[harmed + 1]["b"], saves[harmed - 1]["b"])
    assert tensors_by_step(report) == expected
    assert [problem["step"] for problem in report["problems"]] == [harmed]


def test_saves_that_are_pruned_meanwhile(tmp_path):
    """The first window's output fills the pipe, so the command waits there."""
    saves = wander([f"w{i}" for i in range(200)], 19)
    command = [BINARY, "history", write_saves(tmp_path, saves), "--json"]
    with environment() as variables, subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as process:
        process.stdout.peek(1)
        shutil.rmtree(tmp_path / "checkpoint-180")
        report = strict_json(process.stdout.read())
    assert process.returncode == 1 and [problem["step"] for problem in report["problems"]] == [180]
    assert tensors_by_step(report) == expected_tensors(saves[:17] + saves[18:])


def test_a_run_with_no_readable_save(tmp_path):
    os.truncate(write_saves(tmp_path, wander(["w"], 1)) / "checkpoint-10/model.safetensors", 20)
    result = run("history", backdate(tmp_path), "--json", status=2)
    assert "no save can be read; checkpoint-10" in result.stderr and not result.stdout
