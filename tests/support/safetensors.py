"""Writes safetensors files, and reads them as strictly as the reference loader."""

import json
import struct

from .binary import strict_json
from .content import write_file
from .tensors import DTYPES, Tensor

_NAMES = {dtype.safetensors: name for name, dtype in DTYPES.items()}


def safetensors_content(tensors, metadata=None):
    header, end = {"__metadata__": metadata} if metadata else {}, 0
    for key, tensor in tensors.items():
        code = DTYPES[tensor.dtype].safetensors
        shape = [*tensor.shape[:-1], tensor.shape[-1] * 2] if code == "F4" else tensor.shape
        header[key] = {"dtype": code, "shape": shape, "data_offsets": [end, end + tensor.nbytes]}
        end += tensor.nbytes
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [struct.pack("<Q", len(text)) + text, *(tensor.data for tensor in tensors.values())]


def write_safetensors(path, tensors, metadata=None):
    return write_file(path, safetensors_content(tensors, metadata))


def read_safetensors(image):
    """Returns ({key: Tensor}, metadata), having checked that the ranges are aligned and tile the data."""
    start = 8 + struct.unpack_from("<Q", image)[0]
    header = strict_json(image[8:start])
    metadata, tensors, end = header.pop("__metadata__", {}), {}, 0
    assert all(isinstance(value, str) for value in metadata.values())
    for key, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        (begin, stop), shape = entry["data_offsets"], entry["shape"]
        assert all(isinstance(number, int) for number in (begin, stop, *shape)), key
        if entry["dtype"] == "F4":
            shape[-1] //= 2
        tensor = tensors[key] = Tensor(_NAMES[entry["dtype"]], shape, image[start + begin : start + stop])
        assert (begin, stop - begin, (start + begin) % tensor.width) == (end, tensor.nbytes, 0), key
        end = stop
    assert start + end == len(image)
    return tensors, metadata
