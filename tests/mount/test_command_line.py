"""Usage, and how a mount begins and ends."""

import os
import re
import signal

import pytest
from support import Case, fixture_source, run, unmount

VERBS = ["mount", "unmount", "info", "ls", "cat", "export", "stats", "diff", "verify", "history"]
SOURCE = fixture_source("nemo-torch-dist-tp2-pp2")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "mnt").mkdir()
    yield tmp_path / "mnt"
    unmount(tmp_path / "mnt")


def test_help_names_every_verb_and_option():
    result = run("--help")
    options = "include exclude prefix rename assets shard_size direct_io allow_other --json --force --atol".split()
    assert [word for word in VERBS + options if word.encode() not in result.stdout] == []
    assert result.stderr == ""


@pytest.mark.parametrize("verb", VERBS)
def test_help_after_a_verb(verb):
    assert verb.encode() in run(verb, "--help").stdout


@pytest.mark.parametrize("words", [[], ["umount"], *([verb] for verb in VERBS)], ids=str)
def test_the_verb_help(words):
    assert run("help", *words).stdout == run(*words, "--help").stdout


def test_help_for_a_mistyped_verb():
    assert '"export"' in run("help", "exprot", status=2).stderr


def test_the_value_of_an_option_is_never_a_flag():
    assert run("ls", SOURCE, "--exclude", "-h").stdout == run("ls", SOURCE).stdout


def test_version():
    assert re.match(rb"ckptfs \d+\.\d+", run("--version").stdout)


@pytest.mark.parametrize(
    "line",
    [
        "",
        *VERBS,
        "SOURCE",
        "cat SOURCE",
        "diff SOURCE",
        "export SOURCE index.tsv",
        "info SOURCE extra",
        "verify SOURCE extra",
        "diff SOURCE SOURCE SOURCE",
        "ls SOURCE --prefix",
        "ls SOURCE --no-such-flag",
        "ls SOURCE --force",
        "ls SOURCE --atol 1",
        "ls SOURCE --a-prefix model.",
        "ls SOURCE --direct_io",
        "cat SOURCE index.tsv --json",
    ],
)
def test_wrong_usage(line):
    result = run(*(SOURCE if word == "SOURCE" else word for word in line.split()), status=2)
    assert result.stdout == b"" and result.stderr


def test_options_go_anywhere_and_two_dashes_end_them(tmp_path):
    (tmp_path / "--json").symlink_to(SOURCE)
    expected = run("ls", SOURCE, "--prefix", "model.").stdout
    assert run("ls", "--prefix=model.", "--", "--json", cwd=tmp_path).stdout == expected


def test_a_bad_mount_point_or_option_is_named(folder):
    assert "nowhere" in run(SOURCE, folder / "nowhere", status=2).stderr
    assert "no_such_option" in run(SOURCE, folder, "-o", "no_such_option", status=2).stderr
    assert not os.path.ismount(folder)


@pytest.mark.mount
@pytest.mark.parametrize("verb", [[], ["mount"]], ids=str)
def test_mount_returns_once_usable_and_holds_no_pipe(verb, folder):
    result = run(*verb, SOURCE, folder, "-o", "prefix=model.", "-oinclude=*output*")
    assert os.listdir(folder / "tensors") == ["output_layer.weight"]
    assert (result.stdout, result.stderr) == (b"", "")
    run("unmount", folder)
    assert not os.path.ismount(folder)
    assert str(folder) in run("unmount", folder, status=2).stderr


@pytest.mark.mount
def test_a_path_named_like_a_verb(folder, tmp_path):
    (tmp_path / "info").symlink_to(SOURCE)
    run("./info", "mnt", cwd=tmp_path)
    assert (folder / "metadata.json").exists()
    run("unmount", "mnt/", cwd=tmp_path)
    assert not os.path.ismount(folder)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGHUP], ids=lambda number: number.name)
def test_a_signal_unmounts(number, mount):
    tree = mount(SOURCE, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    tree.process.send_signal(number)
    assert tree.process.wait(20) == 0 and tree.list() == []


def test_unmount_clears_a_mount_whose_daemon_was_killed(mount):
    tree = mount(SOURCE)
    tree.kill()
    run("unmount", tree)
    assert tree.list() == []


def test_mount_warns_of_damage(mount):
    assert "__2_0.distcp" in mount(fixture_source("dcp-missing-distcp"), background=True).log


def test_only_mount_refuses_a_source_with_nothing_readable(folder, tmp_path):
    source = Case("dcp-2d-mesh").copy(tmp_path)
    for file in source.glob("*.distcp"):
        file.unlink()
    assert ".distcp" in run(source, folder, status=2).stderr and not os.path.ismount(folder)
    assert b"grid" in run("ls", source).stdout and b"grid" in run("info", source).stdout
    run("verify", source, status=1)


def test_an_option_is_spelled_in_full_with_dashes_or_underscores():
    assert run("cat", SOURCE, "index.tsv", "--shard-size=1GB", "--shard_size", "1GiB").stdout
    assert run("diff", SOURCE, SOURCE, "--a-shard-size=1", "--b-shard_size=2").returncode == 0
    assert '"--prefix"' in run("ls", SOURCE, "--prefi", "model.", status=2).stderr
    assert "no value" in run("ls", SOURCE, "--json=yes", status=2).stderr


def test_help_wins_over_a_mistake():
    assert b"Usage: ckptfs ls" in run("ls", "--no-such-flag", "--help").stdout


def test_options_follow_operands_under_posixly_correct():
    assert run("ls", SOURCE, "--json", env={"POSIXLY_CORRECT": "1"}).stdout.startswith(b"{")


@pytest.mark.parametrize("verb", ["stats", "diff"])
def test_completion_offers_the_fields_that_the_help_names(verb):
    lines = [line.split("\t") for line in run(verb, "--completions").stdout.decode().splitlines()]
    *most, last = [word for kind, word, *_ in lines if kind == "field"]
    assert f"--sort takes {', '.join(most)} or {last}" in " ".join(run(verb, "--help").stdout.decode().split())
