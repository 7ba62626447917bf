"""What an evaluator is."""

import abc
import contextlib
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from envs_jax import Environment, InputError
from tpgjax.backend.tables import gather, resize
from tpgjax.heads.actor import Actor


class Lineup(NamedTuple):
    """Teams that are about to play the same episodes."""

    actor: Actor
    teams: Array  # the first `size` count
    size: Array
    key: Array  # of the episodes

    def mask(self, episodes: int) -> Array:
        """Return bool[teams, episodes], which marks every episode of the teams that count."""
        included = jnp.arange(len(self.teams), dtype=jnp.int32) < self.size
        return jnp.broadcast_to(included[:, None], (len(self.teams), episodes))


class Moments(NamedTuple):
    """Of the observations on which decisions were made; or a table with a row for each episode.

    Episodes are pooled only at the end, so that the order of play cannot affect the result.
    """

    count: Array  # type: ignore[assignment]  # float32[]; it hides a method of tuples
    mean: Array  # float32[inputs]
    variance: Array  # float32[inputs]

    @staticmethod
    def zeros(episodes: int, inputs: int) -> "Moments":
        zeros = jnp.zeros((episodes, inputs), jnp.float32)
        return Moments(zeros[:, 0], zeros, zeros)

    def add(self, obs: Array, included: Array) -> "Moments":
        """Add obs[episodes, inputs] to the rows that `included` marks, by Welford's method."""
        count = self.count + jnp.float32(included)
        weight = (jnp.float32(included) / jnp.maximum(count, 1))[:, None]
        change = jnp.where(included[:, None], obs - self.mean, 0)
        variance = (1 - weight) * (self.variance + weight * change**2)
        return Moments(count, self.mean + weight * change, variance)

    @jax.jit
    def add_at(self, episodes: Array, obs: Array, included: Array) -> "Moments":
        """`add`, for some distinct episodes."""
        added = gather(self, episodes).add(obs, included)
        rows = jnp.where(included, episodes, len(self.count))
        return jax.tree.map(lambda old, new: old.at[rows].set(new, mode="drop"), self, added)

    @jax.jit
    def pooled(self) -> "Moments":
        """Return the moments of all episodes together."""
        count = _pairwise_sum(self.count)
        weights = self.count[:, None] / jnp.maximum(count, 1)
        mean = _pairwise_sum(weights * self.mean)
        spreads = jnp.where(weights > 0, self.variance + (self.mean - mean[None]) ** 2, 0)
        return Moments(count, mean, _pairwise_sum(weights * spreads))


def _pairwise_sum(rows: Array) -> Array:
    """Add neighbours, so that unused rows at the end cannot change the rounding."""
    while len(rows) > 1:
        rows = resize(rows, len(rows) + len(rows) % 2)
        rows = rows[::2] + rows[1::2]
    return rows[0]


class Evaluation(NamedTuple):
    """How a lineup did."""

    scores: Array  # float32[teams, episodes]
    mask: Array  # bool[teams, episodes]: those that were played, such as `lineup.mask(episodes)`
    env_steps: ArrayLike
    moments: Moments | None = None  # of the inputs, if the evaluator was asked for them


class Evaluator(abc.ABC):
    """Has teams play episodes. It decides the order of work, and may leave episodes out.

    If it or the environment is `on_host`, it is called outside `jit`, and may run any Python.
    Otherwise it must be pure.
    """

    on_host: ClassVar[bool] = False
    skips_episodes: ClassVar[bool] = True  # If it never does, its mask need not be read.

    def open(self, env: Environment) -> contextlib.AbstractContextManager[Any]:
        """Return a context that `train` stays in for a whole run, such as a pool of workers."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def __call__(self, env: Environment, lineup: Lineup, episodes: int) -> Evaluation:
        """Have the first `lineup.size` teams play the same episodes, drawn from `lineup.key`."""


def play_lineup(
    evaluator: Evaluator, env: Environment, lineup: Lineup, episodes: int
) -> Evaluation:
    """Call an evaluator, and name any mistake in what it returns."""
    name, shape = type(evaluator).__name__, (len(lineup.teams), episodes)
    is_known = not isinstance(lineup.size, jax.core.Tracer)
    if (evaluator.on_host or env.on_host) and is_known and not lineup.size:
        return Evaluation(jnp.zeros(shape, jnp.float32), lineup.mask(episodes), jnp.float32(0))
    try:
        result = evaluator(env, lineup, episodes)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        error.add_note(f"{name} is traced. To run plain Python or NumPy, give it on_host = True.")
        raise
    if not isinstance(result, Evaluation):
        raise InputError(f"{name} must return a tpgjax.Evaluation(scores, mask, env_steps)")
    scores, mask = result.scores, result.mask
    if np.shape(scores) != shape or np.shape(mask) != shape or jnp.result_type(mask).kind != "b":
        raise InputError(
            f"{name} must return scores and a boolean mask of the shape {shape}, with a row for "
            "each of lineup.teams; lineup.mask(episodes) marks the rows that count"
        )
    return result._replace(scores=jnp.float32(scores), env_steps=jnp.float32(result.env_steps))
