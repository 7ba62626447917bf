"""Classification as a task of one step, so that samples are episodes."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax.adapters.data import labels_of, names_of, refuse_reordered, refuse_repeats, table_of
from envs_jax.environment import MAX_INPUTS, Environment, Step
from envs_jax.settings import InputError, check_number, static
from envs_jax.spaces import Discrete

_MAX_CLASSES = 256


class Classification(Environment):
    """Show one sample, and reward its class with 1. A mean return is an accuracy.

    Args:
        X: [samples, inputs], finite. The columns of a data frame, a dict or a structured array
            name the inputs.
        y: [samples] of labels: whole numbers or text.
        input_names: By default x0, x1... They pick the columns of X that have these names, or
            else rename all.
        classes: The labels, in the order of the actions; by default those in `y`, sorted.

    >>> import envs_jax
    >>> envs_jax.Classification([[0.5], [2.0], [2.5]], ["small", "large", "large"]).labels
    ('large', 'small')
    """

    name = "classification"
    max_steps = 1

    X: Any
    y: Any
    input_names: Sequence[str] = static(())  # type: ignore[assignment]
    classes: Sequence[Any] = static(())
    order: Any = dataclasses.field(default=None, init=False)

    def __post_init__(self) -> None:
        names = [*map(str, self.input_names)]
        refuse_repeats(names, "input name")
        X = table_of(self.X, _picked(names, names_of(self.X)), varied=True)
        check_number("the number of inputs", X.shape[1], int, 1, MAX_INPUTS)
        names = names or names_of(self.X) or [f"x{i}" for i in range(X.shape[1])]
        if len(names) != X.shape[1]:
            raise InputError(f"X has {X.shape[1]} columns, but {len(names)} input names")
        refuse_reordered(self.X, self.y, ("X", "y"))
        y = labels_of(self.y, "y")
        if y.shape not in [(len(X),), (len(X), 1)]:
            raise InputError(f"y needs one label for each of {len(X)} samples, not shape {y.shape}")
        labels, classes = y.ravel().tolist(), labels_of(self.classes, "classes").ravel().tolist()
        if not classes and isinstance(self.y, np.ndarray) and self.y.dtype.kind == "U":
            for row in np.flatnonzero(y == "nan")[:1]:
                raise InputError(
                    f"y[{row}] is 'nan', as NumPy writes a missing label among text; drop the "
                    "row, or name it in classes"
                )
        classes = classes or sorted(set(labels))
        actions = {label: action for action, label in enumerate(classes)}
        if len(actions) < len(classes):
            raise InputError("the classes must be distinct")
        check_number("the number of classes", len(classes), int, 2, _MAX_CLASSES)
        for row, label in enumerate(labels):
            if label not in actions:
                raise InputError(f"y[{row}] is the label {label!r:.100}, which is not in classes")
        y = np.array([actions[label] for label in labels], np.int32)
        # Episodes take consecutive samples, and files are often sorted by class.
        order = np.random.default_rng(0).permutation(len(X)).astype(np.int32)
        vars(self).update(X=X, y=y, order=order, input_names=tuple(names), classes=tuple(classes))
        super().__post_init__()

    @property
    def action_space(self) -> Discrete:
        return Discrete(len(self.classes))

    @property
    def labels(self) -> tuple[Any, ...]:
        return tuple(self.classes)

    def values(self) -> dict[str, Any]:
        return {"classes": list(self.classes)}

    def replace(self, **changes: Any) -> Self:
        if "X" in changes and "input_names" not in changes:  # These names must not rename others.
            table_of(changes["X"], self.input_names)
        return super().replace(**{"y": np.array(self.classes)[self.y]} | changes)

    def ranges(self) -> tuple[Array, Array]:
        mean, spread = jnp.mean(self.X, 0), jnp.std(self.X, 0)
        return mean - spread, mean + spread

    def reset(self, key: Array) -> tuple[Array, Array]:
        labels, samples = self.reset_many(key[None])
        return labels[0], samples[0]

    def reset_many(self, keys: Array) -> tuple[Array, Array]:
        """No sample comes twice before all have come once."""
        if not len(self.y):
            raise InputError("a policy file holds no samples; pass a Classification as env")
        first = jax.random.randint(keys[0], (), 0, len(self.y), jnp.int32)
        indices = (first + jnp.arange(len(keys), dtype=jnp.int32)) % len(self.y)
        rows = jnp.asarray(self.order)[indices]
        return jnp.asarray(self.y)[rows], jnp.asarray(self.X)[rows]

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Step]:
        nothing = jnp.zeros(len(self.input_names), jnp.float32)
        return state, Step(nothing, jnp.float32(action == state), jnp.bool_(True), jnp.bool_(False))


def _picked(names: list[str], columns: list[str]) -> list[str]:
    """Return the columns that input names pick; none if they only rename each in its place."""
    moved = set(names) & set(columns) - {a for a, b in zip(names, columns, strict=False) if a == b}
    return names if moved or set(names) <= set(columns) else []
