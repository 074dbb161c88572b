"""libckptfs, whose contracts are in ckptfs/ckptfs.h. Each call releases the GIL, and raises if it fails."""

from __future__ import annotations

import ctypes
import os
from ctypes import POINTER, c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any, Callable

from ._errors import exception_for

NATIVE = os.path.join(os.path.dirname(__file__), "native")

_library = ctypes.CDLL(os.path.join(NATIVE, "libckptfs.so"), use_errno=True)


class Read(ctypes.Structure):
    _fields_ = [("view", c_void_p), ("out", c_void_p), ("length", c_size_t), ("offset", c_uint64)]


class Owned:
    """An object of the library, which is freed with the last reference to this.

    A call that is under way holds such a reference, so no other thread can free what it uses.
    """

    __slots__ = "_as_parameter_", "_free"

    def __init__(self, address: int, free: Callable[[int], None]) -> None:
        self._free, self._as_parameter_ = free, address

    def __del__(self) -> None:
        self._free(self._as_parameter_)


def _bind(name: str, result: Any, *arguments: Any) -> Any:
    """Binds a function that cannot fail."""
    function = _library[f"ckptfs_{name}"]
    function.restype, function.argtypes = result, arguments
    return function


def _raise_failure(result: Any, *_: Any) -> Any:
    if result is None or result == -1:
        raise exception_for(ctypes.get_errno(), _error().decode(errors="backslashreplace"))
    return result


def _checked(name: str, result: Any, *arguments: Any) -> Any:
    """Binds a function that fails with NULL or -1."""
    function = _bind(name, result, *arguments)
    function.errcheck = _raise_failure
    return function


def _owning(name: str, free_name: str, *arguments: Any) -> Callable[..., Owned]:
    """Binds a function whose result is to be freed."""
    function, free = _checked(name, c_void_p, *arguments), _bind(free_name, None, c_void_p)
    return lambda *values: Owned(function(*values), free)


_error = _bind("error", c_char_p)

open = _owning("open", "close", c_char_p, POINTER(c_char_p))
check = _checked("check", c_int, c_void_p)
fingerprint = _bind("fingerprint", c_uint64, c_void_p)
warning_count = _bind("warning_count", c_int64, c_void_p)
warning = _checked("warning", c_char_p, c_void_p, c_int64, POINTER(c_char_p))
count = _bind("count", c_int64, c_void_p)
key = _checked("key", c_void_p, c_void_p, c_int64, POINTER(c_size_t))
object_count = _bind("object_count", c_int64, c_void_p)
object_key = _checked("object_key", c_void_p, c_void_p, c_int64, POINTER(c_size_t))

view_open = _owning("view_open", "view_close", c_void_p, c_int64, c_char_p, c_char_p)
view_dtype = _bind("view_dtype", c_char_p, c_void_p)
view_shape = _bind("view_shape", POINTER(c_uint64), c_void_p, POINTER(c_int))
view_nbytes = _bind("view_nbytes", c_uint64, c_void_p)
read_many = _checked("read_many", c_int, POINTER(Read), c_size_t)

list_folder = _owning("list", "list_free", c_void_p, c_char_p)
file_open = _owning("file_open", "file_close", c_void_p, c_char_p)
file_size = _bind("file_size", c_uint64, c_void_p)
file_read = _checked("file_read", c_int, c_void_p, c_void_p, c_size_t, c_uint64)

task_new = _owning("task_new", "task_free")
task_attach = _bind("task_attach", None, c_void_p)
task_cancel = _bind("task_cancel", None, c_void_p)
task_progress = _bind("task_progress", None, c_void_p, POINTER(c_uint64), POINTER(c_uint64))


def c_string(text: str | bytes | os.PathLike[str]) -> bytes:
    data = os.fsencode(text)
    if b"\0" in data:
        raise ValueError("embedded null byte")
    return data
