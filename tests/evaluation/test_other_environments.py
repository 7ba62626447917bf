"""A policy away from the environment of its training: in another, or in none."""

import json
import sys

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces

import envs_jax
import tpgjax
from envs_jax import InputError
from tests.envs_jax.test_sources import Bonus, Tank
from tests.helpers import Guess, guess_policy, load_content, policy_content
from tpgjax.files.environment_file import describe_environment

KEY = jax.random.key(0)
NAMES = {"input_names": ["level", "goal"], "action_names": ["rest", "pump"]}


def shaped(bonus=1.0):
    return Bonus(gymnasium.wrappers.TimeLimit(Tank(), 10), bonus)


def plain():
    return gymnasium.wrappers.TimeLimit(Tank(), 10)


def policy_for(env, folder, **parts):
    """Return a policy that compares the first two inputs, which is also in policy.json."""
    first, second = env.input_names[:2]
    lines = [f"add r0 ${second}", f"subtract r0 ${first}"]
    learners = [{"action": 0, "program": []}, {"action": 1, "program": lines}]
    if "head" in parts:
        learners = [{"program": [], "action_program": lines}]
    content = policy_content([[*range(len(learners))]], learners) | parts
    (path := folder / "policy.json").write_text(
        json.dumps(content | {"environment": describe_environment(env)})
    )
    return tpgjax.load_policy(path, env)


def test_a_policy_is_tested_without_its_shaped_reward(tmp_path, tpgjax_command):
    policy = policy_for(envs_jax.make(shaped, bonus=2.0, **NAMES), tmp_path)
    with_bonus, without = (tpgjax.evaluate(policy, env, KEY, 3) for env in (policy.env, plain))
    np.testing.assert_allclose(with_bonus, without + 20, 1e-6)
    command = f"eval {tmp_path}/policy.json --json --episodes 3 --env {__name__}"
    means = [json.loads(tpgjax_command(f"{command}:{n}").out)["mean"] for n in ("shaped", "plain")]
    assert means[0] == pytest.approx(means[1] + 20)


def test_a_policy_from_jax_plays_in_gymnasium(tmp_path):
    policy = load_content(tmp_path, policy_content())
    env = envs_jax.make("gymnasium:CartPole-v1", max_steps=30)
    assert tpgjax.evaluate(policy, env, KEY, 2).tolist() == [30, 30]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"input_names": ["goal", "level"]}, "put them in the policy's order"),
        ({"input_names": ["heat", "goal"]}, "if they mean the same, give it these input_names"),
        ({"action_names": ["pump", "rest"]}, r"actions are \['rest', 'pump'\]"),
    ],
)
def test_names_must_agree(names, message, tmp_path):
    policy, other = policy_for(envs_jax.make(Tank, **NAMES), tmp_path), envs_jax.make(Tank, **names)
    with pytest.raises(InputError, match=message):
        tpgjax.evaluate(policy, other, KEY)
    with pytest.raises(InputError, match=message):
        tpgjax.load_policy(tmp_path / "policy.json", other)


def test_actions_must_be_numbered_alike(tmp_path):
    shifted = type("Shifted", (Tank,), {"action_space": spaces.Discrete(2, start=-1)})
    with pytest.raises(InputError, match=r"Shifted takes \(-1, 0\)"):
        tpgjax.evaluate(policy_for(envs_jax.make(Tank), tmp_path), shifted, KEY)


def test_a_file_with_numbered_inputs_keeps_them(tmp_path):
    env = envs_jax.make("gymnasium:MountainCar-v0", input_names=["x0", "x1"])
    policy_for(env, tmp_path)
    content = json.loads((tmp_path / "policy.json").read_text())
    content["environment"] = {"name": env.name, "inputs": ["x0", "x1"], "actions": 3}
    policy = load_content(tmp_path, content)
    assert [policy.agent()({"x1": x1, "x0": 0}) for x1 in (-1, 1)] == [0, 1]
    tpgjax.save_policy(policy, tmp_path / "again.json")
    in_jax = tpgjax.load_policy(tmp_path / "again.json", "mountain-car")
    assert "velocity" in tpgjax.listing(in_jax)
    assert "x1" in tpgjax.listing(policy)


@pytest.mark.parametrize("is_random", [False, True])
def test_trace_has_the_episodes_of_evaluate(is_random, tmp_path):
    policy = policy_for(env := envs_jax.make(plain), tmp_path, memory=[0.5] * 2)
    if is_random:
        content = json.loads((tmp_path / "policy.json").read_text())
        content["learners"][1]["program"] += ["write", "read r0 m0"]
        policy = load_content(tmp_path, content)
    record = tpgjax.trace(policy, plain, KEY, 5)
    assert record.obs.shape == (5, 10, 2)
    assert record.alive.all()
    assert 0 < record.action.mean() < 1
    np.testing.assert_allclose(record.reward.sum(1), tpgjax.evaluate(policy, env, KEY, 5), 1e-6)
    if not is_random:
        np.testing.assert_array_equal(record.action, record.obs[..., 1] > record.obs[..., 0])


def test_trace_marks_the_end_of_an_episode(tmp_path):
    policy = policy_for(env := envs_jax.make("gymnasium:CartPole-v1"), tmp_path)
    lengths = tpgjax.trace(policy, env, KEY, 3).alive.sum(1)
    assert lengths.tolist() == tpgjax.evaluate(policy, env, KEY, 3).tolist()
    assert lengths.max() < 500


def test_show_and_export_need_no_environment(tmp_path, tpgjax_command, monkeypatch):
    policy_for(envs_jax.make(Tank, **NAMES), tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    assert "action pump bid = " in tpgjax_command("show policy.json").out
    tpgjax_command("export policy.json --out tank.c")
    assert "//   1: 'pump'" in (tmp_path / "tank.h").read_text()
    assert "--env module:NAME" in tpgjax_command("eval policy.json", 2).err
    assert "--env module:NAME" in tpgjax_command("export policy.json --out p.c --prune", 2).err


def test_nor_do_they_for_an_environment_in_jax(tmp_path):
    env = type("Labelled", (Guess,), {"labels": ("no", "yes")})()
    tpgjax.save_policy(guess_policy(tmp_path, env), tmp_path / "again.json")
    policy = tpgjax.load_policy(tmp_path / "again.json")
    assert "action yes" in tpgjax.listing(policy)
    assert {str(policy.agent()([sign, 0])) for sign in (-1, 1)} == {"no", "yes"}


def test_a_misspelt_name_is_told_when_it_matters(tmp_path):
    content = policy_content()
    content["environment"]["name"] = "cartpol"
    policy = load_content(tmp_path, content)
    with pytest.raises(InputError, match="did you mean 'cartpole'"):
        tpgjax.trace(policy, policy.env, KEY)


@pytest.mark.parametrize(
    "actions",
    [
        spaces.Discrete(3, start=-1),
        spaces.Box(-1, 1, (2,), np.int8),
        spaces.Dict(b=spaces.Box(0, 99, (1,), np.int32), a=spaces.MultiBinary(1)),
        spaces.Tuple([spaces.MultiDiscrete([2], start=[5]), spaces.Box(-0.1, 0.3, (1, 1))]),
    ],
)
def test_a_file_knows_the_spaces_of_a_simulator_that_is_gone(actions, tmp_path, monkeypatch):
    class Nested(gymnasium.Env):
        observation_space = spaces.Dict(z=spaces.Box(0, 1, (2, 1)), a=spaces.Discrete(2, start=3))
        action_space = actions

        def reset(self, *, seed=None, options=None):
            return self.observation_space.sample(), {}

        def step(self, action):
            return self.observation_space.sample(), 0, False, False, {}

    spec = gymnasium.envs.registration.EnvSpec("Nested-v0", Nested, max_episode_steps=3)
    monkeypatch.setitem(gymnasium.registry, spec.id, spec)
    env = envs_jax.make("gymnasium:Nested-v0")
    policy = policy_for(env, tmp_path, head="action-programs", registers=9)
    tpgjax.save_policy(policy, tmp_path / "saved.json")
    monkeypatch.delitem(gymnasium.registry, spec.id)
    alone = tpgjax.load_policy(tmp_path / "saved.json")
    obs = {"z": np.float32([[0.2], [0.9]]), "a": 4}
    assert repr(alone.agent()(obs)) == repr(policy.agent()(obs))
    texts = [[p.read_text() for p in tpgjax.export_c(x, tmp_path / "c")] for x in (alone, policy)]
    assert texts[0] == texts[1]
    tpgjax.save_policy(alone, tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(
        (tmp_path / "saved.json").read_text()
    )
    with pytest.raises(InputError, match="Nested.* doesn't exist"):
        tpgjax.evaluate(alone, alone.env, KEY)


@pytest.mark.parametrize(
    "record",
    [
        {},
        {"observations": {"shape": [10**9, 10**9]}, "actions": {}},
        {"observations": {"shape": [4]}, "actions": {"shape": [], "options": [[0, 3]]}},
        {"observations": {"shape": [4]}, "actions": {"shape": [], "options": [[0, "x"]]}},
        {"observations": {"dict": 3}, "actions": None},
    ],
)
def test_damaged_spaces_are_refused(record, tmp_path):
    content = policy_content()
    content["environment"] |= {"own": True, "spaces": record}
    with pytest.raises(InputError, match="its spaces"):
        load_content(tmp_path, content)


def test_a_gif_without_a_display_says_what_to_set(tmp_path, monkeypatch):
    pytest.importorskip("mujoco")
    monkeypatch.setattr(sys, "platform", "linux")
    for name in "DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL":
        monkeypatch.delenv(name, raising=False)
    env = envs_jax.make("gymnasium:InvertedPendulum-v5")
    with pytest.raises(InputError, match="set MUJOCO_GL=egl"):
        tpgjax.animation(policy_for(env, tmp_path, head="action-programs"), env, KEY)
