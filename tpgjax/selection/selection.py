"""What a selection is."""

import abc
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple, final

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import InputError
from envs_jax.settings import resolve
from tpgjax.graphs.graph import Graph
from tpgjax.selection import SELECTIONS

# (key, scores[teams, episodes], is_root[teams]) → all teams in order, with the survivors first
Ranking = Callable[[Array, Array, Array], Array]


class Population(NamedTuple):
    """What a selection sees. Teams are numbered from the oldest, anew in each generation.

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
        """Return all teams in order, with the roots that survive first, and the next state."""


@final
@dataclasses.dataclass(frozen=True)
class _Stateless(Selection):
    rank: Ranking

    def __call__(self, key: Array, state: None, population: Population) -> tuple[Array, None]:
        return self.rank(key, population.scores, population.is_root), None


def as_selection(given: str | Ranking | Selection) -> Selection:
    """Return what the setting `selection` stands for."""
    if isinstance(given, type | tuple):
        raise InputError(f"selection is a name, a function or an instance, not {given!r:.100}")
    return given if isinstance(given, Selection) else _Stateless(resolve(given, SELECTIONS))


def first_state(selection: Selection) -> Any:
    """Return the state that `init` gives, as arrays whose types the first step will not change."""
    return jax.tree.map(lambda value: jnp.array(value, jnp.result_type(value)), selection.init())
