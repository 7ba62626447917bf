"""A user's own environment and instructions."""

import json
import sys
from pathlib import Path

import pytest

import envs_jax
import tpgjax
from tests.helpers import STORED, UNOPTIMISED

MODULE = """
import jax, jax.numpy as jnp, envs_jax, tpgjax

class Sorter(envs_jax.Environment):
    "Pays for naming the larger input. It uses a scatter, a sort and a linear solve."
    name, input_names, action_space, max_steps = "sorter", ("a", "b"), envs_jax.Discrete(2), 4
    pay: float = envs_jax.setting(1.0, "For a right answer.")

    def reset(self, key):
        obs = jax.random.normal(key, (2,))
        return obs, obs

    def step(self, key, state, action):
        right = jnp.zeros(2).at[jnp.argsort(state)[1]].set(self.pay)
        obs = jnp.linalg.solve(2 * jnp.eye(2), self.reset(key)[1])
        return obs, envs_jax.Step(obs, right[action], False, False)

class Careless(Sorter):
    def step(self, key, state, action):
        return super().step(key, state, 1 if action else 0)

soft = lambda a, b, k: a + k * jnp.tanh(b)
OWN = [tpgjax.Instruction("soft", soft, "{a} + {k}*tanh({b})", reads="abk")]

class Leaky(Sorter):
    leak: float = 0.1

generous = Sorter(pay=3)
"""


@pytest.fixture
def module(tmp_path):
    (tmp_path / "own_task.py").write_text(MODULE)
    yield
    sys.modules.pop("own_task", None)


@pytest.mark.usefixtures("module")
def test_the_commands(tpgjax_command):
    assert "own_task.py, line 20" in tpgjax_command("train own_task:Careless", 2).err
    settings = "--set env.pay=2 --set finalists=1 --set episodes=6"
    own = "--instructions own_task:OWN"
    tpgjax_command(f"train own_task:Sorter {own} {settings} --generations 9 --out a")
    tpgjax_command("resume a --generations 10")
    policy = "a/seed-0/policy.json"
    assert "--env" in tpgjax_command(f"eval {policy}", 2).err
    assert "--instructions" in tpgjax_command(f"eval {policy} --env own_task:Sorter", 2).err
    scores = json.loads(tpgjax_command(f"eval {policy} --env own_task:Sorter {own} --json").out)
    assert scores["mean"] == json.loads(Path("a/summary.json").read_text())["runs"][0]["test_mean"]
    assert scores["mean"] > 7.2
    assert "tanh(" in tpgjax_command(f"show {policy} --env own_task:Sorter {own}").out
    assert "another pay" in tpgjax_command(f"eval {policy} --env own_task:generous {own}", 2).err
    assert f"did you mean {policy}?" in tpgjax_command("show a", 2).err


@pytest.mark.usefixtures("module")
def test_a_newcomers_mistakes(tpgjax_command):
    Path("broken.py").write_text("\nDiscrete(2)")
    for arguments, message in {
        "train own_task:Leaky --set env.leak=1": "env.leak would not be saved",
        "train own_task.Sorter": "module:Class",
        "train broken:Task": "broken.py, line 2",
        "resume nowhere": "no such folder",
        f"eval {STORED / 'policy-1.json'} --env pendulum": "is for the environment 'cartpole'",
    }.items():
        assert message in tpgjax_command(arguments, 2).err
    assert "For a right answer." in tpgjax_command("list own_task:Sorter").out


@pytest.mark.usefixtures("module")
def test_double_precision(python, tmp_path):
    code = f"""
        import sys; sys.path.append({str(tmp_path)!r})
        import envs_jax, jax, own_task, tpgjax
        env = own_task.Sorter()
        assert jax.eval_shape(env.reset, jax.random.key(0))[1].dtype == "float64"
        for algo in tpgjax.TPGMemory(env), tpgjax.FeatureDiscovery(envs_jax.Keepaway()):
            jax.eval_shape(lambda key: algo.step(algo.init(key)), jax.random.key(0))
        result = tpgjax.train(tpgjax.TPG(env, roots=50, episodes=6, finalists=1), 12)
        print(result.history.best[-1], result.policy.agent()([-1, 1]))
    """
    assert python(code, JAX_ENABLE_X64="1", **UNOPTIMISED).split() == ["4.0", "1"]


def test_a_subclass_is_not_mistaken_for_the_built_in_one(tmp_path):
    class Windy(envs_jax.CartPole):
        pass

    policy = tpgjax.load_policy(STORED / "policy-1.json", Windy())
    tpgjax.save_policy(policy, tmp_path / "policy.json")
    with pytest.raises(tpgjax.InputError, match="variant of 'cartpole'"):
        tpgjax.load_policy(tmp_path / "policy.json")
