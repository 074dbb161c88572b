"""Writes what torch.save writes."""

import collections
import pickle
import struct
import zlib

from .content import size_of, write_file
from .pickles import dumps, named
from .tensors import DTYPES, Tensor, contiguous_strides

OVERFLOW = 0xFFFFFFFF


def zip_content(members):
    """A zip of {name: content} laid out as torch does: stored, aligned, with sizes only after the data.

    Content that is not plain bytes gets the CRC 0, which means "not recorded".
    """
    parts, directory, at = [], [], 0
    for name, data in members.items():
        name, size, crc = name.encode(), size_of(data), zlib.crc32(data) if isinstance(data, bytes) else 0
        padding = -(at + 34 + len(name)) % 64
        header = struct.pack("<4sHH18xHH", b"PK\3\4", 0, 0x808, len(name), 4 + padding)
        header += name + struct.pack("<2sH", b"FB", padding) + b"Z" * padding
        wide = [value for value in (size, size, at) if value >= OVERFLOW]
        descriptor = struct.pack("<4sIQQ" if wide else "<4sIII", b"PK\7\x08", crc, size, size) if size else b""
        extra = struct.pack(f"<HH{len(wide)}Q", 1, 8 * len(wide), *wide) if wide else b""
        fields = crc, min(size, OVERFLOW), min(size, OVERFLOW), len(name), len(extra), min(at, OVERFLOW)
        directory.append(struct.pack("<4s4xH6xIIIHH10xI", b"PK\1\2", 0x808, *fields) + name + extra)
        parts += [header, data, descriptor]
        at += len(header) + size + len(descriptor)
    listing, count = b"".join(directory), len(directory)
    end = struct.pack("<4sQHH8x4Q", b"PK\6\6", 44, 0x31E, 45, count, count, len(listing), at)
    end += struct.pack("<4s4xQI", b"PK\6\7", at + len(listing), 1)
    end += struct.pack("<4s4xHHII2x", b"PK\5\6", *[min(count, 0xFFFF)] * 2, len(listing), min(at, OVERFLOW))
    return [*parts, listing + end]


_Storage = collections.namedtuple("_Storage", "kind key count")
_UNTYPED = named("torch.storage.UntypedStorage")
_TYPED = {name: named(f"torch.{dtype.storage}Storage") for name, dtype in DTYPES.items() if dtype.storage}
_REBUILD_V2, _REBUILD_V3 = named("torch._utils._rebuild_tensor_v2"), named("torch._utils._rebuild_tensor_v3")
TORCH_DTYPES = {name: named(f"torch.{name}") for name in DTYPES}


def torch_members(value, protocol=2):
    """The zip members for any picklable value with Tensors in it. Tensors with the same `data` object share it."""
    storages = {}

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", value.kind, value.key, "cpu", value.count) if isinstance(value, _Storage) else None

        def reducer_override(self, value):
            if not isinstance(value, Tensor):
                return NotImplemented
            key, _ = storages.setdefault((id(value.data), value.dtype), (str(len(storages)), value.data))
            strides = tuple(value.strides or contiguous_strides(value.shape))
            view = value.offset, value.shape, strides, False, collections.OrderedDict()
            if value.dtype in _TYPED:
                return _REBUILD_V2, (_Storage(_TYPED[value.dtype], key, size_of(value.data) // value.width), *view)
            return _REBUILD_V3, (_Storage(_UNTYPED, key, size_of(value.data)), *view, TORCH_DTYPES[value.dtype])

    members = {"archive/data.pkl": dumps(value, protocol, Pickler), "archive/byteorder": b"little"}
    return {**members, **{f"archive/data/{key}": data for key, data in storages.values()}, "archive/version": b"3\n"}


def torch_content(value, protocol=2):
    return zip_content(torch_members(value, protocol))


def write_torch(path, value, protocol=2):
    return write_file(path, torch_content(value, protocol))
