"""Tangled Program Graphs with atomic actions (Wright 2020, section 2.4)."""

from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax import Space
from envs_jax.settings import resolve
from tpgjax.algorithms.algorithm import Info
from tpgjax.algorithms.evolution import Evolution
from tpgjax.backend.devices import replicate
from tpgjax.backend.fingerprints import distinct
from tpgjax.backend.tables import compact, gather, length, positions, renumber, resize, tree_where
from tpgjax.evaluation.row_by_row import play
from tpgjax.graphs.breeding import Breeder
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.mutation import TeamRules
from tpgjax.graphs.novelty import diversify
from tpgjax.heads.actor import GraphActor
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.head import Head
from tpgjax.learning.rollout import Starts, visited
from tpgjax.policies.policy import Policy
from tpgjax.programs.mutation import ProgramRules
from tpgjax.selection.schemes import SELECTIONS

_ARCHIVE = 32  # states


class TPGState(NamedTuple):
    """The population after selection."""

    key: Array  # never advanced: each use folds in the generation
    generation: Array
    graph: Graph
    scores: Array  # float32[teams, episodes]: from the last time that each team played
    due: Array  # int32[teams]: the generation from which a root must play again
    plays: Array | None  # int32[teams]: how many generations its scores are the mean of
    survivors: Array  # int32[roots]: teams, best first; `TPG.survivor_count` of them count
    overflow: Array


class Candidates(NamedTuple):
    """The population with its children, and who must play."""

    graph: Graph
    playing: Array  # bool[teams]
    key: Array  # of this generation's episodes
    env_steps: ArrayLike = 0.0  # spent on an archive of states


class Lineup(NamedTuple):
    """Teams that are about to play the same episodes."""

    actor: GraphActor
    teams: Array  # the first `size` count
    size: Array
    key: Array  # of the episodes


class Results(NamedTuple):
    """How the candidates did."""

    candidates: Candidates
    scores: Array  # float32[teams, episodes]; rows that are not playing are ignored
    env_steps: ArrayLike = 0.0
    overflow: ArrayLike = False


class TPG(Evolution):
    """Tangled Program Graphs: teams of bidding programs, which evolve into graphs of teams.

    >>> import envs_jax
    >>> algo = TPG(envs_jax.make("cartpole"), roots=100)
    >>> TPG.preset("paper", algo.env).episodes
    25
    """

    name = "tpg"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_actions(self.env.action_space)

    def _check_actions(self, space: Space) -> None:
        self.head.check(self._unscaled, space)

    @property
    def head(self) -> Head:
        return AtomicHead()

    @property
    def breeder(self) -> Breeder:
        return Breeder(
            self.machine,
            self.head,
            self.env.action_space,
            ProgramRules(
                self.min_length,
                self.insert_line,
                self.delete_line,
                self.modify_line,
                self.nudge_constant,
            ),
            TeamRules(
                self.add_learner,
                self.remove_learner,
                self.mutate_learner,
                self.change_action,
                self.atomic_action,
            ),
            self.max_length,
            self.max_team_size,
        )

    @property
    def survivor_count(self) -> Array:
        return jnp.maximum(1, jnp.round(jnp.float32(self.survival) * self.roots)).astype(jnp.int32)

    def init(self, key: Array) -> TPGState:
        teams, learners = 2 * self.roots + 200, self.max_team_size * (self.roots // 2 + 100)
        learners = max(learners, 2 * self.roots)
        founding_key, key = jax.random.split(key)
        state = TPGState(
            key=key,
            generation=jnp.int32(0),
            graph=self.breeder.found(founding_key, self.survivor_count, learners, teams),
            scores=jnp.zeros((teams, self.episodes), jnp.float32),
            due=jnp.zeros(teams, jnp.int32),
            plays=jnp.zeros(teams, jnp.int32) if self.averaging else None,
            survivors=jnp.arange(self.roots, dtype=jnp.int32),
            overflow=jnp.bool_(False),
        )
        return replicate(state)

    def step(self, state: TPGState) -> tuple[TPGState, Info]:
        return self.tell(state, self.play(self.ask(state)))

    def ask(self, state: TPGState) -> Candidates:
        """Breed the children, and mark the roots that have no score or a stale one."""
        keys = _Keys.of(state)
        graph = self.breeder.replenish(
            keys.breeding, state.graph, state.survivors, self.survivor_count, self.roots
        )
        steps = jnp.float32(0)
        if self.remutations:
            actor, starts = self.actor(state.graph), Starts.draw(self.env, keys.archive, _ARCHIVE)
            archive, steps = visited(self.env, actor, state.survivors[0], starts)
            first_new, tries = state.graph.learner_count, self.remutations
            graph = diversify(keys.remutation, self.breeder, graph, first_new, archive, tries)
        playing = (
            graph.roots() & (state.due <= state.generation) & ~graph.overflow & ~state.overflow
        )
        return Candidates(graph, playing, keys.episodes, steps)

    def actor(self, graph: Graph) -> GraphActor:
        """Lower a population, for `act` or `play`."""
        return self.head.actor(self.machine, graph, self.env.action_space)

    def line_up(self, candidates: Candidates) -> tuple[Lineup, Array]:
        """Of playing roots that lower alike, pick one. Also returns each team's row among those."""
        actor = self._compact_actor(candidates.graph)
        plays, rows = distinct(actor.graph.fingerprints(), candidates.playing & ~actor.overflow)
        return Lineup(actor, positions(plays), plays.sum(dtype=jnp.int32), candidates.key), rows

    def play(self, candidates: Candidates) -> Results:
        """Score the playing roots on the same episodes."""
        (actor, teams, size, key), rows = self.line_up(candidates)
        starts = Starts.draw(self.env, key, self.episodes)
        returns, steps = play(self.env, actor, teams, size, starts, self.roots // 2)
        return Results(candidates, gather(returns, rows), steps, actor.overflow)

    def tell(self, state: TPGState, results: Results) -> tuple[TPGState, Info]:
        """Keep the best roots, and delete the others with the learners that only they used."""
        graph, playing, _, steps = results.candidates
        chex.assert_shape(results.scores, state.scores.shape)
        overflow = state.overflow | graph.overflow | results.overflow
        playing &= ~overflow
        fresh = jnp.where(jnp.isfinite(results.scores), jnp.float32(results.scores), -jnp.inf)
        plays = None if state.plays is None else state.plays + jnp.int32(playing)
        if plays is not None:
            weight = 1 / jnp.float32(plays[:, None])
            fresh = tree_where(plays > 1, (1 - weight) * state.scores + weight * fresh, fresh)
        scores = tree_where(playing, fresh, state.scores)
        due = jnp.where(playing, state.generation + self.skip + 1, state.due)

        is_root = graph.roots()
        ranking = self._rank(_Keys.of(state).selection, scores, is_root, graph)[: self.roots]
        survives = jnp.arange(self.roots) < self.survivor_count
        kept = (graph.live_teams & ~is_root).at[ranking].max(survives)
        survivors = jnp.where(survives, renumber(ranking, kept), 0)

        # Children were only appended, so to drop them all is to keep the old population.
        kept = jnp.where(overflow, state.graph.live_teams, kept)
        following = TPGState(
            key=state.key,
            generation=jnp.where(overflow, state.generation, state.generation + 1),
            graph=graph.keep(kept),
            scores=compact(scores, kept),
            due=compact(due, kept),
            plays=compact(plays, kept),
            survivors=jnp.where(overflow, state.survivors, survivors),
            overflow=overflow,
        )
        return following, Info.of(scores.mean(1), is_root, graph, steps + results.env_steps)

    def grow(self, state: TPGState) -> TPGState:
        learners, teams = 2 * length(state.graph.learners), 2 * length(state.graph.teams)
        return state._replace(
            graph=state.graph.resized(learners, teams),
            scores=resize(state.scores, teams),
            due=resize(state.due, teams),
            plays=resize(state.plays, teams),
            overflow=jnp.zeros_like(state.overflow),
        )

    def play_off(self, state: TPGState) -> Lineup:
        """Return the finalists, and the key of their validation episodes."""
        finalists = state.survivors[: self.finalists]
        size = jnp.minimum(len(finalists), self.survivor_count)
        return Lineup(self._compact_actor(state.graph), finalists, size, _Keys.of(state).validation)

    def champion(self, state: TPGState, returns: Array | None = None) -> Policy:
        """Return the finalist with the best mean on fresh episodes, padded to the pools' size.

        Args:
            returns: float32[finalists, episodes], if the caller has held the `play_off`. Without
                them, the champion in an environment that is not JAX code is the fittest root.
        """
        if returns is None and self.finalists > 1 and not self.env.on_host:
            actor, finalists, size, key = self.play_off(state)
            starts = Starts.draw(self.env, key, self.validation_episodes)
            returns, _ = play(self.env, actor, finalists, size, starts)
        root = state.survivors[0]
        if returns is not None:
            counts = jnp.arange(len(returns), dtype=jnp.int32) < self.survivor_count
            root = state.survivors[jnp.where(counts, returns.mean(1), -jnp.inf).argmax()]
        graph = state.graph.keep(state.graph.reachable(root))
        return Policy(self.env, self.machine, graph, self.head)

    def _rank(self, key: Array, scores: Array, is_root: Array, graph: Graph) -> Array:
        return resolve(self.selection, SELECTIONS)(key, scores, is_root)

    def _compact_actor(self, graph: Graph) -> GraphActor:
        """`actor`, with room for the usual programs only, so that its `overflow` may be set."""
        # Few lines of a program become nodes, unless they feed a write or the next step.
        machine = self.machine
        share = 4 if machine.memory or machine.lasting_registers else 16
        room = length(graph.learners) * max(8, self.max_length // share)
        actor = self.head.actor(machine, graph, self.env.action_space, room)
        return actor.replace(graph=actor.graph.simplified())


class _Keys(NamedTuple):
    breeding: Array
    episodes: Array
    selection: Array
    validation: Array
    archive: Array
    remutation: Array

    @staticmethod
    def of(state: TPGState) -> "_Keys":
        return _Keys(*jax.random.split(jax.random.fold_in(state.key, state.generation), 6))
