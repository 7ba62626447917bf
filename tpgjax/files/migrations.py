"""What changed between the versions of configs, sweep files and checkpoints.

A run goes on with the method that it began with. So a change that adds or removes a setting, moves
a default or renames a part of a state adds a version here, and says how things were before it.
"""

import logging
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from envs_jax import Discrete, Environment
from tpgjax.algorithms import Algorithm, TPGReinforce
from tpgjax.algorithms.defaults import kinds_of


class _Change(NamedTuple):
    added: dict[str, Any]  # new settings, each with the value that gives the old method
    moved: Callable[[type[Algorithm], Environment], dict[str, Any]]  # the old defaults
    removed: dict[str, dict[str, Any]]  # by algorithm: settings, with values for today's method
    renamed: dict[str, str]  # patterns in the names of a checkpoint's arrays, with replacements
    zeroed: dict[str, list[str]]  # by algorithm: new whole numbers in its state, which start at 0


def _defaults_of_1(algorithm: type[Algorithm], env: Environment) -> dict[str, Any]:
    """Inputs were not scaled for real actions, and a costly step had the sizes of a cheap one."""
    is_real = not isinstance(env.action_space, Discrete) and not issubclass(algorithm, TPGReinforce)
    by_kind = {kind: algorithm.task_defaults.get(kind, {}) for kind in kinds_of(env)}
    sizes = by_kind.pop("costly steps", {})
    cheap = {name: each.default for name, each in algorithm.settings().items()}
    for values in by_kind.values():
        cheap |= values
    old = {name: value for name, value in cheap.items() if name in sizes}
    return old | {"scale_inputs": False} if is_real else old


_CHANGES = [  # from version 1 on
    _Change(
        added={"ranges": "declared"},
        moved=_defaults_of_1,
        removed={"tpg-reinforce": {"critic": False, "critic_decay": 0.95}},
        # The optimizer's state was that of (head, critic), and of no chain.
        renamed={r"^(optimizer-.+?)-0-params-": r"\1-params-", "^optimizer-": "optimizer-1-"},
        zeroed={"tpg-reinforce": ["leader"]},
    )
]
VERSION = 1 + len(_CHANGES)


def added_since(version: int) -> dict[str, Any]:
    """Return the settings that a version lacked, with the values that give its method."""
    return {k: v for change in _CHANGES[version - 1 :][::-1] for k, v in change.added.items()}


def removed_from(algorithm: type[Algorithm]) -> dict[str, Any]:
    """Return the settings that an algorithm once had, with the values that give today's method."""
    return {k: v for change in _CHANGES for k, v in change.removed.get(algorithm.name, {}).items()}


def without_removed(given: dict[str, Any], algorithm: type[Algorithm]) -> dict[str, Any]:
    """Drop a config's settings that are gone, and warn if that changes its method."""
    removed = removed_from(algorithm)
    for name in (name for name, value in removed.items() if given.get(name, value) != value):
        logging.getLogger("tpgjax").warning("The setting %s is gone, and is ignored.", name)
    kept = {name: value for name, value in given.items() if name not in removed}
    # One episode has no baseline but a critic.
    return kept | {"textbook": True} if given.get("critic") and given.get("batch") == 1 else kept


def array_name(version: int, name: str) -> str:
    """Return today's name for an array of a checkpoint of that version."""
    for change in _CHANGES[version - 1 :]:
        for pattern, replacement in change.renamed.items():
            name = re.sub(pattern, replacement, name)
    return name


def new_arrays(version: int, algo: Algorithm) -> list[str]:
    """Return the names of the whole numbers that a checkpoint of that version lacks."""
    return [name for change in _CHANGES[version - 1 :] for name in change.zeroed.get(algo.name, [])]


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
    return algo.replace(**changes) if changes and not algo.preset_name else algo
