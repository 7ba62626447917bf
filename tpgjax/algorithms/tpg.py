"""Tangled Program Graphs with atomic actions (Wright 2020, section 2.4)."""

from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax import InputError, setting
from envs_jax.settings import check_number
from tpgjax.algorithms.algorithm import Algorithm
from tpgjax.fingerprints import first_alike
from tpgjax.graphs.breeding import Breeder
from tpgjax.graphs.graph import LARGEST_TEAM, Graph
from tpgjax.graphs.mutation import TeamRules
from tpgjax.graphs.selection import SELECTIONS, Selection
from tpgjax.heads.atomic import AtomicActor
from tpgjax.heads.policy import Policy
from tpgjax.loops import on_all_cores
from tpgjax.programs.instructions import INSTRUCTION_SETS, Instruction
from tpgjax.programs.mutation import ProgramRules
from tpgjax.programs.program import LONGEST_PROGRAM, MOST_REGISTERS, Machine
from tpgjax.rollout.episodes import Starts
from tpgjax.rollout.schedule import play
from tpgjax.tables import choose, compact, gather, length, positions, renumber, resize

_MOST_SCORES = 10**8


class TPGState(NamedTuple):
    """The population after selection."""

    key: Array  # never advanced: each use folds in the generation
    generation: Array
    graph: Graph
    scores: Array  # float32[teams, episodes]: from the last time that each team played
    due: Array  # int32[teams]: the generation from which a root must play again
    survivors: Array  # int32[roots]: teams, best first; `TPG.survivor_count` of them count
    overflow: Array


class Candidates(NamedTuple):
    """The population with its children, and who must play."""

    graph: Graph
    playing: Array  # bool[teams]
    key: Array  # of this generation's episodes


class Results(NamedTuple):
    """How the candidates did."""

    candidates: Candidates
    scores: Array  # float32[teams, episodes]; rows that are not playing are ignored
    env_steps: ArrayLike = 0.0
    overflow: ArrayLike = False


class TPGInfo(NamedTuple):
    """One generation, before selection. Fitness is a root's mean score."""

    best: Array
    median: Array
    worst: Array
    teams: Array
    learners: Array
    env_steps: Array  # simulated for live episodes; a float32, since an int32 could overflow

    @staticmethod
    def of(graph: Graph, fitness: Array, env_steps: ArrayLike) -> "TPGInfo":
        is_root = graph.roots()
        ranked, last = jnp.sort(jnp.where(is_root, fitness, jnp.inf)), is_root.sum() - 1
        median = (ranked[last // 2] + ranked[(last + 1) // 2]) / 2
        sizes = graph.team_count, graph.learner_count
        return TPGInfo(ranked[last], median, ranked[0], *sizes, jnp.float32(env_steps))


class TPG(Algorithm):
    """Tangled Program Graphs: teams of bidding programs, which evolve into graphs of teams.

    >>> import envs_jax
    >>> algo = TPG(envs_jax.make("cartpole"), roots=100)
    >>> TPG.preset("paper", algo.env).episodes
    25
    """

    name = "tpg"
    presets: ClassVar = {
        "paper": {
            "generations": 20,
            "episodes": 25,
            "registers": 8,
            "min_length": 8,
            "max_length": 128,
            "change_action": 0.6,
            "finalists": 1,
        }
    }

    roots: int = setting(200, "Root teams in each generation.", 2, 10**6, static=True)
    episodes: int = setting(32, "Episodes that a root plays for a score.", 1, 10**5, static=True)
    skip: int = setting(2, "Generations for which a survivor keeps its score.", 0, 10**7)
    survival: float = setting(0.3, "Share of the roots that survive and breed.", 0, 1)
    selection: str | Selection = setting("truncation", "How roots are ranked.", choices=SELECTIONS)
    finalists: int = setting(
        20, "Top roots that play off for champion; 1 takes the fittest.", 1, 10**4, static=True
    )
    validation_episodes: int = setting(
        256, "Fresh episodes of the play-off.", 1, 10**5, static=True
    )

    instructions: str | tuple[Instruction, ...] = setting(
        "stable", "The instruction set.", choices=INSTRUCTION_SETS
    )
    registers: int = setting(4, "Registers of a program.", 1, MOST_REGISTERS, static=True)
    min_length: int = setting(2, "Fewest lines in a program.", 1, LONGEST_PROGRAM, static=True)
    max_length: int = setting(32, "Most lines in a program.", 1, LONGEST_PROGRAM, static=True)
    insert_line: float = setting(0.6, "Chance that a mutated program gains a line.", 0, 1)
    delete_line: float = setting(0.6, "Chance that it loses a line.", 0, 1)
    modify_line: float = setting(0.6, "Chance that one field of a line changes.", 0, 1)

    max_team_size: int = setting(8, "Most learners in a team.", 2, LARGEST_TEAM, static=True)
    add_learner: float = setting(0.7, "A child gains learners with chances p, p², p³...", 0, 1)
    remove_learner: float = setting(0.7, "A child loses learners with chances p, p², p³...", 0, 1)
    mutate_learner: float = setting(0.3, "Chance that each learner of a child mutates.", 0, 1)
    change_action: float = setting(0.1, "Chance that a mutated learner draws a new action.", 0, 1)
    atomic_action: float = setting(0.5, "Chance that a new action is atomic, not a team.", 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number(
            "min_length, which cannot exceed max_length,", self.min_length, int, 1, self.max_length
        )
        most = _MOST_SCORES // self.roots
        check_number(f"with {self.roots} roots, episodes", self.episodes, int, 1, most)
        if len(set(self.env.input_names)) < self.machine.inputs:
            raise InputError(f"{self.env.name} has two inputs of the same name")

    @property
    def machine(self) -> Machine:
        named = self.instructions
        instructions = INSTRUCTION_SETS[named] if isinstance(named, str) else named
        return Machine(instructions, self.registers, len(self.env.input_names))

    @property
    def breeder(self) -> Breeder:
        return Breeder(
            self.machine,
            ProgramRules(self.min_length, self.insert_line, self.delete_line, self.modify_line),
            TeamRules(
                self.add_learner,
                self.remove_learner,
                self.mutate_learner,
                self.change_action,
                self.atomic_action,
            ),
            self.env.action_space.n,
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
            survivors=jnp.arange(self.roots, dtype=jnp.int32),
            overflow=jnp.bool_(False),
        )
        return on_all_cores(state)

    def step(self, state: TPGState) -> tuple[TPGState, TPGInfo]:
        return self.tell(state, self.play(self.ask(state)))

    def ask(self, state: TPGState) -> Candidates:
        """Breed the children, and mark the roots that have no score or a stale one."""
        keys = _Keys.of(state)
        graph = self.breeder.replenish(
            keys.breeding, state.graph, state.survivors, self.survivor_count, self.roots
        )
        playing = (
            graph.roots() & (state.due <= state.generation) & ~graph.overflow & ~state.overflow
        )
        return Candidates(graph, playing, keys.episodes)

    def play(self, candidates: Candidates) -> Results:
        """Score the playing roots on the same episodes. Of roots that lower alike, one plays."""
        actor = self._actor(candidates.graph)
        playing = candidates.playing & ~actor.graph.tape.overflow
        stand_in = first_alike(actor.graph.fingerprints(), playing)
        distinct = playing & (stand_in == jnp.arange(len(playing)))
        starts = Starts.draw(self.env, candidates.key, self.episodes)
        returns, steps = play(self.env, actor, positions(distinct), distinct.sum(), starts)
        scores = gather(returns, renumber(stand_in, distinct))
        return Results(candidates, scores, steps, actor.graph.tape.overflow)

    def tell(self, state: TPGState, results: Results) -> tuple[TPGState, TPGInfo]:
        """Keep the best roots, and delete the others with the learners that only they used."""
        graph, playing, _ = results.candidates
        overflow = state.overflow | graph.overflow | results.overflow
        playing &= ~overflow
        fresh = jnp.where(jnp.isfinite(results.scores), jnp.float32(results.scores), -jnp.inf)
        scores = choose(playing, fresh, state.scores)
        due = jnp.where(playing, state.generation + self.skip + 1, state.due)

        is_root = graph.roots()
        select = SELECTIONS[self.selection] if isinstance(self.selection, str) else self.selection
        ranking = select(_Keys.of(state).selection, scores, is_root)[: self.roots]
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
            survivors=jnp.where(overflow, state.survivors, survivors),
            overflow=overflow,
        )
        return following, TPGInfo.of(graph, scores.mean(1), results.env_steps)

    def grow(self, state: TPGState) -> TPGState:
        learners, teams = 2 * length(state.graph.learners), 2 * length(state.graph.teams)
        return state._replace(
            graph=state.graph.resized(learners, teams),
            scores=resize(state.scores, teams),
            due=resize(state.due, teams),
            overflow=jnp.zeros_like(state.overflow),
        )

    def champion(self, state: TPGState) -> Policy:
        """Return the finalist with the best mean on fresh episodes, padded to the pools' size."""
        finalists = state.survivors[: self.finalists]
        root = finalists[0]
        if len(finalists) > 1:
            count = jnp.minimum(len(finalists), self.survivor_count)
            starts = Starts.draw(self.env, _Keys.of(state).validation, self.validation_episodes)
            means = play(self.env, self._actor(state.graph), finalists, count, starts).returns.mean(
                1
            )
            root = finalists[jnp.where(jnp.arange(len(means)) < count, means, -jnp.inf).argmax()]
        return Policy(self.env, self.machine, state.graph.keep(state.graph.reachable(root)))

    def _actor(self, graph: Graph) -> AtomicActor:
        # Few lines of a program become nodes, so the tape gets room for a part of them.
        return AtomicActor.of(
            self.machine, graph, length(graph.learners) * max(8, self.max_length // 16)
        )


class _Keys(NamedTuple):
    breeding: Array
    episodes: Array
    selection: Array
    validation: Array

    @staticmethod
    def of(state: TPGState) -> "_Keys":
        return _Keys(*jax.random.split(jax.random.fold_in(state.key, state.generation), 4))
