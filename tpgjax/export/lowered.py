"""A policy in the form in which it runs, as NumPy. Listings and C are both written from it."""

from typing import Any, TypeVar

import jax
import numpy as np

from tpgjax.backend.tables import Packed
from tpgjax.policies.policy import AnyPolicy
from tpgjax.programs.tape import Entry, Node, Tape, Value

T = TypeVar("T")


def lowered(policy: AnyPolicy) -> Any:
    """Return the policy's actor. It is compiled as in play, so that its numbers round alike."""
    return jax.device_get(jax.jit(type(policy).actor)(policy.trimmed()))


def unpacked(tape: Tape, count: Any) -> list[tuple[list[Node], Entry]]:
    """Return the nodes and the entry of each of the first `count` programs."""
    entries = _rows(tape.entries, int(count))
    nodes = _rows(tape.nodes, max(int(entry.stop) for entry in entries))
    return [(nodes[entry.start : entry.stop], entry) for entry in entries]


def _rows(table: Packed[T], count: int) -> list[T]:
    ends = np.cumsum([field.size for field in table.fields])
    blocks = zip(np.hsplit(np.asarray(table.words)[:count], ends), table.fields, strict=False)
    columns = [words.view(field.dtype).reshape(count, *field.shape) for words, field in blocks]
    return [table.structure.unflatten(row) for row in zip(*columns, strict=True)]


def terms(value: Value) -> list[tuple[int, float]]:
    """Return the slots that a value reads, with their scales."""
    return [(i, s) for i, s in zip(value.slot.tolist(), value.scale.tolist(), strict=True) if s]
