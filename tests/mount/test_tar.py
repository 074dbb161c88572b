"""The ways in which a tar can say what it holds."""

import subprocess
import tarfile

import pytest
from support import (
    Link,
    Tensor,
    bytes_of,
    cat,
    gzip_file,
    members_of,
    refusal,
    run,
    safetensors_content,
    tar_content,
    tensors_of,
    torch_content,
    write_file,
    write_safetensors,
    write_tar,
)

STATE, OTHER = {"w": Tensor.random("float32", (40, 30))}, {"w": Tensor.random("float32", (40, 30), seed=1)}
WEIGHTS, DECOY = torch_content(STATE), torch_content(OTHER)
APPLE_DOUBLE = b"\0\5\x16\7\0\2\0\0Mac OS X        ".ljust(176, b"\0")


@pytest.fixture(params=["plain", "gzip"])
def pack(request, tmp_path):
    """Writes tar content as model.nemo."""

    def write(content):
        archive = write_file(tmp_path / "model.nemo", content)
        return gzip_file(archive) if request.param == "gzip" else archive

    return write


@pytest.mark.parametrize("first, last", [("", ""), ("./", ""), ("", "././"), ("top/./", "./top//")])
def test_the_last_member_of_a_name_counts(first, last, pack):
    source = pack(tar_content([(first + "model_weights.ckpt", DECOY), (last + "model_weights.ckpt", WEIGHTS)]))
    assert tensors_of(source) == STATE
    assert cat(source, "files/model_weights.ckpt") == bytes_of(WEIGHTS)


def test_a_replaced_member_is_listed_once(mount, tmp_path):
    source = write_tar(tmp_path / "a.tar", [("a", b"1"), ("model_weights.ckpt", WEIGHTS), ("./a", b"2")])
    assert mount(source).list("files") == ["a", "model_weights.ckpt"]


def test_a_hard_link_is_the_member_that_it_named_then(pack):
    members = [("./blob", WEIGHTS), ("./model_weights.ckpt", Link("./blob")), ("./blob", b"replaced later")]
    assert tensors_of(pack(tar_content(members))) == STATE


def test_a_file_packed_twice_is_a_hard_link_to_itself(pack):
    members = [("model_weights.ckpt", WEIGHTS), ("model_weights.ckpt", Link("model_weights.ckpt"))]
    assert tensors_of(pack(tar_content(members))) == STATE


def test_a_symbolic_link_is_not_an_empty_file(pack):
    source = pack(tar_content({"model_weights.ckpt": WEIGHTS, "a": b"text", "link": Link("a", tarfile.SYMTYPE)}))
    assert tensors_of(source) == STATE
    result = run("cat", source, "files/link", status=None)
    assert (result.returncode, result.stdout) in [(0, b"text"), (2, b"")]


def test_files_that_only_look_like_the_weights(pack):
    members = {
        "._model_weights.ckpt": APPLE_DOUBLE,
        "timestamps_asr_model_weights.ckpt": DECOY,
        "0123456789abcdef0123456789abcdef_model_weights.ckpt": DECOY,
        "metadata.json": b'{"author": "nobody"}',
        "model_weights.ckpt": WEIGHTS,
    }
    source = pack(tar_content(members))
    assert tensors_of(source) == STATE
    assert cat(source, "files/._model_weights.ckpt") == APPLE_DOUBLE


def test_a_folder_packed_on_macos(pack):
    members = {"._top": APPLE_DOUBLE, "top/._a.safetensors": APPLE_DOUBLE}
    source = pack(tar_content({**members, "top/model.safetensors": safetensors_content(STATE)}))
    assert tensors_of(source) == STATE


@pytest.mark.parametrize("top", [".nemo_tmp/", "./.hidden/", "with space é/"])
def test_one_enclosing_folder_is_the_root(top, pack):
    source = pack(tar_content({top + "model_weights.ckpt": WEIGHTS, top + "model_config.yaml": b"a: 1"}))
    assert tensors_of(source) == STATE
    assert cat(source, "files/model_config.yaml") == b"a: 1"


def test_a_lone_rank_folder_is_a_layout_and_no_wrapping(pack):
    assert tensors_of(pack(tar_content({"mp_rank_00/model_weights.ckpt": WEIGHTS}))) == {"mp_rank_00.w": STATE["w"]}


@pytest.mark.parametrize("tar_format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
@pytest.mark.parametrize("locale", ["C", "C.UTF-8"])
def test_long_and_foreign_names(tar_format, locale, pack):
    names = {f"{'d' * 120}/é权{i}": b"%d" % i for i in range(2)}
    source = pack(tar_content({"model_weights.ckpt": WEIGHTS, **names}, tar_format))
    assert run("cat", source, *(f"files/{name}" for name in names), env={"LC_ALL": locale}).stdout == b"01"


def test_a_global_pax_header(pack):
    header = tarfile.TarInfo.create_pax_global_header({"comment": "made by git archive"})
    assert tensors_of(pack([header, tar_content({"model_weights.ckpt": WEIGHTS})])) == STATE


@pytest.mark.parametrize(
    "flags", [["--format=gnu"], *(["--format=pax", f"--sparse-version={v}"] for v in ("0.0", "0.1", "1.0"))], ids=str
)
def test_sparse_members(flags, pack, tmp_path):
    island = Tensor.random("uint8", (5000,)).data
    data = [[island, 100_000] for _ in range(30)]  # more runs than a GNU header holds, and a hole at the end
    folder = write_safetensors(tmp_path / "in/model.safetensors", {"w": Tensor("uint8", (30, 105_000), data)}).parent
    write_file(folder / "hole", 70_000)
    packed = subprocess.check_output(["tar", "-cS", "--hole-detection=raw", *flags, "-C", folder, "."])
    assert len(packed) < 1_000_000
    source = pack(packed)
    assert tensors_of(source) == {"w": Tensor("uint8", (30, 105_000), bytes_of(data))}
    assert cat(source, "tensors/w@29,4998:5002") == island[-2:] + b"\0\0"
    assert cat(source, "files/hole") == bytes(70_000)


def test_a_sparse_map_may_not_reach_into_the_next_member(pack):
    info = tarfile.TarInfo("sparse")
    info.size = 512
    info.pax_headers = {"GNU.sparse.size": "2048", "GNU.sparse.numblocks": "1", "GNU.sparse.map": "0,1024"}
    source = pack([info.tobuf(tarfile.PAX_FORMAT), b"x" * 512, tar_content({"model_weights.ckpt": WEIGHTS})])
    result = run("cat", source, "files/sparse", status=2)
    assert result.stdout == b"" and "model.nemo" in result.stderr


def test_a_tar_without_end_blocks_may_have_lost_members(pack):
    assert "model.nemo" in refusal(pack(tar_content({"mp_rank_00/model_weights.ckpt": WEIGHTS})[:-1]))


def test_a_cut_member_is_named(tmp_path):
    data = bytes_of(tar_content({"model_weights.ckpt": WEIGHTS, "tokenizer.model": b"x" * 5000}))
    message = refusal(write_file(tmp_path / "model.nemo", data[:-3000]))
    assert "model.nemo" in message and "tokenizer.model" in message


def test_padding_after_the_end_blocks(pack):
    assert tensors_of(pack([tar_content({"model_weights.ckpt": WEIGHTS}), bytes(10240)])) == STATE


def test_an_archive_without_weights(pack):
    assert "model.nemo" in refusal(pack(tar_content({"model_config.yaml": b"a: 1"})))


def test_empty_folders_are_kept(mount, tmp_path):
    (write_file(tmp_path / "in/model_weights.ckpt", WEIGHTS).parent / "empty").mkdir()
    subprocess.run(["tar", "-cf", tmp_path / "a.tar", "-C", tmp_path, "in"], check=True)
    for tree in mount(tmp_path / "a.tar"), mount(tmp_path / "in"):
        assert tree.list("files/empty") == [] and members_of(tree / "files") == members_of(tmp_path / "in")
