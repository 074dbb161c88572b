"""The work at which a peer is expected to win: there is no start-up to save, and FUSE's round trips show."""

import mmap
import time
from functools import partial

from lines import speed
from measure import Sample, alternate, check, mount_and_read, python_read, random_reads
from support import mounted
from targets import KEY, backing_read, matrix, matrix_read, model


def imported():
    source, answers = model("model.pt")
    theirs = partial(python_read, "mmap", source, KEY, answers[KEY], start_up=False)
    ours, theirs = alternate(partial(mount_and_read, source, KEY, answers[KEY]), theirs, rounds=3)
    yield speed("mount + one 23 MB tensor, .pt", ours, "`torch.load(mmap=True)`, after import", theirs)


def raw():
    tar, answers = matrix()
    answer = answers["plain"]
    offset, nbytes = answer["offset"], answer["nbytes"]
    expected = tar.read_bytes()[offset : offset + nbytes]

    def touch_pages(path, start):
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as pages:
            began = time.monotonic()
            touched = pages[start : start + nbytes : mmap.PAGESIZE]
            seconds = time.monotonic() - began
        check("bytes touched", touched, expected[:: mmap.PAGESIZE])
        return Sample(seconds, nbytes)

    def through_mount(work):
        with mounted(tar) as mount:
            return work(mount / "tensors/weight", 0)

    ours, file = alternate(matrix_read(), backing_read(tar, answer), rounds=5)
    yield speed("first read, by dd", ours, "the backing file", file)
    for how, work in (("mmap", touch_pages), ("4 KiB at random", partial(random_reads, expected))):
        ours, file = alternate(partial(through_mount, work), partial(work, tar, offset), rounds=5)
        yield speed(f"first read, by {how}", ours, "the backing file", file)


ROWS = imported, raw
