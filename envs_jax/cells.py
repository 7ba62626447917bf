"""Numbers and labels from a user's containers, without NumPy's silent conversions.

NumPy drops masks and imaginary parts, counts dates as numbers, and writes numbers among text as
text. Each function here takes the name by which its errors call the container.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from envs_jax.settings import InputError

_NOT_REAL = complex, np.complexfloating, np.datetime64, np.timedelta64


def cell_name(name: str, index: Sequence[Any]) -> str:
    return name + f"[{', '.join(map(str, index))}]" * bool(len(index))


def reals_of(values: Any, name: str, rule: str) -> np.ndarray:
    """Return an array of real numbers, as precise as given. They need not be finite."""
    cells = _cells(values, name)
    if np.can_cast(cells.dtype, np.float64, "same_kind"):
        return cells
    reals = [*map(_real, cells.flat)]
    if None in reals:
        first = reals.index(None)
        where = cell_name(name, np.unravel_index(first, cells.shape))
        raise InputError(f"{rule}, but {where} is {_shown(cells.flat[first])}")
    return np.array(reals, float).reshape(cells.shape)


def labels_of(values: Any, name: str) -> np.ndarray:
    """Return an array of Python's own whole numbers, or of its text."""
    cells = _cells(values, name)
    labels = [
        cell.item() if isinstance(cell, np.generic) and not isinstance(cell, _NOT_REAL) else cell
        for cell in (cells.flat if cells.dtype.kind in "OMm" else cells.ravel().tolist())
    ]
    for i, label in enumerate(labels):
        if not (isinstance(label, str | int) or (isinstance(label, float) and label.is_integer())):
            rule = "a label is a whole number or text"
        elif isinstance(label, str) != isinstance(labels[0], str):
            rule = f"labels are all numbers or all text, and the first is {_shown(labels[0])}"
        else:
            continue
        where = cell_name(name, np.unravel_index(i, cells.shape))
        raise InputError(f"{where}: {rule}, unlike {_shown(label)}")
    return np.array(labels, object).reshape(cells.shape)


def _cells(values: Any, name: str) -> np.ndarray:
    """Return an array in which each cell is what it was."""
    try:
        cells = np.asanyarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} does not form an array: {error!s:.200}") from None
    is_sequence = isinstance(values, list | tuple)
    if is_sequence and cells.ndim > 1 and any(map(np.ma.isMaskedArray, values)):
        cells = np.ma.stack(values)
    if isinstance(cells, np.ma.MaskedArray):
        for index in np.argwhere(cells.recordmask | np.zeros(cells.shape, bool))[:1]:
            raise InputError(f"{cell_name(name, index)} is masked; fill it in or leave it out")
    if is_sequence and cells.dtype.kind in "SUc":  # One cell may have changed all the others.
        return np.array(values, object)
    return np.asarray(cells)


def _real(cell: Any) -> float | None:
    if isinstance(cell, _NOT_REAL) or cell is np.ma.masked:
        return None
    try:
        return float(cell)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return None


def _shown(value: Any) -> str:
    return " ".join(repr(value).split())[:100]
