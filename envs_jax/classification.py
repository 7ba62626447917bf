"""Classification as a task of one step, so that samples are episodes."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax.environment import MOST_INPUTS, Environment, Step
from envs_jax.settings import InputError, check_number, static
from envs_jax.spaces import Discrete

_MOST_CLASSES = 256


class Classification(Environment):
    """Show one sample, and pay 1 for its class. A mean return is an accuracy.

    Args:
        X: [samples, inputs], finite. A data frame's columns name the inputs.
        y: [samples] of labels: whole numbers or text.
        input_names: By default x0, x1...
        classes: The labels, in the order of the actions; by default those in `y`, sorted.

    >>> Classification([[0.5], [2.0], [2.5]], ["small", "large", "large"]).labels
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
        X, y = table_of(self.X), np.asarray(self.y)
        check_number("the number of inputs", X.shape[1], int, 1, MOST_INPUTS)
        names = self.input_names if len(self.input_names) else getattr(self.X, "columns", ())
        names = [*map(str, names)] or [f"x{i}" for i in range(X.shape[1])]
        if len(names) != X.shape[1]:
            raise InputError(f"X has {X.shape[1]} columns, but {len(names)} input names")
        if y.shape not in [(len(X),), (len(X), 1)]:
            raise InputError(f"y needs one label for each of {len(X)} samples, not shape {y.shape}")
        labels = y.ravel().tolist()
        classes = _checked(np.ravel(self.classes).tolist() or set(labels))
        classes = classes if np.size(self.classes) else sorted(classes)
        actions = {label: action for action, label in enumerate(classes)}
        if strangers := set(labels) - actions.keys():
            raise InputError(f"y has the label {strangers.pop()!r:.100}, which is not in classes")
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
        turns = (first + jnp.arange(len(keys), dtype=jnp.int32)) % len(self.y)
        rows = jnp.asarray(self.order)[turns]
        return jnp.asarray(self.y)[rows], jnp.asarray(self.X)[rows]

    def step(self, key: Array, state: Array, action: Array) -> tuple[Array, Step]:
        nothing = jnp.zeros(len(self.input_names), jnp.float32)
        return state, Step(nothing, jnp.float32(action == state), jnp.bool_(True), jnp.bool_(False))


def table_of(X: Any) -> np.ndarray:
    """Return float32[samples, inputs], or name the first cell that is no finite number."""
    try:
        with np.errstate(over="ignore"):
            table = np.asarray(X, np.float32)
    except (TypeError, ValueError) as error:
        raise InputError(f"X must be a dense table of numbers: {error!s:.200}") from None
    if table.ndim != 2:
        raise InputError(f"X must have the shape (samples, inputs), not {table.shape}")
    for row, column in np.argwhere(~np.isfinite(table))[:1]:
        raise InputError(f"X[{row}, {column}] is not a finite float32; fill it in or drop the row")
    return table


def _checked(classes: Any) -> list[Any]:
    classes = list(classes)
    for label in classes:
        is_whole = isinstance(label, int | float) and label % 1 == 0
        if not (is_whole or isinstance(label, str)):
            raise InputError(f"a label is a whole number or text, unlike {label!r:.100}")
    if len({isinstance(label, str) for label in classes}) > 1 or len({*classes}) < len(classes):
        raise InputError("the labels must be distinct, and all numbers or all text")
    check_number("the number of classes", len(classes), int, 2, _MOST_CLASSES)
    return classes
