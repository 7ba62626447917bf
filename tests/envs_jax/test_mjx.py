"""MuJoCo Playground's tasks. They take seconds to import and to compile."""

import json

import jax
import numpy as np
import pytest

import envs_jax
import tpgjax
from envs_jax.adapters.foreign import lenient

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def suite():
    return pytest.importorskip("mujoco_playground").dm_control_suite


def test_a_trained_policy_loads_by_id_and_scores_as_in_playground(suite, tpgjax_command, tmp_path):
    settings = "--set env.max_steps=40 --set roots=10 --set generations=2 --set finalists=1"
    tpgjax_command(f"train mjx:PendulumSwingup --out run {settings}")
    (path,) = tmp_path.glob("run/**/policy.json")
    assert json.loads(path.read_text())["environment"]["settings"] == {"max_steps": 40}
    policy, key = tpgjax.load_policy(path), jax.random.key(0)
    assert tpgjax.evaluator_for(policy.env).on_host

    # Only a pendulum that passes the top earns anything, so take the best of some episodes.
    returns = tpgjax.evaluate(policy, policy.env, key, 100)
    first = jax.random.split(jax.random.fold_in(key, int(returns.argmax())))[0]
    agent, total = policy.agent(), 0.0
    with lenient():
        task = suite.load("PendulumSwingup", config_overrides={"impl": "jax"})
        state, step = jax.jit(task.reset)(first), jax.jit(task.step)
        for _ in range(40):
            state = step(state, agent(np.asarray(state.obs)))
            total += float(state.reward)
    assert total == float(returns.max()) > 0


@pytest.mark.parametrize(
    ("id", "settings", "message"),
    [
        ("CheetaRun", {}, "CheetahRun"),
        ("Go1JoystickFlatTerrain", {}, "unknown mjx environment"),  # It would download its robot.
        ("PendulumSwingup", {"impl": "warp"}, "unknown setting"),
    ],
)
def test_mistakes(id, settings, message):
    with pytest.raises(envs_jax.InputError, match=message):
        envs_jax.make(f"mjx:{id}", **settings)
