"""The evaluator for simulators outside JAX, which plays in Gymnasium's vector environments."""

import contextlib
import contextvars
import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, final

import jax
import numpy as np
from jax import Array

from envs_jax import Environment
from tpgjax.backend.random import key_of, random_bits
from tpgjax.evaluation.evaluator import Evaluation, Evaluator, Lineup, Moments
from tpgjax.heads.actor import Actor
from tpgjax.learning.returns import Fault, all_finite, first_fault
from tpgjax.learning.rollout import step_bits
from tpgjax.policies.prediction import act

_NO_TEAM = 2**32 - 1  # −1 to the walk, which then visits nothing
_open: contextvars.ContextVar["Simulator | None"] = contextvars.ContextVar("open", default=None)


@final
@dataclasses.dataclass(frozen=True)
class InSimulator(Evaluator):
    """Plays an environment that is not JAX code."""

    moments: bool = False

    on_host = True

    @contextlib.contextmanager
    def open(self, env: Any) -> Iterator["Simulator"]:
        """Make the vector environment, unless an enclosing context has."""
        if (simulator := _open.get()) and simulator.env == env:
            yield simulator
            return
        with contextlib.closing(env.vector()) as vector:
            token = _open.set(simulator := Simulator(env, vector))
            try:
                yield simulator
            finally:
                _open.reset(token)

    def __call__(self, env: Environment, lineup: Lineup, episodes: int) -> Evaluation:
        with self.open(env) as simulator:
            return simulator.play(lineup, episodes, self.moments)


class Simulator:
    """A vector environment whose copies take jobs from a queue: each a root in an episode."""

    def __init__(self, env: Environment, vector: Any) -> None:
        self.env, self.vector, self.lanes = env, vector, vector.num_envs
        self.carry: Any = None  # the actor's, after the last `play`
        self.fault: Fault | None = None  # the first of the last `play`

    def play(
        self, lineup: Lineup, episodes: int, with_moments: bool = False, reuse: Any = None
    ) -> Evaluation:
        env, vector, lanes = self.env, self.vector, self.lanes
        actor, roots, size = jax.device_get(lineup[:3])
        actor, seeds = jax.device_put(actor), np.asarray(random_bits(lineup.key, episodes, 2))
        jobs, capacity = int(size) * episodes, len(roots) * episodes
        moments = Moments.zeros(capacity, actor.inputs) if with_moments else None
        returns, steps, next_job = np.zeros(capacity), 0, 0
        # `root` and `time` are views of `numbers`, whose other two rows are the episode's seed.
        numbers = root, time, *_ = np.zeros((4, lanes), np.uint32)
        job, ended = np.full(lanes, jobs), np.ones(lanes, bool)
        self.carry, self.fault = _start(actor, lanes, reuse), None
        while True:
            if ended.any():
                # A copy that finds the queue empty plays on, as no team, and is not counted.
                job[ended] = next_job + np.arange(ended.sum())
                next_job, time[ended], has_job = next_job + int(ended.sum()), 0, job < jobs
                if not has_job.any():
                    break
                root[:] = np.where(
                    has_job, roots.astype(np.uint32)[job % jobs // episodes], _NO_TEAM
                )
                numbers[2:] = seeds[np.where(has_job, job % episodes, 0)].T
                options = None if ended.all() else {"reset_mask": ended}
                inputs = env.inputs_of(vector.reset(seed=numbers[2].tolist(), options=options)[0])
            actions, self.carry = _act(actor, self.carry, inputs, numbers)
            obs, reward, terminated, truncated, _ = vector.step(
                env.outer_actions(jax.tree.map(np.asarray, actions))
            )
            before, inputs = inputs, env.inputs_of(obs)
            finite = all_finite(before.T, inputs.T, reward)
            if self.fault is None and not finite.all():
                after = np.column_stack([inputs, reward])
                self.fault = first_fault(before[has_job], time[has_job])
                self.fault = self.fault or first_fault(after[has_job], time[has_job] + 1)
            moments = moments and moments.add_at(job.copy(), before, has_job & all_finite(before.T))
            returns[job[has_job]] += np.where(finite, reward, -np.inf)[has_job]
            steps, ended = steps + int(has_job.sum()), terminated | truncated | ~finite
            time += 1
        scores: Any = np.float32(returns).reshape(-1, episodes)
        return Evaluation(
            scores, lineup.mask(episodes), np.float32(steps), moments and moments.pooled()
        )


@functools.partial(jax.jit, static_argnames="lanes")
def _start(actor: Actor, lanes: int, reuse: Any) -> Any:
    return actor.start(lanes, reuse)


@functools.partial(jax.jit, donate_argnames="carry")
def _act(actor: Actor, carry: Any, obs: Array, numbers: Array) -> tuple[Any, Any]:
    """The lanes' numbers come in one array, since each argument costs microseconds."""
    root, time, *seed = numbers
    return act(actor, carry, root, obs, time == 0, step_bits(key_of(*seed), time))
