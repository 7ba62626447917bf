"""What an evaluator is."""

import abc
import contextlib
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax import Environment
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
        counts = jnp.arange(len(self.teams), dtype=jnp.int32) < self.size
        return jnp.broadcast_to(counts[:, None], (len(self.teams), episodes))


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

    def add(self, obs: Array, counts: Array) -> "Moments":
        """Add obs[episodes, inputs] to the rows that `counts` marks, by Welford's method."""
        count = self.count + jnp.float32(counts)
        weight = (jnp.float32(counts) / jnp.maximum(count, 1))[:, None]
        change = jnp.where(counts[:, None], obs - self.mean, 0)
        variance = (1 - weight) * (self.variance + weight * change**2)
        return Moments(count, self.mean + weight * change, variance)

    @jax.jit
    def add_at(self, episodes: Array, obs: Array, counts: Array) -> "Moments":
        """`add`, for some distinct episodes."""
        added = gather(self, episodes).add(obs, counts)
        rows = jnp.where(counts, episodes, len(self.count))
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
    mask: Array  # bool[teams, episodes]: the episodes that were played
    env_steps: ArrayLike
    moments: Moments | None = None  # of the inputs, if the evaluator was asked for them


class Evaluator(abc.ABC):
    """Has teams play episodes. It decides the order of work, and may leave episodes out.

    If it or the environment is `on_host`, it is called outside `jit`, and may run any Python.
    Otherwise it must be pure.
    """

    on_host: ClassVar[bool] = False

    def open(self, env: Environment) -> contextlib.AbstractContextManager[Any]:
        """Return a context that `train` stays in for a whole run, such as a pool of workers."""
        return contextlib.nullcontext()

    @abc.abstractmethod
    def __call__(self, env: Environment, lineup: Lineup, episodes: int) -> Evaluation:
        """Have the first `lineup.size` teams play the same episodes, drawn from `lineup.key`."""
