"""Numbers and labels from a user's arrays, data frames, series, dicts and records.

NumPy alone would drop masks and imaginary parts, count dates as numbers, and write numbers among
text as text. A `name` argument is what the error messages call the container.
"""

import collections
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from envs_jax.settings import InputError, one_line, unknown

_NOT_REAL = complex, np.complexfloating, np.datetime64, np.timedelta64
_TABLE = "X must be a dense table of numbers"
_MAX_ROUNDING = 0.05  # of a column's standard deviation
_TINY, _EPSILON = np.finfo(np.float32).tiny, np.finfo(np.float64).eps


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
        raise InputError(f"{rule}, but {where} is {one_line(cells.flat[first])}")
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
            rule = f"labels are all numbers or all text, and the first is {one_line(labels[0])}"
        else:
            continue
        where = cell_name(name, np.unravel_index(i, cells.shape))
        raise InputError(f"{where}: {rule}, unlike {one_line(label)}")
    return np.array(labels, object).reshape(cells.shape)


def keys_of(values: Any) -> list[Any]:
    """Return the keys of the columns of a table, or of the values of a row; none for an array."""
    if hasattr(values, "keys"):  # a dict, or a frame or series of pandas
        return list(values.keys())
    fields = getattr(getattr(values, "dtype", None), "names", None)
    return list(fields or getattr(values, "columns", ()))


def names_of(X: Any) -> list[str]:
    """Return the names of a table's columns, which a list of records has in its rows."""
    return [*map(str, keys_of(X[0] if _is_records(X) else X))]


def refuse_repeats(names: Iterable[str], kind: str) -> None:
    for name, count in collections.Counter(names).items():
        if count > 1:
            raise InputError(f"the {kind} {name!r:.100} appears {count} times; rename or drop some")


def refuse_reordered(first: Any, second: Any, names: tuple[str, str]) -> None:
    """Refuse the same rows in another order: nothing says whether index or position pairs them."""
    one, other = (getattr(each, "index", None) for each in (first, second))
    if one is other or not (isinstance(one, Iterable) and isinstance(other, Iterable)):
        return
    one, other = list(one), list(other)
    if one != other and collections.Counter(one) == collections.Counter(other):
        row = next(i for i, (a, b) in enumerate(zip(one, other, strict=True)) if a != b)
        raise InputError(
            f"{names[1]} has the index of {names[0]} in another order: row {row} is "
            f"{other[row]!r:.50}, not {one[row]!r:.50}. Align them with .loc, or pair them by "
            "position with .to_numpy()"
        )


def observed(values: Any, names: Sequence[str]) -> np.ndarray:
    """Return float32[..., inputs]. Values that have names are put in the order of `names`."""
    if type(values) is np.ndarray and values.dtype.kind == "f":  # An agent's usual, fast case.
        return np.asarray(values, np.float32)
    rule, parts = "inputs are numbers", _select(values, names, "input")
    if parts is None:
        return np.asarray(reals_of(values, "observation", rule), np.float32)
    pairs = zip(names, parts, strict=True)
    reals = [reals_of(part, f"the input {name!r:.100}", rule) for name, part in pairs]
    return np.stack(reals, -1, dtype=np.float32)


def table_of(X: Any, names: Sequence[str] = (), varied: bool = False) -> np.ndarray:
    """Return float32[samples, inputs], or name the first cell that is no finite number.

    Args:
        names: The columns to take, if those of X have names; by default all.
        varied: Refuse a column whose variation float32 cannot hold.
    """
    names = names or names_of(X)
    if _is_records(X):
        X = [_select(row, names, f"column of X[{i}]") or row for i, row in enumerate(X)]
    parts = _select(X, names, "column of X")
    if parts is None and getattr(getattr(X, "dtype", None), "names", None):
        parts = [X[key] for key in keys_of(X)]  # A structured array is no table until it is split.
    exact: Any = _columns(X, parts, names) if parts else reals_of(X, "X", _TABLE).T
    with np.errstate(over="ignore"):
        table = np.asarray(np.asarray(exact, np.float32).T, order="C")
    if table.ndim != 2:
        raise InputError(f"X must have the shape (samples, inputs), not {table.shape}")
    called = [f" ({name!r:.100})" for name in names] if parts else [""] * table.shape[1]
    for row, column in np.argwhere(~np.isfinite(table))[:1]:
        where = f"X[{row}, {column}]{called[column]}"
        raise InputError(f"{where} is not a finite float32; fill it in or drop the row")
    for column in _narrow(table) if varied and len(table) else ():
        _refuse_flattened(exact[column], table[:, column], f"column {column}{called[column]} of X")
    return table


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


def _is_records(X: Any) -> bool:
    first = X[0] if isinstance(X, list | tuple) and X else None
    return bool(keys_of(first)) or hasattr(first, "_fields")


def _select(values: Any, names: Sequence[str], kind: str) -> list[Any] | None:
    """Return the part that has each name, or None if the parts are to be read by position."""
    if isinstance(values, tuple) and names and set(names) <= set(getattr(values, "_fields", ())):
        return [getattr(values, name) for name in names]  # Any other tuple has its order.
    keys = keys_of(values)
    if not keys:
        return None
    by_name, wanted = {str(key): key for key in keys}, set(names)
    if wanted.isdisjoint(by_name):
        # pandas numbers what has no names, and so do we.
        is_unnamed = keys == [*range(len(keys))] or [*names] == [f"x{i}" for i in range(len(keys))]
        if is_unnamed and not isinstance(values, Mapping):
            return None
        raise InputError(
            f"no {kind} has an expected name: {[*by_name]!s:.200} is not {[*names]!s:.200}. "
            "Rename them, or pass a plain array to have them read by position"
        )
    refuse_repeats((name for name in map(str, keys) if name in wanted), kind)
    for name in names:
        if name not in by_name:
            others = [other for other in by_name if other not in wanted]
            raise InputError(str(unknown(kind, name, others)).replace("unknown", "missing", 1))
    return [values[by_name[name]] for name in names]


def _columns(X: Any, parts: list[Any], names: Sequence[str]) -> list[np.ndarray]:
    called = [f"X[{name!r:.100}]" for name in names]
    columns = [reals_of(x, name, _TABLE) for x, name in zip(parts, called, strict=True)]
    for part, name, column in zip(parts, called, columns, strict=True):
        if column.shape != columns[0].shape:
            shapes = f"{columns[0].shape} and {column.shape}"
            raise InputError(f"{called[0]} and {name} differ in shape: {shapes}")
        if isinstance(X, Mapping):  # A frame's columns share one index.
            refuse_reordered(parts[0], part, (called[0], name))
    return columns


def _narrow(table: np.ndarray) -> list[int]:
    """Return the columns that span so little that rounding could matter."""
    low, high = table.min(0).astype(float), table.max(0).astype(float)
    return np.flatnonzero(high - low <= 1e-3 * np.abs(high) + 1e6 * _TINY).tolist()


def _refuse_flattened(given: np.ndarray, rounded: np.ndarray, name: str) -> None:
    exact = given.astype(np.longdouble)  # float64 would round large whole numbers too.
    errors = np.where(np.abs(rounded) < _TINY, 0, rounded) - exact  # XLA flushes subnormals.
    # A sum of shares, say, is a constant but for float64's own rounding.
    noise = 16 * _EPSILON * np.abs(exact).max() * (given.dtype.kind == "f")
    if (span := np.ptp(exact)) > noise:
        spread, error = (np.std((each - each[0]) / span) for each in (exact, errors))
        if error > _MAX_ROUNDING * spread:
            raise InputError(
                f"{name} runs from {given.min()} to {given.max()}, and loses its variation in "
                "float32; subtract an offset from it, or change its unit"
            )
