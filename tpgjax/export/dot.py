"""A graph in Graphviz's language."""

import textwrap

import graphviz
from numpy.typing import ArrayLike

from tpgjax.export.edges import edges
from tpgjax.export.text import percent, printable
from tpgjax.graphs.graph import ATOMIC
from tpgjax.policies.policy import Policy

_COLUMNS = 72


def to_dot(policy: Policy, wins: ArrayLike | None = None) -> str:
    """Return the whole graph as DOT: a node for each team, and an edge for each of its learners.

    Args:
        wins: From `tpgjax.wins`. An edge is then as heavy as it is used, and dashed if it never is.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=1).policy
    >>> tpgjax.to_dot(policy).splitlines()[0]
    'digraph {'
    """
    graph, font = edges(policy, wins), {"fontname": "Helvetica"}
    dot = graphviz.Digraph(
        graph_attr={"rankdir": "LR", "label": _label(policy.env.name), **font},
        node_attr=font,
        edge_attr={"fontname": "Courier", "fontsize": "10"},
    )
    for edge in graph:
        source, target = f"team{edge.team}", f"team{edge.pointer}"
        if edge.place == 0:
            dot.node(source, f"team {edge.team}" + " (root)" * (edge is graph[0]))
        if edge.pointer == ATOMIC:
            dot.node(target := f"{source}_{edge.place}", _label(edge.label), shape="box")
        share = [] if edge.share is None else [percent(edge.share)]
        style = {"style": "dashed", "color": "gray"} if edge.share == 0 else {}
        dot.edge(source, target, _label(*share, *edge.lines), penwidth=f"{edge.width:.2f}", **style)
    return dot.source


def _label(*lines: str) -> str:
    """Return plain lines, flush left. Graphviz would read backslashes, entities and <HTML>."""
    wrap = textwrap.TextWrapper(_COLUMNS, break_long_words=False).wrap  # A number stays whole.
    rows = (row for line in lines for row in wrap(printable(line)))
    return "".join(graphviz.escape(row.replace("&", "&amp;")) + r"\l" for row in rows)
