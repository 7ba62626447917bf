"""The usual range of each input, measured in random play."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from envs_jax import Classification, Discrete, Environment, Mixed, Space
from envs_jax.random import derive, uniform
from envs_jax.spaces import parts_of
from tpgjax.backend.tables import tree_where
from tpgjax.evaluation.lock_step import Lanes, Queue
from tpgjax.evaluation.physics import Physics, is_costly
from tpgjax.learning.returns import all_finite
from tpgjax.learning.rollout import Starts, step_bits, transition

_STEPS = 1024  # of an episode
_FEWEST_EPISODES, _EPISODES, _NUMBERS = 128, 1024, 2**19
_HOST_EPISODES, _HOST_STEPS = 1024, 8192
_COSTLY_EPISODES = 32
# Episodes hold an action for 1, 2, 4... steps, which goes farther than a new one on each step.
_HOLDS = 6
_EARLY = 16  # steps
_RUNAWAY = 8  # times the range of the early steps
_MAX_LEEWAY = 6
_TAIL = 0.05
_REACH = 2  # times the usual range; a value farther from it is an outlier


class Ranges(NamedTuple):
    """Each is float32[2, inputs], with the low ends and the high ends."""

    usual: Any  # the middle 90% of the values or, for an input that seldom changes, all
    whole: Any  # all values, but for far outliers
    nonbinary: Any  # the sampled values other than 0 and 1; both ends are 0 if there are none


def input_ranges(env: Environment) -> Ranges:
    """Measure the inputs. The episodes are always the same, so only the environment matters."""
    return measure_inputs(env)[0]


def measure_inputs(env: Environment, limit: int | None = None) -> tuple[Ranges, Any]:
    """`input_ranges`, and the steps that it took. A `limit` on those makes the sample smaller."""
    size = _sample_size(env, limit)
    if is_traced(env):
        return _in_jax(env, size)
    with jax.core.eval_context():  # A caller's `jit` gets constants.
        measure: Any = _on_host if env.on_host else _in_batches if is_costly(env) else _in_jax
        return jax.device_get(measure(env, size))


def max_measuring_steps(env: Environment, limit: int) -> int:
    """Return the most that `measure_inputs` takes. It passes a limit that is too low to serve."""
    size, length = _sample_size(env, limit), min(env.max_steps, _STEPS)
    return size + size // 8 + min(length, size) if env.on_host else 2 * size * length


def _sample_size(env: Environment, limit: int | None) -> int:
    """Return the steps to measure on the host, or else the episodes."""
    if env.on_host:
        steps = min(_HOST_STEPS, max(8 * _NUMBERS // len(env.input_names), _STEPS))
        return steps if limit is None else min(steps, max(limit // 2, 16 * _EARLY))
    episodes = min(max(_NUMBERS // len(env.input_names), _FEWEST_EPISODES), _EPISODES)
    episodes = _COSTLY_EPISODES if is_costly(env) else episodes
    fit = episodes if limit is None else limit // (2 * min(env.max_steps, _STEPS))
    return min(episodes, max(fit, 2 * _HOLDS))


def is_traced(tree: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


class _Samples(NamedTuple):
    """Observations as [rows, inputs], of which the finite values count."""

    first: Any  # after reset
    early: Any  # from the first steps
    all: Any
    twin: Any  # for each of `all`, that of the same start and step after other actions
    extremes: Any  # two rows


def _middle(sample: Array) -> Array:
    counts = jnp.isfinite(sample)
    ranked, last = jnp.sort(jnp.where(counts, sample, jnp.inf), 0), counts.sum(0) - 1
    tail = jnp.int32(_TAIL * jnp.float32(last))
    return jnp.take_along_axis(ranked, jnp.stack([tail, last - tail]), 0)


@jax.jit
def _ranges(samples: _Samples) -> Ranges:
    first, early, usual = jax.vmap(_middle)(jnp.stack(samples[:3]))
    at_first, at_early, overall = (high - low for low, high in (first, early, usual))
    # A good policy holds near its start what random actions let run away, unlike a clock.
    is_steered = (abs(samples.all - samples.twin) > 0).any(0)
    # One that leaves its start at once may only be on its way to a steady range.
    limit = _RUNAWAY * at_early * jnp.clip(at_early / at_first, 1, _MAX_LEEWAY)
    runs_away = is_steered & (at_early > 0) & (overall > limit)
    near = jnp.where((_RUNAWAY * at_first > at_early)[None], first, early)
    usual = jnp.where(runs_away[None], near, usual)
    low, high = usual = jnp.where((usual[0] < usual[1])[None], usual, samples.extremes)
    reach = _REACH * (high - low)
    whole = jnp.clip(samples.extremes, (low - reach)[None], (high + reach)[None])
    seen = jnp.concatenate([samples.all, samples.extremes])
    counts = jnp.isfinite(seen) & (seen != 0) & (seen != 1)
    lowest = seen.min(0, initial=jnp.inf, where=counts)
    nonbinary = jnp.stack([lowest, seen.max(0, initial=-jnp.inf, where=counts)])
    return Ranges(*(jnp.where(jnp.isfinite(each), each, 0) for each in (usual, whole, nonbinary)))


def _random_actions(space: Space, keys: Array, time: Array) -> Any:
    """Return an action for each episode's key, and then for each one's twin, on the last axis."""
    hold = jnp.arange(len(keys), dtype=jnp.uint32) % _HOLDS
    bits = step_bits(keys, jnp.uint32(time) >> hold)
    bits = jnp.concatenate([bits, ~bits])

    def draw(place: int, part: Any) -> Array:
        own = derive(bits, place)
        if isinstance(part, Discrete):
            return jnp.int32(own % part.n)
        low, high = (jnp.float32(bound)[:, None] for bound in (part.low, part.high))
        return low + (high - low) * uniform(derive(own[None], jnp.arange(len(low))[:, None]))

    action = tuple(draw(*each) for each in enumerate(parts_of(space)))
    return action if isinstance(space, Mixed) else action[0]


@functools.partial(jax.jit, static_argnames="episodes")
def _in_jax(env: Environment, episodes: int) -> tuple[Ranges, Any]:
    """Keep one observation of each episode, drawn evenly, and one of its first steps."""
    starts = Starts.draw(env, jax.random.key(0), episodes)
    keys, states, first = jax.tree.map(lambda each: jnp.concatenate([each, each]), starts)
    counts = jnp.arange(2 * episodes) < episodes

    def advance(carry: Any) -> Any:
        time, alive, states, obs, kept, early, lowest, highest, steps = carry
        is_kept = alive & (step_bits(keys, ~time) % jnp.uint32(time + 1) == 0)
        kept = tree_where(is_kept, (obs, time), kept)
        early = jnp.where(time < _EARLY, kept[0], early)
        lowest = jnp.fmin(lowest, jnp.where((alive & counts)[:, None], obs, jnp.inf).min(0))
        highest = jnp.fmax(highest, jnp.where((alive & counts)[:, None], obs, -jnp.inf).max(0))
        action = _random_actions(env.action_space, starts.keys, time)
        after, obs, _, finite, ends = transition(env, keys, time, states, action)
        states = tree_where(alive, after, states)
        steps += alive.sum(dtype=jnp.int32)
        return time + 1, alive & finite & ~ends, states, obs.T, kept, early, lowest, highest, steps

    def lasts(carry: Any) -> Array:
        return carry[1].any() & (carry[0] < min(env.max_steps, _STEPS))

    nothing, alive = jnp.full(first.shape[1], jnp.inf, jnp.float32), all_finite(first.T)
    start = jnp.int32(0), alive, states, first, (first, jnp.int32(alive)), first, nothing, -nothing
    *_, (kept, times), early, lowest, highest, steps = lax.while_loop(lasts, advance, (*start, 0))
    twin = tree_where(times[:episodes] == times[episodes:], kept[episodes:], jnp.nan)
    extremes = jnp.stack([lowest, highest])
    ranges = _ranges(_Samples(starts.obs, early[:episodes], kept[:episodes], twin, extremes))
    if isinstance(env, Classification):
        ranges = ranges._replace(usual=_by_moments(env.X, ranges.whole))
    return ranges, steps


def _by_moments(X: Array, whole: Array) -> Array:
    """A table's columns are often skewed, so take two deviations around the mean."""
    low, width = whole[:1], whole[1:] - whole[:1]
    shares = jnp.clip((X - low) / jnp.where(width > 0, width, 1), 0, 1)  # Squares could overflow.
    mean, deviation = shares.mean(0), shares.std(0)
    return low + width * jnp.stack([mean - 2 * deviation, mean + 2 * deviation])


def _in_batches(env: Environment, episodes: int) -> tuple[Ranges, int]:
    """Keep every observation of a few episodes, played with the step that training compiles."""
    physics = Physics(env)
    starts = physics.starts(jax.random.key(0), episodes)
    at = physics.each(_with_twins, starts, None, physics.lanes)
    seen = np.full((min(env.max_steps, _STEPS), 2 * episodes, starts.obs.shape[1]), np.nan, "f")
    for time, row in enumerate(seen):
        obs, alive = (np.array(each)[0, : len(row)] for each in (at.now.obs, at.alive))
        if not alive.any():
            break
        row[alive] = obs[alive]
        at, action = physics.each(_act_randomly, (starts.keys, time), at, env.action_space)
        at, *_ = physics.step(at, action, every=True)
    own, twin = (half.reshape(-1, seen.shape[2]) for half in np.split(seen, 2, 1))
    times = np.arange(len(own))[:, None] // episodes
    first, early = (np.where(times < limit, own, np.nan) for limit in (1, _EARLY))
    extremes = np.stack([np.fmin.reduce(own), np.fmax.reduce(own)])
    return _ranges(_Samples(first, early, own, twin, extremes)), np.array(at.steps)[0].sum()


def _with_twins(starts: Starts, _: None, lanes: int) -> Lanes:
    two_roots = Queue(jnp.zeros(2, jnp.int32), jnp.int32(2), starts, jnp.int32(0), 1)
    return two_roots.lanes(jnp.arange(lanes, dtype=jnp.int32))


def _act_randomly(keys_and_time: Any, at: Lanes, space: Space) -> tuple[Lanes, Any]:
    action = _random_actions(space, *keys_and_time)
    return at, jax.tree.map(lambda part: jnp.take(part, at.job, -1, mode="clip"), action)


def _on_host(env: Any, budget: int) -> tuple[Ranges, int]:
    """Keep every observation, since each costs a step of the simulator."""
    taken = 0
    with env.single() as simulator:
        simulator.action_space.seed(0)

        def play(seed: int, steps: int) -> np.ndarray:
            nonlocal taken
            rows = [env.inputs_of(simulator.reset(seed=seed)[0])]
            for time in range(steps - 1):
                if not all_finite(rows[-1][:, None]):
                    break
                if time % 2 ** (seed % _HOLDS) == 0:
                    action = simulator.action_space.sample()
                observation, _, terminated, truncated, _ = simulator.step(action)
                taken += 1
                if terminated or truncated:
                    break
                rows.append(env.inputs_of(observation))
            return np.array(rows)

        whole: list[np.ndarray] = []
        while len(whole) < _HOST_EPISODES and sum(map(len, whole)) < budget:
            whole.append(play(len(whole), min(_STEPS, budget)))
        short = [play(seed, _EARLY) for seed in range(budget // _EARLY // 8)]

    def table(parts: list[np.ndarray], rows: int = budget + _STEPS) -> np.ndarray:
        values = np.concatenate(parts)[:rows]
        values = np.where(np.isfinite(values), values, np.nan)
        return np.pad(values, [(0, rows - len(values)), (0, 0)], constant_values=np.nan)

    seen, first = table(whole), table([each[:1] for each in short])
    twin = table([table([other], len(own)) for own, other in zip(whole, short, strict=False)])
    extremes = np.stack([np.fmin.reduce(seen), np.fmax.reduce(seen)])
    return _ranges(_Samples(first, table(short), seen, twin, extremes)), taken
