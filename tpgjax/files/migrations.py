"""What changed between the versions of configs, sweep files and checkpoints.

A run goes on with the method that it began with. So a change that adds a setting, or moves a
default, adds a version here, and says what the settings were before it.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from envs_jax import Discrete, Environment
from tpgjax.algorithms import Algorithm, TPGReinforce


class _Change(NamedTuple):
    added: dict[str, Any]  # new settings, each with the value that gives the old method
    moved: Callable[[type[Algorithm], Environment], dict[str, Any]]  # the old defaults


def _unscaled_for_real_actions(algorithm: type[Algorithm], env: Environment) -> dict[str, Any]:
    is_real = not isinstance(env.action_space, Discrete) and not issubclass(algorithm, TPGReinforce)
    return {"scale_inputs": False} if is_real else {}


_CHANGES = [_Change({"ranges": "declared"}, _unscaled_for_real_actions)]  # from version 1 on
VERSION = 1 + len(_CHANGES)


def added_since(version: int) -> dict[str, Any]:
    """Return the settings that a version lacked, with the values that give its method."""
    return {k: v for change in _CHANGES[version - 1 :][::-1] for k, v in change.added.items()}


def defaults_of(version: int, algorithm: type[Algorithm], env: Environment) -> dict[str, Any]:
    """Return the settings whose defaults in that version were not today's."""
    defaults: dict[str, Any] = {}
    for change in reversed(_CHANGES[version - 1 :]):
        defaults |= change.added | change.moved(algorithm, env)
    return {name: value for name, value in defaults.items() if name in algorithm.settings()}


def as_in(version: int, algo: Algorithm) -> Algorithm:
    """Return the algorithm that the same arguments made in that version."""
    defaults = defaults_of(version, type(algo), algo.env)
    changes = {name: value for name, value in defaults.items() if name not in algo.given}
    return algo.replace(**changes) if changes else algo
