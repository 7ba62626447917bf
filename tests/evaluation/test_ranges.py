"""Units do not matter, and neither do bounds that are declared badly."""

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from envs_jax import Box, Components
from tests.helpers import Guess
from tpgjax.features.fitting import fitted
from tpgjax.programs.scaling import measured_scaling

KEY = jax.random.key(0)
UNBOUNDED = jnp.full(2, -jnp.inf, jnp.float32), jnp.full(2, jnp.inf, jnp.float32)
SHIFT = 1000 / np.sqrt(3)  # 1,000 deviations
UNITS = [(1, 0), (1e-20, 0), (1e-7, 0), (1e9, 0), (1e20, 0), (1, SHIFT), (1e20, -SHIFT)]


class Sensor(Guess):
    """Pays for telling whether the first input is over 0.4, before its change of units."""

    observation_space = Box((-1e6, -1e6), (1e6, 1e6))
    components = Components(scalars={"sign": (-1, 1), "noise": (-1e6, 1e6)})
    discount = 0.0
    unit: float = envs_jax.setting(1.0, "Multiplies the first input.")
    shift: float = envs_jax.setting(0.0, "Is added to it before.")

    def reset(self, key):
        state, _ = super().reset(key)
        return state - 0.4, jnp.stack([self.unit * (state[0] + self.shift), state[1]])

    def step(self, key, state, action):
        reward = jnp.float32((state[0] > 0) == (action == 1))
        state, obs = self.reset(key)
        return state, envs_jax.Step(obs, reward, jnp.bool_(False), jnp.bool_(False))


def accuracy(algo):
    return float(tpgjax.evaluate(tpgjax.train(algo).policy, algo.env, KEY).mean())


@pytest.mark.slow
def test_graphs_learn_in_any_units():
    algos = [
        tpgjax.TPG(Sensor(unit=u, shift=s), generations=30, episodes=64, finalists=1, roots=60)
        for u, s in UNITS
    ]
    assert min(map(accuracy, algos)) > 0.9
    assert accuracy(algos[-2].replace(ranges="declared")) < 0.8


@pytest.mark.slow
@pytest.mark.parametrize("kind", [tpgjax.Sarsa, tpgjax.TabularSarsa, tpgjax.FeatureDiscovery])
def test_agents_learn_in_any_units(kind):
    for unit, shift in UNITS[1], UNITS[-1]:
        assert accuracy(kind(Sensor(unit=unit, shift=shift), agents=10, episodes=200)) > 0.92


@pytest.mark.slow
@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_distances_are_measured_in_any_units(unit):
    def tiles(unit):
        field, obs = Box((0, 0), (unit, unit)), unit * np.float32([0.15, 0.2, 0.9, 0.5])
        task = {"input_names": ("a_x", "a_y", "b_x", "b_y")}
        task["components"] = Components(("a", "b"), {"c": (0, unit)}, field)
        env = type("Plane", (Guess,), task)()
        return tpgjax.encode(tpgjax.parse_features("Dist(a-b), Angle(a-b-c)", env), obs).tolist()

    assert tiles(unit) == tiles(1) == [5, 14]


def test_programs_see_the_same_inputs_in_any_units():
    for unit, shift in UNITS:
        (gain, bias), _ = np.float64(tpgjax.TPG(Sensor(unit=unit, shift=shift)).machine.scaling)
        low, high = gain * unit * (np.array([-1, 1]) + shift) + bias
        assert 3 < high - low < 6.6
        assert abs(low + high) < 0.6


def test_the_scaling_takes_any_range_to_about_two():
    rng = np.random.default_rng(0)
    for _ in range(200):
        half = 10.0 ** rng.uniform(-20, 20, 2)
        centre = half * rng.choice([0, 1, 1000], 2) * rng.normal(size=2)
        gain, bias = np.float64(
            measured_scaling(np.float32([centre - half, centre + half]), UNBOUNDED)
        ).T
        assert (abs(np.log2(gain * half) - 1) < 0.51).all()
        assert (np.log2(gain) % 1 == 0).all()
        assert (abs(gain * centre + bias) < 0.5).all()


def test_outliers_flags_and_constants():
    X = np.random.default_rng(0).uniform(-1, 1, (1000, 4))
    X[:5, 0], X[:, 1], X[:, 2], X[:, 3] = 1e9, 1e12 * (np.arange(1000) == 7), 3e15, 0
    gain, bias = np.float64(
        tpgjax.TPG(envs_jax.Classification(X, np.arange(1000) % 2)).machine.scaling
    ).T
    seen = gain * np.float32(X) + bias
    np.testing.assert_allclose([seen[5:, 0].std(), seen[:, 1].std()], 1, atol=0.42)
    assert abs(seen[5:, :2].mean(0)).max() < 0.3
    assert abs(seen[:, 2:]).max() < 0.1


class Drifter(Guess):
    """A mass that is pushed about, its goal, and a clock."""

    input_names, max_steps = ("x", "goal", "clock"), 500

    def reset(self, key):
        x, goal = jax.random.uniform(key, (2,), jnp.float32, -1)
        return jnp.stack([x, goal, 0, 0]), jnp.stack([x, goal, 0])

    def step(self, key, state, action):
        x, goal, clock, speed = state
        state = jnp.stack(
            [x + speed, goal, clock + 1, speed + jnp.where(action == 1, 0.002, -0.002)]
        )
        return state, envs_jax.Step(state[:3], -abs(x - goal), False, False)


class HostDrifter(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs, self.speed = np.float32([*self.np_random.uniform(-1, 1, 2), 0]), 0
        return self.obs, {}

    def step(self, action):
        self.speed += 0.002 if action else -0.002
        self.obs = self.obs + np.float32([self.speed, 0, 1])
        return self.obs, 0.0, False, False, {}


def test_an_input_that_runs_away_is_scaled_by_its_start_but_a_clock_is_not():
    gymnasium.register("Drifter-v0", HostDrifter, max_episode_steps=500)
    for env in Drifter(), envs_jax.make("gymnasium:Drifter-v0"):
        assert tpgjax.TPG(env).machine.scaling[:, 0].tolist() == [2, 2, 1 / 128]


class Thermometer(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1e6, 1e6, (1,))
    action_space = gymnasium.spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(None)[0], {}

    def step(self, action):
        return np.float32([self.np_random.uniform(291, 309)]), 0.0, False, False, {}


def test_a_simulator_is_measured_too():
    gymnasium.register("Thermometer-v0", Thermometer, max_episode_steps=50)
    algo = tpgjax.TPGActionPrograms(envs_jax.make("gymnasium:Thermometer-v0"))
    assert jax.jit(lambda: algo.machine.scaling)().tolist() == [[1 / 4, -300 / 4]]


def test_the_paper_measures_nothing(cartpole):
    for kind in tpgjax.TPG, tpgjax.Sarsa, tpgjax.FeatureDiscovery:
        assert not kind.preset("paper", cartpole).measures_inputs


@pytest.mark.parametrize(
    ("declared", "expected"),
    [((-5, 5), (-5, 5)), ((-0.6, 0.6), (-0.6, 0.6))]
    + [(bad, (-1, 1)) for bad in [(-50, 50), (-0.01, 0.01), (2, 4)]],
)
def test_only_bounds_that_do_not_fit_are_replaced(declared, expected):
    usual, whole = np.array([[-0.9] * 3, [0.9] * 3]), np.array([[-1.0] * 3, [1.0] * 3])
    components = Components(
        ["p"], field=Box(declared[:1] * 2, declared[1:] * 2), scalars={"s": declared}
    )
    components = fitted(components, ["s", "p_x", "p_y"], usual, whole)
    assert (
        components.scalars["s"] == expected == (components.field.low[1], components.field.high[1])
    )


def test_a_flag_in_other_units_is_refused():
    values = np.array([[0], [1e-5]])
    with pytest.raises(tpgjax.InputError, match="the flag on is 0 to 1e-05, not 0 or 1"):
        fitted(Components(flags=["on"]), ["on"], values, values)
