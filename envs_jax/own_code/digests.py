"""Digests of a user's objects by their content and their code, never by a `repr` or an address."""

import argparse
import collections
import dataclasses
import functools
import hashlib
import inspect
import os
import random
import sys
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import jax
import numpy as np

from envs_jax.own_code import is_installed, is_known
from envs_jax.own_code.bytecode import Names, operations

# An ID says which rules an environment has.
_VERSIONED = {"gymnasium", "gymnax", "mujoco_playground"}
_PLAIN = {type(None), bool, int, float, complex, str, bytes}
# Their state changes with use, and says nothing of the task.
_GENERATORS = random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator
_NOT_TRAINED_ON = {"draw", "render"}  # of an environment
_YEAR = 365 * 86400
_NOT_GENERATED = "__post_init__", "__call__"  # among a dataclass's special methods
_DEEPEST = 100


class Digester:
    """Digests values. It notes their functions and classes by name, with all that those use.

    Code counts as Python compiled it, so comments and layout do not. A library's is not read.
    """

    def __init__(self) -> None:
        self.bytecode: dict[str, str] = {}  # It differs between versions of Python.
        self._used: dict[tuple[str, int], Any] = {}
        self._names = Names()
        self._packages: set[str] = set()
        self._known: dict[int, tuple[Any, str]] = {}

    def definitions(self) -> dict[str, str]:
        """Digest the globals, closures and attributes of classes that the code so far uses."""
        notes: dict[str, str] = {}
        for (name, _), value in list(self._used.items()):
            _add(notes, name, self.of(_portable(self._names.lasting(name, value))))
        return notes

    def of_task(self, maker: Any) -> str:
        """Digest a task's class or function, whose package counts as own even if installed."""
        self._packages |= {str(getattr(maker, "__module__", "")).partition(".")[0]} - _VERSIONED
        return self.of(maker)

    def of(self, value: Any, depth: int = 0) -> str:
        if type(value) in _PLAIN:
            return _hash(repr(value))
        if id(value) not in self._known and depth < _DEEPEST:
            self._known[id(value)] = value, "cycle"  # Holding it keeps its id from being reused.
            parts = [self.of(part, depth + 1) for part in self._parts(value, depth + 1)]
            self._known[id(value)] = value, _hash(" ".join(parts))
        return self._known.get(id(value), (None, "deep"))[1]

    def _is_own(self, module: str | None) -> bool:
        package = str(module).partition(".")[0]
        path = Path(getattr(sys.modules.get(str(module)), "__file__", None) or "")
        is_mine = package in self._packages or package == "__main__" or not is_installed(path)
        return is_mine and not is_known(package)

    def _note(self, name: str, value: Any, depth: int) -> None:
        self._used[name, id(value)] = value
        self.of(value, depth)  # It may lead to more code.

    def _parts(self, value: Any, depth: int) -> Any:
        """Return what a value consists of."""
        match value:
            case list() | tuple():
                return [repr(list(value))] if {*map(type, value)} <= _PLAIN else value
            case set() | frozenset():
                return sorted(self.of(each, depth) for each in value)
            case Mapping() if value is not os.environ:
                return sorted(self.of(item, depth) for item in value.items())
            case jax.core.Tracer() | ModuleType() | Mapping():
                return [type(value).__name__]
            case jax.Array() if jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
                return [jax.random.key_data(value)]
            case np.ma.MaskedArray():
                return value.data, value.mask
            case np.ndarray() | np.generic() | jax.Array():
                array = np.asarray(value)
                data = array.tolist() if array.dtype.hasobject else _hash(array.tobytes())
                return str(array.dtype), array.shape, data
            case type():
                return self._class(value, depth)
            case FunctionType():
                return self._function(value, depth)
            case CodeType():
                return operations(value)
            case MethodType():
                return value.__func__, value.__self__
            case property():
                return [value.fget]
            case functools.cached_property():
                return [value.func]
        if isinstance(value, _GENERATORS):
            return [type(value).__name__]
        if dataclasses.is_dataclass(value):
            fields = [getattr(value, each.name, None) for each in dataclasses.fields(value)]
            is_own = self._is_own(type(value).__module__)  # It may have loaded more.
            return type(value), fields, getattr(value, "__dict__", None) if is_own else None
        if wrapped := inspect.getattr_static(value, "__wrapped__", None):  # by `jit`, or a cache
            return [value.__wrapped__ if inspect.isdatadescriptor(wrapped) else wrapped]
        return _pickled(value)

    def _class(self, kind: type, depth: int) -> list[str]:
        skipped = {"_abc_impl", *(_NOT_TRAINED_ON if hasattr(kind, "step") else ())}
        for base in filter(lambda base: self._is_own(base.__module__), kind.__mro__):
            for name, field in vars(base).get("__dataclass_fields__", {}).items():
                if field.default_factory is not dataclasses.MISSING:
                    self._note(f"{base.__name__}.{name}", field.default_factory, depth)
            for name, member in vars(base).items():
                is_written = isinstance(member, FunctionType) and member.__name__ == name
                is_written &= not dataclasses.is_dataclass(base) or name in _NOT_GENERATED
                if name not in skipped and (is_written or not name.startswith("__")):
                    member = getattr(member, "__func__", member)  # of a static or class method
                    self._note(f"{base.__name__}.{name}", member, depth)
        return [kind.__name__]

    def _function(self, function: FunctionType, depth: int) -> Any:
        code, module = function.__code__, function.__globals__.get("__name__")
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        closure = {name: cell.cell_contents for name, cell in cells if cell != type(cell)()}
        if not self._is_own(module):  # `optax.adam(0.1)` holds its rate in a closure.
            wrapped = getattr(function, "__wrapped__", None)
            return function.__name__, wrapped or closure
        reads = self._names.read(code)
        scope = collections.ChainMap(function.__globals__, sys.modules)  # for a local import
        found = {name: scope[name] for name in reads if name in scope} | closure
        for name, value in self._through_modules(found, reads):
            self._note(name, value, depth)
        _add(self.bytecode, function.__qualname__.rpartition("<locals>.")[2], self.of(code, depth))
        return function.__name__, function.__defaults__, function.__kwdefaults__

    def _through_modules(self, found: dict[str, Any], reads: list[str]) -> Iterator[Any]:
        """Replace a user's module, or parsed arguments, with the attributes that may be read."""
        queue, seen = list(found.items()), set()
        for name, value in queue:
            if not isinstance(value, ModuleType | argparse.Namespace):
                yield name, value
            elif id(value) not in seen and self._is_own(getattr(value, "__name__", "__main__")):
                seen.add(id(value))
                queue += [(f"{name}.{n}", vars(value)[n]) for n in reads if n in vars(value)]


def digest(value: Any) -> str:
    """Return one digest of a value and of all the code in it."""
    digester = Digester()
    return _hash(repr((digester.of(value), digester.definitions(), digester.bytecode)))


def _add(notes: dict[str, str], name: str, digest: str) -> None:
    notes[name] = _hash(notes[name] + digest) if name in notes else digest  # A name may be reused.


def _portable(value: Any) -> Any:
    """Leave out where the code lies, and when it started."""
    if isinstance(value, str | Path) and os.path.isabs(value) and os.path.exists(value):
        return os.path.isfile(value) and Path(value).name
    return None if type(value) is float and 0 <= time.time() - value < _YEAR else value


def _hash(content: str | bytes) -> str:
    data = content.encode(errors="surrogatepass") if isinstance(content, str) else content
    return hashlib.sha256(data).hexdigest()[:16]


def _pickled(value: Any) -> list[Any]:
    """Return what pickle would store of an object, or just its class."""
    try:
        parts = value.__reduce_ex__(4)
    except Exception:  # An open file, a lock, a handle of a simulator...
        return [type(value)]
    if isinstance(parts, str):
        return [parts]
    return [list(part) if isinstance(part, Iterator) else part for part in parts]
