"""ckptfs stats, against NumPy."""

import math

import numpy as np
import pytest
from support import Tensor, fixture_source, on_terminal, run, run_json, shard, write_dcp, write_torch

FIGURES = "min", "max", "mean", "norm", "nan_count", "inf_count"


def figures(tensor, tmp_path, status=0):
    tensor = Tensor.of(tensor) if isinstance(tensor, np.ndarray) else tensor
    [entry] = run_json("stats", write_torch(tmp_path / "a.pt", {"w": tensor}), status=status)["tensors"]
    return [entry[name] for name in FIGURES]


def reference(values):
    values = values.astype("f8").ravel()
    return pytest.approx(
        [values.min(), values.max(), math.fsum(values) / values.size, np.linalg.norm(values), 0, 0], 1e-9
    )


@pytest.mark.parametrize("code", ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?"])
@pytest.mark.parametrize("size", [1, 37, 100_003])
def test_figures(code, size, tmp_path):
    array = np.random.default_rng(size).integers(-1000, 2000, size) / (7 if code[0] == "f" else 1)
    array = array > 0 if code == "?" else array.astype(code) if code[0] == "f" else array.astype("i8").astype(code)
    assert figures(array, tmp_path) == reference(array)


@pytest.mark.parametrize(
    "tensor, values",
    [
        (Tensor("bfloat16", (2,), b"\xc0\x3f\x00\xc0"), [1.5, -2]),
        (Tensor("float8_e4m3fn", (2,), b"\x7e\xb8"), [448, -1]),
        (Tensor("float8_e5m2", (2,), b"\x7b\xbc"), [57344, -1]),
        (Tensor.of(np.array([3 + 4j, -12j], "c8")), [5, 12]),
        (Tensor.of(np.array(2.5)), [2.5]),
        (Tensor.of(np.array([3e38, 3e38], "f4")), [np.float32(3e38)] * 2),
    ],
    ids=["bfloat16", "float8_e4m3fn", "float8_e5m2", "complex", "scalar", "sum-past-float32"],
)
def test_other_values(tensor, values, tmp_path):
    assert figures(tensor, tmp_path) == reference(np.array(values))


def test_extremes_neither_round_nor_overflow(tmp_path):
    assert figures(np.array([2**63 - 1, 1 - 2**63]), tmp_path)[:2] == [1 - 2**63, 2**63 - 1]
    assert figures(np.array([2**64 - 1], "u8"), tmp_path)[:2] == [2**64 - 1] * 2
    for scale in 1e300, 1e-300:
        assert figures(np.array([3, 4]) * scale, tmp_path)[2:4] == pytest.approx([3.5 * scale, 5 * scale], abs=0)


def test_figures_are_of_the_finite_values(tmp_path):
    assert figures(np.array([3, np.nan, -4, np.inf, -np.inf], "f4"), tmp_path, 1) == [-4, 3, -0.5, 5, 1, 2]
    assert figures(np.array([np.nan], "f2"), tmp_path, 1) == [None, None, None, None, 1, 0]
    assert figures(np.zeros((0, 3)), tmp_path) == [None, None, None, None, 0, 0]
    assert figures(Tensor.random("float4_e2m1fn_x2", (3,)), tmp_path) == [None] * 6


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The first bad value in C order lies in a later shard than the second."""
    array = np.random.default_rng(0).standard_normal((2000, 1500), "f4")
    array[1200, 1400], array[1201, 3], array[1999, 0] = np.nan, np.inf, np.nan
    entries = {"bad": shard(Tensor.of(array), 2, 3), "good": Tensor.of(np.array([[3, -4]], "f4"))}
    return write_dcp(tmp_path_factory.mktemp("stats") / "ckpt", entries)


def test_a_planted_nan_is_found_with_its_shard(planted):
    bad, good = run_json("stats", planted, status=1)["tensors"]
    assert bad["first_bad"] == {"index": [1200, 1400], "shard": "__5_0.distcp"}
    assert (bad["key"], bad["nan_count"], bad["inf_count"], good["first_bad"]) == ("bad", 2, 1, None)
    assert run("stats", planted, "bad", status=1).stdout.endswith(b"\t2\t1\t[1200,1400]\t__5_0.distcp\n")
    assert "__5_0.distcp" in on_terminal("stats", planted, status=1)


def test_in_a_pipe(planted):
    result = run("stats", planted, "good")
    line = result.stdout.decode().removesuffix("\n").split("\t")
    assert line[:3] + line[7:] == ["good", "float32", "[1,2]", "0", "0", "-", "-"]
    assert [float(word) for word in line[3:7]] == [-4, 3, -0.5, 5] and result.stderr == ""


def test_figures_do_not_depend_on_the_number_of_processors(planted):
    assert run_json("stats", planted, status=1) == run_json("stats", planted, status=1, wrapper=["taskset", "1"])


def test_one_tensor_gets_a_histogram_on_a_terminal(tmp_path):
    values = np.random.default_rng(0).standard_normal(10_000)
    source = write_torch(tmp_path / "a.pt", {"bell": Tensor.of(values), "flat": Tensor.of(np.ones(9))})

    def bars(*globs):
        shown = on_terminal("stats", source, *globs, env={"LC_ALL": "C.UTF-8"})
        return [line.count("█") for line in shown.splitlines()]

    bell = bars("bell")
    assert max(bell) > 10 and len(set(bell)) > 4 and bell[-1] < max(bell) / 10
    assert max(bars()) == 0 and sum(map(bool, bars("flat"))) <= 1


def test_an_unreadable_tensor_is_a_finding():
    source = fixture_source("dcp-missing-distcp")
    found = run_json("stats", source, status=1)
    assert [entry["key"] for entry in found["tensors"]] == ["replicated", "scalar", "two_rows"]
    assert [problem["key"] for problem in found["problems"]] == ["bytes", "columns", "ids", "rows"]
    assert "__2_0.distcp" in run("stats", source, status=1).stderr
    run("stats", source, "scalar")
