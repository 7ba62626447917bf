"""Linear programs as measurements: each one's bid is one more scalar for Sarsa to tile.

A population shares one pool of them, as teams share learners.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import Components, InputError
from tpgjax.backend.loops import count_up, map_rows, scan_rows
from tpgjax.backend.random import categorical
from tpgjax.backend.tables import gather, length, put, take, tree_where
from tpgjax.graphs.graph import Graph
from tpgjax.programs.instructions import CONSTANTS, MULTIPLY, STABLE
from tpgjax.programs.lowering import lower
from tpgjax.programs.mutation import ProgramRules, mutate_program, random_program
from tpgjax.programs.program import Machine, Program
from tpgjax.programs.scaling import unit_scaling
from tpgjax.programs.tape import Scratch, Tape

_INSTRUCTIONS, _REGISTERS, _LINES = (*STABLE, MULTIPLY, *CONSTANTS), 2, 12
_SAMPLES, _MAX_BIDS = 256, 8


class Programs(NamedTuple):
    """Programs, and the scaling that takes the bid of each to about ±1."""

    machine: Machine
    programs: Program  # [count]
    scaling: Array  # float32[count, 2]: a gain, 0 for a bid that never changes, and a bias

    @staticmethod
    def random(key: Array, bounds: Array, count: int) -> "Programs":
        """Make programs for inputs whose low and high ends are float32[2, inputs]."""
        scaling = unit_scaling(bounds[0], bounds[1], widest=2.0**100)
        machine = Machine(_INSTRUCTIONS, _REGISTERS, len(scaling), scaling=scaling)
        keys = jax.random.split(key, count)
        programs = jax.vmap(lambda key: random_program(key, machine, 2, _LINES))(keys)
        return _fitted(bounds, machine, programs)

    @staticmethod
    def of_bids(machine: Machine, graph: Graph, bounds: Array) -> "Programs":
        """Take a policy graph's first eight distinct bids that vary, from the root down."""
        if machine.memory or machine.lasting_registers:
            raise InputError("a base must be a graph without memory or lasting registers")
        teams, root = jax.device_get(graph.teams), int(graph.team_count) - 1
        order = [i for t in range(root, -1, -1) for i in teams.members[t, : teams.size[t]]]
        every = jax.jit(_fitted)(bounds, machine, graph.learners.program)
        scaling = np.asarray(every.scaling)
        distinct = {scaling[i].tobytes(): i for i in order if scaling[i, 0]}
        if not distinct:
            raise InputError("no bid of the base depends on the inputs")
        return every.only(list(distinct.values())[:_MAX_BIDS])

    def only(self, numbers: Sequence[int]) -> "Programs":
        return Programs(self.machine, *gather(self[1:], jnp.array(numbers, jnp.int32)))

    def renewed(self, key: Array, bounds: Array, used: Array) -> "Programs":
        """Replace each program that is not in use, with a mutant of one that is, or a new one."""

        def make(i: Array) -> Program:
            choice, own = jax.random.split(jax.random.fold_in(key, i))
            kind, draw = jax.random.uniform(choice, (2,), jnp.float32)
            parent = take(self.programs, categorical(draw, jnp.float32(used)))
            mutant = mutate_program(own, self.machine, parent, ProgramRules(min_length=2))
            fresh = random_program(own, self.machine, 2, length(parent.lines))
            return tree_where(used.any() & (kind < 0.5), mutant, fresh)

        new = _fitted(bounds, self.machine, map_rows(make, len(used), len(used)))
        return Programs(self.machine, *tree_where(used, self[1:], new[1:]))

    def lowered(self) -> "LoweredPrograms":
        return LoweredPrograms(lower(self.machine, self.programs), self.scaling)


class LoweredPrograms(NamedTuple):
    """`Programs`, ready to run."""

    tape: Tape
    scaling: Array

    def read(self, inputs: Sequence[Array]) -> list[Array]:
        """Return the inputs, each with a value for each lane, followed by the scaled bids."""

        def run(i: Array, carry: tuple[Scratch, Array]) -> tuple[Scratch, Array]:
            (bid,), scratch = self.tape.run(i, carry[0])
            gain, bias = take(self.scaling, i)
            return scratch, put(carry[1], i, gain * bid + bias)

        count, lanes = len(self.scaling), len(inputs[0])
        scratch = self.tape.scratch(lanes).load(jnp.stack(inputs))
        _, bids = count_up(0, count, run, (scratch, jnp.zeros((count, lanes), jnp.float32)))
        return [*inputs, *bids]


def with_programs(components: Components, names: Sequence[str]) -> Components:
    """Add a scalar for each program."""
    scalars = {**components.scalars, **dict.fromkeys(names, (-1, 1))}
    if len(scalars) < len(components.scalars) + len(names):
        raise InputError(f"a scalar has the name of a program, such as {names[0]}")
    return dataclasses.replace(components, scalars=scalars)


def declared_bounds(components: Components, input_names: Sequence[str]) -> Any:
    """Return float32[2, inputs]: the range of each input by its component, or else ±1."""
    bounds = np.tile(np.array([-1, 1], "f"), (len(input_names), 1))
    for name, columns in components.columns(input_names).items():
        if name in components.points and components.field:
            bounds[columns] = np.transpose([components.field.low, components.field.high])
        else:
            bounds[columns] = components.scalars.get(name, (0, 1))
    return bounds.T


def _fitted(bounds: Array, machine: Machine, programs: Program) -> Programs:
    """Scale each bid so that, on inputs drawn within their bounds, ±1 is two deviations."""
    low, high = jnp.asarray(bounds)[..., None]
    draws = jax.random.uniform(jax.random.key(0), (machine.inputs, _SAMPLES), jnp.float32)
    tape, count = lower(machine, programs), length(programs)
    scratch = tape.scratch(_SAMPLES).load(low + (high - low) * draws)
    (bids,) = scan_rows(lambda scratch, i: tape.run(i, scratch)[::-1], scratch, count, count)
    mean, spread = bids.mean(1), bids.std(1)
    varies = jnp.isfinite(spread) & (spread > 1e-4 * abs(mean))
    scaling = jnp.stack([0.5 / spread, -0.5 * mean / spread], axis=1)
    return Programs(machine, programs, jnp.where(varies[:, None], scaling, 0))
