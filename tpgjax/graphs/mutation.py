"""Mutation of one team (thesis section 2.4.2)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from tpgjax.backend.random import bernoulli, randint, random_bits
from tpgjax.backend.tables import gather, put, take
from tpgjax.graphs.graph import ATOMIC, Graph, Team


class TeamRules(NamedTuple):
    """The probabilities of a team's mutations. The defaults are the thesis's, and not `TPG`'s."""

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


def _streak(bits: Array, probability: ArrayLike) -> Array:
    """Count the successes before the first failure, in trials of probability p, p², p³..."""
    index = jnp.arange(len(bits), dtype=jnp.int32)
    fails = ~bernoulli(bits, jnp.float32(probability) ** jnp.float32(index + 1))
    return jnp.where(fails, index, len(bits)).min()


def _randint_except(bits: Array, taken: Array, mask: Array, bound: Array) -> Array:
    """Draw a number below `bound` that is none of the distinct `taken[mask]`."""
    # Draw among the free numbers, and then step past each taken one that is not above it.
    draw = randint(bits, bound - mask.sum())
    rank = (mask[None] & (taken[None] < taken[:, None])).sum(1)
    return draw + (mask & (taken - rank <= draw)).sum(dtype=jnp.int32)


def add_learners(bits: Array, team: Team, wanted: Array, learner_count: Array) -> Team:
    """Algorithm 9: add learners that the team lacks, as far as its limit allows."""

    def add(member: Array, team: Team) -> Team:
        learner = _randint_except(take(bits, member), team.members, team.member_mask, learner_count)
        return team._replace(members=put(team.members, member, learner), size=member + 1)

    size = jnp.minimum(team.size + wanted, jnp.minimum(team.limit, learner_count))
    return lax.fori_loop(team.size, size, add, team)


def _remove_learners(bits: Array, team: Team, wanted: Array, pointers: Array) -> Team:
    """Algorithm 10: remove learners, but leave two, and one that is atomic."""
    index = jnp.arange(len(team.members), dtype=jnp.int32)

    def remove(i: Array, team: Team) -> Team:
        atomic = team.member_mask & (gather(pointers, team.members) == ATOMIC)
        member = _randint_except(take(bits, i), index, atomic & (atomic.sum() == 1), team.size)
        members = gather(team.members, jnp.where(index >= member, index + 1, index))
        return team._replace(members=members, size=team.size - 1)

    return lax.fori_loop(jnp.int32(0), jnp.minimum(wanted, team.size - 2), remove, team)


def _mutate_learners(
    bits: Array, team: Team, graph: Graph, actions: int, rules: TeamRules
) -> Mutant:
    """Algorithms 11 and 5: pick the members to copy, and the action of each copy."""
    for_copy, for_change, for_kind, for_team, for_action = bits
    copied = team.member_mask & bernoulli(for_copy, rules.mutate)
    changed = copied & bernoulli(for_change, rules.change_action)
    target = randint(for_team, graph.team_count)
    drawn = jnp.where(bernoulli(for_kind, rules.atomic), ATOMIC, target)

    def redirect(member: Array, pointer: Array) -> Array:
        old = take(pointer, member)
        is_last_atomic = (old == ATOMIC) & ((team.member_mask & (pointer == ATOMIC)).sum() == 1)
        new = jnp.where(take(changed, member) & ~is_last_atomic, take(drawn, member), old)
        return put(pointer, member, new)

    action, pointer = gather((graph.learners.action, graph.learners.pointer), team.members)
    action = jnp.where(changed, randint(for_action, actions), action)
    return Mutant(team, copied, action, lax.fori_loop(jnp.int32(0), team.size, redirect, pointer))


def mutate_team(key: Array, team: Team, graph: Graph, actions: int, rules: TeamRules) -> Mutant:
    """Algorithm 12: remove, add and mutate learners.

    >>> import envs_jax, jax, tpgjax
    >>> graph = tpgjax.TPG(envs_jax.CartPole(), ranges="declared").init(jax.random.key(0)).graph
    >>> team, rules = jax.tree.map(lambda array: array[0], graph.teams), tpgjax.TeamRules(0.0, 1.0)
    >>> int(tpgjax.mutate_team(jax.random.key(1), team, graph, 2, rules).team.size)
    2
    """
    bits = random_bits(key, 9, len(team.members))
    team = _remove_learners(bits[0], team, _streak(bits[1], rules.remove), graph.learners.pointer)
    team = add_learners(bits[2], team, _streak(bits[3], rules.add), graph.learner_count)
    return _mutate_learners(bits[4:], team, graph, actions, rules)
