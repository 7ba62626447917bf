"""Settings as a Markdown table, for the terminal and the manual alike."""

from collections.abc import Container

from envs_jax import Environment
from envs_jax.settings import Configurable
from tpgjax.algorithms import Algorithm
from tpgjax.export.text import table


def settings_table(owner: type[Configurable], only: Container[str] | None = None) -> str:
    """Return each setting with its default, its value in each preset, its range and its meaning."""
    presets = getattr(owner, "presets", {})
    for preset, changes in getattr(owner, "continuous_presets", {}).items():
        presets = presets | {f"{preset}, real actions": presets[preset] | changes}
    prefix = "env." if issubclass(owner, Environment) else ""
    rows = [["Setting", "Default", *presets, "Range", "Meaning"]]
    for name, declared in owner.settings().items():
        if only is not None and name not in only:
            continue
        values = [
            declared.default,
            *(preset.get(name, declared.default) for preset in presets.values()),
        ]
        cells = [
            f"{value:.6g}" if isinstance(value, float) else str(value).lower() for value in values
        ]
        rows.append([prefix + name, *cells, declared.range, declared.help])
    return table(rows)


def task_defaults_table(owner: type[Algorithm]) -> str:
    """Return the defaults that differ for each kind of task."""
    rows = [["Kind of task", "Other defaults"]]
    for kind, defaults in owner.task_defaults.items():
        pairs = [f"{k} = {str(v).lower()}" for k, v in defaults.items() if k in owner.settings()]
        rows += [[kind, ", ".join(pairs)]] * bool(pairs)
    return table(rows)
