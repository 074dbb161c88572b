"""Reads the tree with `ckptfs cat`, so that tests of formats need no FUSE."""

from .binary import run, strict_json
from .tensors import Tensor


def cat(source, path, *options):
    return run("cat", source, path, *options).stdout


def cat_json(source, path, *options):
    return strict_json(cat(source, path, *options))


def tensors_of(source, *options):
    """{key: Tensor} for each listed tensor that is not among the problems."""
    metadata = cat_json(source, "metadata.json", *options)
    damaged = {problem.get("key") for problem in metadata["problems"]}
    listed = {key: entry for key, entry in metadata["tensors"].items() if key not in damaged}
    paths = [f"tensors/{entry['file']}" for entry in listed.values()]
    data = run("cat", source, *paths, *options).stdout if paths else b""
    tensors, at = {}, 0
    for key, entry in listed.items():
        tensors[key] = Tensor(entry["dtype"], entry["shape"], data[at : at + entry["nbytes"]])
        at += entry["nbytes"]
    assert at == len(data)
    return tensors


def refusal(source, *options):
    """The message with which a source is turned down."""
    result = run("ls", source, *options, status=2)
    assert result.stdout == b""
    return result.stderr


def why_unreadable(source, name, *options):
    """The message with which one tensor is turned down, before any of its bytes."""
    result = run("cat", source, f"tensors/{name}", *options, status=2)
    assert result.stdout == b""
    return result.stderr
