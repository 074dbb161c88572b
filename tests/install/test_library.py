"""libckptfs, as it is installed."""

import ctypes
import errno
import hashlib
import os
import random
import re
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p

import numpy as np
import pytest
from support import Tensor, fixture_source, shard, write_dcp, write_torch
from support.manual import examples

from .common import CASE, CHECKOUT, SOURCE, output_of

VALUES = (np.arange(4 * 60 * 50) % 1999).astype("float16").reshape(4, 60, 50)
SIGNATURES = {
    "open": (c_void_p, c_char_p, POINTER(c_char_p)),
    "close": (None, c_void_p),
    "check": (c_int, c_void_p),
    "warning_count": (c_int64, c_void_p),
    "warning": (c_char_p, c_void_p, c_int64, POINTER(c_char_p)),
    "count": (c_int64, c_void_p),
    "key": (c_void_p, c_void_p, c_int64, POINTER(c_size_t)),
    "find": (c_int64, c_void_p, c_char_p),
    "object_count": (c_int64, c_void_p),
    "object_key": (c_void_p, c_void_p, c_int64, POINTER(c_size_t)),
    "view_open": (c_void_p, c_void_p, c_int64, c_char_p, c_char_p),
    "view_close": (None, c_void_p),
    "view_dtype": (c_char_p, c_void_p),
    "view_shape": (POINTER(c_uint64), c_void_p, POINTER(c_int)),
    "view_nbytes": (c_uint64, c_void_p),
    "view_read": (c_int, c_void_p, c_void_p, c_size_t, c_uint64),
    "error": (c_char_p,),
    "ref": (c_void_p, c_void_p),
    "fingerprint": (c_uint64, c_void_p),
    "read_many": (c_int, POINTER(c_uint64), c_size_t),
    "list": (POINTER(c_char_p), c_void_p, c_char_p),
    "list_free": (None, c_void_p),
    "file_open": (c_void_p, c_void_p, c_char_p),
    "file_close": (None, c_void_p),
    "file_size": (c_uint64, c_void_p),
    "file_read": (c_int, c_void_p, c_void_p, c_size_t, c_uint64),
    "task_new": (c_void_p,),
    "task_free": (None, c_void_p),
    "task_attach": (None, c_void_p),
    "task_cancel": (None, c_void_p),
    "task_progress": (None, c_void_p, POINTER(c_uint64), POINTER(c_uint64)),
}


class Library:
    """The calls without their prefix. A failure is an OSError."""

    def __init__(self, path):
        library = ctypes.CDLL(path, use_errno=True)
        for name, (result, *arguments) in SIGNATURES.items():
            call = getattr(library, f"ckptfs_{name}")
            call.restype, call.argtypes = result, arguments
            if result:
                call.errcheck = self.raise_failure
            setattr(self, name, call)

    def raise_failure(self, result, *_):
        if result in (None, -1):
            raise OSError(ctypes.get_errno(), self.error().decode())
        return result

    def load(self, path, *options):
        return self.open(bytes(path), (c_char_p * (len(options) + 1))(*options))

    def keys(self, checkpoint):
        size = c_size_t()
        numbers = range(self.count(checkpoint))
        return [ctypes.string_at(self.key(checkpoint, number, byref(size)), size.value) for number in numbers]

    def shape(self, view):
        ndim = c_int()
        return self.view_shape(view, byref(ndim))[: ndim.value]

    def read(self, view, length, offset=0):
        out = ctypes.create_string_buffer(length)
        self.view_read(view, out, length, offset)
        return out.raw


@pytest.fixture(scope="module")
def library_file(prefix):
    return next(prefix.rglob("libckptfs.so"))


@pytest.fixture(scope="module")
def lib(library_file):
    return Library(library_file)


@pytest.fixture
def sharded(tmp_path):
    return write_dcp(tmp_path / "ckpt", {"w": shard(Tensor.of(VALUES), 2, 3, 2), "step": Tensor("int64", ())})


def failure_of(call, *arguments):
    with pytest.raises(OSError) as raised:
        call(*arguments)
    return raised.value


def test_only_the_header_is_exported_and_fuse_is_not_needed(library_file):
    declared = set(re.findall(r"(ckptfs_\w+)\(", (CHECKOUT / "include/ckptfs/ckptfs.h").read_text()))
    symbols = output_of("nm", "--dynamic", "--defined-only", "--format=just-symbols", library_file).split()
    assert {symbol.split("@")[0] for symbol in symbols} - {"CKPTFS_1"} == declared
    assert declared == {f"ckptfs_{name}" for name in SIGNATURES}
    assert re.search(r"SONAME +libckptfs\.so\.1\n", output_of("objdump", "-p", library_file))
    assert "libfuse" not in output_of("ldd", library_file)


@pytest.mark.parametrize("compiler", ["cc -std=c99", "c++ -x c++"])
def test_the_example_in_the_docs(compiler, library_file, sharded, tmp_path):
    (code,) = examples("docs/library.md", "c")
    (tmp_path / "sum.c").write_text(code)
    env = {**os.environ, "PKG_CONFIG_PATH": f"{library_file.parent}/pkgconfig", "LD_LIBRARY_PATH": library_file.parent}
    command = f"{compiler} -Wall -Wextra -Wpedantic -Werror sum.c -o sum $(pkg-config --cflags --libs ckptfs)"
    output_of("sh", "-c", command, cwd=tmp_path, env=env)
    program = tmp_path / "sum"
    assert output_of(program, sharded, "w", env=env) == f"4 60 50 sum {VALUES.sum(dtype=float):g}\n"
    assert output_of(program, sharded, "w", "3,:2@T", env=env) == f"50 2 sum {VALUES[3, :2].sum(dtype=float):g}\n"
    assert "absent" in output_of(program, sharded, "absent", status=2, env=env)
    assert "floating" in output_of(program, sharded, "step", status=2, env=env)


def test_every_tensor_of_a_checkpoint(lib):
    descriptors = len(os.listdir("/proc/self/fd"))
    checkpoint, found = lib.load(SOURCE, b"prefix=model."), {}
    assert lib.check(checkpoint) == 0
    for key in lib.keys(checkpoint):
        view = lib.view_open(checkpoint, lib.find(checkpoint, key), None, None)
        digest = hashlib.sha256(lib.read(view, lib.view_nbytes(view))).hexdigest()
        found[f"model.{key.decode()}"] = dict(dtype=lib.view_dtype(view).decode(), shape=lib.shape(view), sha256=digest)
        lib.view_close(view)
    lib.close(checkpoint)
    assert found == CASE.expected["tensors"] and len(os.listdir("/proc/self/fd")) == descriptors


def test_threads_share_a_view(lib, sharded):
    expected = VALUES[1:, ::2].swapaxes(1, 2).astype("float32").tobytes()
    checkpoint, rng = lib.load(sharded), random.Random(0)
    view = lib.view_open(checkpoint, lib.find(checkpoint, b"w"), b"1:,::2@T", b"float32")
    ranges = [sorted(rng.sample(range(len(expected) + 1), 2)) for _ in range(400)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda ends: lib.read(view, ends[1] - ends[0], ends[0]), ranges))
    assert found == [expected[start:stop] for start, stop in ranges]


def test_keys_are_raw_and_messages_are_not(lib, tmp_path):
    checkpoint = lib.load(write_torch(tmp_path / "keys.pt", {"a/\0b": Tensor("int8", (1,))}))
    assert lib.keys(checkpoint) == [b"a/\0b"]
    assert "%1B" in failure_of(lib.find, checkpoint, b"\x1b[31m").strerror


def test_mistakes(lib, sharded):
    checkpoint = lib.load(sharded, b"include=w")
    view = lib.view_open(checkpoint, 0, None, None)
    invalid = [
        (lib.load, sharded, b"prefix"),
        (lib.load, sharded, b"colour=red"),
        (lib.key, checkpoint, 1, None),
        (lib.view_open, checkpoint, -1, None, None),
        (lib.view_open, checkpoint, 0, b"4", None),
        (lib.view_open, checkpoint, 0, None, b"int8"),
        (lib.read, view, 1, VALUES.nbytes),
        (lib.read, view, 2, 2**64 - 1),
    ]
    assert [failure_of(*attempt).errno for attempt in invalid] == [errno.EINVAL] * len(invalid)
    assert failure_of(lib.find, checkpoint, b"step").errno == errno.ENOENT
    assert failure_of(lib.load, sharded / "absent").errno == errno.ENOENT
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(lib.error).result() == b""
    lib.view_close(None)
    lib.close(None)


def test_damage_costs_only_the_reads_that_need_the_shard(lib, sharded):
    assert failure_of(lib.load, fixture_source("torch-truncated")).errno == errno.EBADMSG
    (sharded / "__11_0.distcp").unlink()
    checkpoint = lib.load(sharded, b"include=w")
    assert "__11_0.distcp" in failure_of(lib.check, checkpoint).strerror
    whole, first = (lib.view_open(checkpoint, 0, index, None) for index in (None, b"0"))
    assert lib.shape(whole) == [4, 60, 50] and "__11_0.distcp" in failure_of(lib.read, whole, 1).strerror
    assert lib.read(first, VALUES[0].nbytes) == VALUES[0].tobytes()


def test_warnings_have_kinds_and_are_safe_to_print(lib, tmp_path):
    for name in "a\x1b[2J", "b":
        write_torch(tmp_path / f"{name}.pt", {"w": Tensor("int8", (1,))})
    checkpoint, kind = lib.load(tmp_path), c_char_p()
    assert lib.warning_count(checkpoint) == 1
    assert b"a%1B[2J" in lib.warning(checkpoint, 0, byref(kind)) and kind.value == b"not_joined"
    with pytest.raises(OSError) as failure:
        lib.warning(checkpoint, 1, None)
    assert failure.value.errno == errno.EINVAL
    lib.close(checkpoint)


def test_a_view_and_a_file_outlive_their_checkpoint(lib, sharded):
    descriptors = len(os.listdir("/proc/self/fd"))
    checkpoint = lib.load(sharded, b"include=w")
    lib.close(lib.ref(checkpoint))
    view, file = lib.view_open(checkpoint, 0, None, None), lib.file_open(checkpoint, b"tensors/w@1")
    lib.close(checkpoint)
    assert lib.read(view, VALUES.nbytes) == VALUES.tobytes()
    lib.view_close(view)
    out = ctypes.create_string_buffer(100)
    lib.file_read(file, out, 100, 7)
    assert (out.raw, lib.file_size(file)) == (VALUES[1].tobytes()[7:107], VALUES[1].nbytes)
    assert failure_of(lib.file_read, file, out, 100, VALUES[1].nbytes - 99).errno == errno.EINVAL
    lib.file_close(file)
    assert len(os.listdir("/proc/self/fd")) == descriptors


def test_a_listing_marks_its_folders(lib, sharded):
    names = lib.list(lib.load(sharded), b"as")
    assert names[:4] == [b"bfloat16/", b"float16/", b"float32/", None]
    lib.list_free(names)


def test_many_reads_of_odd_ranges(lib, tmp_path):
    tensor = Tensor.random("int32", (1500, 2001))
    source = write_dcp(tmp_path / "ckpt", {"w": shard(tensor, 2, 3)})
    view, other = (lib.view_open(lib.load(source), 0, None, None) for _ in range(2))
    ranges = (3, 9_000_001), (5, 0), (7_000_001, 5_000_002), (0, tensor.nbytes)
    outs = [ctypes.create_string_buffer(length) for _, length in ranges]
    fields = [field for out, (at, length) in zip(outs, ranges) for field in (view, ctypes.addressof(out), length, at)]
    reads = (c_uint64 * len(fields))(*fields)
    lib.read_many(reads, len(ranges))
    assert [out.raw == tensor.data[at : at + length] for out, (at, length) in zip(outs, ranges)] == [True] * 4
    reads[4] = other
    assert failure_of(lib.read_many, reads, 2).errno == errno.EINVAL


def test_a_task_tells_progress_and_cancels_only_its_own_calls(lib, sharded):
    checkpoint, task, done, total = lib.load(sharded, b"include=w"), lib.task_new(), c_uint64(), c_uint64()
    view = lib.view_open(checkpoint, 0, None, None)
    lib.task_attach(task)
    try:
        lib.read(view, 1000)
        lib.task_progress(task, done, total)
        lib.task_cancel(task)
        attempts = (lib.read, view, 1000), (lib.load, sharded), (lib.file_open, checkpoint, b"metadata.json")
        assert [failure_of(*attempt).errno for attempt in attempts] == [errno.ECANCELED] * 3
    finally:
        lib.task_attach(None)
        lib.task_free(task)
    assert (done.value, total.value) == (1000, 1000) and lib.read(view, VALUES.nbytes) == VALUES.tobytes()
