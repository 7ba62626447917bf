"""A listing, worked out in float64, decides as the policy does, and is short where it can be."""

import re

import jax
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests import oracle
from tests.helpers import STORED, load_content, policy_content
from tpgjax.features.notation import assemble, parse
from tpgjax.features.programs import Programs, with_programs

NAMES, SAMPLES = ("u", "v", "w", "z"), 2000
CLASSES = {"classes": [0, 1, 2, 3]}
OPERATIONS = ["add", "subtract", "double", "halve", "cos", "flip", "offset", "scale"]
DYADIC = ["add", "subtract", "halve", "halve", "flip"]


def policy_of(folder, programs, gain=(1, 1, 1, 1), centre=(0, 0, 0, 0)):
    """One team, in which each learner has its own class. All such policies compile once."""
    bias = -np.array(gain, float) * np.float32(centre)
    learners = [{"action": i, "program": lines} for i, lines in enumerate(programs)]
    content = policy_content([[*range(len(programs))]], learners) | {
        "environment": {
            "name": "classification",
            "inputs": NAMES,
            "actions": 4,
            "settings": CLASSES,
        },
        "instructions": OPERATIONS,
        "scaling": dict(zip(NAMES, np.c_[gain, bias].tolist(), strict=True)),
    }
    return load_content(folder, content)


def random_lines(rng, count, operations=OPERATIONS, registers=2):
    def line(name):
        constant = f"({np.float32(rng.normal())})" * (name in ("offset", "scale"))
        source = f"${rng.choice(NAMES)}" if rng.random() < 0.5 else f"r{rng.integers(registers)}"
        return f"{name}{constant} r{rng.integers(registers)} {source}"

    return [*map(line, rng.choice(operations, count))]


def work_out(text, names, X, outputs):
    """Run the lines of one program as Python."""
    scope = {"cos": np.cos, "flip": oracle.OPERATIONS["flip"]}
    scope |= dict(zip(names, np.float64(X).T, strict=True))
    exec("\n".join(re.findall(r"\bt\d+ = .*", text)), scope)
    return [eval(re.search(rf"\b{y} = (.*)", text)[1], scope) + np.zeros(len(X)) for y in outputs]


def disagreement(policy, X):
    blocks = re.split(r"\n  action \d", tpgjax.listing(policy))[1:]
    bids = [work_out(block, NAMES, X, ["bid"])[0] for block in blocks]
    return np.mean(np.argmax(bids, 0) != tpgjax.predict(policy, X))


def bids(policy):
    return re.findall("bid = (.*)", tpgjax.listing(policy))


def any_units(rng):
    gain = 2.0 ** rng.integers(-70, 71, 4)
    centre = [
        float(f"{each:.4g}") for each in rng.choice([0, 1, 1000], 4) * rng.normal(size=4) / gain
    ]
    X = np.float32(centre + rng.normal(size=(SAMPLES, 4)) / gain)
    return [random_lines(rng, 12) for _ in range(4)], gain, centre, X


def hand_written(rng):
    gain, centre = rng.normal(size=4) * 10.0 ** rng.integers(-9, 9, 4), 100 * rng.normal(size=4)
    X = np.float32((centre + rng.normal(size=(SAMPLES, 4))) / gain)
    return [random_lines(rng, 12) for _ in range(4)], gain, centre / gain, X


def near_copies(rng):
    _, gain, centre, X = any_units(rng)
    start, (k, c) = [*random_lines(rng, 6), "add r0 $u"], rng.uniform(1, 2, 2)
    ends = [(k + a, c + b) for a, b in 3e-4 * rng.normal(size=(4, 2))]
    return [[*start, f"scale({k}) r0 r0", f"offset({c}) r0 r0"] for k, c in ends], gain, centre, X


def whole_numbers(rng):
    step, halves = 10.0 ** rng.choice([0, 3, 6]), ["halve r0 r0"] * rng.integers(12)
    gain = 2.0 ** (rng.integers(-2, 0, 4) - np.round(np.log2(step)))
    X = step * rng.integers(0, 7, (SAMPLES, 4))
    return [random_lines(rng, 8, DYADIC) + halves for _ in range(4)], gain, [3 * step] * 4, X


def map_coordinates(rng):
    """Unscaled, with a threshold among the samples, and the cosine of a large multiple."""
    place, (k, c) = rng.uniform(30, 90, 4), rng.uniform(1, 2, 2)
    programs = [
        [f"scale({k}) r0 $u", f"offset({-k * place[0]}) r0 r0"],
        [f"scale({c}) r0 $v", f"offset({-c * place[1]}) r0 r0"],
        [f"scale({100 * k}) r0 $w", "cos r0 r0", "scale(0.02) r0 r0"],
    ]
    return programs, [1] * 4, [0] * 4, np.float32(rng.normal(place, 0.01, (SAMPLES, 4)))


def large_cosines(rng):
    _, gain, centre, X = any_units(rng)
    ends = zip(NAMES, rng.uniform(100, 900, 4), strict=True)
    programs = [[f"offset({k}) r0 ${x}", "scale(3.14159) r0 r0", "cos r0 r0"] for x, k in ends]
    return programs, gain, centre, X


@pytest.mark.parametrize(
    "case", [any_units, hand_written, near_copies, whole_numbers, map_coordinates, large_cosines]
)
def test_the_printed_bids_decide_as_the_policy_does(case, tmp_path):
    """What is left are near-ties, which float32 decides by its own rounding."""
    rng, shares = np.random.default_rng(0), []
    for _ in range(12):
        *parts, X = case(rng)
        shares.append(disagreement(policy_of(tmp_path, *parts), X))
    assert max(shares) <= (0 if case is whole_numbers else 0.003)
    assert np.mean(shares) < 0.001


def test_inputs_are_printed_around_their_centres_and_factors_are_short(tmp_path):
    programs = [
        ["scale(0.63153213) r0 $u"],
        ["subtract r0 $v", "add r0 $z"],
        ["cos r0 $w"],
    ]
    policy = policy_of(tmp_path, programs, [128, 2, 2.0**-30, 0], [44.6488, 0, -3e10, 0])
    assert bids(policy) == ["80.84*(u - 44.6488)", "-2*v", "cos(2**-30*(w + 3e+10))"]


def test_an_input_of_unknown_range_gets_the_digits_of_float32(tmp_path):
    programs = [["scale(0.63153213) r0 $u"], ["add r0 $v"]]
    assert bids(policy_of(tmp_path, programs)) == ["0.63153213*u", "v"]


def test_an_exact_tie_stays_a_tie(tmp_path):
    programs = [["scale(0.63153213) r0 $u", "double r0 r0"], ["scale(0.63153213) r0 $v"]]
    X = np.array([[1, 2, 0, 0], [-1, -2, 0, 0]])
    assert disagreement(policy_of(tmp_path, programs), X) == 0


def test_printed_action_programs_give_the_real_action(tmp_path):
    class Dial(envs_jax.CartPole):
        input_names, action_space = NAMES, envs_jax.Box((1000.125,), (1002.125,))

    rng, actions = np.random.default_rng(0), {"low": [1000.125], "high": [1002.125]}
    for _ in range(8):
        (lines, *_), gain, centre, X = any_units(rng)
        content = policy_content([[0]], [{"program": [], "action_program": lines}]) | {
            "environment": {"name": "cartpole", "inputs": NAMES, "actions": actions},
            "head": "action-programs",
            "instructions": OPERATIONS,
            "scaling": dict(zip(NAMES, np.c_[gain, -gain * centre].tolist(), strict=True)),
        }
        text = tpgjax.listing(policy := load_content(tmp_path, content, env=Dial()))
        assert "[1000.125, 1002.125]" in text
        (y,) = work_out(text, NAMES, X, ["y0"])
        assert (
            np.mean(abs(1001.125 + y.clip(-1, 1) - tpgjax.predict(policy, X)[:, 0]) > 1e-3) < 0.002
        )


def test_a_feature_agent_prints_the_programs_and_offsets_that_it_tiles(tmp_path):
    *parts, X = large_cosines(np.random.default_rng(0))
    env, machine, graph, _ = policy_of(tmp_path, *parts)
    scaling = np.float32([[1.2345678, -0.7654321]] * len(graph.learners.action))
    programs = Programs(machine, graph.learners.program, scaling).only([0])
    components, group = with_programs(env.components, ["p0"]), "Scalar(p0)[0.1234567]"
    features = assemble(parse(group, components, ()), components, (*NAMES, "p0"))
    text = tpgjax.listing(tpgjax.FeaturePolicy(env, features, np.zeros((10, 4), "f"), programs))
    assert group in text
    measured = jax.jit(lambda programs: programs.lowered().read([*X.T])[-1])(programs)
    np.testing.assert_allclose(work_out(text, NAMES, X, ["p0"])[0], measured, atol=1e-3)


def test_weights_are_printed_as_the_float32s_that_they_are():
    network = tpgjax.load_policy(STORED / "reinforce-1.json")
    kernel, bias = (np.asarray(network.head.params["params"][k]) for k in ("kernel", "bias"))
    units = np.eye(len(kernel) + 1, len(kernel))
    text = re.search("y0 = .*", tpgjax.listing(network))[0]
    (y,) = work_out(text, [f"bid{i}" for i in range(len(kernel))], units, ["y0"])
    read = re.findall(r"bid(\d+)", text)
    assert read
    assert all(np.float32(y[int(i)] - y[-1]) == kernel[int(i), 0] for i in read)
    assert np.float32(y[-1]) == bias[0]
