import jax
import numpy as np
import pytest

import tpgjax
from tests.helpers import assert_rate, assert_uniform
from tpgjax import ProgramRules

MACHINE = tpgjax.Machine(tpgjax.STABLE, registers=8, inputs=11)
KEYS = jax.random.split(jax.random.key(0), 20_000)
NEVER = ProgramRules(insert=0.0, delete=0.0, modify=0.0)
mutate = jax.jit(jax.vmap(tpgjax.mutate_program, (0, None, None, None)))


def mutants(length=12, **rates):
    """Mutate a program whose constants number its lines from 2, above any random constant."""
    parent = tpgjax.random_program(jax.random.key(1), MACHINE, 16, 16)
    lines = parent.lines._replace(constant=np.arange(2, 18, dtype=np.float32))
    parent = tpgjax.Program(lines, np.int32(length))
    return jax.device_get((parent, mutate(KEYS, MACHINE, parent, NEVER._replace(**rates))))


def assert_lines_are_the_parents(parent, children):
    numbers = np.int32(children.lines.constant) - 2
    inherited = (numbers >= 0) & (np.arange(16) < children.length[:, None])
    for old, new in zip(parent.lines, children.lines, strict=True):
        np.testing.assert_array_equal(new[inherited], old[numbers[inherited]])


def test_random_programs_are_uniform():
    programs = jax.device_get(
        jax.vmap(lambda key: tpgjax.random_program(key, MACHINE, 8, 16))(KEYS)
    )
    assert_uniform(programs.length, range(8, 17))
    for field, bound in zip(programs.lines, (6, 8, 2, 11), strict=False):
        assert_uniform(field, range(bound))
    assert_uniform(np.floor(programs.lines.constant * 2), range(-2, 2))


def test_insertion():
    parent, children = mutants(insert=ProgramRules().insert)
    assert_rate(children.length == 13, 0.6)
    grown = children.lines.constant[children.length == 13, :13]
    assert_uniform(grown.argmin(1), range(12))
    assert (grown[grown >= 2].reshape(-1, 12) == np.arange(2, 14)).all()
    assert_uniform(children.lines.op[children.lines.constant < 2], range(6))
    assert_lines_are_the_parents(parent, children)


def test_deletion():
    parent, children = mutants(delete=ProgramRules().delete)
    assert_rate(children.length == 11, 0.6)
    shrunk = children.lines.constant[children.length == 11, :11]
    assert (np.diff(shrunk) > 0).all()
    assert_uniform(sum(range(2, 14)) - shrunk.sum(1), range(2, 14))
    assert_lines_are_the_parents(parent, children)


def test_modification_changes_one_field_to_another_value():
    parent, children = mutants(modify=ProgramRules().modify)
    old, new = np.int32(parent.lines[:4]), np.int32(children.lines[:4])
    field, child, line = np.nonzero(new != old[:, None])
    assert len(set(child)) == len(child)
    assert_rate(np.isin(range(len(KEYS)), child), 0.6)
    assert_uniform(field, range(4))
    assert_uniform(line, range(12))
    for i, bound in enumerate((6, 8, 2, 11)):
        steps = (new[field, child, line] - old[field, line])[field == i] % bound
        assert_uniform(steps, range(1, bound))


@pytest.mark.parametrize(("length", "rates"), [(16, {"insert": 1.0}), (8, {"delete": 1.0})])
def test_lengths_stay_within_limits(length, rates):
    parent, children = mutants(length, **rates)
    assert (children.length == length).all()
    assert (children.lines.constant == parent.lines.constant).all()


def test_the_three_are_independent():
    _, children = mutants(**ProgramRules()._asdict())
    assert_rate(children.length == 13, 0.6 * 0.4)
    assert_rate(children.length == 11, 0.4 * 0.6)
