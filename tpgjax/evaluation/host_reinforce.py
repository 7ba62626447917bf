"""REINFORCE in a simulator outside JAX. A job is some episodes of one batch."""

import functools
import itertools
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.random import key_of, random_bits
from tpgjax.evaluation.stepper import Stepper
from tpgjax.evaluation.waves import lanes_per_job, waves
from tpgjax.evaluation.workers import run_jobs
from tpgjax.heads import actions
from tpgjax.learning.reinforce import Experience, Explored, Explorer, Progress, Reinforce
from tpgjax.learning.returns import all_finite
from tpgjax.learning.rollout import step_bits

_HEADS_AT_ONCE = 8  # Their experience is in memory together.


class _Job(NamedTuple):
    actor: Explorer
    root: Any
    seeds: np.ndarray  # uint32[lanes, 2]


def train_on_host(
    reinforce: Reinforce,
    keys: Sequence[Array],
    updates: int,
    starts: Sequence[Progress],
    update: Callable[[int, Progress, Explored], Progress],
) -> list[Progress]:
    """`reinforce.train` for each key and start, with the episodes played in the workers.

    Args:
        update: `reinforce.update`, jitted, for the head of that number.
    """
    actor, root = jax.device_get((Explorer(**vars(reinforce.actor)), reinforce.root))
    heads, batch, lanes = list(starts), reinforce.batch, lanes_per_job(reinforce.batch)
    cuts = range(lanes, batch, lanes)
    for first, number in itertools.product(range(0, len(heads), _HEADS_AT_ONCE), range(updates)):
        some, jobs = range(len(heads))[first : first + _HEADS_AT_ONCE], []
        for i in some:
            params, seeds = jax.device_get((heads[i].params, _seeds(keys[i], number, batch)))
            jobs += [_Job(actor.with_params(params), root, own) for own in np.split(seeds, cuts)]
        results = iter(run_jobs(reinforce.env, _explore, jobs, describe=_describe))
        for i in some:
            played = _joined(reinforce, list(itertools.islice(results, len(cuts) + 1)))
            heads[i] = update(i, heads[i], played)
    return heads


@functools.partial(jax.jit, static_argnames="batch")
def _seeds(key: Array, update: int, batch: int) -> Array:
    return random_bits(jax.random.fold_in(key, update), batch, 2)


def _joined(reinforce: Reinforce, results: list[tuple[np.ndarray, np.ndarray]]) -> Explored:
    """Lay the lanes of a batch's jobs side by side, as `explore` records them."""
    tables, returns = zip(*results, strict=True)
    shape = reinforce.env.max_steps, tables[0].shape[1], reinforce.batch
    table, lane = np.zeros(shape, np.float32), 0
    for own in tables:
        table[: len(own), :, lane : (lane := lane + own.shape[2])] = own
    first_slope = -2 - actions.width(reinforce.env.action_space)
    *slopes, reward, alive = table[:, first_slope:].swapaxes(0, 1)
    record: Any = table[:, :first_slope].reshape(len(table), -1), slopes, reward, alive
    time, steps = np.int32(max(map(len, tables))), np.count_nonzero(alive)
    return Explored(time, np.concatenate(returns), np.float32(steps), Experience(*record))


def _describe(job: _Job) -> str:
    return f"one of the episodes that reset begins with the seeds {job.seeds[:, 0].tolist()}"


def _explore(copies: Any, job: _Job) -> tuple[np.ndarray, np.ndarray]:
    """Return float32[steps, the numbers of an `Experience`, lanes], and each lane's return."""
    actor, lanes = job.actor, len(job.seeds)
    columns = actor.head.features(actor.graph.tape.machine) + actions.width(actor.space) + 2
    obs, returns = np.zeros((lanes, actor.inputs), np.float32), np.zeros(lanes)
    rows = [np.zeros((columns, lanes), np.float32)]
    # The names are views of one array, since each argument of a call costs microseconds.
    numbers = root, time, alive, *_ = np.zeros((5, lanes), np.uint32)
    root[:], numbers[3:] = job.root, job.seeds.T
    for wave in waves(np.arange(lanes), copies.lanes):
        act, step = Stepper("row-by-row", _start, _act, actor, lanes), 0
        obs[wave] = copies.reset(wave % copies.lanes, job.seeds[wave, 0])
        finite = all_finite(obs[wave].T)
        playing, returns[wave[~finite]] = wave[finite], -np.inf
        while len(playing):
            time[:], alive[:], alive[playing] = step, 0, 1
            action, seen = act(obs, numbers)
            action = jax.tree.map(itemgetter(playing), action)
            inputs, reward, terminated, truncated = copies.step(playing % copies.lanes, action)
            if step == len(rows):
                rows.append(np.zeros_like(rows[0]))
            row, step = rows[step], step + 1
            row[:-2, playing], row[-2, playing], row[-1, playing] = seen[:, playing], reward, 1
            obs[playing], finite = inputs, all_finite(inputs.T, reward)
            returns[playing] += np.where(finite, reward, -np.inf)
            playing = playing[finite & ~terminated & ~truncated]
    return np.stack(rows), returns.astype(np.float32)


def _start(actor: Explorer, lanes: int) -> tuple[Explorer, Any]:
    return actor, actor.start(lanes)


def _act(actor: Explorer, carry: Any, obs: Array, numbers: Array) -> tuple[Any, Any]:
    """Return the actions with the features and slopes as [numbers, lanes], and the next carry."""
    root, time, alive, *seed = numbers
    bits = step_bits(key_of(*seed), time)
    action, carry = as_kernel(lambda: actor.act(jnp.int32(root[0]), carry, bits, obs.T, alive > 0))
    features, slopes, *_ = carry[1]
    seen = jnp.concatenate([features.reshape(-1, len(obs)), jnp.stack(slopes)])
    return (jax.tree.map(jnp.transpose, action), seen), carry
