"""From a head's outputs to an environment's action.

A real action takes one output, which is clipped to ±1 and scaled to the action's bounds. A choice
of two takes one, and is 1 if that is positive. A larger choice takes one for each option.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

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


def width(space: Space) -> int:
    """Return the number of outputs that an action takes."""
    if isinstance(space, Mixed):
        return sum(map(width, space.parts))
    if isinstance(space, Discrete):
        return 1 if space.n == 2 else space.n
    if not all(map(math.isfinite, space.low + space.high)):
        raise InputError("a real-valued action needs finite bounds")
    return len(space.low)


def split(space: Space, outputs: Sequence[Any]) -> Iterator[tuple[Discrete | Box, list[Any]]]:
    """Pair each part of an action with its outputs."""
    remaining = iter(outputs)
    for part in parts_of(space):
        yield part, list(outputs if part is space else itertools.islice(remaining, width(part)))


def decode(space: Space, outputs: Sequence[Array]) -> Any:
    """Return the action for outputs of shape [lanes], with the lanes on its last axis."""

    def decode_part(part: Discrete | Box, outputs: list[Array]) -> Array:
        if isinstance(part, Discrete):
            return jnp.int32(outputs[0] > 0 if len(outputs) < part.n else _largest(outputs))
        ranges = zip(outputs, part.low, part.high, strict=True)
        return jnp.stack([jnp.clip((a + b) / 2 + x * ((b - a) / 2), a, b) for x, a, b in ranges])

    action = tuple(decode_part(*pair) for pair in split(space, outputs))
    return action if isinstance(space, Mixed) else action[0]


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
    space: Space, outputs: Sequence[Array], words: Array, noise: ArrayLike, explore: bool
) -> list[Array]:
    """Draw what `decode` takes, from a network's outputs (thesis section 4.2.1).

    A real action is Normal(tanh(output), noise). A choice is the most likely one or, to `explore`,
    a draw from the softmax, which for two options is the sigmoid.
    """
    drawn: list[Array] = []
    for part, own in split(space, outputs):
        for output in own:
            # Memory derives its words by counting up from 0, so these count down from the top.
            uniform = open_uniform(derive(words, ~jnp.uint32(len(drawn))))
            if isinstance(part, Box):
                output = jnp.tanh(output) + noise * math.sqrt(2) * erfinv(2 * uniform - 1)
            elif explore and part.n == 2:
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
    for (part, own), (_, draws) in zip(split(space, outputs), split(space, drawn), strict=True):
        if isinstance(part, Box):
            for output, draw in zip(own, draws, strict=True):
                total -= ((draw - jnp.tanh(output)) / noise) ** 2 / 2
        elif part.n == 2:
            total += _log_sigmoid(jnp.where(draws[0] > 0, own[0], -own[0]))
        else:
            is_chosen = jnp.arange(part.n, dtype=jnp.int32)[:, None] == decode(part, draws)[None]
            total += jnp.where(is_chosen, jax.nn.log_softmax(jnp.stack(own), axis=0), 0).sum(0)
    return total


@jax.custom_jvp
def _log_sigmoid(x: Array) -> Array:
    return jax.nn.log_sigmoid(x)


# The library's own slope costs several exponentials and a logarithm on each step.
_log_sigmoid.defjvps(lambda tangent, _, x: tangent * jax.nn.sigmoid(-x))
