"""Why a run's scores are −∞: which input or reward stops being finite, and when."""

import logging
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import Environment, InputError
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.random import seed_key
from tpgjax.backend.tables import tree_where
from tpgjax.evaluation.scoring import lineup_of
from tpgjax.evaluation.simulator import play_in_simulator
from tpgjax.learning.returns import Fault, all_finite, first_fault
from tpgjax.learning.rollout import Starts, Timestep, rollout
from tpgjax.policies.policy import AnyPolicy

_LANES, _ROUNDS = 256, 16
_ADVICE = "guard divisions, roots and logarithms, and clip the state before it overflows"


class Verdict(NamedTuple):
    """What made a run's scores −∞."""

    message: str
    is_fatal: bool  # The champion was picked blindly, or fails in every episode.


def verdict(
    policy: AnyPolicy, best: np.ndarray, explores: bool, fails_test: bool = False
) -> Verdict | None:
    """Look into a run in which the best score of some generation, or the test's, was −∞.

    Args:
        explores: Whether the algorithm does, and so fails now and then while it learns.
    """
    if not (lost := int(np.sum(best == -np.inf))) and not fails_test:
        return None
    fault, always = _first_fault(policy)
    if explores:
        if fault is None and not fails_test:
            return None
        is_fatal = always
    else:
        is_fatal = best[-1] == -np.inf or (2 * lost > len(best) and fault is not None)
    what = f"every score was −∞ in {lost} of {len(best)} generations"
    what = what if lost else "the test mean is −∞"
    return Verdict(f"{what}: {_cause(policy.env, fault)}", is_fatal)


def announce(verdicts: Mapping[str, Verdict], runs: int) -> None:
    """Raise if all of so many runs are useless. Otherwise log, so that the others are not lost."""
    if sum(each.is_fatal for each in verdicts.values()) == runs > 0:
        raise InputError(next(iter(verdicts.values())).message)
    for name, each in verdicts.items():
        logging.getLogger("tpgjax").warning("In %s, %s", name, each.message)


def _cause(env: Environment, fault: Fault | None) -> str:
    if fault is None:
        return f"an input or a reward of {env.name} stopped being finite; {_ADVICE}"
    column, step, value = fault
    when = f"at step {step}" if step else "after reset"
    if column == len(env.input_names):
        return f"the reward is {value} {when}; give a failure a finite reward"
    return f"the input {env.input_names[column]} is {value} {when}; {_ADVICE}"


def _first_fault(policy: AnyPolicy) -> tuple[Fault | None, bool]:
    """Play until an episode fails. Also tells whether all those beside it did."""
    env = policy.env
    if env.on_host:
        played = play_in_simulator(env, lineup_of(policy, seed_key(0)), _LANES)
        return played.fault, not np.isfinite(played.returns).any()
    for seed in range(_ROUNDS):
        steps, values = jax.device_get(_last_steps(policy, seed_key(seed)))
        if fault := first_fault(values, steps):
            return fault, not all_finite(values.T).any()
    return None, False


@jax.jit
def _last_steps(policy: AnyPolicy, key: Array) -> tuple[Array, Array]:
    """Return the length of each episode, and its last inputs and reward as [lanes, inputs + 1]."""
    starts, actor = Starts.draw(policy.env, key, _LANES), policy.actor()

    def watch(record: Any, now: Timestep) -> Any:
        was_alive, obs, last = record
        last = tree_where(now.alive, (now.time + 1, now.reward), last)
        return now.alive, tree_where(was_alive, now.obs.T, obs), last

    def play() -> tuple[Array, Array]:
        zeros = jnp.zeros(_LANES, jnp.float32)
        first = zeros > 0, starts.obs, (jnp.int32(zeros), zeros)
        end = rollout(policy.env, actor, policy.root, starts, watch=watch, record=first)
        was_alive, obs, (steps, reward) = end.record
        return steps, jnp.column_stack([tree_where(was_alive, end.obs.T, obs), reward])

    return as_kernel(play)
