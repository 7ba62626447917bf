"""The schedule for accelerators, run on the CPU."""

import dataclasses
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tpgjax
from tests import oracle
from tests.helpers import STORED, slow
from tpgjax.evaluation import lock_step
from tpgjax.heads.actor import decide

KEY = jax.random.key(0)


@pytest.fixture
def hurried(monkeypatch):
    """With few steps and lanes, a decision takes several calls, and a lane several jobs."""
    monkeypatch.setattr(tpgjax.graphs.lock_step_walk, "STEPS_PER_CALL", 2)
    monkeypatch.setattr(lock_step, "_MAX_LANES", 7)


@pytest.mark.usefixtures("hurried")
def test_each_lane_decides_for_its_own_root_as_the_oracle_does(evolved):
    algo, result = evolved
    graph, rng = jax.device_get(result.state.graph), np.random.default_rng(0)
    numbers = np.arange(len(graph.learners.action), dtype=np.int32)
    graph = graph._replace(learners=graph.learners._replace(action=numbers))
    actor = algo.parts.head.actor(algo.machine, graph, algo.env.action_space)
    teams = np.arange(graph.team_count - 40, graph.team_count, dtype=np.int32)
    inputs = np.float32(rng.normal(size=(4, 16)) * 0.3)

    def act(actor):
        arguments = np.zeros(640, np.uint32), np.tile(inputs, 40), np.ones(640, bool)
        return decide(actor, jnp.repeat(teams, 16), actor.start(640), *arguments)[0]

    with tpgjax.use_schedule("lock-step"):
        actions = np.reshape(jax.jit(act)(actor), (40, 16))
    expected = np.array([oracle.decide(algo.machine, graph, team, inputs) for team in teams])
    for row, lane in np.argwhere(actions != expected):
        copies = np.tile(inputs[:, [lane]], 200)
        assert actions[row, lane] in oracle.decide(algo.machine, graph, teams[row], copies, rng)
    assert np.mean(actions == expected) > 0.99


@pytest.mark.usefixtures("hurried")
@pytest.mark.parametrize(
    "name", ["policy", slow("memory"), slow("action-programs"), "reinforce", "features"]
)
def test_every_head_plays_as_it_does_row_by_row(name):
    policy = tpgjax.load_policy(STORED / f"{name}-1.json")
    if name == "policy":
        policy = policy._replace(
            machine=dataclasses.replace(policy.machine, lasting_registers=True)
        )
    # Short episodes of varied length leave rounding no time to grow.
    env = policy.env if name == "features" else policy.env.replace(max_position=0.06)
    expected = tpgjax.evaluate(policy, env, KEY, 32)
    with tpgjax.use_schedule("lock-step"):
        returns = tpgjax.evaluate(policy, env, KEY, 32)
    assert len(set(expected.tolist())) > 5
    assert returns.tolist() == pytest.approx(expected.tolist(), rel=1e-6)


@pytest.mark.slow
@pytest.mark.usefixtures("hurried")
def test_reinforce_takes_the_same_step(cartpole):
    base = tpgjax.load_policy(STORED / "policy-1.json")
    algo = tpgjax.TPGReinforce(cartpole.replace(max_steps=30), base, restarts=2, updates=1, batch=8)
    state = jax.jit(algo.init)(KEY)
    expected, _ = jax.jit(algo.step)(state)
    with tpgjax.use_schedule("lock-step"):
        actual, _ = jax.jit(algo.step)(state)
    for pair in zip(*(jax.tree.leaves(each.optimizer) for each in (actual, expected)), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-4)


def test_a_round_is_a_few_kernels_and_no_condition(monkeypatch, cartpole):
    """On a GPU the host waits for each loop condition that it cannot count ahead."""
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    actor = tpgjax.load_policy(STORED / "policy-1.json").actor()
    arguments = actor, jnp.zeros(3, jnp.int32), 3, tpgjax.Starts.draw(cartpole, KEY, 50)
    with tpgjax.use_schedule("lock-step"):
        text = tpgjax.play.lower(cartpole, *arguments).compile().as_text()
    # A CPU turns each scatter into a loop; on a GPU it is one kernel.
    loops = [line for line in text.splitlines() if " while(" in line]
    assert sum("known_trip_count" not in line for line in loops) == 1
    assert " conditional(" not in text
    rounds = next(line for line in loops if f'"n":"{lock_step._ROUNDS}"' in line)
    name = re.escape(re.search(r"body=(%[\w.]+)", rounds)[1])
    body = re.search(rf"^{name} .*?^}}", text, re.MULTILINE | re.DOTALL)[0]
    # A CPU fuses less than a GPU, since it gives a fusion only one result. How much less
    # depends on the version of JAX.
    assert 0 < body.count(" fusion(") <= 24 * tpgjax.graphs.lock_step_walk.STEPS_PER_CALL


def test_lanes_are_limited_by_memory(monkeypatch, cartpole):
    policy = tpgjax.load_policy(STORED / "policy-1.json")
    policy = policy._replace(machine=dataclasses.replace(policy.machine, lasting_registers=True))
    monkeypatch.setattr(lock_step, "_MAX_BYTES", 2**20)
    with tpgjax.use_schedule("lock-step"):
        text = str(jax.make_jaxpr(lambda: tpgjax.evaluate(policy, cartpole, KEY, 10**5))())
    assert 2**17 < max(map(int, re.findall(r"f32\[(\d+)\]", text))) <= 2**20 / 4
