"""Putting a policy's graph into a first population, whose machine and pools may be larger."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from tpgjax.backend.tables import gather, length, resize
from tpgjax.graphs.graph import ATOMIC, Graph, Team
from tpgjax.programs.program import Machine, Program


def programs_of(graph: Graph) -> list[Program]:
    """Return the tables of bids and of any action programs."""
    both = graph.learners.program, graph.learners.action_program
    return [each for each in both if isinstance(each, Program)]


def inputs_named(machine: Machine, graph: Graph) -> Array:
    """Mark the inputs that any line names. A leaf that is no program may read them all."""
    named = jnp.full(machine.inputs, not isinstance(graph.learners.action_program, Program | None))
    for lines, count in programs_of(graph):
        counts = jnp.arange(lines.op.shape[1])[None] < count[:, None]
        counts &= graph.live_learners[:, None] & (lines.mode == 1)
        named = named.at[jnp.int32(lines.source) % machine.inputs].max(counts)
    return named


def with_graph(population: Graph, machine: Machine, graph: Graph, source: Machine) -> Graph:
    """Append a graph that ran on `source`. Its root becomes the youngest team."""
    ops = jnp.array([machine.instructions.index(each) for each in source.instructions], jnp.uint8)
    max_length = population.learners.program.lines.op.shape[1]
    max_team_size = population.teams.members.shape[1]

    def fitted(program: Any) -> Any:
        if not isinstance(program, Program):
            return program
        lines = program.lines._replace(op=gather(ops, jnp.int32(program.lines.op)))
        return Program(jax.vmap(lambda row: resize(row, max_length))(lines), program.length)

    sizes = length(population.learners), length(population.teams)
    learners = jax.tree.map(fitted, graph.learners, is_leaf=lambda x: isinstance(x, Program))
    pointer = jnp.where(learners.pointer == ATOMIC, ATOMIC, learners.pointer + sizes[1])
    members = jax.vmap(lambda row: resize(row, max_team_size))(graph.teams.members) + sizes[0]
    teams = Team(members, graph.teams.size, jnp.full_like(graph.teams.size, max_team_size))
    pools = jax.tree.map(
        lambda *parts: jnp.concatenate(parts),
        (population.learners, population.teams),
        (learners._replace(pointer=pointer), teams),
    )
    live = jnp.concatenate([population.live_teams, graph.live_teams])
    return population._replace(learners=pools[0], teams=pools[1]).keep(live)
