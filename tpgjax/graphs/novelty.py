"""Mutating a new learner again until it bids unlike every older one (Kelly and Heywood)."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from tpgjax.backend import fingerprints
from tpgjax.backend.loops import fill_rows, scan_rows
from tpgjax.backend.tables import length, take, tree_where
from tpgjax.graphs.breeding import Breeder
from tpgjax.graphs.graph import Graph
from tpgjax.programs.lowering import lower
from tpgjax.programs.mutation import mutate_program
from tpgjax.programs.program import Machine, Program
from tpgjax.programs.tape import Scratch


def repeats(machine: Machine, graph: Graph, archive: Array) -> Array:
    """Mark the learners that bid as an older one does on all of archive[states, inputs]."""
    programs, count = graph.learners.program, graph.learner_count
    tape = lower(machine, programs, count)

    def profile(scratch: Scratch, i: Array) -> tuple[Scratch, Array]:
        (bids,), used = tape.run(i, scratch)
        words = lax.bitcast_convert_type(bids, jnp.uint32)
        return used._replace(memory=scratch.memory), fingerprints.of(words)

    scratch = tape.scratch(len(archive)).load(archive.T)
    profiles = scan_rows(profile, scratch, count, length(programs))
    return graph.live_learners & ~fingerprints.distinct(profiles, graph.live_learners)[0]


def diversify(
    key: Array, breeder: Breeder, graph: Graph, first_new: Array, archive: Array, tries: ArrayLike
) -> Graph:
    """Mutate the learners from `first_new` on that repeat another, at most `tries` times."""

    def again(attempt: Array, graph: Graph) -> Graph:
        is_repeat = repeats(breeder.machine, graph, archive)

        def mutate(programs: Program, i: Array) -> Program:
            own_key = jax.random.fold_in(jax.random.fold_in(key, attempt), i)
            program = take(programs, i)
            mutant = mutate_program(own_key, breeder.machine, program, breeder.program_rules)
            return tree_where(take(is_repeat, i), mutant, program)

        programs = fill_rows(mutate, graph.learners.program, first_new, graph.learner_count)
        return graph._replace(learners=graph.learners._replace(program=programs))

    return lax.fori_loop(0, jnp.where(graph.overflow, 0, tries), again, graph)
