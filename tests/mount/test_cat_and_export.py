"""The verbs that copy from the tree."""

import os
import signal
import stat
import subprocess
import time

import pytest
from support import (
    BINARY,
    Tensor,
    cat,
    environment,
    fixture_source,
    members_of,
    on_terminal,
    run,
    shard,
    write_dcp,
    write_file,
    write_safetensors,
    write_torch,
)

WEIGHT = Tensor.random("int16", (900, 1000))
SMALL = fixture_source("nemo-v2-tarred")


@pytest.fixture(scope="module", params=["plain", "gathered"])
def source(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "ckpt"
    if request.param == "plain":
        return write_safetensors(path, {"decoder.weight": WEIGHT})
    return write_dcp(path, {"decoder.weight": shard(WEIGHT, 2, 3)})


@pytest.fixture
def dest(tmp_path):
    """A path in an empty folder."""
    (tmp_path / "out").mkdir()
    return tmp_path / "out/dest"


def test_cat_joins_its_paths(source):
    paths = "tensors/decoder.weight@-1", "tensors/decoder.weight", "./tensors//decoder.weight@0,0"
    assert run("cat", source, *paths).stdout == WEIGHT.data[-2000:] + WEIGHT.data + WEIGHT.data[:2]


@pytest.mark.parametrize("mode", ["ab", "r+b"])
def test_cat_into_a_file_continues_at_its_position(mode, source, dest):
    with open(write_file(dest, b"head"), mode, buffering=0) as file:
        file.seek(4)
        run("cat", source, "tensors/decoder.weight", "tensors/decoder.weight@0", stdout=file)
        file.write(b"tail")
    assert dest.read_bytes() == b"head" + WEIGHT.data + WEIGHT.data[:2000] + b"tail"


@pytest.mark.parametrize("path", ["nothing", "tensors", "tensors/decoder.weight@900", "index.tsv/x", "files/../../x"])
def test_a_path_that_is_no_file(path, source):
    result = run("cat", source, "index.tsv", path, status=2)
    assert result.stdout == b"" and path.split("/")[-1] in result.stderr


@pytest.mark.parametrize("typo", ["tensors/decoder.wieght", "npy/Decoder.weight.npy", "tensors/decodr.weight@0"])
def test_did_you_mean(typo, source, dest):
    for words in ("cat", source, typo), ("export", source, typo, dest):
        message = run(*words, status=2).stderr
        assert "did you mean" in message.lower() and "decoder.weight" in message


def test_nothing_is_suggested_for_a_key_unlike_any(source):
    assert "decoder" not in run("cat", source, "tensors/zzzzzzzzzzzzzzzzzzzzzzzzzzzzz", status=2).stderr


PRINTING = ["cat tensors/decoder.weight", "cat index.tsv", "ls", "ls --json", "info", "stats"]


@pytest.mark.parametrize("line", PRINTING)
def test_a_closed_pipe_ends_quietly(line, source):
    reader, writer = os.pipe()
    os.close(reader)
    verb, *rest = line.split()
    with open(writer) as pipe, environment() as env:
        result = subprocess.run([BINARY, verb, source, *rest], stdout=pipe, stderr=subprocess.PIPE, env=env)
    assert (result.returncode, result.stderr) == (-signal.SIGPIPE, b"")


@pytest.mark.parametrize("line", PRINTING)
def test_output_to_a_full_disk_is_trouble(line, source):
    verb, *rest = line.split()
    with open("/dev/full", "w") as full:
        assert "No space" in run(verb, source, *rest, stdout=full, status=2).stderr


def test_export_a_file(source, dest):
    result = run("export", source, "tensors/decoder.weight", dest, umask=0o027)
    assert dest.read_bytes() == WEIGHT.data and os.listdir(dest.parent) == ["dest"]
    assert stat.S_IMODE(dest.stat().st_mode) == 0o640 and (result.stdout, result.stderr) == (b"", "")


@pytest.mark.parametrize("path", [".", "as/float16", "files/context/"])
def test_an_exported_folder_equals_the_mounted_one(path, dest, mount):
    run("export", SMALL, path, "dest/", cwd=dest.parent, umask=0o022)
    assert members_of(dest) == members_of(mount(SMALL) / path)
    assert stat.S_IMODE(dest.stat().st_mode) == 0o755 and os.listdir(dest.parent) == ["dest"]


@pytest.mark.parametrize("path, old", [("index.tsv", "dest"), ("files/context", "dest"), ("files/context", "dest/old")])
def test_export_overwrites_only_with_force(path, old, dest, tmp_path):
    write_file(dest.parent / old, b"old")
    assert "--force" in run("export", SMALL, path, dest, status=2).stderr
    assert members_of(dest.parent) == {old: b"old"}
    run("export", SMALL, path, dest, "--force")
    run("export", SMALL, path, tmp_path / "dest")
    assert members_of(dest) == members_of(tmp_path / "dest") and os.listdir(dest.parent) == ["dest"]


def test_force_follows_a_link(dest, tmp_path):
    dest.symlink_to(write_file(tmp_path / "target", b"old"))
    run("export", SMALL, "index.tsv", dest, "--force")
    assert dest.is_symlink() and (tmp_path / "target").read_bytes() == cat(SMALL, "index.tsv")


def test_force_puts_no_file_in_place_of_a_folder_or_a_pipe(dest):
    write_file(dest / "old", b"old")
    os.mkfifo(dest / "pipe")
    for target in dest, dest / "pipe":
        run("export", SMALL, "index.tsv", target, "--force", status=2)
    assert (dest / "old").read_bytes() == b"old" and (dest / "pipe").is_fifo()


@pytest.mark.parametrize("target", ["run/ckpt", "run", "run/ckpt/__0_0.distcp"])
def test_force_never_destroys_the_source(target, tmp_path):
    source = write_dcp(tmp_path / "run/ckpt", {"w": Tensor("int8", (2,))})
    before = members_of(tmp_path)
    run("export", source, "tensors", tmp_path / target, "--force", status=2)
    assert members_of(tmp_path) == before


@pytest.mark.parametrize("target", ["inputs", "inputs/other", "inputs/other/new", "rules"])
def test_force_never_destroys_another_input(target, tmp_path):
    source, other = (write_dcp(tmp_path / name, {"w": Tensor("float32", (2,))}) for name in ("ckpt", "inputs/other"))
    (tmp_path / "rules").write_text("keep *\n")
    words = ["export", source, "tensors", "--average", other, "--rules", tmp_path / "rules", "--force"]
    run(*words, tmp_path / "elsewhere")
    before = members_of(tmp_path)
    run(*words, tmp_path / target, status=2)
    assert members_of(tmp_path) == before


@pytest.mark.parametrize("option", ["--average", "--lora", "--assets"])
@pytest.mark.parametrize(("path", "target"), [("tensors", "blobs"), ("index.tsv", "blobs/0")])
def test_force_never_destroys_what_an_input_links_to(option, path, target, tmp_path):
    source, other = tmp_path / "base", tmp_path / "other"
    write_safetensors(source / "model.safetensors", {"fc.weight": Tensor("float32", (2, 2))})
    if option == "--lora":
        factors = {"A": Tensor("float32", (1, 2)), "B": Tensor("float32", (2, 1))}
        weights = {f"base_model.model.fc.lora_{name}.weight": factor for name, factor in factors.items()}
        write_safetensors(other / "adapter_model.safetensors", weights)
        write_file(other / "adapter_config.json", b'{"peft_type": "LORA", "r": 1, "lora_alpha": 1}')
    else:
        write_safetensors(other / "model.safetensors", {"fc.weight": Tensor("float32", (2, 2))})
        write_file(other / "config.json", b"{}")
    (tmp_path / "blobs").mkdir()
    for number, file in enumerate(sorted(other.iterdir())):
        file.symlink_to(file.rename(tmp_path / f"blobs/{number}"))
    before = members_of(tmp_path / "blobs")
    words = ["export", source, path, option, other, "--force"]
    for _ in range(2):
        run(*words, tmp_path / "elsewhere")
    assert "would destroy" in run(*words, tmp_path / target, status=2).stderr
    assert members_of(tmp_path / "blobs") == before


def test_export_into_a_missing_folder(dest):
    assert str(dest) in run("export", SMALL, "index.tsv", dest / "inner", status=2).stderr


def test_a_failed_export_keeps_what_was_there(dest):
    write_file(dest / "old", b"old")
    message = run("export", fixture_source("dcp-missing-distcp"), "tensors", dest, "--force", status=2).stderr
    assert "__2_0.distcp" in message
    assert members_of(dest) == {"old": b"old"} and os.listdir(dest.parent) == ["dest"]


@pytest.mark.parametrize("path", ["tensors/decoder.weight", "safetensors"])
def test_an_export_past_the_file_size_limit_leaves_nothing(path, source, dest):
    message = run("export", source, path, dest, wrapper=["prlimit", "--fsize=1000000"], status=2).stderr
    assert str(dest) in message and os.listdir(dest.parent) == []


@pytest.mark.parametrize("path", ["tensors/decoder.weight", "safetensors"])
def test_an_export_to_a_full_disk_leaves_nothing(path, source, dest):
    script = 'mount -t tmpfs -o size=1m none "$0" || exit; "$@"; status=$?; ls -A "$0"; exit $status'
    on_a_small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, dest.parent]
    if subprocess.run([*on_a_small_disk, "true"], capture_output=True).returncode:
        pytest.skip("no tmpfs can be mounted in a namespace here")
    result = run("export", source, path, dest, wrapper=on_a_small_disk, status=2)
    assert "No space" in result.stderr and result.stdout == b""


def wait_for_output(process):
    """Until the process has written something, by the kernel's count."""
    while process.poll() is None:
        with open(f"/proc/{process.pid}/io") as counters:
            if "wchar: 0\n" not in counters.read():
                return
        time.sleep(0.001)


@pytest.mark.parametrize("path", ["tensors/w", "safetensors"])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL], ids=lambda n: n.name)
def test_an_interrupted_export_leaves_no_dest(number, path, dest, tmp_path):
    source = write_torch(tmp_path / "a.pt", {"w": Tensor("int8", (1 << 16, 1 << 16), b"x" * (1 << 16), (0, 1))})

    def handle_by_default():
        for inherited in signal.SIGINT, signal.SIGHUP:
            signal.signal(inherited, signal.SIG_DFL)

    with environment() as env:
        with subprocess.Popen([BINARY, "export", source, path, dest], env=env, preexec_fn=handle_by_default) as process:
            wait_for_output(process)
            process.send_signal(number)
    assert process.returncode != 0 and not dest.exists()
    assert number == signal.SIGKILL or os.listdir(dest.parent) == []


def test_cat_shows_text_on_a_terminal():
    assert on_terminal("cat", SMALL, "index.tsv") == cat(SMALL, "index.tsv").decode()
