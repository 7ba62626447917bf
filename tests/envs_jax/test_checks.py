import math

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
from envs_jax import Box, Discrete, InputError, Mixed, Step, check, setting


class Walk(envs_jax.Environment):
    name = "walk"
    input_names = ("x", "y")
    action_space = Discrete(2)
    max_steps = 20

    stride: float = setting(0.1, "Length of a step.")

    def reset(self, key):
        return {"place": jnp.zeros(2), "time": 0}, jnp.zeros(2)

    def step(self, key, state, action):
        state = {"place": state["place"] + self.stride, "time": state["time"] + 1}
        return state, Step(state["place"], 1.0, False, False)


def walk(**attributes):
    return type("Mine", (Walk,), attributes)()


def annotated(name, value):
    return walk(**{name: value, "__annotations__": {name: object}})


def resets(change):
    return walk(reset=lambda self, key: change(*Walk.reset(self, key)))


def steps(change, **attributes):
    return walk(step=lambda *args: change(*Walk.step(*args)), **attributes)


def reports(**fields):
    return steps(lambda state, step: (state, step._replace(**fields)))


def keeps(**leaves):
    return steps(lambda state, step: (state | leaves, step))


MISTAKES = [
    (Walk, r"an instance, Walk\(\)"),
    ("cartpole", "envs_jax.Environment, not 'cartpole'"),
    (resets(lambda state, obs: obs), r"^Mine: reset must return \(state, obs\), not float32\[2\]"),
    (resets(lambda state, obs: (obs, {})), "reset's observation must be an array"),
    (resets(lambda state, obs: (state, obs[:1])), r"reset's .* shape \(2,\).* not float32\[1\]"),
    (resets(lambda state, obs: ({"mode": "up"}, obs)), r"state\['mode'\] must be an array"),
    (steps(lambda state, step: (*step, {"a": "b"})), "step must return .* not a tuple of 5"),
    (steps(lambda state, step: (state, tuple(step))), "is a Step, not a tuple of 4"),
    (keeps(extra=1), "built like reset's.*extra"),
    (keeps(place=np.zeros(3)), r"state\['place'\] is float32\[2\] after reset but float32\[3\]"),
    (keeps(place=np.zeros(2, int)), r"state\['place'\] is float32\[2\] .* but int32\[2\]"),
    (reports(obs=np.zeros((2, 1))), r"step's observation .* not float64\[2, 1\]"),
    (reports(obs=[0.0, 0.0]), "step's observation .* not a list of 2"),
    (reports(reward=np.zeros(1)), "reward must be a scalar"),
    (reports(reward=None), "reward must be a scalar, not None"),
    (reports(terminated=np.zeros(1, bool)), "terminated must be a scalar"),
    (reports(terminated=0.0), "terminated must be a boolean"),
    (reports(truncated=0), "truncated must be a boolean"),
    *((walk(input_names=bad), "a tuple of names") for bad in ["xy", (), ("x", ""), (1, 2)]),
    (walk(input_names=("x", "x")), r"must all differ, not \('x',\)"),
    (walk(action_space=gymnasium.spaces.Discrete(2)), "envs_jax's Discrete"),
    (walk(action_space=Mixed(())), "envs_jax's Discrete"),
    (walk(action_space=Discrete(0)), "n ≥ 1"),
    (walk(action_space=Mixed((Discrete(2), Discrete(2.5)))), "n ≥ 1"),
    *(
        (walk(action_space=Box(*bad)), "finite low ≤ high")
        for bad in [((0,), (math.inf,)), ((math.nan,), (1,)), ((1,), (0,)), ((), ())]
    ),
    *((walk(max_steps=bad), "the time limit") for bad in [None, math.inf, 0, 2.5, True, 2**63]),
    (annotated("max_steps", setting(20, "The time limit.")), "max_steps is traced.*static=True"),
    (walk(step=lambda self, state, action: 0), r"step must take \(self, key, state, action\)"),
    (annotated("name", "walk"), "the annotation on env.name"),
]


@pytest.mark.parametrize(("env", "message"), MISTAKES)
def test_tracing_names_a_mistake_in_one_line(env, message):
    with pytest.raises(InputError, match=message) as caught:
        check(env, episodes=0)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    "use",
    [
        lambda env, state, action: 1 if action else 0,
        lambda env, state, action: max(env.stride, 0),
        lambda env, state, action: float(state["time"]),
        lambda env, state, action: np.linalg.norm(state["place"]),
        lambda env, state, action: [-1, 1][action],
        lambda env, state, action: state["place"][state["place"] > 0],
    ],
)
def test_python_on_a_traced_value_is_located(use):
    with pytest.raises(InputError, match="jnp.where or lax.cond") as caught:
        check(walk(step=lambda env, key, state, action: use(env, state, action)), episodes=0)
    assert f"{__file__}, line {use.__code__.co_firstlineno}," in str(caught.value)


def spoiled(field, at, ends=False, **attributes):
    """Return a walk whose reward or last input is not finite from a step on."""

    def change(state, step):
        bad = {"obs": jnp.array([0, jnp.nan]), "reward": -jnp.inf}[field]
        value = jnp.where(state["time"] >= at, bad, getattr(step, field))
        return state, step._replace(**{field: value}, terminated=ends & (state["time"] == 3))

    return steps(change, **attributes)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (resets(lambda state, obs: (state, 1 / obs)), "the input x is inf after reset"),
        (spoiled("obs", 20), "the input y is nan at step 20 "),
        (spoiled("reward", 3, ends=True), "the reward is -inf at step 3 "),
    ],
)
def test_play_finds_what_is_not_finite(env, message):
    check(env, episodes=0)
    with pytest.raises(InputError, match=message):
        check(env)


def test_play_stops_at_the_time_limit_and_at_its_own():
    check(spoiled("obs", 21))
    check(spoiled("obs", 1001, max_steps=10**7))


def test_play_ignores_an_episode_that_ended_while_others_go_on():
    def step(self, key, state, action):
        choice, push = action
        ended = state["time"] < 0
        ends = (choice == 2) & (push[1] > 5.5)
        state = state | {"time": jnp.where(ends | ended, -1, 0)}
        return state, Step(state["place"], jnp.where(ended, jnp.nan, 0), ends & stops, False)

    space = Mixed((Discrete(3), Box((0, 5), (1, 6))))
    stops = True
    check(walk(step=step, action_space=space))
    stops = False
    with pytest.raises(InputError, match="the reward is nan at step 2 "):
        check(walk(step=step, action_space=space))


@pytest.mark.parametrize("x64", [False, True])
def test_weak_types_keys_and_any_numbers_pass(x64):
    def reset(self, key):
        return (0, 0.0, jnp.float32(0), key, None), np.zeros(2, np.uint8)

    def step(self, key, state, action):
        state = jnp.float32(1), jnp.float32(1), 0, key, None
        return state, Step(jnp.ones(2), action, np.False_, False)

    with jax.enable_x64(x64):
        check(walk(reset=reset, step=step, input_names=["x", "y"], max_steps=np.int64(3)))


@pytest.mark.parametrize("name", envs_jax.ENVIRONMENTS)
def test_built_in_environments_pass_without_compiling(name, caplog):
    with jax.log_compiles():
        check(envs_jax.make(name), episodes=0)
    assert "tracing" in caplog.text
    assert "Compiling" not in caplog.text


def test_an_environment_with_traced_physics_passes(cartpole):
    jax.eval_shape(lambda env: check(env, episodes=0), cartpole)


def test_a_mistake_in_a_property_is_not_taken_for_a_missing_one():
    with pytest.raises(AttributeError, match="sensors"):
        walk(input_names=property(lambda self: self.sensors))
