"""The files that a mount would show."""

from __future__ import annotations

import ctypes
import itertools
import os
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from . import _library
from ._memory import check_memory, filled_bytes
from ._waiting import interruptibly

if TYPE_CHECKING:
    from ._checkpoint import Checkpoint


def read_file(handle: _library.Owned, path: bytes) -> bytes:
    def read() -> bytes:
        file = _library.file_open(handle, path)
        size = _library.file_size(file)
        check_memory(size)
        return filled_bytes(size, lambda _, address: _library.file_read(file, address, size, 0))

    return interruptibly(read)


def list_folder(handle: _library.Owned, path: bytes) -> list[str]:
    listing = interruptibly(lambda: _library.list_folder(handle, path))
    names = ctypes.cast(listing._as_parameter_, ctypes.POINTER(ctypes.c_char_p))
    found = itertools.takewhile(bool, (names[number] for number in itertools.count()))
    return [os.fsdecode(name).removesuffix("/") for name in found]


def parse_json(data: bytes) -> Any:
    import json

    return json.loads(data)


def object_keys(handle: _library.Owned) -> Iterator[bytes]:
    size = ctypes.c_size_t()
    for number in range(_library.object_count(handle)):
        address = _library.object_key(handle, number, size)
        yield ctypes.string_at(address, size.value)


def object_files(handle: _library.Owned) -> dict[str, str]:
    """The file of each key in objects/."""
    from hashlib import sha256
    from urllib.parse import unquote_to_bytes

    # A name that was shortened ends in "%~" and the start of its key's hash.
    by_hash = {sha256(key).hexdigest()[:32]: key for key in object_keys(handle)}

    def key_of(name: str) -> bytes:
        if "%~" in name:
            return by_hash[name.rpartition("%~")[2]]
        return b"" if name == "%" else unquote_to_bytes(os.fsencode(name))

    names = [file.removesuffix(".json") for file in list_folder(handle, b"objects") if file.endswith(".json")]
    return {key_of(name).decode(errors="surrogateescape"): f"{name}.json" for name in names}


class Objects(Mapping[str, Any]):
    """The values of objects/NAME.json by key. Each is decoded when it is looked up."""

    def __init__(self, checkpoint: Checkpoint, files: dict[str, str]) -> None:
        self._checkpoint, self._files = checkpoint, files

    def __getitem__(self, key: str) -> Any:
        return parse_json(self._checkpoint.read(f"objects/{self._files[key]}"))

    def __contains__(self, key: object) -> bool:
        return key in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __repr__(self) -> str:
        return f"<ckptfs objects {list(self._files)}>"
