"""Training and playing through Gymnasium's vector environments."""

import json
import sys
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces

import envs_jax
import tpgjax
from tests.helpers import STORED, assert_same, load_content, policy_content

KEY = jax.random.key(0)
FINISHED = []


class Echo(gymnasium.Env):
    """Pays for repeating a signal of 3, 4 or 5 as −1, 0 or 1. It ends by chance, or is cut at 6."""

    observation_space, action_space = spaces.Discrete(3, start=3), spaces.Discrete(3, start=-1)

    def __init__(self, pay=1.0, extra=None):
        self.pay, self.extra = pay, extra

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seed, self.rewards, self.signal = seed, [], self.np_random.integers(3, 6)
        return self.signal, {}

    def step(self, action):
        assert action in self.action_space
        self.rewards.append(self.pay if action == self.signal - 4 else 0.0)
        self.signal, ends = self.np_random.integers(3, 6), bool(self.np_random.random() < 0.2)
        assert len(self.rewards) <= 6
        if ends or len(self.rewards) == 6:
            FINISHED.append((self.seed, sum(self.rewards), len(self.rewards)))
        return self.signal, self.rewards[-1], ends, False, {}


gymnasium.register("Echo-v0", Echo, max_episode_steps=6, disable_env_checker=True)


def test_training_resuming_and_scoring(tpgjax_command):
    train = "train gymnasium:Echo-v0 --set roots=60 --set change_action=0.5 --set env.copies=16"
    tpgjax_command(f"{train} --generations 12 --out whole")
    tpgjax_command(f"{train} --generations 5 --out parts --checkpoint-seconds 0")
    tpgjax_command("resume parts --generations 12")
    for name in "seed-0/policy.json", "metrics.csv":
        assert Path("whole", name).read_text() == Path("parts", name).read_text()
    policy = tpgjax.load_policy("whole/seed-0/policy.json")
    assert [policy.agent()(signal) for signal in (3, 4, 5)] == [-1, 0, 1]
    assert "action -1" in tpgjax.listing(policy)

    FINISHED.clear()
    returns = tpgjax.evaluate(policy, policy.env, KEY, 100)
    # Idle copies reuse a seed, and finish after the episode that counts.
    played = {seed: (total, steps) for seed, total, steps in reversed(FINISHED)}
    assert sorted(returns.tolist()) == sorted(total for total, _ in played.values())
    assert {steps for _, steps in played.values()} == {1, 2, 3, 4, 5, 6}
    assert (tpgjax.evaluate(policy, policy.env.replace(pay=np.nan), KEY, 100) == -np.inf).all()


def test_each_episode_has_its_own_memory_and_coins_whatever_the_copies(tmp_path):
    content = json.loads((STORED / "memory-1.json").read_text())
    env = envs_jax.make("gymnasium:CartPole-v1", max_steps=60, copies=3)
    text = json.dumps(content | {"lasting_registers": True})
    for own, theirs in zip(content["environment"]["inputs"], env.input_names, strict=True):
        text = text.replace(f"${own}", f"${theirs}")
    environment = {"name": env.name, "inputs": list(env.input_names), "actions": 2}
    policy = load_content(tmp_path, json.loads(text) | {"environment": environment})
    returns = tpgjax.evaluate(policy, env, KEY, 12)
    assert len(set(returns.tolist())) > 2
    assert_same(returns, tpgjax.evaluate(policy, env.replace(copies=12), KEY, 12))


@pytest.mark.parametrize("name", ["gymnasium:planted:Env-v0", "planted:Env", "gymnax:planted:Env"])
def test_a_policy_file_imports_nothing(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "planted.py").write_text("")
    content = policy_content()
    content["environment"]["name"] = name
    with pytest.raises(tpgjax.InputError, match="pass your own environment"):
        load_content(tmp_path, content)
    assert "planted" not in sys.modules


def test_a_policy_file_names_no_other_file(tmp_path):
    content = policy_content()
    content["environment"] |= {"name": "gymnasium:Echo-v0", "settings": {"pay": ["model.xml"]}}
    with pytest.raises(tpgjax.InputError, match="reads files.* --env gymnasium:Echo-v0"):
        load_content(tmp_path, content)


def test_settings_reach_the_environment_as_they_were_given():
    env = envs_jax.make("gymnasium:Echo-v0", extra={"a": [1]}).replace(copies=1)
    assert env.vector().envs[0].unwrapped.extra == {"a": [1]}


@pytest.mark.parametrize("name", ["tpg-reinforce", "sarsa", "bid-gp"])
def test_algorithms_that_need_jax_refuse(name):
    with pytest.raises(tpgjax.InputError, match=f"{name} needs"):
        tpgjax.ALGORITHMS[name](envs_jax.make("gymnasium:Echo-v0"))
