"""The defaults of an algorithm's settings, which follow its preset or else its kind of task.

A limit on the run lifts the number of generations, and a budget of steps can lower the sizes.
"""

import math
from typing import TYPE_CHECKING, Any

from envs_jax import Classification, Discrete, Environment
from tpgjax.evaluation.physics import is_costly

if TYPE_CHECKING:
    from tpgjax.algorithms.algorithm import Algorithm

_FEW_INPUTS = 32
_FEWEST = {"roots": 20, "agents": 8, "finalists": 2, "batch": 4}  # that a budget leaves; or else 1


def kinds_of(env: Environment) -> list[str]:
    """Return the kinds of task that an environment belongs to. A later kind's defaults win."""
    if isinstance(env, Classification):
        return ["classification"]
    is_kind = {
        "real actions": not isinstance(env.action_space, Discrete),
        "many inputs": len(env.input_names) > _FEW_INPUTS,
        "moving points": bool(env.components.points),
        "gymnasium": env.on_host,
        "costly steps": is_costly(env),
    }
    return [kind for kind, holds in is_kind.items() if holds]


def defaults(algo: "Algorithm", preset: str | None) -> dict[str, Any]:
    """Return the value that each setting takes unless it is given."""
    declared, kinds = algo.settings(), kinds_of(algo.env)
    values = {name: each.default for name, each in declared.items()}
    if preset is not None:
        values |= algo.presets[preset]
        values |= algo.continuous_presets.get(preset, {}) if "real actions" in kinds else {}
    else:
        for kind in kinds:
            values |= algo.task_defaults.get(kind, {})
        for name, least in algo.least_defaults().items():
            values[name] = min(max(values[name], least), declared[name].high)
        for names, share in algo.budget_shares.items() if algo.steps else ():
            free = {name: values[name] for name in names if name in declared.keys() - algo.given}
            others = math.prod(getattr(algo, name) for name in names if name not in free)
            values |= _shrunk(free, share * algo.steps / algo.env.max_steps, others)
    for name, value in algo.start_defaults().items() if algo._has_start else ():
        if name in declared and preset is None:
            values[name] = max(values[name], value) if name.startswith("max_") else value
    if algo.limits:
        values[algo.length_name] = declared[algo.length_name].high
    return {name: values[name] for name in declared}


def _shrunk(sizes: dict[str, int], most: float, factor: int) -> dict[str, int]:
    """Lower some sizes in proportion, until their product times `factor` is small enough."""
    shrunk, scale = sizes, 1.0
    fewest = {name: min(size, _FEWEST.get(name, 1)) for name, size in sizes.items()}
    while shrunk != fewest and factor * math.prod(shrunk.values()) > most:
        scale *= 0.95
        shrunk = {name: max(fewest[name], round(scale * size)) for name, size in sizes.items()}
    return shrunk
