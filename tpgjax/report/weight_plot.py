"""What a feature agent has learned about each thing that it measures."""

import math
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from envs_jax import InputError
from envs_jax.settings import check_number
from tpgjax.export.text import count, printable
from tpgjax.export.trees import lowered
from tpgjax.features.notation import leaves
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.policies.policy import check_policy
from tpgjax.report.figures import COLOURS, FAINT, add_legend, colour, name_axes, styled

MAX_PANELS = 12
_SAMPLES = {1: 200, 2: 60}  # along each of so many axes


class Axis(NamedTuple):
    name: str
    low: float
    high: float


class Panel(NamedTuple):
    """All tilings of the same measurements, added up on a grid."""

    axes: tuple[Axis, ...]
    tilings: int
    weights: np.ndarray  # [*samples, actions], less their mean over the actions


def panels(policy: FeaturePolicy) -> list[Panel]:
    """Return a panel for each combination of measurements, with the largest weights first."""
    features, weights = policy.features, np.asarray(policy.weights, float)
    tiling, vocabulary = lowered(policy).tiling, features.vocabulary
    tilings: dict[tuple[Axis, ...], list[int]] = {}
    for group, parts in enumerate(leaves(features)):
        axes = []
        for leaf in parts:
            readings = [vocabulary.readings[i] for i in vocabulary.numbers(leaf.measure)]
            for each in readings:
                name = f"{leaf.measure.name}({'-'.join(leaf.parts)})"
                axes.append(Axis(name + f" #{each.number + 1}" * (len(readings) > 1), *each[2:]))
        tilings.setdefault(tuple(axes), []).append(group)

    def panel(axes: tuple[Axis, ...], groups: list[int]) -> Panel:
        _, gain, bias, last, stride = tiling.axes
        sizes = [_SAMPLES.get(len(axes), int(last[groups[0], k]) + 1) for k in range(len(axes))]
        grid = np.ix_(*map(_centres, axes, sizes))
        total = np.zeros((*sizes, weights.shape[1]))
        for i in groups:
            places = (
                np.clip(gain[i, k] * x + bias[i, k], 0, last[i, k]) for k, x in enumerate(grid)
            )
            tiles = sum(stride[i, k] * place.astype(int) for k, place in enumerate(places))
            total += weights[tiling.first[i] + tiles]
        return Panel(axes, len(groups), total - total.mean(-1, keepdims=True))

    return sorted(map(panel, tilings, tilings.values()), key=lambda p: -abs(p.weights).max())


def _centres(axis: Axis, size: int) -> np.ndarray:
    return axis.low + (axis.high - axis.low) * (np.arange(size) + 0.5) / size


def plot_weights(policy: FeaturePolicy, most: int = MAX_PANELS) -> Figure:
    """Plot how far each feature favours each action, with its tilings added up.

    A feature of one measurement gets a line for each action: its weight less the actions' mean. One
    of several gets a map of the action that it favours, as strong in colour as that is.

    Args:
        most: How many features to plot, of those with the largest weights.

    >>> import envs_jax, numpy as np, tpgjax
    >>> features = tpgjax.parse_features("Scalar(spin)", env := envs_jax.make("cartpole"))
    >>> tpgjax.plot_weights(tpgjax.FeaturePolicy(env, features, np.eye(10, 2)))
    <Figure size 800x650 with 1 Axes>
    """
    check_policy(policy)
    if not isinstance(policy, FeaturePolicy):
        raise InputError("a graph has no features to plot; did you mean plot_graph?")
    return draw(policy, panels(policy)[: check_number("most", most, int, 1, 120)])


def draw(policy: FeaturePolicy, shown: list[Panel]) -> Figure:
    columns = min(len(shown), 3)
    rows = math.ceil(len(shown) / columns)
    size = (3.8 * columns, 2.6 * rows + 0.4) if columns > 1 else (8, 6.5)
    figure = Figure(size, layout="constrained")
    # Scaled by the very largest, a big table would be pale.
    favours = np.concatenate([each.weights.max(-1).ravel() for each in shown])
    strongest = np.percentile(favours[favours > 0], 90) if (favours > 0).any() else 1
    for i, panel in enumerate(shown):
        axes = styled(figure.add_subplot(rows, columns, i + 1), grid=None)
        axes.set_title(count(panel.tilings, "tiling"), loc="right", size=8, color=FAINT, pad=3)
        if len(panel.axes) == 1:
            _lines(axes, panel)
        else:
            _map(axes, panel, strongest)
    labels = policy.env.action_names or policy.env.labels or range(policy.weights.shape[1])
    actions = {f"action {a}": Patch(color=ink) for a, ink in zip(labels, COLOURS, strict=False)}
    add_legend(figure, actions, columns=max(3, 3 * columns - 1))
    return figure


def _lines(axes: Axes, panel: Panel) -> None:
    (axis,), places = panel.axes, _centres(panel.axes[0], len(panel.weights))
    for action, weights in enumerate(panel.weights.T):
        axes.plot(places, weights, color=colour(action), lw=1.4, drawstyle="steps-mid")
    name_axes(axes, axis.name, "weight", size=9)


def _map(axes: Axes, panel: Panel, strongest: float) -> None:
    half, (*sizes, actions) = math.ceil(len(panel.axes) / 2), panel.weights.shape
    weights = panel.weights.reshape(math.prod(sizes[:half]), -1, actions)
    image = to_rgba_array([*map(colour, range(actions))])[weights.argmax(-1)]
    image[..., 3] = np.sqrt(np.clip(weights.max(-1) / strongest, 0, 1))
    # Each further measurement runs through its range within each tile of the one before it.
    across, up = panel.axes[:half], panel.axes[half:]
    extent = across[0].low, across[0].high, up[0].low, up[0].high
    axes.imshow(
        image.swapaxes(0, 1), extent=extent, origin="lower", aspect="auto", interpolation="nearest"
    )
    name_axes(axes, size=9)
    for label, nested in (axes.xaxis.label, across), (axes.yaxis.label, up):
        names = [printable(axis.name, 36) for axis in nested]
        label.set(text="\nand within it ".join(names[:2]) + " …" * (len(names) > 2), size=8)
