"""Shared by the Python tests: running ckptfs, the fixtures, and writers of checkpoints. Standard library only."""

# ruff: noqa: F401
from .binary import BINARY, environment, run, run_json, sanitizer_reports, strict_json
from .cases import Case, cases, fixture_source
from .content import bytes_of, size_of, write_file
from .dcp import Chunk, Sharded, shard, write_dcp
from .mounting import Mount, mounted, unmount, why_no_fuse
from .pickles import Call, dumps, instance, named
from .safetensors import read_safetensors, safetensors_content, write_safetensors
from .tar import Link, gzip_file, members_of, tar_content, write_tar
from .tensors import DTYPES, Tensor
from .terminal import on_terminal
from .torch_zip import torch_content, torch_members, write_torch, zip_content
from .tree import cat, cat_json, refusal, tensors_of, why_unreadable
from .zarr import write_zarr
