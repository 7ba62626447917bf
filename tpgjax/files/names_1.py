"""The name by which a checkpoint of version 1 knows a run. It stored nothing else of it."""

import dataclasses
import hashlib
import re
from types import FunctionType
from typing import Any

import jax
import numpy as np

from tpgjax.algorithms.algorithm import Algorithm
from tpgjax.files.identity import LENGTHS
from tpgjax.files.migrations import added_since


def name_in_version_1(algo: Algorithm, seed: int) -> str:
    """Return the name, or "" if no run of that version can be known to be this one."""
    values, added = algo.values(), added_since(1)
    if any(values.pop(name, value) != value for name, value in added.items()):
        return ""
    if re.search(r"\.\.\.,|\s\.\.\.\s", repr(algo.env.values())):  # A long array was cut short.
        return ""
    settings = sorted((k, _outline(v)) for k, v in values.items() if k not in LENGTHS)
    settings += [("measures", _outline(own))] if (own := getattr(algo, "measures", ())) else []
    text = repr((algo.name, settings, algo.env.name, algo.env.values(), seed))
    digest = hashlib.sha256(re.sub(r" at 0x\w+", "", text).encode())
    given = getattr(algo, "base", None), getattr(algo, "params", None)
    fields = jax.tree.leaves_with_path(algo.env)
    unnamed = [leaf for (key, *_), leaf in fields if key.name not in algo.env.settings()]
    for leaf in [*jax.tree.leaves(given), *unnamed]:
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()[:32]


def _outline(value: Any, depth: int = 12) -> Any:
    """Look inside a user's objects: `optax.adam(0.1)` holds its rate in a closure."""
    if isinstance(value, FunctionType):
        code, cells = value.__code__, (cell.cell_contents for cell in value.__closure__ or ())
        value = code.co_code, code.co_names, code.co_consts, value.__defaults__, *cells
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = type(value).__name__, *(getattr(value, f.name) for f in dataclasses.fields(value))
    if isinstance(value, tuple):
        return tuple(_outline(each, depth - 1) for each in value) if depth else ()
    return value
