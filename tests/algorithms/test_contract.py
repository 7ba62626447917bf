"""What every algorithm promises."""

import re

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import CLASSES, STORED, assert_same, cpu_only, is_common, optimised, slow
from tpgjax.training.batch import Batch, _step

KEY = jax.random.key(0)
# Each algorithm compiles for many seconds, so `make test` takes one of each kind.
QUICK = "tpg", "tpg-action-programs", "tpg-reinforce", "feature-discovery", "sarsa"
KERNELS = {"tpg": 4, "tpg-memory": 4, "tpg-action-programs": 5, "tpg-reinforce": 2}
KERNELS |= {"feature-discovery": 3, "sarsa": 1, "sarsa-tabular": 1, "sbb": 9, "lgp": 5, "bid-gp": 4}
KERNELS |= {"tpg-alternating": 7}


def with_gravity(algo, gravity):
    if algo.env is CLASSES:  # It has none, so a rate changes instead.
        return algo.replace(modify_line=jnp.where(gravity == 9.8, algo.modify_line, 0.1))
    return algo.replace(env=algo.env.replace(gravity=gravity))


def step_of(kind):
    return [getattr(kind, name, None) for name in ("step", "ask", "play", "tell")]


@pytest.fixture(scope="module", params=[n if n in QUICK else slow(n) for n in tpgjax.ALGORITHMS])
def algo(request, cartpole):
    if request.param in ("lgp", "bid-gp", "sbb"):
        return tpgjax.ALGORITHMS[request.param](CLASSES)
    if not request.param.startswith("tpg"):
        return tpgjax.ALGORITHMS[request.param](cartpole, agents=4, episodes=20)
    env = cartpole if request.param == "tpg" else envs_jax.make("cartpole-continuous")
    if request.param == "tpg-reinforce":
        base = tpgjax.load_policy(STORED / "policy-1.json")
        return tpgjax.TPGReinforce(env, base, rounds=3, restarts=3, updates=2)
    if request.param == "tpg-alternating":
        return tpgjax.TPGAlternating(
            env, roots=20, finalists=1, episodes=2, phase=2, updates=2, batch=4
        )
    algo = tpgjax.ALGORITHMS[request.param](env)
    # The common shapes cover the play-off, which takes long to compile.
    return algo if is_common(algo) else algo.replace(roots=40, finalists=1)


@pytest.fixture(scope="module")
def result(algo):
    return tpgjax.train(algo, generations=3, seed=0)


def test_shapes_are_fixed_and_one_trace_serves(algo, result):
    first = jax.eval_shape(algo.init, KEY)
    chex.clear_trace_counter()
    step = jax.jit(chex.assert_max_traces(algo.step, n=1))
    second, info = step.eval_shape(first)
    chex.assert_trees_all_equal_shapes_and_dtypes(first, step.eval_shape(second)[0], result.state)
    chex.assert_shape([info.best, info.median, info.worst, info.env_steps], ())


def test_the_lock_step_schedule_lowers_for_cuda(algo, monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(tpgjax.graphs.lock_step_walk, "STEPS_PER_CALL", 2)
    with tpgjax.use_schedule("lock-step"):
        exported = jax.export.export(jax.jit(algo.step), platforms=["cuda"])
        assert "small_call" not in exported(jax.eval_shape(algo.init, KEY)).mlir_module()


@pytest.mark.slow
@cpu_only
def test_scan_and_vmap_over_seeds_and_settings_give_what_train_does(algo, result):
    own = step_of(type(algo))
    first = next(kind for kind in tpgjax.ALGORITHMS.values() if step_of(kind) == own)
    if first is not type(algo):
        pytest.skip(f"It has the step of {first.name}.")

    def run(key, gravity):
        varied = with_gravity(algo, gravity)
        return jax.lax.scan(lambda state, _: varied.step(state), varied.init(key), length=3)

    keys = jnp.stack([jax.random.key(1), KEY, KEY])
    with optimised(is_common(algo)):
        runs = jax.jit(jax.vmap(run))(keys, jnp.array([9.8, 9.8, 30.0]))
    states, history = jax.tree.map(lambda leaf: leaf[1], runs)
    assert_same((states, history[:4]), (result.state, result.history[:4]))
    assert len(set(runs[1].env_steps[:, -1].tolist())) == 3


@pytest.mark.slow
@cpu_only
@pytest.mark.usefixtures("result")
def test_no_kernel_is_lost(algo):
    """That would show in nothing but the time."""
    batch = Batch([algo], [0], 1)
    batch.start()
    text = batch._compile(_step, batch._state, np.ones(1, bool)).as_text()
    assert len(re.findall(r' call[(].*inlineable="false"', text)) == KERNELS[algo.name]


def test_the_policy_works_everywhere(algo, result, tmp_path):
    tpgjax.save_policy(result.policy, tmp_path / "policy.json")
    loaded = tpgjax.load_policy(tmp_path / "policy.json")
    returns = tpgjax.evaluate(result.policy, algo.env, KEY, 32)
    np.testing.assert_array_equal(tpgjax.evaluate(loaded, algo.env, KEY, 32), returns)
    assert tpgjax.listing(loaded) == tpgjax.listing(result.policy)
    action = loaded.agent()(np.zeros(len(algo.env.input_names)))
    if isinstance(space := algo.env.action_space, envs_jax.Discrete):
        assert action in (algo.env.labels or range(space.n))
    else:
        assert action.shape == (1,)
        assert abs(action) <= 1


@pytest.mark.usefixtures("result")
def test_runs_share_one_trace_whatever_their_seeds_and_rates(algo):
    varied = with_gravity(algo, 5).replace(generations=2)
    with jax.no_tracing():
        tpgjax.train(varied, seed=7)
