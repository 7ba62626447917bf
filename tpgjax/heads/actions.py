"""From a head's outputs to an environment's action."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfinv
from jax.typing import ArrayLike

from envs_jax import Box, Discrete, InputError, Mixed, Space
from envs_jax.random import derive
from envs_jax.spaces import parts_of
from tpgjax.backend.random import open_uniform

_FEW = 32


class Real(NamedTuple):
    """Real actions: each output, clipped to ±1 and scaled to its bounds."""

    outputs: list[Any]
    low: tuple[float, ...]
    high: tuple[float, ...]


class Sign(NamedTuple):
    """A choice of two: 1 if the one output is positive."""

    outputs: list[Any]


class Largest(NamedTuple):
    """A choice: the place of the first largest output."""

    outputs: list[Any]


Part = Real | Sign | Largest


def width(space: Space) -> int:
    """Return the number of outputs that an action takes."""
    if isinstance(space, Mixed):
        return sum(map(width, space.parts))
    if isinstance(space, Discrete):
        return 1 if space.n == 2 else space.n
    if not all(map(math.isfinite, space.low + space.high)):
        raise InputError("a real-valued action needs finite bounds")
    return len(space.low)


def split(space: Space, outputs: Sequence[Any]) -> Iterator[Part]:
    """Yield the rule for each part of an action, with its outputs. Exports follow these too."""
    remaining = iter(outputs)
    for part in parts_of(space):
        own = list(outputs if part is space else itertools.islice(remaining, width(part)))
        if isinstance(part, Box):
            yield Real(own, part.low, part.high)
        else:
            yield Sign(own) if len(own) < part.n else Largest(own)


def decode(space: Space, outputs: Sequence[Array]) -> Any:
    """Return the action for outputs of shape [lanes], with the lanes on its last axis."""
    action = tuple(map(_decode_part, split(space, outputs)))
    return action if isinstance(space, Mixed) else action[0]


def _decode_part(part: Part) -> Array:
    if isinstance(part, Real):
        ranges = zip(*part, strict=True)
        return jnp.stack([jnp.clip((a + b) / 2 + x * ((b - a) / 2), a, b) for x, a, b in ranges])
    return jnp.int32(part.outputs[0] > 0 if isinstance(part, Sign) else _largest(part.outputs))


def _largest(outputs: Sequence[Array]) -> Array:
    """Return the place of the first largest output. XLA does not vectorise `argmax` on a CPU."""
    if len(outputs) > _FEW:
        return jnp.stack(outputs).argmax(0)
    best, place = outputs[0], jnp.zeros(outputs[0].shape, jnp.int32)
    for i, output in enumerate(outputs[1:], 1):
        best, place = jnp.where(output > best, output, best), jnp.where(output > best, i, place)
    return place


def placeholder(space: Space, lanes: int) -> Any:
    """Return some action for each lane, for its shape and type."""
    return decode(space, [jnp.zeros(lanes, jnp.float32)] * width(space))


def sample(
    space: Space, outputs: Sequence[Array], bits: Array, noise: ArrayLike, explore: bool
) -> list[Array]:
    """Draw what `decode` takes, from a network's outputs (thesis section 4.2.1).

    A real action is Normal(tanh(output), noise). A choice is the most likely one or, to `explore`,
    a draw from the softmax, which for two options is the sigmoid.
    """
    drawn: list[Array] = []
    for part in split(space, outputs):
        for output in part.outputs:
            # Memory derives its bits by counting up from 0, so these count down from the top.
            uniform = open_uniform(derive(bits, ~jnp.uint32(len(drawn))))
            if isinstance(part, Real):
                output = jnp.tanh(output) + noise * math.sqrt(2) * erfinv(2 * uniform - 1)
            elif explore and isinstance(part, Sign):
                output = jax.nn.sigmoid(output) - uniform
            elif explore:
                output = output - jnp.log(-jnp.log(uniform))  # the Gumbel trick
            drawn.append(output)
    return drawn


def log_prob(
    space: Space, outputs: Sequence[Array], drawn: Sequence[Array], noise: ArrayLike
) -> Array:
    """Return ln π of an exploring `sample` in each lane, less a constant."""
    total = jnp.zeros_like(outputs[0])
    for part, draw in zip(split(space, outputs), split(space, drawn), strict=True):
        own = part.outputs
        if isinstance(part, Real):
            for output, value in zip(own, draw.outputs, strict=True):
                total -= ((value - jnp.tanh(output)) / noise) ** 2 / 2
        elif isinstance(part, Sign):
            total += _log_sigmoid(jnp.where(draw.outputs[0] > 0, own[0], -own[0]))
        else:
            is_chosen = jnp.arange(len(own), dtype=jnp.int32)[:, None] == _decode_part(draw)[None]
            total += jnp.where(is_chosen, jax.nn.log_softmax(jnp.stack(own), axis=0), 0).sum(0)
    return total


@jax.custom_jvp
def _log_sigmoid(x: Array) -> Array:
    return jax.nn.log_sigmoid(x)


# JAX's own derivative costs several exponentials and a logarithm on each step.
_log_sigmoid.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(-x))
