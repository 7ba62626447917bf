"""Records in a policy file, and pytrees of arrays as such records."""

from typing import Any

import jax
import numpy as np
import pydantic

from envs_jax.settings import LARGEST, InputError, unknown

_JSON_TYPES: dict[str, tuple[type, ...]] = {"b": (bool,), "i": (int,), "u": (int,)}  # by dtype


class Record(pydantic.BaseModel, strict=True, extra="forbid"):
    """An object in a file. An unknown key gets an error that suggests the nearest one."""

    @pydantic.model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return given


def read_arrays(what: str, like: Any, record: Any) -> Any:
    """Turn a record's nested lists into arrays, of the structure, shapes and types of `like`."""

    def read(like: jax.ShapeDtypeStruct, values: Any) -> np.ndarray:
        array = np.array(values, object)  # Any other type would take true for 1.
        types = _JSON_TYPES.get(like.dtype.kind, (int, float))
        are_numbers = all(type(x) in types and abs(x) <= LARGEST for x in array.ravel())
        if array.shape != like.shape or not are_numbers:
            raise ValueError
        return array.astype(like.dtype)

    try:
        return jax.tree.map(read, like, record)
    except (ValueError, OverflowError):
        shapes = jax.tree.map(lambda like: list(like.shape), like)
        raise InputError(f"{what} must be finite numbers of shapes {shapes}") from None


def write_tree(tree: Any) -> Any:
    """Return the record of any pytree: its arrays by their paths, or a plain array itself."""
    named = {
        jax.tree_util.keystr(path, simple=True, separator="."): array
        for path, array in jax.tree.leaves_with_path(tree)
    }
    return named.get("", named)


def read_tree(what: str, like: Any, record: Any) -> Any:
    """Undo `write_tree`, for a pytree of the shapes and types of `like`."""
    paths = write_tree(like)
    arrays = read_arrays(what, paths, record)
    leaves = [arrays[path] for path in paths] if isinstance(paths, dict) else [arrays]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)
