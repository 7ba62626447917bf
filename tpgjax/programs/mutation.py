"""Random programs and their mutation (thesis section 2.4.1)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax.random import uniform
from tpgjax.backend.random import bernoulli, randint, random_bits
from tpgjax.backend.tables import length, put, take, tree_where
from tpgjax.programs.program import Line, Machine, Program


class ProgramRules(NamedTuple):
    """How programs vary. The defaults are those of table 2.2."""

    min_length: ArrayLike = 8
    insert: ArrayLike = 0.6
    delete: ArrayLike = 0.6
    modify: ArrayLike = 0.6
    nudge: ArrayLike = 0.2  # for each constant


def _random_line(machine: Machine, draws: Array) -> Line:
    bounds = jnp.broadcast_to(jnp.array(machine.bounds), draws[..., :4].shape)
    return Line.of(randint(draws[..., :4], bounds), 2 * uniform(draws[..., 4]) - 1)


def random_program(key: Array, machine: Machine, min_length: ArrayLike, max_length: int) -> Program:
    """Return a program of uniform length and uniform lines, with constants in [−1, 1)."""
    draws = random_bits(key, max_length + 1, 5)
    size = randint(draws[0, 0], max_length - min_length + 1) + min_length
    return Program(_random_line(machine, draws[1:]), size)


def _rolled(lines: Line, shift: int) -> Line:
    return Line(*(jnp.roll(array, shift, 0) for array in lines))


def _insert(draws: Array, machine: Machine, program: Program, rules: ProgramRules) -> Program:
    """Algorithm 2: add a random line before a random line."""
    index = jnp.arange(length(program.lines))
    happens = bernoulli(draws[0], rules.insert) & (program.length < len(index))
    at = randint(draws[1], program.length)
    lines = tree_where(happens & (index > at), _rolled(program.lines, 1), program.lines)
    line = tree_where(happens, _random_line(machine, draws[2:]), take(program.lines, at))
    return Program(put(lines, at, line), jnp.where(happens, program.length + 1, program.length))


def _delete(draws: Array, program: Program, rules: ProgramRules) -> Program:
    """Algorithm 3: remove a random line."""
    index = jnp.arange(length(program.lines))
    happens = bernoulli(draws[0], rules.delete) & (program.length > rules.min_length)
    at = randint(draws[1], program.length)
    lines = tree_where(happens & (index >= at), _rolled(program.lines, -1), program.lines)
    return Program(lines, jnp.where(happens, program.length - 1, program.length))


def _modify(draws: Array, machine: Machine, program: Program, rules: ProgramRules) -> Program:
    """Algorithm 4: give one field of a random line another value."""
    at, field = randint(draws[1], program.length), randint(draws[2], 4)
    line, bounds = take(program.lines, at), jnp.array(machine.bounds, jnp.int32)
    fields = jnp.array(line[:4], jnp.int32)
    others = (fields + 1 + randint(draws[3], take(bounds, field) - 1)) % bounds
    changes = bernoulli(draws[0], rules.modify) & (jnp.arange(4) == field)
    line = Line.of(jnp.where(changes, others, fields), line.constant)
    return program._replace(lines=put(program.lines, at, line))


def _nudge(key: Array, program: Program, rules: ProgramRules) -> Program:
    """Move some constants, by steps of every size from 1/64 to 2."""
    happens, step, size = random_bits(key, 3, length(program.lines))
    change = (2 * uniform(step) - 1) * jnp.exp2(7 * uniform(size) - 6)
    constant = program.lines.constant + jnp.where(bernoulli(happens, rules.nudge), change, 0)
    return program._replace(lines=program.lines._replace(constant=constant))


def mutate_program(key: Array, machine: Machine, program: Program, rules: ProgramRules) -> Program:
    """Insert, delete and modify a line, each by chance (algorithm 6, less the action).

    If the machine has a use for constants, they change too.
    """
    draws = random_bits(key, 13)
    program = _insert(draws[:7], machine, program, rules)
    program = _delete(draws[7:9], program, rules)
    if any("k" in each.reads for each in machine.instructions):
        program = _nudge(jax.random.fold_in(key, 13), program, rules)
    return _modify(draws[9:], machine, program, rules)
