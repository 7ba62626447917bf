"""What a selection is."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import InputError
from tpgjax.backend.tables import types_of
from tpgjax.graphs.graph import Graph
from tpgjax.selection import SELECTIONS

# (key, scores[teams, episodes], is_root[teams]) → all teams in order, with the survivors first
Ranking = Callable[[Array, Array, Array], Array]


class Population(NamedTuple):
    """What a selection sees. Teams are numbered from the oldest, anew in each generation.

    There is a row for each place in the pool, so also for inner teams and for empty places.
    In feature discovery the teams are agents, each is a root, and its size counts its groups.
    """

    scores: Array  # float32[teams, episodes]; −∞ for an episode that was not finite
    is_root: Array  # bool[teams]
    sizes: Array  # float32[teams]: the learners of each team and of those below it
    graph: Graph | None = None


class Selection(abc.ABC):
    """Ranks the roots, and may keep a state from one generation to the next.

    The state is any pytree of arrays with fixed shapes, and is saved in checkpoints.
    """

    def init(self) -> Any:
        """Return the state before the first generation."""
        return None

    @abc.abstractmethod
    def __call__(self, key: Array, state: Any, population: Population) -> tuple[Array, Any]:
        """Return all teams in order, with the survivors first, and the next state."""


@final
@dataclasses.dataclass(frozen=True)
class _Stateless(Selection):
    rank: Ranking

    def __call__(self, key: Array, state: None, population: Population) -> tuple[Array, None]:
        return self.rank(key, population.scores, population.is_root), None


@final
@dataclasses.dataclass(frozen=True)
class _Checked(Selection):
    """A user's selection, whose mistakes would otherwise spoil a run without a word."""

    own: Selection

    def init(self) -> Any:
        # A Python number would take another type after one step, which would compile again.
        return jax.tree.map(lambda value: jnp.array(value, jnp.result_type(value)), self.own.init())

    def __call__(self, key: Array, state: Any, population: Population) -> tuple[Array, Any]:
        result, teams = self.own(key, state, population), len(population.is_root)
        if not isinstance(result, tuple) or len(result) != 2:
            raise InputError(f"{type(self.own).__name__} must return a pair: (order, state)")
        order, following = jax.tree.map(jnp.asarray, result)
        if jnp.shape(order) != (teams,) or not jnp.issubdtype(order.dtype, jnp.integer):
            raise InputError(
                f"a selection's order must have the numbers of all {teams} teams, as from argsort, "
                f"not be {types_of(order)}"
            )
        if types_of(following) != types_of(state):
            raise InputError(
                f"{type(self.own).__name__}.init gives the state {types_of(state)}, "
                f"but a call returns {types_of(following)}; make them agree"
            )
        return order[jnp.argsort(~population.is_root[order])], following


def as_selection(given: str | Ranking | Selection) -> Selection:
    """Return what the setting `selection` stands for."""
    if isinstance(given, str):
        return _Stateless(SELECTIONS[given])
    if isinstance(given, type | tuple):
        raise InputError(f"selection is a name, a function or an instance, not {given!r:.100}")
    return _Checked(given if isinstance(given, Selection) else _Stateless(given))
