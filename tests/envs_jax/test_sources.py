"""Gymnasium environments from IDs, classes, functions and instances, and their names."""

import functools
import subprocess
import sys
import threading

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers

import envs_jax
import tpgjax
from envs_jax import InputError
from tpgjax.files.identity import Identity


class Tank(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, flow=0.1):
        self.flow = flow

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.level, self.goal = self.np_random.uniform(0, 1, 2)
        return np.float32([self.level, self.goal]), {}

    def step(self, action):
        self.level += self.flow * (action - self.level)
        return np.float32([self.level, self.goal]), -abs(self.level - self.goal), False, False, {}


class Bonus(gymnasium.Wrapper):
    def __init__(self, env, bonus=1.0):
        super().__init__(env)
        self.bonus = bonus

    def step(self, action):
        obs, reward, *rest = self.env.step(action)
        return obs, reward + self.bonus, *rest


def rewards(simulator, action=0):
    """Return those of one whole episode."""
    simulator.reset(seed=5)
    steps = [simulator.step(action)]
    while not any(steps[-1][2:4]):
        steps.append(simulator.step(action))
    return [step[1] for step in steps]


def wrapped(flow=0.1):
    return Bonus(wrappers.TimeLimit(Tank(flow), 7))


@pytest.mark.parametrize(
    ("given", "settings", "name"),
    [
        (wrapped, {"flow": 0.3}, "wrapped"),
        (functools.partial(wrapped, 0.3), {}, "wrapped"),
        (lambda: wrapped(0.3), {}, "Tank"),
        (wrapped(0.3), {}, "Tank"),
        (f"{__name__}:wrapped", {"flow": 0.3}, "wrapped"),
    ],
)
def test_each_kind_gives_copies_that_play_alike(given, settings, name):
    env = envs_jax.make(given, **settings)
    assert (env.name, env.max_steps) == (name, 7)
    assert env.single().unwrapped is not env.single().unwrapped
    for each in env, cloudpickle.loads(cloudpickle.dumps(env)), env.replace(input_names=["a", "b"]):
        assert rewards(each.single()) == rewards(wrapped(0.3))
    assert [len(rewards(env.replace(max_steps=n).single())) for n in (3, 9)] == [3, 9]


def test_an_environment_without_a_limit_gets_one_and_is_told(caplog):
    unlimited = type("Unlimited", (Tank,), {})
    assert len(rewards(envs_jax.make(unlimited, max_steps=1000).single())) == 1000
    assert not caplog.text
    assert len(rewards(envs_jax.make(unlimited).single())) == 1000
    assert "Unlimited has no TimeLimit" in caplog.text


@pytest.mark.slow
def test_what_a_script_defines_reaches_a_process_that_never_saw_it(tmp_path):
    script = """
import cloudpickle, envs_jax, gymnasium, sys
class Own(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None): return 0, {}
    def step(self, action): return 0, PAY, True, False, {}
PAY = 7
gymnasium.register("Own-v0", "__main__:Own", max_episode_steps=3)
given = Own, Own(), "gymnasium:Own-v0", lambda: gymnasium.make("Own-v0")
envs = [envs_jax.make(each) for each in given]
open(sys.argv[1], "wb").write(cloudpickle.dumps(envs))
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "envs"], check=True)
    envs = cloudpickle.loads((tmp_path / "envs").read_bytes())
    assert [rewards(env.single()) for env in envs] == [[7]] * 4


def test_an_instance_is_taken_as_it_was_given():
    tank = wrapped()
    tank.unwrapped.flow = 0.5
    env = envs_jax.make(tank)
    tank.unwrapped.flow = 0.9
    assert rewards(env.single()) == rewards(wrapped(0.5))
    assert env != envs_jax.make(tank) == envs_jax.make(tank)


@pytest.mark.parametrize(("id", "package"), [("LunarLander-v3", "Box2D"), ("Hopper-v5", "mujoco")])
def test_a_simulator_that_cannot_be_copied_is_made_anew(id, package):
    pytest.importorskip(package)
    given = Bonus(gymnasium.make(id, max_episode_steps=9), 3)
    action = given.action_space.sample()
    expected = rewards(given, action)
    env = cloudpickle.loads(cloudpickle.dumps(envs_jax.make(given)))
    assert rewards(env.single(), action) == expected
    if package == "mujoco":
        given.unwrapped.model.opt.gravity[2] = -1
    else:
        given.unwrapped.gravity = -1
    with pytest.raises(InputError, match="plays differently.* pass a function"):
        envs_jax.make(given)


def test_an_instance_with_a_handle_needs_a_spec_or_a_function():
    registered, plain = gymnasium.make("CartPole-v1"), Tank()
    registered.unwrapped.lock = plain.lock = threading.Lock()
    assert rewards(envs_jax.make(registered).single()) == rewards(registered)
    with pytest.raises(InputError, match="Tank cannot be copied .*lock.* pass a function"):
        envs_jax.make(plain)


def test_a_wrapper_may_not_read_the_original():
    (tank := Tank()).reset(seed=1)
    with pytest.raises(InputError, match="plays differently"):
        envs_jax.make(wrappers.TransformReward(tank, lambda reward: tank.level))


@pytest.mark.parametrize(
    ("given", "settings", "message"),
    [
        ("LunarLander-v3", {}, "did you mean 'gymnasium:LunarLander-v3'"),
        (lambda: Bonus(wrappers.NormalizeObservation(Tank())), {}, "scaling of inputs is built in"),
        (wrappers.NormalizeReward(Tank()), {}, "NormalizeReward keeps statistics"),
        (lambda tank=Tank(): tank, {}, "a new environment on each call"),  # noqa: B008
        (lambda: 3, {}, "must make a gymnasium.Env, not 3"),
        (lambda: {}["fuel"], {}, "KeyError: 'fuel', in .*test_sources.py"),
        (gymnasium.make_vec("CartPole-v1", 2), {}, "not a vector"),
        (dict, {}, "must be an envs_jax.Environment or a gymnasium.Env"),
        (Tank, {"flw": 1}, "did you mean 'flow'"),
        (Tank(), {"flow": 1}, "unknown setting 'flow'"),
        (Tank, {"input_names": ["a"]}, "input_names must have 2 names, not 1"),
        (Tank, {"input_names": [1, 2]}, "input_names must be a tuple of names"),
        (Tank, {"action_names": ["a", "a"]}, "action_names must all differ"),
        (Tank, {"action_names": ["a", "b", "c"]}, "action_names must have 2 names"),
        (Tank, {"components": envs_jax.Components(flags=["a"])}, "unknown input 'a'"),
    ],
)
def test_a_mistake_names_its_fix(given, settings, message):
    with pytest.raises(InputError, match=message):
        envs_jax.make(given, **settings)


def test_statistics_that_stand_still_are_allowed():
    frozen = wrappers.NormalizeObservation(Tank())
    frozen.update_running_mean = False
    assert envs_jax.make(frozen).input_names == ("x0", "x1")


def test_a_wrapper_that_remembers_is_told(caplog):
    class Centred(gymnasium.ObservationWrapper):
        centre = 0

        def observation(self, obs):
            self.centre = 0.9 * self.centre + 0.1 * obs
            return obs - self.centre

    envs_jax.make(Bonus(Tank()))
    envs_jax.make(wrappers.TransformReward(Tank(), lambda r: r + np.random.default_rng().normal()))
    assert not caplog.text
    envs_jax.make(Centred(Tank()))
    assert "keeps something from one episode to the next" in caplog.text


def test_names_and_components_survive_a_change():
    components = envs_jax.Components(scalars={"a": (0, 1)})
    env = envs_jax.make(Tank, input_names="a,b", components=components).replace(flow=0.2)
    assert (env.input_names, env.components) == (("a", "b"), components)


def test_a_run_knows_its_environment():
    def differences(first, second):
        return Identity.of(tpgjax.TPG(first)).differences(Identity.of(tpgjax.TPG(second)))

    used, edited = wrapped(), type("Bonus", (Bonus,), {"step": lambda self, a: self.env.step(a)})
    used.reset()
    assert not differences(wrapped(), used)
    assert not differences(wrapped, wrapped)
    assert differences(wrapped(), wrapped(0.2))
    assert differences(Bonus(Tank(), 1), Bonus(Tank(), 2))
    assert differences(Bonus(Tank()), edited(Tank()))
    assert differences(lambda: Bonus(Tank(), 1), lambda: Bonus(Tank(), 2))
    flags = envs_jax.Components(flags=["x0"])
    assert differences(Tank, envs_jax.make(Tank, components=flags))


class Swapped(gymnasium.Wrapper):
    def step(self, action):
        obs, *rest = self.env.step(action)
        return obs[::-1], *rest


class Mirrored(gymnasium.Wrapper):
    def step(self, action):
        return self.env.step(1 - action)


@pytest.mark.parametrize(
    ("wrapper", "first_input", "actions"),
    [(Bonus, "position", 2), (Swapped, "x0", 2), (Mirrored, "position", 0)],
)
def test_a_wrapper_drops_the_names_of_what_it_changes(wrapper, first_input, actions):
    env = envs_jax.make(lambda: wrapper(gymnasium.make("CartPole-v1")))
    assert (env.input_names[0], len(env.action_names)) == (first_input, actions)


def test_box2d_names_follow_the_simulator():
    pytest.importorskip("Box2D")
    walker = envs_jax.make("gymnasium:BipedalWalker-v3")
    simulator = walker.single()
    seen = dict(zip(walker.input_names, simulator.reset(seed=0)[0], strict=True))
    assert seen["hip2"] == np.float32(simulator.unwrapped.joints[2].angle)
    assert seen["lidar9"] == np.float32(simulator.unwrapped.lidar[9].fraction)
    lander = envs_jax.make("gymnasium:LunarLander-v3", continuous=True)
    assert lander.action_names == ("fire_main", "fire_side")


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize(
    ("id", "settings"),
    [
        *((f"{task}-v5", {}) for task in ("Hopper", "Swimmer", "Pusher", "InvertedPendulum")),
        *((f"{task}-v{v}", {}) for task in ("Ant", "Humanoid", "Reacher") for v in (4, 5)),
        ("InvertedDoublePendulum-v5", {}),
        ("Walker2d-v5", {"exclude_current_positions_from_observation": False}),
        ("Humanoid-v5", {"include_cvel_in_observation": False}),
        ("Ant-v4", {"use_contact_forces": True}),
    ],
)
def test_mujoco_names_follow_the_simulator(id, settings):
    pytest.importorskip("mujoco")
    env = envs_jax.make(f"gymnasium:{id}", **settings)
    (simulator := env.single()).reset(seed=0)
    data, model = simulator.unwrapped.data, simulator.unwrapped.model
    obs = simulator.step(action := np.linspace(0.1, 0.3, model.nu, dtype=np.float32))[0]
    truth = {f"{data.body(i).name}_cinert3": data.cinert[i, 3] for i in range(model.nbody)}
    for joint in map(data.joint, range(model.njnt)):
        if len(joint.qpos) == 1:
            truth |= {joint.name: joint.qpos[0], f"sin_{joint.name}": np.sin(joint.qpos[0])}
            truth[f"{joint.name}_vel"] = joint.qvel[0]
            truth[f"{joint.name}_force"] = joint.qfrc_actuator[0]
    seen = {name: x for name, x in zip(env.input_names, obs, strict=True) if name in truth}
    assert len(seen) >= 4
    assert seen == pytest.approx({name: truth[name] for name in seen})
    forces = [truth[f"{name}_force"] for name in env.action_names]
    assert forces == pytest.approx(action * model.actuator_gear[:, 0])


def test_atari_has_names_and_a_complete_reset():
    pytest.importorskip("ale_py")
    env = envs_jax.make("gymnasium:ALE/Asterix-v5", obs_type="ram", max_steps=200)
    assert env.action_names[:3] == ("noop", "up", "right")
    (used := env.single()).reset(seed=1)
    obs = used.step(2)[0]
    assert obs[env.input_names.index("ram27")] == used.unwrapped.ale.getRAM()[27]
    assert rewards(used, 1) == rewards(env.single(), 1) != [0] * 200
