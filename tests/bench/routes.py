"""The Python routes that ckptfs is compared with: `routes.py NAME ARGUMENT...`, in the torch environment.

Prints when the timed part began and ended, on the clock that all processes share, and an answer to be checked.
"""

import contextlib
import hashlib
import json
import subprocess
import sys
import tarfile
import time

import torch

MEMBER = "./model_weights.ckpt"
clock = {}


@contextlib.contextmanager
def timed():
    clock["began"] = time.monotonic()
    yield
    clock["ended"] = time.monotonic()


def raw(tensor):
    return tensor.view(-1).view(torch.uint8).numpy()


def sha256(data):
    return hashlib.sha256(data).hexdigest()


def piped(load):
    """Times `load` and the writing of its bytes into a pipe."""
    with timed():
        data = load()
        with subprocess.Popen("cat", stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as sink:
            sink.stdin.write(data)
    return sha256(data)


def mmap(path, key, scratch):
    return piped(lambda: raw(torch.load(path, mmap=True)[key]))


def untar(path, key, scratch):
    def load():
        subprocess.run(["tar", "-xf", path, "-C", scratch], check=True)
        return raw(torch.load(f"{scratch}/{MEMBER}", mmap=True)[key])

    return piped(load)


def load_member(path, key, scratch):
    return piped(lambda: raw(torch.load(tarfile.open(path).extractfile(MEMBER))[key]))


def seek_member(path, key, scratch):
    """Reads no other tensor, by way of a private attribute of torch's meta storages."""

    def load():
        member = tarfile.open(path).extractfile(MEMBER)
        tensor = torch.load(member, map_location="meta")[key]
        member.seek(tensor.untyped_storage()._checkpoint_offset)
        return member.read(tensor.nbytes)

    return piped(load)


def dcp_load(path, key, scratch):
    import torch.distributed.checkpoint as dcp  # the routes that do without it are spared its import

    def load():
        entry = dcp.FileSystemReader(path).read_metadata().state_dict_metadata[key]
        state = {key: torch.empty(entry.size, dtype=entry.properties.dtype)}
        dcp.load(state, checkpoint_id=path, no_dist=True)
        return raw(state[key])

    return piped(load)


def dcp_convert(path, scratch):
    from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

    with timed():
        dcp_to_torch_save(path, f"{scratch}/model.pt")
    return {key: sha256(raw(tensor)) for key, tensor in torch.load(f"{scratch}/model.pt", mmap=True).items()}


def dcp_metadata(path, scratch):
    from torch.distributed.checkpoint import FileSystemReader

    with timed():
        metadata = FileSystemReader(path).read_metadata()
    return len(metadata.storage_data)


def stats(path, scratch):
    def figures(tensor):
        tensor = tensor.float()  # a mean or norm in bfloat16 has three digits
        least, most = torch.aminmax(tensor)
        counts = {"nan_count": tensor.isnan().count_nonzero(), "inf_count": tensor.isinf().count_nonzero()}
        found = {"min": least, "max": most, "mean": tensor.mean(), "norm": tensor.norm(), **counts}
        return {name: value.item() for name, value in found.items()}

    state = torch.load(path)
    with timed():
        return {key: figures(tensor) for key, tensor in state.items()}


if __name__ == "__main__":
    answer = globals()[sys.argv[1]](*sys.argv[2:])
    json.dump({**clock, "answer": answer}, sys.stdout)
