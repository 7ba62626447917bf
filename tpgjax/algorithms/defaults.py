"""The defaults of an algorithm's settings, which follow its preset or else its kind of task."""

from typing import TYPE_CHECKING, Any

from envs_jax import Classification, Discrete, Environment

if TYPE_CHECKING:
    from tpgjax.algorithms.algorithm import Algorithm

_FEW_INPUTS = 32


def kinds_of(env: Environment) -> list[str]:
    """Return the kinds of task that an environment belongs to. A later kind's defaults win."""
    if isinstance(env, Classification):
        return ["classification"]
    is_kind = {
        "real actions": not isinstance(env.action_space, Discrete),
        "many inputs": len(env.input_names) > _FEW_INPUTS,
        "moving points": bool(env.components.points),
        "gymnasium": env.on_host,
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
    return {name: values[name] for name in declared}
