"""Mutation of one team (thesis section 2.4.2)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from tpgjax.backend.random import bernoulli, randint, random_bits
from tpgjax.backend.tables import gather, put, take
from tpgjax.graphs.graph import ATOMIC, Graph, Team


class TeamRules(NamedTuple):
    """How teams and actions vary. The defaults are those of tables 2.2 and 2.3."""

    add: ArrayLike = 0.7
    remove: ArrayLike = 0.7
    mutate: ArrayLike = 0.3
    change_action: ArrayLike = 0.6
    atomic: ArrayLike = 0.5


class Mutant(NamedTuple):
    """A mutated team. Each member marked `copied` is to be replaced by a mutated copy of itself."""

    team: Team
    copied: Array  # bool[max_team_size]
    action: Array  # int32[max_team_size]: of the copy
    pointer: Array  # int32[max_team_size]: of the copy


def _streak(draws: Array, chance: ArrayLike) -> Array:
    """Count the coins that come up in a row, when their chances are p, p², p³ and so on."""
    index = jnp.arange(len(draws), dtype=jnp.int32)
    fails = ~bernoulli(draws, jnp.float32(chance) ** jnp.float32(index + 1))
    return jnp.where(fails, index, len(draws)).min()


def _free_place(word: Array, taken: Array, counts: Array, bound: Array) -> Array:
    """Draw a number below `bound` that is none of the distinct `taken[counts]`."""
    draw = randint(word, bound - counts.sum())
    rank = (counts[None] & (taken[None] < taken[:, None])).sum(1)
    return draw + (counts & (taken - rank <= draw)).sum(dtype=jnp.int32)


def add_learners(draws: Array, team: Team, wanted: Array, learner_count: Array) -> Team:
    """Algorithm 9: add learners that the team lacks, as far as its limit allows."""

    def add(seat: Array, team: Team) -> Team:
        stranger = _free_place(take(draws, seat), team.members, team.member_mask, learner_count)
        return team._replace(members=put(team.members, seat, stranger), size=seat + 1)

    size = jnp.minimum(team.size + wanted, jnp.minimum(team.limit, learner_count))
    return lax.fori_loop(team.size, size, add, team)


def _remove_learners(draws: Array, team: Team, wanted: Array, pointers: Array) -> Team:
    """Algorithm 10: remove learners, but leave two, and one that is atomic."""
    seats = jnp.arange(len(team.members), dtype=jnp.int32)

    def remove(i: Array, team: Team) -> Team:
        atomic = team.member_mask & (gather(pointers, team.members) == ATOMIC)
        seat = _free_place(take(draws, i), seats, atomic & (atomic.sum() == 1), team.size)
        members = gather(team.members, jnp.where(seats >= seat, seats + 1, seats))
        return team._replace(members=members, size=team.size - 1)

    return lax.fori_loop(jnp.int32(0), jnp.minimum(wanted, team.size - 2), remove, team)


def _mutate_learners(
    draws: Array, team: Team, graph: Graph, actions: int, rules: TeamRules
) -> Mutant:
    """Algorithms 11 and 5: pick the members to copy, and the action of each copy."""
    copied = team.member_mask & bernoulli(draws[0], rules.mutate)
    changed = copied & bernoulli(draws[1], rules.change_action)
    drawn = jnp.where(
        bernoulli(draws[2], rules.atomic), ATOMIC, randint(draws[3], graph.team_count)
    )

    def redirect(seat: Array, pointer: Array) -> Array:
        old = take(pointer, seat)
        is_last_atomic = (old == ATOMIC) & ((team.member_mask & (pointer == ATOMIC)).sum() == 1)
        return put(
            pointer, seat, jnp.where(take(changed, seat) & ~is_last_atomic, take(drawn, seat), old)
        )

    action, pointer = gather((graph.learners.action, graph.learners.pointer), team.members)
    action = jnp.where(changed, randint(draws[4], actions), action)
    return Mutant(team, copied, action, lax.fori_loop(jnp.int32(0), team.size, redirect, pointer))


def mutate_team(key: Array, team: Team, graph: Graph, actions: int, rules: TeamRules) -> Mutant:
    """Algorithm 12: remove, add and mutate learners."""
    draws = random_bits(key, 9, len(team.members))
    team = _remove_learners(draws[0], team, _streak(draws[1], rules.remove), graph.learners.pointer)
    team = add_learners(draws[2], team, _streak(draws[3], rules.add), graph.learner_count)
    return _mutate_learners(draws[4:], team, graph, actions, rules)
