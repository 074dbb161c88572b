"""Pickles that name classes which are not installed, written by Python's own pickler."""

import functools
import io
import pickle
import sys
import types

_modules = {}


class _Instance:
    __slots__ = ("state",)

    def __getstate__(self):
        return self.state


@functools.cache
def named(name):
    """The global "module.Name". It hides a real module of that name while `dumps` runs."""
    module, _, leaf = name.rpartition(".")
    words = module.split(".")
    for package in (".".join(words[: count + 1]) for count in range(len(words))):
        _modules.setdefault(package, types.ModuleType(package))
    stand_in = type(leaf, (_Instance,), {"__module__": module, "__slots__": ()})
    setattr(_modules[module], leaf, stand_in)
    return stand_in


def instance(name, state=None, /, **fields):
    """NEWOBJ of the class "module.Name", then BUILD with `state` or the fields, if there are any."""
    made = named(name)()
    made.state = fields or state
    return made


class Call:
    """REDUCE of "module.name" on `args`, then APPENDS, SETITEMS and BUILD as far as given."""

    __slots__ = ("reduced",)

    def __init__(self, name, *args, state=None, appended=None, items=None):
        self.reduced = named(name), args, state, appended, items and items.items()

    def __reduce__(self):
        return (*self.reduced[:3], *(iter(entries) if entries else None for entries in self.reduced[3:]))


def dumps(value, protocol=4, pickler=pickle.Pickler):
    stream = io.BytesIO()
    hidden = {name: sys.modules[name] for name in _modules if name in sys.modules}
    sys.modules.update(_modules)
    try:
        pickler(stream, protocol).dump(value)
    finally:
        for name in _modules:
            del sys.modules[name]
        sys.modules.update(hidden)
    return stream.getvalue()
