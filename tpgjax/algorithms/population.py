"""A population of graphs, and what passes between the phases of a generation."""

from typing import Any, NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from tpgjax.evaluation.evaluator import Moments
from tpgjax.graphs.graph import Graph


class Keys(NamedTuple):
    """The random keys of one generation."""

    breeding: Array
    episodes: Array
    selection: Array
    validation: Array
    archive: Array
    remutation: Array
    variation: Array  # for a user's operators


class TPGState(NamedTuple):
    """The population after selection."""

    key: Array  # never advanced: each use folds in the generation
    generation: Array
    graph: Graph
    scores: Array  # float32[teams, episodes]: from the last time that each team played
    due: Array  # int32[teams]: the generation from which a root must play again
    plays: Array | None  # int32[teams]: how many generations its scores are the mean of
    survivors: Array  # int32[roots]: teams, best first; `survivor_count` of them count
    overflow: Array
    selection: Any = None  # the selection's own state

    @property
    def random_keys(self) -> Keys:
        key = jax.random.fold_in(self.key, self.generation)
        return Keys(*jax.random.split(key, len(Keys._fields)))


class Candidates(NamedTuple):
    """The population with its children, and which teams must play."""

    graph: Graph
    playing: Array  # bool[teams]
    key: Array  # of this generation's episodes
    env_steps: ArrayLike = 0.0  # that variation took


class Results(NamedTuple):
    """How the candidates did."""

    candidates: Candidates
    scores: Array  # float32[teams, episodes]; rows that are not playing are ignored
    env_steps: ArrayLike = 0.0
    overflow: ArrayLike = False
    mask: Array | None = None  # bool[teams, episodes]: the scores that count; by default all
    moments: Moments | None = None  # of the inputs
