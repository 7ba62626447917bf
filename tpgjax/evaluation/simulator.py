"""Playing in Gymnasium's vector environments, from the host."""

import contextlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import Array

from envs_jax import Environment
from tpgjax.backend.random import key_of, random_bits
from tpgjax.heads.actor import Actor
from tpgjax.learning.rollout import step_bits
from tpgjax.policies.prediction import act

Fault = tuple[int, int, float]


@jax.jit
def _start(actor: Actor, like: Array, reuse: Any) -> Any:
    return actor.start(len(like), reuse)


# One call for both, and one array for the lanes' numbers, since each argument costs microseconds.
def _act_on(actor: Actor, carry: Any, obs: Array, numbers: Array) -> tuple[Any, Any]:
    who, time, *seed = numbers
    return act(actor, carry, who, obs, time == 0, step_bits(key_of(*seed), time))


_act = jax.jit(_act_on, donate_argnames="carry")


def _fault(values: np.ndarray, steps: np.ndarray, counted: np.ndarray) -> Fault | None:
    """Return (column, step, value) for the first of values[lanes, columns] that is not finite."""
    for lane, column in np.argwhere(~np.isfinite(values) & counted[:, None])[:1]:
        return int(column), int(steps[lane]), float(values[lane, column])
    return None


class Simulator:
    """A vector environment whose copies take games from a queue, as each ends its last."""

    def __init__(self, env: Environment, vector: Any) -> None:
        self._env, self._vector, self.lanes = env, vector, vector.num_envs
        self.carry: Any = None  # the actor's, after the last `play`
        # The first value of the last `play` that was not finite, as (column, step, value). The
        # reward's column follows the inputs, and step 0 is the observation after reset.
        self.fault: Fault | None = None

    def play(
        self, actor: Actor, individuals: np.ndarray, key: Array, episodes: int, reuse: Any = None
    ) -> tuple[np.ndarray, int]:
        """Have each individual play the same episodes. Returns their returns, and all the steps.

        An episode that stops being finite ends there, with a return of −∞.
        """
        env, vector, games = self._env, self._vector, len(individuals) * episodes
        actor, seeds = (
            jax.device_put(jax.device_get(actor)),
            np.asarray(random_bits(key, episodes, 2)),
        )
        returns, steps, dealt = np.zeros(games + 1), 0, 0
        numbers = who, time, *_ = np.zeros((4, vector.num_envs), np.uint32)
        game, ended = np.full(len(who), games), np.ones(len(who), bool)
        self.carry, self.fault = _start(actor, who, reuse), None
        while games:
            if ended.any():
                # A copy that finds the queue empty plays on, as no team, and is not counted.
                game[ended] = np.minimum(dealt + np.arange(ended.sum()), games)
                dealt, time[ended] = dealt + int(ended.sum()), 0
                if game.min() == games:
                    break
                who[:] = np.where(game < games, individuals[game % games // episodes], -1)
                numbers[2:] = seeds[game % episodes].T
                only = None if ended.all() else {"reset_mask": ended}
                obs, _ = vector.reset(seed=numbers[2].tolist(), options=only)
                inputs = env.inputs_of(obs)
            actions, self.carry = _act(actor, self.carry, inputs, numbers)
            obs, reward, terminated, truncated, _ = vector.step(
                env.outer_actions(jax.tree.map(np.asarray, actions))
            )
            before, inputs = inputs, env.inputs_of(obs)
            finite = np.isfinite(reward) & (np.isfinite(before) & np.isfinite(inputs)).all(1)
            if self.fault is None and not finite.all():
                after, counted = np.column_stack([inputs, reward]), game < games
                self.fault = _fault(before, time, counted) or _fault(after, time + 1, counted)
            returns[game] += np.where(finite, reward, -np.inf)
            steps, ended = steps + int((game < games).sum()), terminated | truncated | ~finite
            time += 1
        return np.float32(returns[:-1]).reshape(-1, episodes), steps


@contextlib.contextmanager
def simulator(env: Any) -> Iterator[Simulator]:
    """Open the vector environment of an environment that is `on_host`."""
    with contextlib.closing(env.vector()) as vector:
        yield Simulator(env, vector)
