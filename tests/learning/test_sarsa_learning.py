"""`learn` against Sarsa(λ) with a dense table of traces."""

import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from envs_jax.random import derive, uniform, uniforms
from tests.helpers import assert_uniform, cpu_only, stack
from tpgjax.backend.random import key_of
from tpgjax.features.fixed_sets import tabular
from tpgjax.features.measures import SCALAR
from tpgjax.features.notation import Leaf, assemble
from tpgjax.learning.sarsa import choose_action

EPISODES, LIMIT, GAMMA = 5, 600, 0.99
# Each group is a list of (input, offset).
SETS = [
    [[(0, 0.5)]],
    [[(0, 0.1), (1, 0.8)], [(1, 0.3)], [(0, 0.7)], [(0, 0.7)]],
    [[(i % 2, i / 20)] for i in range(19)] + [[(1, 0.5), (0, 0.2), (0, 0.9)]],
]


def move(fast, slow, action, draws):
    """The slow input leaves some tiles unvisited for hundreds of steps."""
    reward = 2 - 2 * abs(action - fast // 7)
    return (fast + action + draws[0]) % 20, (slow + 3 * (draws[1] // 97)) % 20, reward


class Probe(envs_jax.Environment):
    name = "probe"
    input_names = ("fast", "slow")
    action_space = envs_jax.Discrete(3)
    components = envs_jax.Components(scalars=dict.fromkeys(input_names, (-0.5, 19.5)))
    discount, max_steps = GAMMA, LIMIT

    ending: int = envs_jax.setting(0, "Probability, in per cent, that a step is the last.")
    cutting: int = envs_jax.setting(0, "Probability, in per cent, that a step is truncated.")

    def reset(self, key):
        state = jnp.stack(percentiles(key)[:2]) % 20
        return state, jnp.float32(state)

    def step(self, key, state, action):
        draws = percentiles(key)
        *state, reward = move(*state, action, draws)
        state, ends = jnp.stack(state), (draws[2] < self.ending, draws[3] < self.cutting)
        return state, envs_jax.Step(jnp.float32(state), jnp.float32(reward), *ends)


def percentiles(key):
    return [jnp.int32(draw * 100) for draw in uniforms(key, 4)]


@jax.jit
def random_draws(seed):
    """The library's random numbers [episodes, times]: the environment's, and the agent's two."""
    episode, time = jnp.indices((EPISODES, LIMIT + 1), jnp.uint32)
    high, low = derive(seed[0], episode), seed[1] + 2 * time
    bits = derive(high, low + 1)
    draws = jax.vmap(jax.vmap(percentiles))(key_of(high, low))
    return jnp.stack(draws, -1), uniform(derive(bits, 0)), uniform(bits)


def active_tiles(groups):
    """Return [fast, slow, groups]."""
    tiles, first = [], 0
    for group in groups:
        values = [(np.indices((20, 20))[i] + 0.5) / 2 + 2 * offset - 1 for i, offset in group]
        places = np.floor(values).astype(int).clip(0, 9)
        tiles.append(first + np.ravel_multi_index(places, [10] * len(group)))
        first += 10 ** len(group)
    return np.stack(tiles, -1)


def dense_sarsa(env, groups, weights, seed, rules):
    weights, tiles_at, returns, steps = np.float64(weights), active_tiles(groups), [], 0

    def choose(tiles, exploration, choice):
        values = weights[tiles].sum(0)
        options = (
            range(3) if exploration < rules.epsilon else np.flatnonzero(values == values.max())
        )
        return options[int(choice * len(options))]

    for draws, explorations, choices in zip(
        *(each.tolist() for each in random_draws(seed)), strict=True
    ):
        state, traces, total = (draws[0][0] % 20, draws[0][1] % 20), np.zeros_like(weights), 0
        tiles = tiles_at[state]
        action = choose(tiles, explorations[0], choices[0])
        for time in range(1, LIMIT + 1):
            *state, reward = move(*state, action, draws[time])
            terminated, next_tiles = draws[time][2] < env.ending, tiles_at[tuple(state)]
            next_action = choose(next_tiles, explorations[time], choices[time])
            ahead = 0 if terminated else weights[next_tiles, next_action].sum()
            error = reward + GAMMA * ahead - weights[tiles, action].sum()
            traces *= GAMMA * rules.trace_decay
            traces[tiles] = np.arange(3) == action
            weights += rules.alpha / len(groups) * error * traces
            tiles, action, total = next_tiles, next_action, total + GAMMA ** (time - 1) * reward
            if terminated or draws[time][3] < env.cutting:
                break
        returns.append(total)
        steps += time
    return weights, returns, steps


def population(count):
    def feature_set(groups):
        leaves = [[Leaf(SCALAR, (Probe.input_names[i],), o, 10) for i, o in g] for g in groups]
        return assemble(leaves, Probe.components, Probe.input_names, capacity=(20, 3))

    sets = list(map(feature_set, SETS))
    sets = [sets[i % 3] for i in range(count)]
    ends = np.cumsum([sum(each.group_sizes()) for each in sets])
    weights = np.random.default_rng(0).normal(size=(ends[-1] + 7, 3))
    return tpgjax.Agents(stack(sets), np.float32(weights)), [0, *ends]


# With ε = 1 rounding cannot change an action, however long the run. The long runs take 3,000
# steps, so the traces are flushed in mid-episode.
CASES = {
    "short": (Probe(ending=5), tpgjax.SarsaRules(0.1, 0.95, 0.05)),
    "truncated": (Probe(ending=2, cutting=4), tpgjax.SarsaRules(0.3, 0.8, 0.3)),
    "one step": (Probe(ending=100), tpgjax.SarsaRules(0.5, 0.95, 0.0)),
    "no traces": (Probe(ending=1), tpgjax.SarsaRules(0.1, 0.0, 1.0)),
    "long": (Probe(), tpgjax.SarsaRules(0.1, 0.9, 1.0)),
    "long traces": (Probe(), tpgjax.SarsaRules(0.02, 1.0, 1.0)),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("checked", "schedule"),
    [((0, 1, 2), "row-by-row"), ((0, 34, 35, 69), "row-by-row"), ((0, 1, 2), "lock-step")],
)
def test_learns_weight_for_weight_as_dense_sarsa_does(checked, schedule, case):
    (env, rules), count = CASES[case], checked[-1] + 1
    agents, first = population(count)
    seeds = np.random.default_rng(1).integers(2**32, size=(count, 2), dtype=np.uint32)
    with tpgjax.use_schedule(schedule):
        result = tpgjax.learn(env, agents, jax.random.wrap_key_data(seeds), EPISODES, rules)
    learned, all_returns, all_steps = jax.device_get(result)
    steps = 0
    for i in checked:
        rows = slice(first[i], first[i + 1])
        weights, returns, own = dense_sarsa(env, SETS[i % 3], agents.weights[rows], seeds[i], rules)
        np.testing.assert_allclose(learned.weights[rows], weights, rtol=1e-5, atol=5e-5)
        np.testing.assert_allclose(all_returns[i], returns, atol=2e-4)
        steps += own
    np.testing.assert_array_equal(learned.weights[first[-1] :], agents.weights[first[-1] :])
    assert all_steps == steps if count == 3 else all_steps > steps


def test_one_update_at_a_time_is_dense_sarsa_too():
    """The observations ignore the actions, so the oracle can take those as given."""
    (agents, first), rng, steps = population(3), np.random.default_rng(2), 2100
    obs, rewards = rng.integers(20, size=(steps, 3, 2)), rng.normal(size=(steps, 3))
    begins = np.repeat(np.arange(steps)[:, None] % 90 == 0, 3, 1)
    ends, rules = np.roll(begins, -1, 0), tpgjax.SarsaRules(0.1, 0.9, 0.2)

    @jax.jit
    def run(*rows):
        sarsa = tpgjax.OnlineSarsa.of(agents, 90, GAMMA, rules)
        sarsa, actions = jax.lax.scan(lambda sarsa, row: sarsa.update(*row), sarsa, rows)
        return sarsa.agents().weights, actions

    keys = jax.random.split(jax.random.key(0), steps)
    learned, actions = jax.device_get(run(keys, obs, rewards, ends, begins))
    weights = np.float64(agents.weights[first[1] : first[2]])
    tiles, traces = active_tiles(SETS[1])[tuple(obs[:, 1].T)], np.zeros_like(weights)
    for t in range(1, steps):
        traces *= GAMMA * 0.9 * ~begins[t, 1]
        if not begins[t, 1]:
            now, ahead = (weights[tiles[i], actions[i, 1]].sum() for i in (t - 1, t))
            traces[tiles[t - 1]] = np.arange(3) == actions[t - 1, 1]
            weights += 0.1 / 4 * (rewards[t, 1] + GAMMA * ahead * ~ends[t, 1] - now) * traces
    np.testing.assert_allclose(learned[first[1] : first[2]], weights, atol=5e-5)


def test_ties_are_broken_at_random_and_exploration_is_over_all_actions():
    bits = np.random.default_rng(0).integers(2**32, size=20_000, dtype=np.uint32)
    values = list(np.float32([[1], [2], [-1], [2]]).repeat(len(bits), 1))
    choose = jax.jit(choose_action)
    assert_uniform(np.asarray(choose(values, bits, 0.0)), [1, 3])
    shares = np.bincount(choose(values, bits, 0.2)) / len(bits)
    np.testing.assert_allclose(shares, [0.05, 0.45, 0.05, 0.45], rtol=0.1)


@cpu_only
@pytest.mark.parametrize("count", [1, 20])
def test_no_step_copies_the_weights_or_the_traces(count):
    """XLA does that silently, and a table of all states would then take hours."""
    env = envs_jax.make("knight-joust")
    agents = jax.eval_shape(
        lambda: tpgjax.Agents.of(tabular(env.components, env.input_names), count, 3)
    )
    keys = jax.random.split(jax.random.key(0), count)
    text = tpgjax.learn.lower(env, agents, keys, 10).compile().as_text()
    bodies = re.findall(r"^%[^\n]*\n(.*?)^}", text, re.MULTILINE | re.DOTALL)
    shapes = [re.findall(r"\[([\d,]+)\]\S* copy\(", body) for body in bodies if "jit(read)" in body]
    sizes = [math.prod(map(int, shape.split(","))) for each in shapes for shape in each]
    assert 0 < max(sizes) < 3000
