import re

import jax
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests import oracle
from tests.helpers import load_content, policy_content


def test_a_graph_is_listed_root_first(tmp_path):
    programs = [
        [
            "add r0 $angle",
            "double r0 r0",
            "cos r3 $position",
            "subtract r0 $spin",
            "add r0 $velocity",
        ],
        ["cos r0 r0", "halve r0 r0"],
        ["cos r1 $spin", "subtract r0 r1", "flip r0 r1"],
    ]
    learners = [{"action": 0}, {"action": 1}, {"team": 0}]
    learners = [edge | {"program": lines} for edge, lines in zip(learners, programs, strict=True)]
    assert tpgjax.listing(
        load_content(tmp_path, policy_content([[0, 1], [2, 1]], learners))
    ).splitlines() == [
        "cartpole: 2 teams, 3 learners",
        "The highest bid in a team wins, and the first of equal ones.",
        "flip(a, b) is -a if a < b, and a otherwise.",
        "",
        "team 1 (root)",
        "  team 0    bid = flip(-t1, t1)",
        "              t1 = cos(spin)",
        "  action 1  bid = 0.5",
        "",
        "team 0",
        "  action 0  bid = 2*angle - spin + velocity",
        "  action 1  bid = 0.5",
    ]


def test_no_name_passes_for_something_else(tmp_path):
    lines = ["cos r1 $spin", "add r0 r1", "flip r0 r1", "add r0 r1", "add r0 $position"]
    learners = [{"action": 0, "program": [*lines, "add r0 $velocity"]}]
    env = envs_jax.Classification(np.zeros((0, 4)), [], ["t1", "2", "t", "r"], ["a\n\x1b[0m", "b"])
    policy = load_content(tmp_path, policy_content([[0]], learners))._replace(env=env)
    assert tpgjax.listing(policy).splitlines()[-2].split(" bid = ") == [
        r"  action a\n\x1b[0m",
        "flip(t1, t1) + t1 + $t1 + $2",
    ]


@pytest.mark.parametrize("name", ["stable", "canonical"])
def test_the_formulas_compute_the_bids(cartpole, name):
    """Each formula is run as Python, on programs that stay clear of the limits of float32."""
    algo = tpgjax.TPG(cartpole, instructions=name, min_length=10, max_length=20, registers=3)
    graph = jax.device_get(jax.jit(algo.init)(jax.random.key(0)).graph)
    blocks = tpgjax.listing(tpgjax.Policy(cartpole, algo.machine, graph, algo.parts.head)).split(
        "bid = "
    )[1:]
    teams = reversed(range(graph.team_count))
    members = np.concatenate([graph.teams.members[i, : graph.teams.size[i]] for i in teams])
    inputs = np.float32(np.random.default_rng(0).uniform(0.2, 1, (4, 8)))
    close = []
    for learner, block in zip(members, blocks, strict=True):
        names = {"cos": np.cos, "log": np.log, "exp": np.exp, "flip": oracle.OPERATIONS["flip"]}
        names |= dict(zip(cartpole.input_names, np.float64(inputs), strict=True))
        try:
            with np.errstate(all="raise"):
                exec("\n".join(re.findall(r"t\d+ = .*", block)), names)
                bid = eval(block.splitlines()[0], names)
        except ArithmeticError:
            continue
        if "e+38" not in block:
            expected = oracle.run(
                algo.machine, oracle.lines_of(graph.learners.program, learner), inputs
            )[0]
            close.append(np.isclose(bid, expected, rtol=0.01, atol=0.01))
    assert len(close) > 100
    assert np.mean(close) > 0.995
