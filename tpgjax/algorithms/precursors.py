"""The forerunners of TPG (thesis sections 2.2.2 and 2.3), as recipes with some rates held fixed."""

import dataclasses
from typing import Any, final

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import Classification, Discrete, Environment, InputError
from envs_jax.settings import check_number, fixed
from tpgjax.algorithms.evolution import Evolution, Parts
from tpgjax.algorithms.population import TPGState
from tpgjax.backend.devices import sharded_scan_rows
from tpgjax.backend.tables import gather, length, resize, take
from tpgjax.evaluation.evaluator import Evaluation, Evaluator, Lineup
from tpgjax.graphs.graph import MAX_TEAM_SIZE, Team
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.actor import GraphActor
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.head import Head
from tpgjax.learning.rollout import Starts
from tpgjax.policies.policy import Policy
from tpgjax.programs.tape import Scratch
from tpgjax.selection.selection import Population, Selection


@final
class SBB(Evolution):
    """Symbiotic bid-based GP: teams that never point to teams. Any kind of action.

    A discrete action is the winner's own, and any other comes from its action program.
    """

    name = "sbb"

    atomic_action: float = fixed(1.0)

    def default_head(self) -> Head:
        return AtomicHead() if isinstance(self.env.action_space, Discrete) else ActionProgramHead()


class _LoneLearners(Evolution):
    """Evolution in which each root is one learner, and each child a mutated copy."""

    lasting_registers: bool = fixed(False)
    remutations: int = fixed(0)
    max_team_size: int = fixed(1)
    add_learner: float = fixed(0.0)
    remove_learner: float = fixed(0.0)
    mutate_learner: float = fixed(1.0)
    atomic_action: float = fixed(1.0)


@final
class LinearGP(_LoneLearners):
    """Linear GP: one program, whose largest output register is the action or the class."""

    name = "lgp"

    max_length: int = Evolution.with_default("max_length", 128)
    change_action: float = fixed(0.0)

    def default_head(self) -> Head:
        return ActionProgramHead(one_each=True)


@final
class BidGP(_LoneLearners):
    """Bid-GP, for classification: each learner bids for one class, and all survivors are a team."""

    name = "bid-gp"

    head: None = fixed(None)
    memory: str = fixed("none")
    finalists: int = fixed(1)
    validation_episodes: int = fixed(1)

    def default_head(self) -> Head:
        return AtomicHead()

    @property
    def parts(self) -> Parts:
        if not isinstance(self.env, Classification):
            raise InputError(f"bid-gp needs a Classification, not {self.env.name}; try 'sbb'")
        classes = len(self.env.classes)
        check_number("for bid-gp, the number of classes", classes, int, 2, MAX_TEAM_SIZE)
        parts = super().parts
        selection = _ClassByClass(parts.selection, classes)
        return parts._replace(selection=selection, evaluator=self.evaluator or _Likelihood())

    def champion(self, state: TPGState, returns: Array | None = None) -> Policy:
        """Return the team of the survivors, or of as many of the best as a team holds."""
        graph, size = state.graph, jnp.minimum(self.survivor_count, MAX_TEAM_SIZE)
        members = resize(gather(graph.teams.members[:, 0], state.survivors), MAX_TEAM_SIZE)
        teams = resize(Team(members[None], size[None], size[None]), length(graph.teams))
        graph = graph._replace(teams=teams, team_count=jnp.int32(1))
        return Policy(self.env, self.machine, graph.keep(graph.live_teams), self.parts.head)


@final
class _Likelihood(Evaluator):
    """Scores a learner by the log-likelihood of "this is my class", with its bid as log-odds."""

    skips_episodes = False

    def __call__(self, env: Environment, lineup: Lineup, episodes: int) -> Evaluation:
        actor, teams, size, key = lineup
        assert isinstance(actor, GraphActor)
        graph, (_, labels, samples) = actor.graph, Starts.draw(env, key, episodes)

        def score(scratch: Scratch, i: Array) -> tuple[Scratch, Array]:
            learner, edge = take((graph.members, graph.edges), take(teams, i), 0)
            (bids,), scratch = graph.tape.run(learner, scratch)
            return scratch, jax.nn.log_sigmoid(jnp.where(labels == ~edge, bids, -bids))

        scratch = graph.tape.scratch(episodes).load(samples.T)
        scores = sharded_scan_rows(score, scratch, size, len(teams))
        return Evaluation(scores, lineup.mask(episodes), jnp.float32(size) * episodes)


@final
@dataclasses.dataclass(frozen=True)
class _ClassByClass(Selection):
    """Takes the best learner of each class, then the second best of each, and so on."""

    within: Selection
    classes: int

    def init(self) -> Any:
        return self.within.init()

    def __call__(self, key: Array, state: Any, population: Population) -> tuple[Array, Any]:
        (order, state), graph = self.within(key, state, population), population.graph
        assert graph is not None
        classes = gather(graph.learners.action, graph.teams.members[order, 0])
        is_of = classes[:, None] == jnp.arange(self.classes, dtype=jnp.int32)[None]
        place = jnp.where(is_of, jnp.cumsum(is_of, 0), 0).sum(1)
        return order[jnp.lexsort((place, ~population.is_root[order]))], state
