"""The look that all plots share. It is set on each figure, so a user's own settings stay."""

import io
import warnings
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tpgjax.export.text import printable

INK, FAINT, RULE = "#1f2933", "#66727f", "#dfe3e8"
COLOURS = (
    *("#2a6fbb", "#e07b22", "#2f9e6e", "#c8435b", "#8462c4"),
    *("#8a6248", "#d56fb3", "#a3a322", "#22a9c0", "#59636e"),
)
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}  # for text with a user's names


def colour(number: int) -> str:
    return COLOURS[number % len(COLOURS)]


def styled(axes: Axes, grid: Any = "y") -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(FAINT)
    axes.tick_params(colors=FAINT, labelsize=9)
    axes.set_axisbelow(True)
    if grid:
        axes.grid(axis=grid, color=RULE, linewidth=0.7)
    return axes


def new_plot(width: float = 5.4, height: float = 3.3, grid: Any = "y") -> tuple[Figure, Axes]:
    figure = Figure((width, height), layout="constrained")
    return figure, styled(figure.subplots(), grid)


def name_axes(axes: Axes, x: str = "", y: str = "", size: float = 10) -> None:
    axes.set_xlabel(printable(x, 44), color=INK, size=size, **PLAIN)
    axes.set_ylabel(printable(y, 44), color=INK, size=size, **PLAIN)


def add_legend(figure: Figure, handles: dict[str, Any], columns: int) -> None:
    legend = figure.legend(
        handles.values(),
        [f" {printable(name, 60)}" for name in handles],  # A leading _ would hide the entry.
        loc="outside upper left",
        ncols=columns,
        frameon=False,
        fontsize=9,
        handletextpad=0.4,
    )
    for text in legend.get_texts():
        text.set(color=INK, **PLAIN)


def svg(figure: Figure) -> bytes:
    """Return a figure as SVG, the same each time. The viewer draws the text, in any script."""
    settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "tpgjax", "svg.image_inline": True}
    with matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
    return file.getvalue()
