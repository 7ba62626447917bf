"""The pools of learners and teams that make up a population, or one policy.

Both pools are compacted in order of age, and a learner points only to a team that is older than
every team it is in. So the graph has no cycle, and needs no reference counts.
"""

from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from envs_jax import InputError
from tpgjax.backend.tables import compact, index_mask, length, renumber, resize
from tpgjax.programs.program import Program

T = TypeVar("T")

ATOMIC = -1
MAX_TEAM_SIZE = 64


class Learner(NamedTuple):
    """A program that bids for an action or for a team; or a table of these."""

    program: Program
    action: Array  # int32[]: what it does if it is atomic
    pointer: Array  # int32[]: a team, or ATOMIC
    action_program: Any = None  # the leaf that the head made, such as a program


class Team(NamedTuple):
    """Learners that bid against one another; or a table of such teams."""

    members: Array  # int32[max_team_size]: learners; the first `size` count
    size: Array  # int32[]
    limit: Array  # int32[]: the size that this team and its descendants may grow to

    @property
    def member_mask(self) -> Array:
        """bool[..., max_team_size]: the positions of `members` that count."""
        position = lax.broadcasted_iota(jnp.int32, self.members.shape, self.size.ndim)
        return position < self.size[..., None]


class Graph(NamedTuple):
    """The first `learner_count` learners and `team_count` teams are alive; the rest is padding."""

    learners: Learner  # [learner capacity]
    teams: Team  # [team capacity]
    learner_count: Array
    team_count: Array

    @property
    def live_learners(self) -> Array:
        return jnp.arange(length(self.learners)) < self.learner_count

    @property
    def live_teams(self) -> Array:
        return jnp.arange(length(self.teams)) < self.team_count

    @property
    def overflow(self) -> Array:
        """Whether more was added than the pools hold."""
        return (self.learner_count > length(self.learners)) | (self.team_count > length(self.teams))

    def members_of(self, teams: Array) -> Array:
        """Mark the learners that are in any of the marked teams."""
        is_member = self.teams.member_mask & teams[:, None]
        return index_mask(length(self.learners), self.teams.members, is_member)

    def targets_of(self, learners: Array) -> Array:
        """Mark the teams that any of the marked learners point to."""
        pointer = self.learners.pointer
        return index_mask(length(self.teams), pointer, learners & (pointer != ATOMIC))

    def roots(self) -> Array:
        """Mark the teams that no learner points to."""
        return self.live_teams & ~self.targets_of(self.live_learners)

    def reachable(self, root: Array) -> Array:
        """Mark a team and all that it leads to."""

        def spread(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            seen, frontier = carry
            return seen | frontier, self.targets_of(self.members_of(frontier)) & ~seen

        start = jnp.arange(length(self.teams)) == root
        return lax.while_loop(lambda c: c[1].any(), spread, (jnp.zeros_like(start), start))[0]

    def keep(self, teams: Array) -> "Graph":
        """Keep the marked teams and their learners, which must point to marked teams only."""
        learners = self.members_of(teams)
        pointer = self.learners.pointer
        pointer = jnp.where(pointer == ATOMIC, ATOMIC, renumber(pointer, teams))
        members = jnp.where(self.teams.member_mask, renumber(self.teams.members, learners), 0)
        return Graph(
            compact(self.learners._replace(pointer=pointer), learners),
            compact(self.teams._replace(members=members), teams),
            learners.sum(dtype=jnp.int32),
            teams.sum(dtype=jnp.int32),
        )

    def refuse_cycles(self) -> None:
        """Raise unless each pointer leads to an older team. A traced graph cannot be checked."""
        if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(self)):
            return
        teams, pointers = jax.device_get((self.teams, self.learners.pointer))
        for team in range(int(self.team_count)):
            target = pointers[teams.members[team, : teams.size[team]]].max()
            if target >= team:
                raise InputError(
                    f"team {team} points to team {target}; to rule out cycles, "
                    "a team may point only to teams that come before it"
                )

    def trimmed(self) -> "Graph":
        """Return the graph, which must not be traced, in pools little larger than it needs."""

        def trim(pool: T, count: Array) -> T:
            capacity = 256  # and few other sizes, so that most policies share compiled code
            while capacity < count:
                capacity *= 4
            rows = [(0, capacity - int(count))]
            return jax.tree.map(lambda x: np.pad(x[:count], rows + [(0, 0)] * (x.ndim - 1)), pool)

        learners, teams, *counts = jax.device_get(self)
        return jax.device_put(Graph(trim(learners, counts[0]), trim(teams, counts[1]), *counts))

    def resized(self, learners: int, teams: int) -> "Graph":
        """Return the same graph in pools of other capacities."""
        pools = resize(self.learners, learners), resize(self.teams, teams)
        return Graph(*pools, self.learner_count, self.team_count)
