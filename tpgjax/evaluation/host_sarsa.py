"""Sarsa(λ) in a simulator outside JAX. A job is some agents, with all their episodes."""

import functools
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from envs_jax import Environment
from envs_jax.random import derive, mix_bits
from tpgjax.backend.random import random_bits
from tpgjax.backend.tables import next_power_of_two
from tpgjax.evaluation.stepper import Stepper
from tpgjax.evaluation.waves import lanes_per_job, waves
from tpgjax.evaluation.workers import run_jobs
from tpgjax.features.agents import Agents
from tpgjax.features.programs import Programs
from tpgjax.learning.online import OnlineSarsa
from tpgjax.learning.returns import all_finite
from tpgjax.learning.sarsa import SarsaCarry, SarsaRules
from tpgjax.learning.sarsa_episodes import SarsaResult

_MIN_TILES = 2**17  # of a job's pool; each size costs a compilation in each worker


class _Job(NamedTuple):
    agents: Agents
    seeds: np.ndarray  # uint32[lanes, episodes]
    quotas: np.ndarray  # int32[lanes]
    rules: SarsaRules
    programs: Programs | None


def learn_on_host(
    env: Environment,
    agents: Agents,
    keys: Array,
    episodes: int,
    rules: SarsaRules,
    tiles: int = 0,
    quotas: Array | None = None,
    programs: Programs | None = None,
) -> SarsaResult:
    """`learn`, in the workers. `tiles` has no effect."""
    count, seeds = len(keys), np.asarray(_seeds(keys, episodes))
    agents, rules, programs = jax.device_get((agents, rules, programs))
    allowed = np.full(count, episodes) if quotas is None else np.asarray(quotas)
    weights, returns = np.array(agents.weights), np.zeros((count, episodes), np.float32)
    lanes, steps = lanes_per_job(count), 0
    first = np.cumulative_sum(np.asarray(agents.features.tiles), include_initial=True)
    parts = [
        (slice(i, i + lanes), slice(first[i], first[min(i + lanes, count)]))
        for i in range(0, count, lanes)
        if allowed[i : i + lanes].any()
    ]
    capacity = next_power_of_two(max([0, *(len(weights[own]) for _, own in parts)]), _MIN_TILES)

    def job(some: slice, own: slice) -> _Job:
        rows = agents.features, seeds, allowed
        features, own_seeds, own_quotas = jax.tree.map(lambda a: _padded(a[some], lanes), rows)
        pool = Agents(features, _padded(weights[own], capacity))
        return _Job(pool, own_seeds, own_quotas, rules, programs)

    results = run_jobs(env, _learn, [job(*part) for part in parts], describe=_describe)
    for (some, own), (learned, earned, more) in zip(parts, results, strict=True):
        weights[own], returns[some] = learned[: len(weights[own])], earned[: len(returns[some])]
        steps += more
    features, pool, *rest = jax.device_put((agents.features, weights, returns, np.float32(steps)))
    return SarsaResult(Agents(features, pool), *rest)


@functools.partial(jax.jit, static_argnames="episodes")
def _seeds(keys: Array, episodes: int) -> Array:
    return jax.vmap(lambda key: random_bits(key, episodes))(keys)


def _describe(job: _Job) -> str:
    return f"one of the episodes that reset begins with the seeds {np.unique(job.seeds)!s:.200}"


def _padded(rows: np.ndarray, length: int) -> Any:
    return np.pad(rows, [(0, length - len(rows))] + [(0, 0)] * (rows.ndim - 1))


def _learn(copies: Any, job: _Job) -> tuple[np.ndarray, np.ndarray, int]:
    """Return the weights, the returns[lanes, episodes] and the steps."""
    env, agents, (lanes, episodes) = copies.env, job.agents, job.seeds.shape
    returns, steps = np.zeros((lanes, episodes)), 0
    for wave in waves(np.flatnonzero(job.quotas), copies.lanes):
        given = agents, env.discount, job.rules, job.programs
        # A kernel would copy the weights in each call, and without one a loop over rows is slow.
        update = Stepper("lock-step", _start, _update, given, env.max_steps)
        episode = episodes - job.quotas - 1
        # The names are views of two arrays, since each argument of a call costs microseconds.
        reals = np.zeros((lanes, len(env.input_names) + 1), np.float32)
        numbers = seed, time, terminated = np.zeros((3, lanes), np.uint32)
        obs, reward = reals[:, :-1], reals[:, -1]
        playing, over, action = wave[:0], wave, wave[:0]
        while len(playing) or len(over):
            ends = np.zeros(0, bool)
            if len(playing):
                seen = copies.step(playing % copies.lanes, action[playing])
                obs[playing], reward[playing], terminated[playing], truncated = seen
                returns[playing, episode[playing]] += seen[1]
                time[playing] += 1
                ends, steps = seen[2] | truncated, steps + len(playing)
            if len(over):  # Each has learned from its episode's end. It starts the next, or idles.
                episode[over], time[over], reward[over] = episode[over] + 1, 0, 0
                if len(fresh := over[episode[over] < episodes]):
                    seed[fresh] = job.seeds[fresh, episode[fresh]]
                    obs[fresh] = copies.reset(fresh % copies.lanes, seed[fresh])
                    playing, ends = np.append(playing, fresh), np.pad(ends, (0, len(fresh)))
            if not np.isfinite(reals).all():
                fails = ~all_finite(reals[playing].T)
                returns[playing[fails], episode[playing[fails]]], ends = -np.inf, ends | fails
            action, over, playing = update(reals, numbers), playing[ends], playing[~ends]
        agents = update.finish(_agents)
    return np.asarray(agents.weights), returns.astype(np.float32), steps


def _start(given: tuple[Any, ...], max_steps: int) -> tuple[OnlineSarsa, SarsaCarry]:
    agents, gamma, rules, programs = given
    sarsa = OnlineSarsa.of(agents, max_steps, gamma, rules)
    return sarsa.replace(carry=None, programs=programs and programs.lowered()), sarsa.carry


def _update(
    sarsa: OnlineSarsa, carry: SarsaCarry, reals: Array, numbers: Array
) -> tuple[Array, SarsaCarry]:
    seed, time, terminated = numbers
    seen = reals[:, :-1], reals[:, -1], terminated > 0, time == 0
    sarsa, action = sarsa.replace(carry=carry).update_with_bits(derive(mix_bits(seed), time), *seen)
    return action, sarsa.carry


def _agents(sarsa: OnlineSarsa, carry: SarsaCarry) -> Agents:
    return sarsa.replace(carry=carry).agents()
