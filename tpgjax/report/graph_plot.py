"""A graph, drawn from left to right without Graphviz."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.bezier import BezierSegment
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from numpy.typing import ArrayLike

from envs_jax.settings import check_number
from tpgjax.export.edges import MAX_EDGES, Edge, busiest, edges
from tpgjax.export.text import percent, printable
from tpgjax.graphs.graph import ATOMIC
from tpgjax.policies.policy import Policy
from tpgjax.report.figures import FAINT, INK, PLAIN, colour

Node = int | tuple[int, int]  # a team, or the team and place of an atomic learner
Place = tuple[float, float]
_COLUMN, _ROW, _RADIUS, _LETTER = 1.1, 0.42, 0.17, 0.08  # inches
_LINK = "#9aa5b1"


def plot_graph(policy: Policy, wins: ArrayLike | None = None, most: int = MAX_EDGES) -> Figure:
    """Draw a graph's teams as circles, and its learners as edges to teams or actions.

    Args:
        wins: From `tpgjax.wins`. An edge is then as heavy as it is used, or left out if unused.
        most: How many edges to draw: the most used, or without `wins` those nearest the root.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=1).policy
    >>> tpgjax.plot_graph(policy)  # doctest: +ELLIPSIS
    <Figure size ... with 1 Axes>
    """
    graph = edges(policy, wins)
    return draw(graph, busiest(graph, check_number("most", most, int, 1, 500)))


def draw(graph: Sequence[Edge], shown: Sequence[Edge]) -> Figure:
    """Draw a connected part of a graph. A team with used edges that are not shown is dashed."""
    places = _layout(graph[0].team, shown)
    leaves = {_target(e): printable(e.label, 32) for e in shown if e.pointer == ATOMIC}
    names = sorted({*leaves.values()})
    inks = {node: colour(names.index(name)) for node, name in leaves.items()}
    cut = {edge.team for edge in graph if edge.share != 0 and edge not in shown}

    right = max(x + _LETTER * len(leaves.get(node, "")) for node, (x, _) in places.items())
    bottom = max(y for _, y in places.values())
    figure = Figure((right + 0.6, bottom + 0.8))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-0.3, right + 0.3), ylim=(bottom + 0.4, -0.4))
    axes.set_axis_off()
    for edge in shown:
        start, end = places[edge.team], places[target := _target(edge)]
        path, ink = _route(start, end, places.values()), inks.get(target, _LINK)
        axes.add_patch(PathPatch(path, fill=False, color=ink, lw=edge.width, alpha=0.75))
        # Where edges meet, a number could be read as any one's.
        if edge.share and [*map(_target, shown)].count(target) == 1:
            _share(axes, edge, start, end)
    for node, (x, y) in places.items():
        if isinstance(node, int):
            _team(axes, node, x, y, is_root=node == graph[0].team, is_cut=node in cut)
        else:
            name, box = leaves[node], {"boxstyle": "round,pad=0.35", "color": inks[node]}
            axes.text(x - 0.12, y, name, color="white", size=9, va="center", bbox=box, **PLAIN)
    return figure


def _target(edge: Edge) -> Node:
    return (edge.team, edge.place) if edge.pointer == ATOMIC else edge.pointer


def _layout(root: int, shown: Sequence[Edge]) -> dict[Node, Place]:
    """Lay the graph out as a tree, in which a node hangs from the deepest team that leads to it."""
    depths: dict[Node, int] = {root: 0}
    parents: dict[Node, int] = {}
    for edge in shown:  # A team comes after all that lead to it.
        if depths[edge.team] >= depths.get(target := _target(edge), 0):
            depths[target], parents[target] = depths[edge.team] + 1, edge.team
    places: dict[Node, Place] = {}
    rows = itertools.count()

    def place(node: Node) -> float:
        children = [child for child, parent in parents.items() if parent == node]
        below = [*map(place, children)]  # A comprehension would double the depth of the stack.
        y = (below[0] + below[-1]) / 2 if below else _ROW * next(rows)
        places[node] = _COLUMN * depths[node], y
        return y

    place(root)
    return places


def _route(start: Place, end: Place, places: Iterable[Place]) -> Path:
    """Return a curve that bows just enough to miss the nodes in the columns on its way."""
    (x0, y0), (x1, y1) = start, end
    between = np.array([place for place in places if x0 < place[0] < x1]).reshape(-1, 1, 2)

    def curve(bow: float) -> list[Place]:
        return [start, (x0 + 0.3, y0 + bow), (x1 - 0.8, y1 + bow), (x1 - 0.15, y1)]

    def clearance(bow: float) -> float:
        points = BezierSegment(curve(bow))(np.linspace(0, 1, 60))
        return np.linalg.norm(between - points, axis=-1).min(initial=_RADIUS + 0.04)

    bow = max((0, -0.15, 0.15, -0.32, 0.32, -0.48, 0.48), key=clearance)
    return Path([*curve(bow), end], [Path.MOVETO, *[Path.CURVE4] * 3, Path.LINETO])


def _share(axes: Axes, edge: Edge, start: Place, end: Place) -> None:
    """Write an edge's share at its end, on the outside of its bend."""
    side = 1 if end[1] > start[1] + 0.01 else -1
    x, y = end[0] - _RADIUS - 0.02, end[1] + side * (0.08 + edge.width / 144)
    axes.text(x, y, percent(edge.share or 0), size=7.5, color=FAINT, ha="right", va="center")


def _team(axes: Axes, team: int, x: float, y: float, is_root: bool, is_cut: bool) -> None:
    fill, ink = (INK, "white") if is_root else ("white", INK)
    outline = {"edgecolors": INK, "linewidths": 1.1, "linestyles": "--" if is_cut else "-"}
    axes.scatter(x, y, (144 * _RADIUS) ** 2, color=fill, zorder=2, **outline)  # type: ignore[arg-type]
    axes.text(x, y, str(team), color=ink, size=9, ha="center", va="center_baseline")
