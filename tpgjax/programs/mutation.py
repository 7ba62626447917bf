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
    """The probabilities of a program's mutations. The defaults are the thesis's, not `TPG`'s."""

    min_length: ArrayLike = 8
    insert: ArrayLike = 0.6
    delete: ArrayLike = 0.6
    modify: ArrayLike = 0.6
    nudge: ArrayLike = 0.2  # for each constant


def _random_line(machine: Machine, bits: Array) -> Line:
    bounds = jnp.broadcast_to(jnp.array(machine.bounds), bits[..., :4].shape)
    return Line.of(randint(bits[..., :4], bounds), 2 * uniform(bits[..., 4]) - 1)


def random_program(key: Array, machine: Machine, min_length: ArrayLike, max_length: int) -> Program:
    """Return a program of uniform length and uniform lines, with constants in [−1, 1).

    >>> import jax, tpgjax
    >>> machine = tpgjax.Machine(tpgjax.STABLE, registers=8, inputs=4)
    >>> tpgjax.random_program(jax.random.key(0), machine, 8, 32).lines.op.shape
    (32,)
    """
    bits = random_bits(key, max_length + 1, 5)
    size = randint(bits[0, 0], max_length - min_length + 1) + min_length
    return Program(_random_line(machine, bits[1:]), size)


def _rolled(lines: Line, shift: int) -> Line:
    return Line(*(jnp.roll(array, shift, 0) for array in lines))


def _insert(bits: Array, machine: Machine, program: Program, rules: ProgramRules) -> Program:
    """Algorithm 2: add a random line before a random line."""
    index = jnp.arange(length(program.lines))
    happens = bernoulli(bits[0], rules.insert) & (program.length < len(index))
    at = randint(bits[1], program.length)
    lines = tree_where(happens & (index > at), _rolled(program.lines, 1), program.lines)
    line = tree_where(happens, _random_line(machine, bits[2:]), take(program.lines, at))
    return Program(put(lines, at, line), jnp.where(happens, program.length + 1, program.length))


def _delete(bits: Array, program: Program, rules: ProgramRules) -> Program:
    """Algorithm 3: remove a random line."""
    index = jnp.arange(length(program.lines))
    happens = bernoulli(bits[0], rules.delete) & (program.length > rules.min_length)
    at = randint(bits[1], program.length)
    lines = tree_where(happens & (index >= at), _rolled(program.lines, -1), program.lines)
    return Program(lines, jnp.where(happens, program.length - 1, program.length))


def _modify(bits: Array, machine: Machine, program: Program, rules: ProgramRules) -> Program:
    """Algorithm 4: give one field of a random line another value."""
    at, field = randint(bits[1], program.length), randint(bits[2], 4)
    line, bounds = take(program.lines, at), jnp.array(machine.bounds, jnp.int32)
    fields = jnp.array(line[:4], jnp.int32)
    others = (fields + 1 + randint(bits[3], take(bounds, field) - 1)) % bounds
    changes = bernoulli(bits[0], rules.modify) & (jnp.arange(4) == field)
    line = Line.of(jnp.where(changes, others, fields), line.constant)
    return program._replace(lines=put(program.lines, at, line))


def _nudge(key: Array, program: Program, rules: ProgramRules) -> Program:
    """Move some constants, by steps of every size from 1/64 to 2."""
    happens, step, size = random_bits(key, 3, length(program.lines))
    change = (2 * uniform(step) - 1) * jnp.exp2(7 * uniform(size) - 6)
    constant = program.lines.constant + jnp.where(bernoulli(happens, rules.nudge), change, 0)
    return program._replace(lines=program.lines._replace(constant=constant))


def mutate_program(key: Array, machine: Machine, program: Program, rules: ProgramRules) -> Program:
    """Insert, delete and modify a line, each with its probability (algorithm 6, less the action).

    If the machine has a use for constants, they change too.

    >>> import jax, tpgjax
    >>> key, machine = jax.random.key(0), tpgjax.Machine(tpgjax.STABLE, registers=8, inputs=4)
    >>> parent = tpgjax.random_program(key, machine, 16, 16)
    >>> int(tpgjax.mutate_program(key, machine, parent, tpgjax.ProgramRules(delete=1.0)).length)
    15
    """
    bits = random_bits(key, 13)
    program = _insert(bits[:7], machine, program, rules)
    program = _delete(bits[7:9], program, rules)
    if any("k" in each.reads for each in machine.instructions):
        program = _nudge(jax.random.fold_in(key, 13), program, rules)
    return _modify(bits[9:], machine, program, rules)
