"""The ways in which a zip can say what it holds, as tools that do not run here write them."""

import io
import stat
import struct
import warnings
import zipfile

import pytest
from support import Tensor, bytes_of, cat, cat_json, refusal, run, safetensors_content, tensors_of, write_file

STATE = {"w": Tensor.random("float32", (40, 30))}
WEIGHTS = bytes_of(safetensors_content(STATE))
DOS, UNIX = 0, 3
LONG_LINK = pytest.param("n/" * 2049, id="past the limit")


def zip_bytes(members, host=UNIX, method=zipfile.ZIP_STORED):
    """`members` is pairs of a name and its bytes, or for a symbolic link its target, as a string."""
    stream = io.BytesIO()
    with warnings.catch_warnings(), zipfile.ZipFile(stream, "w") as archive:
        warnings.simplefilter("ignore")  # A repeated name draws one.
        for name, content in members:
            info = zipfile.ZipInfo(name)
            info.create_system = host
            if isinstance(content, str):
                info.external_attr = (stat.S_IFLNK | 0o777) << 16
            archive.writestr(info, content, method)
    return stream.getvalue()


@pytest.fixture
def pack(tmp_path):
    return lambda *arguments, **keywords: write_file(tmp_path / "model.zip", zip_bytes(*arguments, **keywords))


def test_powershell_separates_folders_with_backslashes(pack):
    source = pack([("m\\empty\\", b""), ("m\\model.safetensors", WEIGHTS), ("m\\a\\b", b"1")], host=DOS)
    assert tensors_of(source) == STATE
    assert cat(source, "files/a/b") == b"1"


def test_backslashes_do_not_climb_out(pack):
    assert "outside" in refusal(pack([("model.safetensors", WEIGHTS), ("..\\planted", b"1")], host=DOS))


def test_a_backslash_from_unix_is_part_of_a_name(pack):
    source = pack([("model.safetensors", WEIGHTS), ("a", b"1"), ("a\\b", b"2")])
    assert cat(source, "files/a") == b"1"


def test_finder_adds_a_folder_of_resource_forks(pack):
    fork = b"\0\5\x16\7\0\2\0\0Mac OS X        ".ljust(176, b"\0")
    forks = [(name, fork) for name in ("__MACOSX/._m", "__MACOSX/m/._model.safetensors", "m/.DS_Store")]
    source = pack([("m/", b""), ("m/model.safetensors", WEIGHTS), *forks], method=zipfile.ZIP_DEFLATED)
    assert tensors_of(source) == STATE
    assert cat(source, "files/model.safetensors") == WEIGHTS
    assert cat_json(source, "metadata.json")["warnings"] == []


def test_the_top_may_be_listed_as_a_slash(pack):
    assert tensors_of(pack([("/", b""), ("model.safetensors", WEIGHTS)])) == STATE
    assert "outside" in refusal(pack([("/", b""), ("/model.safetensors", WEIGHTS)]))


@pytest.mark.parametrize("first", [b"replaced", "other"], ids=["file", "link"])
def test_the_last_entry_of_a_name_counts(first, pack):
    source = pack([("other", b"1"), ("model.safetensors", first), ("./model.safetensors", WEIGHTS)])
    assert tensors_of(source) == STATE


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_links_lead_where_they_would_on_disk(method, pack):
    members = [("model.safetensors", "second"), ("second", "short/../blob"), ("short", "a/b"), ("a/b/", b"")]
    assert tensors_of(pack([*members, ("a/blob", WEIGHTS), ("blob", b"decoy")], method=method)) == STATE


@pytest.mark.parametrize("target", ["missing", "link", "../a", "/a", "a/b", ".", "", "a\0b", "n" * 300, LONG_LINK])
def test_a_link_that_leads_to_no_file_spoils_only_itself(target, pack):
    source = pack([("model.safetensors", WEIGHTS), ("a", b"1"), ("link", target)])
    assert tensors_of(source) == STATE
    assert run("cat", source, "files/link", status=2).stdout == b""


def test_a_damaged_link_is_not_followed(tmp_path):
    data = zip_bytes([("model.safetensors", WEIGHTS), ("right", b"1"), ("wrong", b"2"), ("link", "./right")])
    source = write_file(tmp_path / "model.zip", data.replace(b"./right", b"./wrong"))
    assert "checksum" in run("cat", source, "files/link", status=2).stderr


def test_links_to_folders_cannot_multiply_without_end(pack):
    links = [(f"{level}/{name * 200}", f"../{level + 1}") for level in range(60) for name in "ab"]
    assert "links to folders" in refusal(pack([("model.safetensors", WEIGHTS), *links]))


@pytest.mark.parametrize("start", [b"", b"#!/bin/sh\n"])
def test_the_last_of_two_zips_is_not_taken_for_both(start, tmp_path):
    data = zip_bytes([("model.safetensors", WEIGHTS)])
    assert "end to end" in refusal(write_file(tmp_path / "model.zip", start + data + data))


def test_offsets_that_wrapped_at_4_gib_are_named(tmp_path):
    data = zip_bytes([("model.safetensors", WEIGHTS)])
    directory = data.rindex(b"PK\1\2")
    assert "4 GiB" in refusal(write_file(tmp_path / "model.zip", [data[:directory], 1 << 32, data[directory:]]))


def test_an_empty_zip_holds_nothing(pack):
    assert "holds nothing" in refusal(pack([]))


class Pipe(io.BytesIO):
    """zipfile cannot go back in this, so it puts a descriptor after each entry."""

    def __init__(self, drops_signatures):
        super().__init__()
        self.drops_signatures = drops_signatures

    def seek(self, *_):
        raise OSError

    def write(self, data):
        return super().write(bytes(data).removeprefix(b"PK\7\x08") if self.drops_signatures else data)


def streamed(drops_signatures, method=zipfile.ZIP_STORED, is_wide=False):
    stream = Pipe(drops_signatures)
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, content in ("model.safetensors", WEIGHTS), ("notes", b"Some notes."):
            with archive.open(name, "w", force_zip64=is_wide) as entry:
                entry.write(content)
    return stream.getvalue()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("is_wide", [False, True])
def test_a_descriptor_needs_no_signature(method, is_wide, tmp_path):
    source = write_file(tmp_path / "model.zip", streamed(True, method, is_wide))
    assert b"PK\7\x08" not in source.read_bytes() and zipfile.ZipFile(source).testzip() is None
    assert tensors_of(source) == STATE
    assert cat(source, "files/notes") == b"Some notes."
    run("verify", source)


def test_data_that_is_shifted_over_a_signature_is_not_read(tmp_path):
    data = bytearray(streamed(False))
    struct.pack_into("<H", data, data.rindex(b"PK\3\4") + 28, 4)  # This is the length of the extra fields.
    assert run("cat", write_file(tmp_path / "model.zip", bytes(data)), "files/notes", status=2).stdout == b""
