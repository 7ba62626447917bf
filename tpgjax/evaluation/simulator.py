"""The evaluator for simulators outside JAX. Workers get roots and seeds, and play episodes."""

import contextlib
import dataclasses
import math
from typing import TYPE_CHECKING, Any, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import Environment
from tpgjax.backend.random import key_of, random_bits
from tpgjax.backend.tables import resize, tree_where
from tpgjax.evaluation import workers
from tpgjax.evaluation.evaluator import Evaluation, Evaluator, Lineup, Moments
from tpgjax.evaluation.stepper import Stepper
from tpgjax.heads.actor import Actor
from tpgjax.learning.returns import Fault, all_finite, first_fault
from tpgjax.learning.rollout import step_bits
from tpgjax.policies.prediction import act

if TYPE_CHECKING:
    from envs_jax.adapters.copies import Copies

_NO_TEAM = 2**32 - 1  # −1 to the walk, which then visits nothing
_MAX_EPISODES = 2048  # of a job, all of which a worker's death loses
_PARTS = 8  # into which a job is cut if its worker keeps dying


@final
@dataclasses.dataclass(frozen=True)
class InSimulator(Evaluator):
    """Plays an environment that is not JAX code, in the workers that are in use."""

    moments: bool = False

    on_host = True
    skips_episodes = False

    def open(self, env: Environment) -> contextlib.AbstractContextManager[Any]:
        return workers.session(env)

    def __call__(self, env: Environment, lineup: Lineup, episodes: int) -> Evaluation:
        played = play_in_simulator(env, lineup, episodes, self.moments)
        rows = len(lineup.teams) * episodes
        scores: Any = np.pad(played.returns, (0, rows - len(played.returns)))
        moments = played.moments and resize(played.moments, rows).pooled()
        steps = np.float32(played.steps)
        return Evaluation(scores.reshape(-1, episodes), lineup.mask(episodes), steps, moments)


class _Job(NamedTuple):
    actor: Actor
    episodes: np.ndarray  # uint32[episodes, 3]: each one's root, its seed and its salt
    with_moments: bool
    reuse: Any  # a carry that counts wins, if they are wanted


class Played(NamedTuple):
    """Some episodes."""

    returns: np.ndarray  # float32[episodes]
    moments: Moments | None  # [episodes]
    steps: int
    fault: Fault | None  # the first that was met
    wins: Any  # if the actor's carry counts them


def play_in_simulator(
    env: Environment, lineup: Lineup, episodes: int, with_moments: bool = False, reuse: Any = None
) -> Played:
    """Share a lineup's episodes among the workers. They come back by root, and then by episode."""
    actor, roots, size, reuse = jax.device_get((*lineup[:3], reuse))
    seeds = np.asarray(random_bits(lineup.key, episodes, 2))
    table = np.column_stack([np.repeat(roots[:size], episodes), np.tile(seeds, (size, 1))])
    # Shuffled, the jobs take about equally long, whichever roots or seeds make long episodes.
    order = np.random.default_rng(0).permutation(len(table))
    count = workers.worker_count() * math.ceil(len(table) / workers.worker_count() / _MAX_EPISODES)
    jobs = _split(_Job(actor, table[order].astype(np.uint32), with_moments, reuse), count)
    parts = workers.run_jobs(env, _play, jobs, _split, _describe)
    returns, moments = jax.tree.map(
        lambda *arrays: np.concatenate(arrays)[order.argsort()], *(part[:2] for part in parts)
    )
    fault = next((part.fault for part in parts if part.fault), None)
    wins = jax.tree.map(lambda *counts: np.sum(counts, 0, np.int64), *(part.wins for part in parts))
    return Played(returns, moments, sum(part.steps for part in parts), fault, wins)


def _split(job: _Job, parts: int = _PARTS) -> list[_Job]:
    pieces = np.array_split(job.episodes, max(1, min(parts, len(job.episodes))))
    return [job._replace(episodes=piece) for piece in pieces]


def _describe(job: _Job) -> str:
    return f"the episode that reset(seed={job.episodes[0, 1]}) begins"


def _play(copies: "Copies", job: _Job) -> Played:
    """In a worker: each copy is a lane, and takes the next episode as soon as it ends one."""
    lanes, count = copies.lanes, len(job.episodes)
    decide = Stepper("row-by-row", _start, _decide, (job.actor, job.reuse), lanes, job.with_moments)
    numbers = np.full((4, lanes), _NO_TEAM, np.uint32)  # each lane's root, seed, salt and time
    inputs = np.zeros((lanes, job.actor.inputs), np.float32)
    episode, returns = np.zeros(lanes, int), np.zeros(count)
    zeros = Moments.zeros(count, job.actor.inputs) if job.with_moments else None
    moments = jax.tree.map(np.array, zeros)
    waiting, steps, faults = iter(range(count)), 0, []

    def begin_next(lane: int) -> None:
        for i in waiting:
            inputs[[lane]] = first = copies.reset([lane], [job.episodes[i, 1]])
            if all_finite(first.T):
                episode[lane], numbers[:, lane] = i, (*job.episodes[i], 0)
                return
            returns[i] = -np.inf
            faults.append(first_fault(first, np.zeros(1)))
        numbers[0, lane], inputs[lane] = _NO_TEAM, 0

    ended: Any = range(lanes)
    while True:
        if len(ended):
            for lane in ended:
                begin_next(lane)
            live = np.flatnonzero(numbers[0] != _NO_TEAM)
            if not len(live):
                break
        actions = jax.tree.map(lambda array, live=live: array[live], decide(inputs, numbers))
        inputs[live], reward, terminated, truncated = seen = copies.step(live, actions)
        numbers[3] += 1
        steps += len(live)
        if not (finite := all_finite(seen[0].T, reward)).all():
            faults.append(first_fault(np.column_stack(seen[:2]), numbers[3, live]))
            reward = np.where(finite, reward, -np.inf)
        returns[episode[live]] += reward
        ended = live[terminated | truncated | ~finite]
        if moments and len(ended):
            for table, rows in zip(moments, decide.finish(_lane_moments), strict=True):
                table[episode[ended]] = rows[ended]
    wins = job.reuse and decide.finish(_wins)
    return Played(returns.astype(np.float32), moments, steps, next(iter(faults), None), wins)


def _start(given: tuple[Actor, Any], lanes: int, with_moments: bool) -> tuple[Actor, Any]:
    actor, reuse = given
    moments = Moments.zeros(lanes, actor.inputs) if with_moments else None
    return actor, (actor.start(lanes, reuse), moments)


def _decide(actor: Actor, state: Any, obs: Array, numbers: Array) -> tuple[Any, Any]:
    (root, seed, salt, time), (carry, moments) = numbers, state
    bits, begins = step_bits(key_of(seed, salt), time), time == 0
    actions, carry = act(actor, carry, root, obs, begins, bits)
    if moments:
        moments = tree_where(begins, jax.tree.map(jnp.zeros_like, moments), moments)
        moments = moments.add(obs, jnp.ones_like(begins))
    return actions, (carry, moments)


def _lane_moments(actor: Actor, state: Any) -> Moments:
    return state[1]


def _wins(actor: Actor, state: Any) -> Array:
    return state[0].wins
