"""The evaluator for costly simulators, on cheap ones that are made to count as costly."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

import envs_jax
import tpgjax
from tests.helpers import STORED, slow
from tpgjax.evaluation import physics
from tpgjax.evaluation.in_batches import InBatches
from tpgjax.evaluation.in_jax import InJax
from tpgjax.evaluation.lock_step import Queue
from tpgjax.evaluation.ranges import input_ranges
from tpgjax.files.config import Config
from tpgjax.training.batch import Batch

KEY = jax.random.key(0)


class Drift(envs_jax.Environment):
    """Stay near the middle. Episodes differ in length, and their arithmetic is exact."""

    name, input_names, max_steps = "drift", ("place", "clock"), 20
    action_space = envs_jax.Discrete(3)

    operations: int = envs_jax.setting(0, "To make a step large.", static=True)

    def reset(self, key):
        place = jnp.float32(jax.random.randint(key, (), -2, 3))
        return (place, 0), jnp.stack([place, 0.0])  # The clock has a weak type, and a wrong one.

    def step(self, key, state, action):
        place, clock = state[0] + jnp.float32(action - 1), jnp.float32(state[1]) + 0.5
        for _ in range(self.operations):
            place = jax.lax.neg(place)
        step = envs_jax.Step(jnp.stack([place, clock]), 5 - abs(place), abs(place) > 4, clock < 0)
        return (place, clock), step


@pytest.fixture
def all_costly(monkeypatch):
    monkeypatch.setattr(physics, "_COSTLY", 0)


@pytest.fixture
def narrow(monkeypatch):
    """With 12 lanes and batches of 4, lanes wait for their turn, and jobs for a lane."""
    monkeypatch.setattr(physics, "_CPU_BATCH", 4)
    monkeypatch.setattr(physics, "_GPU_BATCH", 4)
    monkeypatch.setattr(physics, "_BATCHES", 3)


def test_the_size_of_a_step_decides_the_evaluator_and_the_defaults():
    cheap, costly = tpgjax.TPG(Drift(operations=100)), tpgjax.TPG(Drift(operations=3000))
    assert (type(cheap.parts.evaluator), cheap.episodes) == (InJax, 32)
    assert (type(costly.parts.evaluator), costly.episodes) == (InBatches, 4)


def test_a_config_of_version_1_keeps_its_sizes(all_costly):
    config = {"environment": f"{__name__}:Drift", "algorithm": "tpg"}
    new, old = (Config.of(config | {"version": version}).algo for version in (2, 1))
    assert (new.generations, new.episodes, new.finalists) == (20, 4, 10)
    assert (old.generations, old.episodes, old.finalists) == (120, 32, 20)


def test_the_largest_step_of_gymnax_is_not_costly(gymnax):
    assert not physics.is_costly(envs_jax.make("gymnax:Freeway-MinAtar"))


@pytest.mark.usefixtures("narrow")
@pytest.mark.parametrize(
    ("name", "schedule"),
    [
        ("policy", "row-by-row"),
        slow("memory", "row-by-row"),
        slow("memory", "lock-step"),
        slow("features", "row-by-row"),
    ],
)
def test_it_plays_as_row_by_row_does(name, schedule):
    policy = tpgjax.load_policy(STORED / f"{name}-1.json")
    if name == "policy":
        machine = dataclasses.replace(policy.machine, lasting_registers=True)
        policy = policy._replace(machine=machine)
    # Short episodes of varied length leave rounding no time to grow.
    env = policy.env if name == "features" else policy.env.replace(max_position=0.06)
    teams = jnp.stack([policy.root, 0 * policy.root, policy.root])
    lineup = tpgjax.Lineup(jax.jit(type(policy).actor)(policy), teams, jnp.int32(2), KEY)
    expected = jax.jit(InJax(moments=True), static_argnums=2)(env, lineup, 19)
    with tpgjax.use_schedule(schedule):
        played = InBatches(moments=True)(env, lineup, 19)
    assert len(set(expected.scores[0].tolist())) > 4
    np.testing.assert_allclose(played.scores, expected.scores, rtol=1e-6)
    assert played.env_steps == expected.env_steps
    for pair in zip(played.moments, expected.moments, strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-3, atol=1e-5)


@pytest.mark.usefixtures("narrow")
def test_batches_stay_full_when_the_episodes_do_not_divide_among_them():
    batches = []

    class Counted(envs_jax.Pendulum):
        def step(self, *arguments):
            jax.debug.callback(lambda: batches.append(1))
            return super().step(*arguments)

    env = Counted(max_steps=8)
    with tpgjax.use_devices(jax.devices()[:1]):
        simulator = physics.Physics(env)
    at = simulator.each(_first_lanes, simulator.starts(KEY, 5), None)
    while at.alive.any():
        at, *_ = simulator.step(at, jnp.zeros((1, 1, 12)))
    jax.effects_barrier()
    assert (int(at.steps.sum()), len(batches)) == (5 * 8, 5 * 8 // 4)


def _first_lanes(starts, _):
    return Queue(jnp.zeros(1, jnp.int32), 1, starts, 0, 1).lanes(jnp.arange(12))


@pytest.mark.usefixtures("all_costly")
def test_the_inputs_are_measured():
    usual, whole, *_ = input_ranges(Drift())
    assert whole.T.tolist() == [[-4, 4], [0, 9.5]]
    assert -4 <= usual[0, 0] < -1 < 1 < usual[1, 0] <= 4


@pytest.mark.slow
@pytest.mark.usefixtures("all_costly")
def test_a_whole_run_compiles_the_simulator_once(monkeypatch):
    compiled = []
    mark = Primitive("mark")
    mark.def_abstract_eval(lambda value, name: value)
    batching.defvectorized(mark)
    mlir.register_lowering(mark, lambda _, value, name: compiled.append(name) or [value])

    class Marked(Drift):
        def reset(self, key):
            state, obs = super().reset(key)
            return state, mark.bind(obs, name="reset")

        def step(self, key, state, action):
            return super().step(key, state, mark.bind(action, name="step"))

    def grow_too(batch, *arguments, step=Batch.step, **named):
        infos = step(batch, *arguments, **named)
        if not grown:
            grown.append(batch._grow())
        return infos

    grown = []
    monkeypatch.setattr(Batch, "step", grow_too)
    env = Marked()
    result = tpgjax.train(tpgjax.TPG(env, roots=20), generations=3)
    returns = tpgjax.evaluate(result.policy, env, KEY, 100)
    assert (compiled, len(grown)) == (["reset", "step"], 1)
    assert returns.mean() > 60
    # Under `jit` it is still a pure function.
    under_jit = jax.jit(lambda key: tpgjax.evaluate(result.policy, env, key, 100))(KEY)
    assert under_jit.tolist() == returns.tolist()


@pytest.mark.slow
def test_results_do_not_depend_on_the_devices(python):
    python(
        f"""
        import envs_jax, jax, tpgjax
        from tpgjax.evaluation.in_batches import InBatches
        from tpgjax.evaluation.scoring import lineup_of

        policy = tpgjax.load_policy({str(STORED / "policy-1.json")!r})
        work = policy.env.replace(max_position=0.06), lineup_of(policy, jax.random.key(0)), 200
        three = InBatches()(*work)
        with tpgjax.use_devices(jax.devices()[1:2]):
            one = InBatches()(*work)
        assert one.scores.tolist() == three.scores.tolist() and one.scores.min() > 0
        assert one.env_steps == three.env_steps == one.scores.sum()
        """,
        JAX_NUM_CPU_DEVICES="3",
    )


def test_alternating_keeps_a_costly_step_under_its_own_jit():
    algo = tpgjax.TPGAlternating(Drift(operations=3000), ranges="declared")
    assert not algo.on_host
    assert not algo.evolution(None).on_host
