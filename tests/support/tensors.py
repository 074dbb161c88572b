"""Tensors as plain bytes."""

import itertools
import math
import random
from dataclasses import dataclass
from typing import NamedTuple, Optional


class Dtype(NamedTuple):
    width: int
    storage: Optional[str]  # torch's XStorage; None for those that it saves untyped
    safetensors: Optional[str]
    numpy: Optional[str]


DTYPES = {
    "float64": Dtype(8, "Double", "F64", "<f8"),
    "float32": Dtype(4, "Float", "F32", "<f4"),
    "float16": Dtype(2, "Half", "F16", "<f2"),
    "bfloat16": Dtype(2, "BFloat16", "BF16", None),
    "int64": Dtype(8, "Long", "I64", "<i8"),
    "int32": Dtype(4, "Int", "I32", "<i4"),
    "int16": Dtype(2, "Short", "I16", "<i2"),
    "int8": Dtype(1, "Char", "I8", "|i1"),
    "uint64": Dtype(8, None, "U64", "<u8"),
    "uint32": Dtype(4, None, "U32", "<u4"),
    "uint16": Dtype(2, None, "U16", "<u2"),
    "uint8": Dtype(1, "Byte", "U8", "|u1"),
    "bool": Dtype(1, "Bool", "BOOL", "|b1"),
    "complex32": Dtype(4, None, None, None),
    "complex64": Dtype(8, "ComplexFloat", "C64", "<c8"),
    "complex128": Dtype(16, "ComplexDouble", None, "<c16"),
    "float8_e4m3fn": Dtype(1, None, "F8_E4M3", None),
    "float8_e4m3fnuz": Dtype(1, None, "F8_E4M3FNUZ", None),
    "float8_e5m2": Dtype(1, None, "F8_E5M2", None),
    "float8_e5m2fnuz": Dtype(1, None, "F8_E5M2FNUZ", None),
    "float8_e8m0fnu": Dtype(1, None, "F8_E8M0", None),
    "float4_e2m1fn_x2": Dtype(1, None, "F4", None),
}


def contiguous_strides(shape):
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass
class Tensor:
    """`data` is the storage (see content.py), all holes if left out. Strides and offset are for torch's formats."""

    dtype: str
    shape: tuple
    data: object = None
    strides: Optional[tuple] = None
    offset: int = 0

    def __post_init__(self):
        self.shape = tuple(self.shape)
        if self.data is None:
            self.data = self.nbytes

    @classmethod
    def random(cls, dtype, shape, seed=0):
        """Random bits, so a floating-point tensor may hold NaNs."""
        return cls(dtype, shape, random.Random(seed).randbytes(math.prod(shape) * DTYPES[dtype].width))

    @classmethod
    def of(cls, array):
        """From a NumPy array."""
        return cls(array.dtype.name, array.shape, array.tobytes())

    @property
    def width(self):
        return DTYPES[self.dtype].width

    @property
    def nbytes(self):
        return math.prod(self.shape) * self.width

    def box(self, offsets, sizes):
        """A copy of a part of a contiguous tensor whose data is bytes or one hole."""
        if tuple(sizes) == self.shape:
            return self
        if isinstance(self.data, int):
            return Tensor(self.dtype, sizes)
        steps = [stride * self.width for stride in contiguous_strides(self.shape)]
        rows = itertools.product(*(range(o * s, (o + n) * s, s) for o, n, s in zip(offsets[:-1], sizes, steps)))
        starts = (sum(row) + offsets[-1] * self.width for row in rows)
        return Tensor(self.dtype, sizes, b"".join(self.data[at : at + sizes[-1] * self.width] for at in starts))
