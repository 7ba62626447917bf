"""The usual range of each input, measured in random play."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from envs_jax import Discrete, Environment, Mixed, Space
from envs_jax.chance import derive, fraction
from envs_jax.spaces import parts_of
from tpgjax.rollout.episodes import Starts, step_words, transition
from tpgjax.tables import choose

_STEPS = 1024  # of an episode
_FEWEST_EPISODES, _EPISODES, _NUMBERS = 128, 1024, 2**19
_HOST_EPISODES, _HOST_STEPS = 1024, 8192
# Episodes hold an action for 1, 2, 4... steps, which goes farther than a new one on each step.
_HOLDS = 6
_TAIL = 0.05
_REACH = 2  # times the usual range; a value farther from it is an outlier


class Ranges(NamedTuple):
    """Each is float32[2, inputs], with the low ends and the high ends."""

    usual: Any  # the middle 90% of the values or, for an input that seldom changes, all
    whole: Any  # all values, but for far outliers


def input_ranges(env: Environment) -> Ranges:
    """Measure the inputs. The episodes are always the same, so only the environment matters."""
    if is_traced(env):
        return _in_jax(env)
    with jax.core.eval_context():  # A caller's `jit` gets constants.
        return jax.device_get(_on_host(env) if env.on_host else _in_jax(env))


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


@jax.jit
def _ranges(sample: Array, lowest: Array, highest: Array) -> Ranges:
    """From sample[rows, inputs], of which the finite values count, and the extremes of all."""
    counts = jnp.isfinite(sample)
    ranked, last = jnp.sort(jnp.where(counts, sample, jnp.inf), 0), counts.sum(0) - 1
    tail = jnp.int32(_TAIL * jnp.float32(last))
    middle = jnp.take_along_axis(ranked, jnp.stack([tail, last - tail]), 0)
    low, high = usual = jnp.where(
        (middle[0] < middle[1])[None], middle, jnp.stack([lowest, highest])
    )
    reach = _REACH * (high - low)
    whole = jnp.stack([jnp.maximum(lowest, low - reach), jnp.minimum(highest, high + reach)])
    return Ranges(*(jnp.where(jnp.isfinite(each), each, 0) for each in (usual, whole)))


def _random_actions(space: Space, keys: Array, time: Array) -> Any:
    """Return an action for each episode's key, with the episodes on the last axis."""
    hold = jnp.arange(len(keys), dtype=jnp.uint32) % _HOLDS
    words = step_words(keys, jnp.uint32(time) >> hold)

    def draw(place: int, part: Any) -> Array:
        own = derive(words, place)
        if isinstance(part, Discrete):
            return jnp.int32(own % part.n)
        low, high = (jnp.float32(bound)[:, None] for bound in (part.low, part.high))
        return low + (high - low) * fraction(derive(own[None], jnp.arange(len(low))[:, None]))

    action = tuple(draw(*each) for each in enumerate(parts_of(space)))
    return action if isinstance(space, Mixed) else action[0]


@jax.jit
def _in_jax(env: Environment) -> Ranges:
    """Keep one observation of each episode, drawn evenly."""
    episodes = min(max(_NUMBERS // len(env.input_names), _FEWEST_EPISODES), _EPISODES)
    keys, states, first = Starts.draw(env, jax.random.key(0), episodes)

    def advance(carry: Any) -> Any:
        time, states, obs, alive, kept, lowest, highest = carry
        is_kept = alive & (step_words(keys, ~time) % jnp.uint32(time + 1) == 0)
        lowest = jnp.fmin(lowest, jnp.where(alive[None], obs, jnp.inf).min(1))
        highest = jnp.fmax(highest, jnp.where(alive[None], obs, -jnp.inf).max(1))
        kept = jnp.where(is_kept[None], obs, kept)
        action = _random_actions(env.action_space, keys, time)
        after, obs, _, finite, ends = transition(env, keys, time, states, action)
        states = choose(alive, after, states)
        return time + 1, states, obs, alive & finite & ~ends, kept, lowest, highest

    def lasts(carry: Any) -> Array:
        return carry[3].any() & (carry[0] < min(env.max_steps, _STEPS))

    nothing, alive = jnp.full(first.shape[1], jnp.inf, jnp.float32), jnp.isfinite(first).all(1)
    start = jnp.int32(0), states, first.T, alive, first.T, nothing, -nothing
    *_, kept, lowest, highest = lax.while_loop(lasts, advance, start)
    return _ranges(kept.T, lowest, highest)


def _on_host(env: Any) -> Ranges:
    """Keep every observation, since each costs a step of the simulator."""
    rows: list[np.ndarray] = []
    budget = min(_HOST_STEPS, max(8 * _NUMBERS // len(env.input_names), _STEPS))
    with env.single() as simulator:
        simulator.action_space.seed(0)
        for episode in range(_HOST_EPISODES):
            observation, _ = simulator.reset(seed=episode)
            for time in range(_STEPS):
                rows.append(env.inputs_of(observation))
                if not np.isfinite(rows[-1]).all():
                    break
                if time % 2 ** (episode % _HOLDS) == 0:
                    action = simulator.action_space.sample()
                observation, _, terminated, truncated, _ = simulator.step(action)
                if terminated or truncated:
                    break
            if len(rows) >= budget:
                break
    sample = np.full((budget + _STEPS, len(env.input_names)), np.nan, np.float32)
    sample[: len(rows)] = np.where(np.isfinite(rows), rows, np.nan)
    return _ranges(sample, np.fmin.reduce(sample), np.fmax.reduce(sample))
