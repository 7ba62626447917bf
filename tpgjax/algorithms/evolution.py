"""The evolution of a graph of teams: one generation, written once for every recipe."""

import abc
import contextlib
from typing import Any, NamedTuple, cast

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from envs_jax import InputError
from tpgjax.algorithms.algorithm import Info, jitted_if_on_host, part
from tpgjax.algorithms.budget import Costs
from tpgjax.algorithms.graph_settings import GraphSettings
from tpgjax.algorithms.population import Candidates, Results, TPGState
from tpgjax.algorithms.variation import ARCHIVE, Operator, breed, remutate
from tpgjax.backend.devices import replicate
from tpgjax.backend.fingerprints import distinct
from tpgjax.backend.tables import compact, gather, length, positions, renumber, resize, tree_where
from tpgjax.evaluation import evaluator_for
from tpgjax.evaluation.evaluator import Evaluator, Lineup, play_lineup
from tpgjax.evaluation.ranges import is_traced
from tpgjax.graphs.breeding import Breeder
from tpgjax.graphs.graph import ATOMIC, Graph
from tpgjax.graphs.seeding import with_graph
from tpgjax.heads.actor import GraphActor
from tpgjax.heads.head import Head
from tpgjax.learning.returns import finite_or_lowest
from tpgjax.policies.policy import Policy, check_fit
from tpgjax.selection.selection import Population, Selection, as_selection


class Parts(NamedTuple):
    """What an algorithm is built from."""

    head: Head
    variation: tuple[Operator, ...]
    selection: Selection
    evaluator: Evaluator


class Evolution(GraphSettings[TPGState]):
    """Ask for children, have them play, and tell their scores. A recipe names the head."""

    head: Head | None = part(static=False)

    def __post_init__(self) -> None:
        if not isinstance(self.head, Head | None):
            raise InputError(f"head must be an instance of tpgjax.Head, not {self.head!r:.100}")
        super().__post_init__()
        self.parts.head.check(self._unscaled_machine, self.env.action_space)
        if self._has_start:
            self._check_start(cast(Policy, self.start))

    def _check_start(self, start: Policy) -> None:
        """Refuse a policy that would not act in this population as it does alone."""
        check_fit(start.env, self.env)
        head, machine = self.parts.head, self._unscaled_machine
        if start.head.name != head.name:
            raise InputError(
                f"the start's head is {start.head.name}, and that of {self.name} is {head.name}; "
                "choose the algorithm that made it"
            )
        mine, its = (jax.tree.leaves(each) for each in (head, start.head))
        if not is_traced(head) and (
            [*map(np.shape, mine)] != [*map(np.shape, its)] or not all(map(np.allclose, mine, its))
        ):
            raise InputError("the start's head has other parameters; pass them as head= or params=")
        needs = self.start_defaults()
        wrong = [n for n in ("max_length", "max_team_size") if getattr(self, n) < needs[n]]
        sizes = "registers", "memory", "lasting_registers"
        wrong += [n for n in sizes if getattr(machine, n) != getattr(start.machine, n)]
        for name in wrong:
            raise InputError(f"the start needs {name} = {needs[name]}, not {getattr(self, name)}")
        for each in start.machine.instructions:
            if each not in machine.instructions:
                raise InputError(f"the start needs {each.name}; set instructions or constants")

    @abc.abstractmethod
    def default_head(self) -> Head: ...

    @property
    def parts(self) -> Parts:
        """Those that were given, or else the recipe's own."""
        return Parts(
            self.head or self.default_head(),
            self.variation or (breed, remutate),
            as_selection(self.selection),
            self.evaluator or evaluator_for(self.env, typical_size=self.roots // 2),
        )

    def least_defaults(self) -> dict[str, int]:
        head = self.parts.head
        # An action program also needs registers to work in.
        return {"registers": head.min_registers(self.env.action_space) + 2 * head.runs_programs}

    @property
    def breeder(self) -> Breeder:
        rules, sizes = (self.program_rules, self.team_rules), (self.max_length, self.max_team_size)
        return Breeder(self.machine, self.parts.head, self.env.action_space, *rules, *sizes)

    @property
    def survivor_count(self) -> Array:
        return jnp.maximum(1, jnp.round(jnp.float32(self.survival) * self.roots)).astype(jnp.int32)

    @property
    def costs(self) -> Costs:
        archive = ARCHIVE if self.remutations else 0
        final = self.finalists * self.validation_episodes if self.finalists > 1 else 0
        return Costs(self.roots * self.episodes + archive, final, self.episodes + archive)

    def init(self, key: Array) -> TPGState:
        # Most runs fit these pools, and so never have to grow them and compile again.
        teams = 2 * self.roots + 200
        learners = max(self.max_team_size * (self.roots // 2 + 100), 2 * self.roots)
        founding_key, key = jax.random.split(key)
        graph = self.breeder.first_graph(founding_key, self.survivor_count, learners, teams)
        survivors = jnp.arange(self.roots, dtype=jnp.int32)
        if start := self.start:
            graph = with_graph(graph, self.machine, start.graph, start.machine)
            # Half of the first children are its own, and the others keep the population varied.
            survivors = jnp.where(
                2 * survivors < self.survivor_count, graph.team_count - 1, survivors
            )
            teams = length(graph.teams)
        state = TPGState(
            key=key,
            generation=jnp.int32(0),
            graph=graph,
            scores=jnp.zeros((teams, self.episodes), jnp.float32),
            due=jnp.zeros(teams, jnp.int32),
            plays=jnp.zeros(teams, jnp.int32) if self.averaging else None,
            survivors=survivors,
            overflow=jnp.bool_(False),
            selection=self.parts.selection.init(),
        )
        return replicate(state)

    def step(self, state: TPGState) -> tuple[TPGState, Info]:
        return self.tell(state, self.play(self.ask(state)))

    @jitted_if_on_host
    def ask(self, state: TPGState) -> Candidates:
        """Make the children, and mark the roots that have no score or a stale one."""
        graph, steps = state.graph, jnp.float32(0)
        for operator in self.parts.variation:
            graph, more = operator(self, state, graph)
            steps += jnp.float32(more)
        is_due = graph.roots() & (state.due <= state.generation)
        playing = is_due & ~graph.overflow & ~state.overflow
        if self.allowance is not None:  # The youngest play, since the others have scores.
            count = (self.allowance - ARCHIVE * bool(self.remutations)) // self.episodes
            playing &= jnp.cumsum(playing[::-1], dtype=jnp.int32)[::-1] <= count
        return Candidates(graph, playing, state.random_keys.episodes, steps)

    def play(self, candidates: Candidates) -> Results:
        """Have the evaluator score the playing roots on the same episodes."""
        lineup, rows = self.line_up(candidates)
        evaluator = self.parts.evaluator
        scores, mask, steps, moments = play_lineup(evaluator, self.env, lineup, self.episodes)
        scores, played = gather((scores, mask if evaluator.skips_episodes else None), rows)
        overflow = cast(GraphActor, lineup.actor).overflow
        return Results(candidates, scores, steps, overflow, played, moments)

    @jitted_if_on_host
    def tell(self, state: TPGState, results: Results) -> tuple[TPGState, Info]:
        """Keep the best roots, and delete the others with the learners that only they used."""
        graph, playing, _, steps = results.candidates
        chex.assert_shape(results.scores, state.scores.shape)
        overflow = state.overflow | graph.overflow | results.overflow
        scored = self._scored(
            state, _fill_unplayed(results.scores, results.mask), playing & ~overflow
        )

        is_root = has_score = graph.roots()
        if self.allowance is not None:  # A child that the budget left out ranks last.
            has_score = is_root & (scored.due > 0)
            lowest = jnp.full_like(scored.scores, -jnp.inf)
            scored = scored._replace(scores=tree_where(is_root & ~has_score, lowest, scored.scores))
        population = Population(scored.scores, is_root, _sizes(graph), graph)
        key = state.random_keys.selection
        order, selection = self.parts.selection(key, state.selection, population)
        ranking, survives = order[: self.roots], jnp.arange(self.roots) < self.survivor_count
        # Every inner team stays, and so do the first `survivor_count` of the ranking.
        kept = (graph.live_teams & ~is_root).at[ranking].max(survives)
        survivors = jnp.where(survives, renumber(ranking, kept), 0)

        # Children were only appended, so to drop them all is to keep the old population.
        kept = jnp.where(overflow, state.graph.live_teams, kept)
        following = TPGState(
            key=state.key,
            generation=jnp.where(overflow, state.generation, state.generation + 1),
            graph=graph.keep(kept),
            scores=compact(scored.scores, kept),
            due=compact(scored.due, kept),
            plays=compact(scored.plays, kept),
            survivors=jnp.where(overflow, state.survivors, survivors),
            overflow=overflow,
            selection=tree_where(overflow, state.selection, selection),
        )
        info = Info.of(scored.scores.mean(1), has_score, graph, steps + results.env_steps)
        return following, info

    def _scored(self, state: TPGState, fresh: Array, played: Array) -> TPGState:
        """Give the teams that played their new scores, or the running means if plays count."""
        plays = None if state.plays is None else state.plays + jnp.int32(played)
        if plays is not None:
            weight = 1 / jnp.float32(plays[:, None])
            fresh = tree_where(plays > 1, (1 - weight) * state.scores + weight * fresh, fresh)
        due = jnp.where(played, state.generation + self.skip + 1, state.due)
        return state._replace(scores=tree_where(played, fresh, state.scores), due=due, plays=plays)

    def grow(self, state: TPGState) -> TPGState:
        learners, teams = 2 * length(state.graph.learners), 2 * length(state.graph.teams)
        return state._replace(
            graph=state.graph.resized(learners, teams),
            scores=resize(state.scores, teams),
            due=resize(state.due, teams),
            plays=resize(state.plays, teams),
            overflow=jnp.zeros_like(state.overflow),
        )

    def champion(self, state: TPGState, returns: Array | None = None) -> Policy:
        """Return the finalist with the best mean on fresh episodes, padded to the pools' size.

        Args:
            returns: float32[finalists, episodes], if the caller has held the `play_off`. Without
                them, the champion of an algorithm that plays on the host is the fittest root.
        """
        if returns is None and not self.on_host:
            returns, _ = self._validate(state)
        return self._best_finalist(state, returns)

    def leader(self, state: TPGState) -> Policy:
        return self.champion(state, None if self.on_host else jnp.zeros((1, 1), jnp.float32))

    def final_policy(self, state: TPGState) -> tuple[Policy, ArrayLike]:
        returns, steps = self._validate(state)
        return self.champion(state, returns), steps

    def _validate(self, state: TPGState) -> tuple[Array | None, ArrayLike]:
        if self.finalists == 1:
            return None, 0.0
        lineup, episodes = self.play_off(state), self.validation_episodes
        played = play_lineup(self.parts.evaluator, self.env, lineup, episodes)
        return _fill_unplayed(played.scores, played.mask), played.env_steps

    @jitted_if_on_host
    def _best_finalist(self, state: TPGState, returns: Array | None) -> Policy:
        root = state.survivors[0]
        if returns is not None:
            is_finalist = jnp.arange(len(returns), dtype=jnp.int32) < self.survivor_count
            root = state.survivors[jnp.where(is_finalist, returns.mean(1), -jnp.inf).argmax()]
        graph = state.graph.keep(state.graph.reachable(root))
        return Policy(self.env, self.machine, graph, self.parts.head)

    def actor(self, graph: Graph) -> GraphActor:
        """Lower a population, for `act` or `play`."""
        return self.parts.head.actor(self.machine, graph, self.env.action_space)

    @jitted_if_on_host
    def line_up(self, candidates: Candidates) -> tuple[Lineup, Array]:
        """Return the playing roots, of which those that compile to the same code count once.

        Also returns each team's row in that lineup.
        """
        actor = self._actor_on_short_tape(candidates.graph)
        is_first, rows = distinct(actor.graph.fingerprints(), candidates.playing & ~actor.overflow)
        size = is_first.sum(dtype=jnp.int32)
        return Lineup(actor, positions(is_first), size, candidates.key), rows

    @jitted_if_on_host
    def play_off(self, state: TPGState) -> Lineup:
        """Return the finalists, and the key of their validation episodes."""
        finalists, key = state.survivors[: self.finalists], state.random_keys.validation
        size = jnp.minimum(len(finalists), self.survivor_count)
        if self.allowance is not None:
            size = jnp.minimum(size, self.allowance // self.validation_episodes)
            size = jnp.where(size > 1, size, 0)  # One finalist need not play.
        return Lineup(self._actor_on_short_tape(state.graph), finalists, size, key)

    def _actor_on_short_tape(self, graph: Graph) -> GraphActor:
        """`actor`, with capacity for typical programs only, so that its `overflow` may be set."""
        # Few lines of a program become nodes, unless they feed a write or the next step.
        machine = self.machine
        lines_per_node = 4 if machine.memory or machine.lasting_registers else 16
        capacity = length(graph.learners) * max(8, self.max_length // lines_per_node)
        actor = self.parts.head.actor(machine, graph, self.env.action_space, capacity)
        return actor.replace(graph=actor.graph.simplified())

    @property
    def on_host(self) -> bool:
        return self.env.on_host or self.parts.evaluator.on_host

    def open(self) -> contextlib.AbstractContextManager[Any]:
        return self.parts.evaluator.open(self.env)


def _sizes(graph: Graph) -> Array:
    """Count the learners of each team and of the teams below it, once for each path to them."""
    pointers = gather(graph.learners.pointer, graph.teams.members)

    def add_level(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        below = jnp.where(pointers == ATOMIC, 0, gather(carry[1], pointers))
        return carry[1], (1 + below).sum(
            1, where=graph.teams.member_mask & graph.live_teams[:, None]
        )

    zeros = jnp.zeros(length(graph.teams), jnp.float32)
    return lax.while_loop(lambda c: (c[0] != c[1]).any(), add_level, (zeros - 1, zeros))[1]


def _fill_unplayed(scores: Array, mask: Array | None) -> Array:
    """Give each episode that a team did not play the mean of those that it did."""
    scores = finite_or_lowest(scores)
    if mask is None:
        return scores
    return jnp.where(mask, scores, finite_or_lowest(scores.mean(1, keepdims=True, where=mask)))
