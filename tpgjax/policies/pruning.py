"""A graph without the parts that had no say in some episodes."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import InputError
from tpgjax.backend.tables import compact, gather, resize
from tpgjax.graphs.graph import ATOMIC, Graph
from tpgjax.graphs.layout import BidLayout
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.network import Linear, NetworkHead
from tpgjax.policies.policy import Policy
from tpgjax.programs.instructions import Instruction
from tpgjax.programs.tape import Tape


def pruned(policy: Policy, wins: np.ndarray) -> Policy:
    """Keep the teams that have any of the int[teams, seats] wins, and their seats that matter."""
    if not wins.any():
        raise InputError("the policy made no decision in these episodes, so nothing would be left")
    head, graph = policy.head, _pruned(policy, wins > 0).trimmed()
    if isinstance(head, NetworkHead) and head.layout is not None:
        head = _rewired(head, head.layout, graph, np.flatnonzero(wins.any(1)))
    return policy._replace(graph=graph, head=head)


@jax.jit
def _pruned(policy: Policy, won: Array) -> Graph:
    learners, teams, *_ = graph = policy.graph
    won = resize(won, len(teams.size))
    visited = won.any(1)
    seats = won | (visited[:, None] & teams.member_mask & _heard(policy, won))
    teams = teams._replace(
        members=jax.vmap(compact)(teams.members, seats), size=seats.sum(1, dtype=jnp.int32)
    )
    # A loser that stays may point to a team that goes.
    pointer = jnp.where(gather(visited, learners.pointer), learners.pointer, ATOMIC)
    return graph._replace(learners=learners._replace(pointer=pointer), teams=teams).keep(visited)


def _heard(policy: Policy, won: Array) -> Array:
    """Mark the seats that can change an action without winning."""
    env, machine, graph, head = policy
    if isinstance(head, NetworkHead) and head.layout is not None:
        return jnp.ones_like(won)
    if not machine.memory:
        return jnp.zeros_like(won)
    bids, members = policy.actor().graph.tape, graph.teams.members
    reads = _runs(bids, lambda each: "m" in each.reads)
    if isinstance(head, ActionProgramHead):
        acts = _runs(head.lower(machine, graph, env.action_space), lambda each: "m" in each.reads)
        reads |= acts & (graph.learners.pointer == ATOMIC)
    is_read = (gather(reads, members) & won).any() | isinstance(head, NetworkHead)
    return is_read & gather(_runs(bids, lambda each: each.writes_memory), members)


def _runs(tape: Tape, trait: Callable[[Instruction], bool]) -> Array:
    """Mark the programs in which an instruction with that trait is no intron."""
    nodes = tape.nodes[jnp.arange(len(tape.nodes.words))]
    entries = tape.entries[jnp.arange(len(tape.entries.words))]
    marked = tape.machine.lookup(nodes.op, trait)
    before = jnp.cumulative_sum(jnp.int32(marked), include_initial=True)
    return gather(before, entries.stop) > gather(before, entries.start)


def _rewired(head: NetworkHead, old: BidLayout, graph: Graph, kept: np.ndarray) -> NetworkHead:
    """Move each remaining bid's weights to its new place. The bids that go were always 0."""
    if type(head.module) is not Linear:
        raise InputError(
            f"cannot prune a policy whose bids a {type(head.module).__name__} network reads: "
            "only Linear's weights can be renumbered"
        )
    new, params = BidLayout.of(graph), jax.device_get(head.params["params"])
    kernel = np.zeros((new.features, head.module.outputs), np.float32)
    places = np.asarray(old.offsets)[kept], np.asarray(new.offsets), np.asarray(graph.teams.size)
    for source, target, size in zip(*places, strict=False):
        kernel[target : target + size] = params["kernel"][source : source + size]
    params = jax.device_put({"params": params | {"kernel": kernel}})
    return head.replace(params=params, layout=new)
