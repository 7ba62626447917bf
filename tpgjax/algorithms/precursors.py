"""The forerunners of TPG (thesis sections 2.2.2 and 2.3), each TPG with something held fixed."""

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import Classification, Discrete, InputError, Space
from envs_jax.settings import check_number, fixed
from tpgjax.algorithms.action_programs import TPGActionPrograms
from tpgjax.algorithms.tpg import TPG, Candidates, Results, TPGState
from tpgjax.backend.devices import sharded_scan_rows
from tpgjax.backend.tables import gather, length, resize, take
from tpgjax.graphs.graph import MAX_TEAM_SIZE, Graph, Team
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.head import Head
from tpgjax.learning.rollout import Starts
from tpgjax.policies.policy import Policy
from tpgjax.programs.tape import Scratch


class SBB(TPGActionPrograms):
    """Symbiotic bid-based GP: teams that never point to teams. Any kind of action.

    A discrete action is the winner's own, and any other comes from its action program.
    """

    name = "sbb"

    atomic_action: float = fixed(1.0)

    @property
    def head(self) -> Head:
        return AtomicHead() if isinstance(self.env.action_space, Discrete) else ActionProgramHead()


class Solitary(TPG):
    """Evolution in which each root is one learner, and each child a mutated copy."""

    lasting_registers: bool = fixed(False)
    remutations: int = fixed(0)
    max_team_size: int = fixed(1)
    add_learner: float = fixed(0.0)
    remove_learner: float = fixed(0.0)
    mutate_learner: float = fixed(1.0)
    atomic_action: float = fixed(1.0)


class LinearGP(Solitary, TPGActionPrograms):
    """Linear GP: one program, whose largest output register is the action or the class."""

    name = "lgp"

    max_length: int = TPG.with_default("max_length", 128)
    change_action: float = fixed(0.0)

    @property
    def head(self) -> Head:
        return ActionProgramHead(one_each=True)


class BidGP(Solitary):
    """Bid-GP, for classification: each learner bids for one class, and all survivors form a team.

    A learner's score is the log-likelihood of "this is my class", with its bid as the log-odds.
    """

    name = "bid-gp"

    memory: str = fixed("none")
    finalists: int = fixed(1)
    validation_episodes: int = fixed(1)

    def _check_actions(self, space: Space) -> None:
        if not isinstance(self.env, Classification):
            raise InputError(f"bid-gp needs a Classification, not {self.env.name}; try 'sbb'")
        classes = len(self.env.classes)
        check_number("for bid-gp, the number of classes", classes, int, 2, MAX_TEAM_SIZE)

    def play(self, candidates: Candidates) -> Results:
        (actor, teams, size, key), rows = self.line_up(candidates)
        _, labels, samples = Starts.draw(self.env, key, self.episodes)

        def score(scratch: Scratch, i: Array) -> tuple[Scratch, Array]:
            learner = take(actor.graph.members, take(teams, i), 0)
            (bids,), scratch = actor.graph.tape.run(learner, scratch)
            is_mine = labels == take(candidates.graph.learners.action, learner)
            return scratch, jax.nn.log_sigmoid(jnp.where(is_mine, bids, -bids))

        scratch = actor.graph.tape.scratch(self.episodes).load(samples.T)
        scores = sharded_scan_rows(score, scratch, size, len(teams))
        steps = jnp.float32(size) * self.episodes
        return Results(candidates, gather(scores, rows), steps, actor.overflow)

    def champion(self, state: TPGState, returns: Array | None = None) -> Policy:
        """Return the team of the survivors, or of as many of the best as a team holds."""
        graph, size = state.graph, jnp.minimum(self.survivor_count, MAX_TEAM_SIZE)
        members = resize(gather(graph.teams.members[:, 0], state.survivors), MAX_TEAM_SIZE)
        teams = resize(Team(members[None], size[None], size[None]), length(graph.teams))
        graph = graph._replace(teams=teams, team_count=jnp.int32(1))
        return Policy(self.env, self.machine, graph.keep(graph.live_teams), self.head)

    def _rank(self, key: Array, scores: Array, is_root: Array, graph: Graph) -> Array:
        """Take the best of each class, then the second best of each, and so on."""
        order = super()._rank(key, scores, is_root, graph)
        classes = gather(graph.learners.action, graph.teams.members[order, 0])
        is_of = classes[:, None] == jnp.arange(self.breeder.actions, dtype=jnp.int32)[None]
        place = jnp.where(is_of, jnp.cumsum(is_of, 0), 0).sum(1)
        return order[jnp.lexsort((place, ~is_root[order]))]
