"""What a checkpoint costs on slow storage, in counts of backing requests and bytes."""

import concurrent.futures
import ctypes
import os

import numpy as np
import pytest
from support import Chunk, Sharded, Tensor, gzip_file, mounted, run, shard, write_dcp, write_zarr

from . import layouts
from .harness import GIB, KIB, LONG, MIB, PATIENCE, SANITIZED, heap_of, opened, read_direct, wait_until

pytestmark = pytest.mark.mount


def holes(rows):
    """Eight tensors with rows of 1 MiB, which take no room on disk."""
    return {f"w{i}": Tensor("uint8", (rows, MIB)) for i in range(8)}


def cost_of_mounting(source, spy):
    with mounted(source, env=spy.env) as mount:
        for key, entry in mount.json("metadata.json")["tensors"].items():
            assert (
                (mount / "tensors" / key).stat().st_size == mount.json(f"meta/{key}.json")["nbytes"] == entry["nbytes"]
            )
        assert len(mount.list("tensors")) == 8
    return spy.take()


@pytest.mark.parametrize("layout", [layouts.plain, layouts.pickled, layouts.gathered, layouts.tarred])
def test_mounting_a_terabyte_reads_only_indexes(layout, tmp_path, spy):
    small = cost_of_mounting(layout(tmp_path / "small", holes(16)), spy)
    large = cost_of_mounting(layout(tmp_path / "large", holes(128 * KIB)), spy)
    assert 0 < large.requests <= small.requests
    assert large.nbytes <= small.nbytes + 4 * KIB <= MIB
    assert not [file for file in large.files if file.endswith(".distcp")]


def test_mounting_zarr_reads_no_chunk(tmp_path, spy):
    source = layouts.zarr(tmp_path, {f"w{i}": Tensor.random("uint8", (4, 4)) for i in range(8)})
    assert {os.path.basename(file) for file in cost_of_mounting(source, spy).files} == {"metadata.json", ".zarray"}


def test_end_of_a_terabyte(tmp_path, mount, spy):
    tail = Tensor.random("uint8", (1, MIB))
    chunks = [Chunk((0, 0), Tensor("uint8", (MIB, MIB), [1024 * GIB - MIB, tail.data]))]
    root = mount(write_dcp(tmp_path, {"w": Sharded("uint8", (MIB, MIB), chunks)}), env=spy.env)
    assert read_direct(root / "tensors/w", MIB, 1024 * GIB - MIB) == root.read("tensors/w@-1") == tail.data
    assert spy.take().nbytes <= 3 * MIB


def test_gzip_with_a_saved_index_is_read_in_part(tmp_path, mount, spy):
    tensors = layouts.tensors_of(layouts.random_arrays("abcdefghijkl", (1024, 1024)))
    source = gzip_file(layouts.tarred(tmp_path, tensors), level=0)
    run("ls", source)
    assert read_direct(mount(source, env=spy.env) / "tensors/g", 4096) == tensors["g"].data[:4096]
    assert 0 < spy.take().nbytes < source.stat().st_size / 2


STACK = np.random.default_rng(0).integers(0, 256, (8, 32, 64 * KIB), np.uint8)
SLICES = {  # index: (the same for NumPy, the ranks that hold it); rank 2L + H holds half H of each row of layer L
    "3": (np.s_[3], {6, 7}),
    "3,10:12": (np.s_[3, 10:12], {6, 7}),
    "1::4,:,-32768:": (np.s_[1::4, :, -32768:], {3, 11}),
    ":,5": (np.s_[:, 5], set(range(16))),
    "2,::8": (np.s_[2, ::8], {4, 5}),
}


@pytest.mark.parametrize("index", SLICES)
def test_slice_reads_only_what_it_needs(index, tmp_path, mount, spy):
    part, ranks = SLICES[index]
    root = mount(write_dcp(tmp_path, {"w": shard(Tensor.of(STACK), 8, 1, 2)}), env=spy.env)
    spy.take()
    assert root.read(f"tensors/w@{index}") == STACK[part].tobytes()
    opens, reads = {file for file, _ in spy.started("open")}, spy.take()
    assert opens <= reads.files == {f"__{rank}_0.distcp" for rank in ranks}
    assert reads.nbytes <= STACK[part].nbytes * 1.25 + len(ranks) * 16 * KIB  # the second term is chunk headers


def test_column_of_long_rows_skips_the_rest(tmp_path, mount, spy):
    root = mount(layouts.plain(tmp_path, {"w": Tensor("uint8", (64, MIB))}), env=spy.env)
    spy.take()
    assert root.read("tensors/w@:,100:228") == bytes(64 * 128)
    assert 0 < spy.take().nbytes <= 64 * 4 * KIB


def cost_of_one_read(root, spy, data, length, offset):
    with opened(root / "tensors/w", os.O_DIRECT) as fd:
        spy.take()
        assert os.pread(fd, length, offset) == data[offset : offset + length]
    return spy.take()


def test_read_costs_the_same_among_many_pieces(tmp_path, mount, spy):
    costs = []
    for pieces in 10, 100_000 if LONG else 3000:
        tensor = Tensor.random("uint8", (pieces, 256))
        root = mount(write_dcp(tmp_path / str(pieces), {"w": shard(tensor, pieces, ranks=4)}), env=spy.env)
        costs.append(cost_of_one_read(root, spy, tensor.data, 512, pieces // 2 * 256 + 100)[:2])
    assert costs[0] == costs[1] and 1 <= costs[0][0] <= 3


def test_gather_makes_one_request_per_shard(tmp_path, mount, spy):
    tensor = Tensor.random("uint8", (1024, 8 * 128))
    root = mount(write_dcp(tmp_path, {"w": shard(tensor, 1, 8)}), env=spy.env)
    reads = cost_of_one_read(root, spy, tensor.data, 256 * KIB, 64 * KIB)
    assert (reads.requests, reads.nbytes) == (8, 256 * KIB)


def test_chunk_headers_are_fetched_in_parallel(tmp_path, mount, spy):
    """No read returns until eight have begun."""
    tensor = Tensor.random("uint8", (16, 64))
    root = mount(write_dcp(tmp_path, {"w": shard(tensor, 16)}), env=spy.env)
    spy.take()
    with concurrent.futures.ThreadPoolExecutor() as pool, spy.holding("read", [f"__{i}_0.distcp" for i in range(16)]):
        data = pool.submit(root.read, "tensors/w")
        wait_until(lambda: len(spy.started("read")) >= 8, "eight reads at once")
    assert data.result() == tensor.data


@pytest.mark.parametrize("waiting", [1, 24])
@pytest.mark.parametrize("stage", ["open", "header", "data", "direct data"])
def test_slow_shard_does_not_stall_another(stage, waiting, tmp_path, mount, spy):
    """Row i of `w` is all in rank 0's file, but for the last, which is in rank 1's like `other`."""
    rows = [Tensor.random("uint8", (1, 64 * KIB), seed) for seed in range(waiting + 1)]
    chunks = [Chunk((i, 0), row, f"__{int(i == waiting)}_0.distcp") for i, row in enumerate(rows)]
    other = Sharded("uint8", rows[0].shape, [Chunk((0, 0), rows[0], "__1_0.distcp")])
    source = write_dcp(tmp_path, {"w": Sharded("uint8", (len(rows), 64 * KIB), chunks), "other": other})
    root = mount(source, *["direct_io"] * (stage == "direct data"), env=spy.env)
    if stage.endswith("data"):
        for i in range(waiting):
            os.close(os.open(root / f"tensors/w@{i}", os.O_RDONLY))
    spy.take()
    call = "open" if stage == "open" else "read"
    with concurrent.futures.ThreadPoolExecutor(waiting + 1) as pool, spy.holding(call, ["__0_0.distcp"]):
        slow = [pool.submit(root.read, f"tensors/w@{i}") for i in range(waiting)]
        held = 1 if stage == "open" else waiting  # readers may share one open
        wait_until(lambda: len(spy.started(call)) >= held, "every reader to reach the slow shard")
        assert pool.submit(root.read, "tensors/other").result(PATIENCE) == rows[0].data
        assert pool.submit(root.read, "tensors/w@-1").result(PATIENCE) == rows[-1].data
        assert not any(reader.done() for reader in slow)
    assert [reader.result() for reader in slow] == [row.data for row in rows[:-1]]


def one_file_per_row(kind, folder, tensor):
    if kind == "dcp":
        return write_dcp(folder, {"w": shard(tensor, tensor.shape[0])})
    return layouts.mark_megatron(write_zarr(folder / "w", tensor, (1, *tensor.shape[1:])).parent, "zarr")


@pytest.mark.parametrize("kind", ["dcp", "zarr"])
def test_ten_thousand_files_with_256_descriptors(kind, tmp_path, mount):
    tensor, limit = Tensor.random("uint8", (10_000, 256)), ["prlimit", "--nofile=256:256"]
    source = one_file_per_row(kind, tmp_path, tensor)
    root, part = mount(source, wrapper=limit), tensor.nbytes // 64
    with concurrent.futures.ThreadPoolExecutor(64) as pool:
        parts = pool.map(lambda i: read_direct(root / "tensors/w", part, i * part), range(64))
    assert b"".join(parts) == tensor.data
    run("verify", source, wrapper=limit)


def drop_unused_names(root):
    """A remount makes the kernel forget this mount's names, and leaves other caches alone."""
    read_only, no_suid, no_devices, remount = 1, 2, 4, 32
    flags = ctypes.c_ulong(read_only | no_suid | no_devices | remount)
    if ctypes.CDLL(None).mount(None, bytes(root.path), None, flags, None) != 0:
        pytest.skip("only root can remount")


def test_forgotten_slices_are_freed(tmp_path, mount):
    tensor, rounds, batch = Tensor.random("uint8", (1000, 1000)), 8, 2000
    root = mount(layouts.plain(tmp_path, {"w": tensor}))
    heaps = [heap_of(root.pid)]
    with opened(root / "tensors/w@7", os.O_DIRECT) as kept, opened(root / "tensors") as folder:
        for first in range(0, rounds * batch, batch):
            for element in range(first, first + batch):
                assert os.stat("w@{},{}".format(*divmod(element, 1000)), dir_fd=folder).st_size == 1
            heaps.append(heap_of(root.pid))
            drop_unused_names(root)
        assert os.pread(kept, 1000, 0) == tensor.data[7000:8000]
    assert root.read("tensors/w@0,5") == tensor.data[5:6]
    assert SANITIZED or heaps[-1] - heaps[0] <= (heaps[1] - heaps[0]) * rounds / 2
