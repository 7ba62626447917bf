"""Training and playing through Gymnasium's vector environments."""

import ctypes
import json
import shutil
import sys
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces

import envs_jax
import tpgjax
from experiments.benchmarks.c_policy import CPolicy
from tests.helpers import STORED, assert_same, load_content, policy_content
from tpgjax.evaluation.scoring import lineup_of
from tpgjax.evaluation.simulator import play_in_simulator
from tpgjax.evaluation.workers import session

KEY = jax.random.key(0)
FINISHED = []


class Echo(gymnasium.Env):
    """Pays for repeating a signal of 3, 4 or 5 as −1, 0 or 1. It ends at random, or is cut at 6."""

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
    assert len(FINISHED) == 100
    played = {seed: (total, steps) for seed, total, steps in FINISHED}
    assert sorted(returns.tolist()) == sorted(total for total, _ in played.values())
    assert {steps for _, steps in played.values()} == {1, 2, 3, 4, 5, 6}
    assert (tpgjax.evaluate(policy, policy.env.replace(pay=np.nan), KEY, 100) == -np.inf).all()


def test_each_episode_has_its_own_memory_and_random_bits_whatever_the_copies(tmp_path):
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
    policy = load_content(tmp_path, content)
    with pytest.raises(tpgjax.InputError, match="pass your own environment"):
        tpgjax.evaluate(policy, policy.env, jax.random.key(0))
    assert "planted" not in sys.modules


def test_a_policy_file_names_no_other_file(tmp_path):
    content = policy_content()
    content["environment"] |= {"name": "gymnasium:Echo-v0", "settings": {"pay": ["model.xml"]}}
    with pytest.raises(tpgjax.InputError, match="reads files.* --env gymnasium:Echo-v0"):
        load_content(tmp_path, content)


def test_settings_reach_the_environment_as_they_were_given():
    env = envs_jax.make("gymnasium:Echo-v0", extra={"a": [1]}).replace(copies=1)
    assert env.single().unwrapped.extra == {"a": [1]}


def test_a_loop_of_ones_own_and_a_step_of_ones_own_train_as_train_does():
    class Halved(tpgjax.TPG):
        def step(self, state):
            results = self.play(self.ask(state))
            return self.tell(state, results._replace(scores=results.scores / 2))

    env = envs_jax.make("gymnasium:Echo-v0", copies=16)
    algo = Halved(env, roots=20, finalists=1, generations=2)
    result, plain = tpgjax.train(algo), tpgjax.TPG(env, **algo.values())
    state, infos = jax.jit(plain.init)(KEY), []
    for _ in range(2):
        state, info = plain.step(state)
        infos.append(info.best / 2)
    assert result.history.best.tolist() == infos != [0, 0]
    assert_same(result.state.graph, state.graph)
    assert result.compile_seconds > result.train_seconds / 10


class Orders(gymnasium.Env):
    """Takes whole actions, and pays the first. One value may be spoilt: (column, step, value)."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, low=(-2, 0), high=(3, 20)):
        self.action_space = spaces.Box(np.array(low), np.array(high), dtype=np.int8)
        self.spoilt = 0, -1, 0

    def reset(self, *, seed=None, options=None):
        self.time = -1
        return self.step(self.action_space.low)[0], {}

    def step(self, action):
        assert action in self.action_space
        self.time += 1
        values, (column, step, value) = np.float32([9, 0, action[0]]), self.spoilt
        if step == self.time:
            values[column] = value
        return values[:2], values[2], False, False, {}


gymnasium.register("Orders-v0", Orders, max_episode_steps=3)


@pytest.fixture
def ordering(tmp_path):
    """A policy whose two outputs are its two inputs."""
    env = envs_jax.make("gymnasium:Orders-v0", copies=2)
    actions = {"low": [-2, 0], "high": [3, 20]}
    learner = {"program": [], "action_program": ["add r0 $x0", "add r1 $x1"]}
    content = policy_content([[0]], [learner]) | {"head": "linear-gp"}
    content["environment"] = {"name": env.name, "inputs": ["x0", "x1"], "actions": actions}
    return load_content(tmp_path, content, env=env)


def test_whole_actions_are_the_same_everywhere(ordering, tmp_path):
    inputs = np.repeat(np.linspace(-1.25, 1.25, 41)[:, None], 2, 1)  # with ties
    actions, agent = tpgjax.predict(ordering, inputs), ordering.agent()
    assert all(action in Orders().action_space for action in actions)
    assert [set(column) for column in actions.T.tolist()] == [{*range(-2, 4)}, {*range(21)}]
    assert [agent(obs).tolist() for obs in inputs] == actions.tolist()
    if shutil.which("cc"):
        exported = CPolicy(ordering, tmp_path)
        assert [[*exported(obs)[0]] for obs in inputs] == actions.tolist()


@pytest.mark.parametrize(("low", "high"), [([-2], [3]), ([-2, 4], [0, 5])])
def test_few_whole_actions_are_one_choice(low, high, tmp_path):
    env = envs_jax.make("gymnasium:Orders-v0", low=low, high=high)
    content = policy_content([[0]], [{"action": 5, "program": []}])
    content["environment"] = {"name": env.name, "inputs": ["x0", "x1"], "actions": 6}
    policy = load_content(tmp_path, content, env=tpgjax.TPG(env).env)
    assert env.outer_actions(np.int32(5)).tolist() == high
    assert f"action {tuple(high) if high[1:] else high[0]}" in tpgjax.listing(policy)
    if shutil.which("cc"):
        kind = ctypes.c_int64 * 2 if high[1:] else None
        choice, *label = CPolicy(policy, tmp_path, kind)([0, 0])
        assert ([*label[0]] if label else [choice]) == high


def test_the_first_value_that_is_not_finite_is_kept(ordering):
    lineup = jax.jit(lineup_of)(ordering, KEY)
    with session(ordering.env) as opened:
        opened.copies.reset([0], [0])
        for fault in (1, 0, np.inf), (0, 2, -np.inf), (2, 3, np.inf), None:
            opened.copies._copies[0].unwrapped.spoilt = fault or (0, -1, 0)
            played = play_in_simulator(ordering.env, lineup, 1)
            assert (played.fault, played.returns.item()) == (fault, -np.inf if fault else 9)
