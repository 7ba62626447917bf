"""A graph without the parts that did not affect any action in some episodes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import InputError
from tpgjax.backend.tables import compact, gather, resize
from tpgjax.graphs.graph import ATOMIC, Graph
from tpgjax.heads.actor import programs_with
from tpgjax.policies.policy import Policy


def pruned(policy: Policy, wins: np.ndarray) -> Policy:
    """Keep the teams that have any of the int[teams, members] wins, and the members that matter."""
    if not wins.any():
        raise InputError("the policy made no decision in these episodes, so nothing would be left")
    graph = _pruned(policy, wins > 0).trimmed()
    return policy._replace(graph=graph, head=policy.head.pruned(graph, np.flatnonzero(wins.any(1))))


@jax.jit
def _pruned(policy: Policy, won: Array) -> Graph:
    learners, teams, *_ = graph = policy.graph
    won = resize(won, len(teams.size))
    visited = won.any(1)
    kept = won | (visited[:, None] & teams.member_mask & _has_side_effect(policy, won))
    teams = teams._replace(
        members=jax.vmap(compact)(teams.members, kept), size=kept.sum(1, dtype=jnp.int32)
    )
    # A loser that stays may point to a team that goes.
    pointer = jnp.where(gather(visited, learners.pointer), learners.pointer, ATOMIC)
    return graph._replace(learners=learners._replace(pointer=pointer), teams=teams).keep(visited)


def _has_side_effect(policy: Policy, won: Array) -> Array:
    """Mark the members of each team that can change an action without winning."""
    _, machine, graph, head = policy
    if head.reads_bids or not machine.memory:
        return jnp.full_like(won, head.reads_bids)
    actor, members = policy.actor(), graph.teams.members
    reads = programs_with(actor.graph.tape, lambda each: "m" in each.reads)
    reads |= (graph.learners.pointer == ATOMIC) & head.reads_memory(actor)
    writes = programs_with(actor.graph.tape, lambda each: each.writes_memory)
    return (gather(reads, members) & won).any() & gather(writes, members)
