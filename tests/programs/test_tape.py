import jax
import numpy as np
import pytest

import tpgjax
from tests import oracle
from tests.helpers import stack
from tpgjax import CANONICAL, CONSTANTS, STABLE, Machine
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.scaling import unit_scaling

SETS = {"stable": STABLE, "canonical": CANONICAL}
LARGEST = oracle.LARGEST


def random_programs(machine, count=300, lengths=(8, 128)):
    keys = jax.random.split(jax.random.key(0), count)
    return jax.device_get(jax.vmap(lambda key: tpgjax.random_program(key, machine, *lengths))(keys))


def assemble(machine, *programs, max_length=16):
    return stack([Assembler(machine, "xy").read(text.split("; "), max_length) for text in programs])


@jax.jit
def run_all(tape, values):
    """Returns [programs, outputs, lanes]. The slots pass from program to program, as in use."""

    def run(slots, program):
        outputs, slots = tape.run(program, slots)
        return slots, jax.numpy.stack(outputs)

    slots = tape.scratch(values.shape[1]).load(values)
    return jax.lax.scan(run, slots, np.arange(len(tape.fingerprints)))[1]


def assert_matches_oracle(machine, programs, count, inputs):
    """Bids differ by no more than rounding can explain, and that is seldom much."""
    bids, rng = (
        np.float64(run_all(tpgjax.lower(machine, programs), inputs))[:count, 0],
        np.random.default_rng(0),
    )
    expected, spread, copies = np.zeros_like(bids), np.zeros_like(bids), np.tile(inputs, 24)
    for i in range(count):
        lines = oracle.lines_of(programs, i)
        expected[i] = oracle.run(machine, lines, inputs)[0]
        noisy = oracle.run(machine, lines, copies, noise=rng)[0].reshape(24, -1)
        spread[i] = abs(noisy - expected[i]).max(0)
    assert np.mean(spread < 1e-3 * (1 + abs(expected))) > 0.75
    assert np.isfinite(bids).all()
    assert (abs(bids - expected) <= 4 * spread + 1e-6).all()
    return expected


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize(("registers", "inputs"), [(8, 4), (3, 300)])
def test_random_programs(name, registers, inputs):
    machine = Machine(SETS[name], registers, inputs)
    values = np.float32(np.random.default_rng(1).normal(size=(inputs, 32)))
    expected = assert_matches_oracle(machine, random_programs(machine), 300, values)
    assert np.mean(abs(expected) == LARGEST) > 0.02 or name == "stable"


@pytest.mark.parametrize("inputs", [4, 300])
def test_constants_and_scaled_inputs(inputs):
    rng = np.random.default_rng(5)
    low = np.float32(rng.normal(size=inputs))
    high = low + np.float32(rng.uniform(0.1, 9, inputs))
    machine = Machine((*STABLE, *CONSTANTS), 4, inputs, scaling=unit_scaling(low, high))
    gain, bias = np.asarray(machine.scaling).T
    np.testing.assert_allclose(gain * low + bias, -(gain * high + bias), rtol=1e-4)
    assert ((gain * high + bias > 0.7) & (gain * high + bias < 1.42)).all()
    values = np.float32(rng.uniform(low, high, (32, inputs))).T
    assert_matches_oracle(machine, random_programs(machine, 100, (2, 32)), 100, values)


def test_inputs_that_nothing_reads_get_no_slots():
    machines = [Machine(STABLE, 4, inputs) for inputs in (100, 60_000)]
    few, many = (
        jax.eval_shape(tpgjax.lower, m, assemble(Machine(STABLE, 4, 2), "cos r0 $x"))
        for m in machines
    )
    assert few.slots == many.slots < 100


def test_evolved_programs(evolved):
    algo, result = evolved
    graph = jax.device_get(result.state.graph)
    inputs = np.float32(np.random.default_rng(2).normal(size=(4, 32)))
    assert_matches_oracle(algo.machine, graph.learners.program, graph.learner_count, inputs)


def test_is_exact_where_nothing_rounds():
    """Small whole inputs make many conditionals tie. Registers start from given values."""
    machine = Machine(tuple(each for each in STABLE if each.name != "cos"), 4, 3)
    programs = random_programs(machine, lengths=(1, 24))
    values = np.float32(np.random.default_rng(3).integers(-2, 3, (7, 32)))
    results = run_all(tpgjax.lower(machine, programs, outputs=(3, 0, 1), zeroed=False), values)
    for i, result in enumerate(np.asarray(results)):
        expected = oracle.run(machine, oracle.lines_of(programs, i), values[:3], values[3:])
        np.testing.assert_array_equal(result, expected[[3, 0, 1]])


def test_is_exact_when_canonical_arithmetic_overflows():
    machine = Machine(
        tuple(each for each in CANONICAL if each.name not in {"cos", "log", "exp"}), 4, 4
    )
    programs = random_programs(machine, lengths=(1, 40))
    extremes = np.float32([0, 1, -1, 3, 1e-30, 1e30, -1e30, LARGEST, -LARGEST])
    inputs = np.random.default_rng(4).choice(extremes, (4, 32))
    bids = np.asarray(run_all(tpgjax.lower(machine, programs), inputs))[:, 0]
    expected = [oracle.run(machine, oracle.lines_of(programs, i), inputs)[0] for i in range(300)]
    np.testing.assert_array_equal(bids, expected)
    assert np.mean(abs(bids) == LARGEST) > 0.1


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("stable", "double r0 $x", [LARGEST, 0]),
        ("stable", "add r0 $x; subtract r0 $y", [LARGEST, -1]),
        ("stable", "cos r0 $x", [np.cos(np.float64(LARGEST)), 1]),
        ("stable", "add r0 $y" + "; double r0 r0" * 200, [-LARGEST, LARGEST]),
        (
            "stable",
            "cos r1 r1" + "; double r1 r1" * 40 + "; add r0 $y; add r0 r1; subtract r0 r1",
            [-LARGEST, 0],
        ),
        ("canonical", "divide r0 r0", [LARGEST, LARGEST]),
        ("canonical", "log r0 $y", [-LARGEST, 0]),
        ("canonical", "log r0 $x", [np.log(np.float64(LARGEST)), -LARGEST]),
        ("canonical", "exp r0 $x", [LARGEST, 1]),
        ("canonical", "add r0 $x; add r0 $x; subtract r0 $x", [0, 0]),
    ],
)
def test_limits(name, text, expected):
    machine, inputs = Machine(SETS[name], 2, 2), np.float32([[LARGEST, 0], [-LARGEST, 1]])
    bids = run_all(tpgjax.lower(machine, assemble(machine, text, max_length=256)), inputs)
    np.testing.assert_allclose(bids[0, 0], expected, rtol=1e-6)


def test_own_instructions_use_their_constant_and_nan_becomes_zero():
    shift = tpgjax.Instruction(
        "shift", lambda a, b, k: b + k, "{b} + {k}", "b + k", "bk", (0, 1, 1)
    )
    root = tpgjax.Instruction(
        "root", lambda a, b, k: k * b**0.5, "{k}*sqrt({b})", "k * sqrtf(b)", "bk"
    )
    machine = Machine((shift, root), 2, 2)
    programs = assemble(machine, "shift(0.5) r1 $y; shift(1.5) r1 r1; root(3) r0 r1")
    bids = run_all(tpgjax.lower(machine, programs), np.float32([[0, 0], [2, -3]]))
    np.testing.assert_allclose(bids[0, 0], [6, 0])


def test_only_what_matters_becomes_a_node_or_a_fingerprint():
    machine = Machine(STABLE, 4, 2)
    programs = assemble(
        machine,
        "cos r0 $x",
        "cos r2 $y; double r1 $x; halve r1 r1; cos r0 r1",  # an intron, and steps that cancel
        "cos r0 $y",
        "cos r1 r1; add r0 r1; add r0 $x; subtract r0 $y",  # a constant and two terms
        "cos r1 $x; flip r0 r1",  # zero stays zero
        "cos r0 $x; subtract r0 r0",
    )
    tape = tpgjax.lower(machine, programs)
    assert [int(tape.entries[i].stop - tape.entries[i].start) for i in range(6)] == [
        1,
        1,
        1,
        0,
        0,
        0,
    ]
    prints = [tuple(row) for row in tape.fingerprints.tolist()]
    assert [prints.index(row) for row in prints] == [0, 0, 2, 3, 4, 4]
    assert not tpgjax.lower(machine, programs, room=3).overflow
    assert tpgjax.lower(machine, programs, room=2).overflow


def test_removing_introns_keeps_exactly_the_lines_that_reach_the_bid():
    machine = Machine(STABLE, 8, 4)
    programs = random_programs(machine)
    shorter = jax.device_get(jax.vmap(lambda p: tpgjax.remove_introns(machine, p))(programs))
    for i in range(300):
        needed, expected = {0}, []
        for line in reversed(oracle.lines_of(programs, i)):
            op, target, mode, source, _ = line
            if target in needed:
                expected.insert(0, line)
                needed -= {target} if STABLE[op].name in {"double", "halve", "cos"} else set()
                needed |= set() if mode else {source}
        assert oracle.lines_of(shorter, i) == expected


@pytest.mark.parametrize("inputs", [2, 30])
def test_an_input_without_gain_keeps_its_bias(inputs):
    machine = Machine(STABLE, 2, inputs, scaling=np.float32([[0, 0.5]] * inputs))
    tape = tpgjax.lower(machine, assemble(machine, "add r0 $x"))
    assert run_all(tape, np.ones((inputs, 1), np.float32)).item() == 0.5


@pytest.mark.parametrize("inputs", [4, 300])
def test_units_change_neither_the_nodes_nor_the_bids(inputs):
    """Whole inputs and centres leave nothing to round in the scaling, so the bids are equal."""
    rng, unit = np.random.default_rng(6), np.float32([[1, 0]] * inputs)
    machine = Machine((*STABLE, *CONSTANTS), 4, inputs, scaling=unit)
    programs = random_programs(machine, 100, (2, 32))
    values = np.float32(rng.integers(-64, 64, (inputs, 32)) / 32)
    plain = tpgjax.lower(machine, programs)
    for _ in range(5):
        gain, bias = 2.0 ** rng.integers(-70, 71, inputs), rng.integers(-9999, 9999, inputs)
        scaling = np.float32([gain, bias]).T
        tape = tpgjax.lower(machine.replace(scaling=scaling), programs)
        raw = np.float32((values - bias[:, None]) / gain[:, None])
        np.testing.assert_array_equal(tape.entries.words, plain.entries.words)
        np.testing.assert_array_equal(run_all(tape, raw), run_all(plain, values))
