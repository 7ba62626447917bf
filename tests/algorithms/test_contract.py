"""What every algorithm promises."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import tpgjax
from tests.helpers import assert_same, stack

KEY = jax.random.key(0)


@pytest.fixture(scope="module", params=tpgjax.ALGORITHMS)
def algo(request, cartpole):
    return tpgjax.ALGORITHMS[request.param](cartpole)


@pytest.fixture(scope="module")
def history(algo):
    """Three generations, from one trace. Returns the first and the last state, and the infos."""
    chex.clear_trace_counter()
    step = jax.jit(chex.assert_max_traces(algo.step, n=1))
    first = state = jax.jit(algo.init)(KEY)
    infos = []
    for _ in range(3):
        state, info = step(state)
        infos.append(info)
    return first, state, stack(infos)


def test_shapes_are_fixed(history):
    first, last, infos = history
    chex.assert_trees_all_equal_shapes_and_dtypes(first, last)
    chex.assert_shape(list(infos), (3,))


def test_scan_gives_the_same(algo, history):
    first, *expected = history
    assert_same(list(jax.lax.scan(lambda state, _: algo.step(state), first, length=3)), expected)


def test_vmap_over_seeds_and_settings_gives_the_same(algo, history):
    def run(key, gravity):
        varied = algo.replace(env=algo.env.replace(gravity=gravity))
        state, infos = jax.lax.scan(lambda state, _: varied.step(state), varied.init(key), length=3)
        return state, infos, varied.champion(state).graph

    keys = jnp.stack([jax.random.key(1), KEY, KEY])
    *runs, champions = jax.jit(jax.vmap(run))(keys, jnp.array([9.8, 9.8, 30.0]))
    assert_same(jax.tree.map(lambda leaf: leaf[1], runs), list(history[1:]))
    assert_same(
        jax.tree.map(lambda leaf: leaf[1], champions), jax.jit(algo.champion)(history[1]).graph
    )
    assert len(set(runs[1].env_steps[:, -1].tolist())) == 3


def test_train_gives_the_same_and_its_policy_works_everywhere(algo, history, tmp_path):
    result = tpgjax.train(algo, generations=3, seed=0)
    assert_same((result.state, result.history), history[1:])
    tpgjax.save_policy(result.policy, tmp_path / "policy.json")
    loaded = tpgjax.load_policy(tmp_path / "policy.json")
    returns = tpgjax.evaluate(result.policy, algo.env, KEY, 40)
    np.testing.assert_array_equal(tpgjax.evaluate(loaded, algo.env, KEY, 40), returns)
    assert loaded.agent()(np.zeros(4)) in range(2)


def test_runs_share_one_trace_whatever_their_seeds_and_rates(algo):
    tpgjax.train(algo, generations=1)
    with jax.no_tracing():
        tpgjax.train(algo.replace(generations=2, env=algo.env.replace(gravity=5)), seed=7)


def test_the_tag_for_cpus_does_not_reach_a_gpu(algo, history):
    exported = jax.export.export(jax.jit(algo.step), platforms=["cuda"])(history[0])
    assert "small_call" not in exported.mlir_module()
