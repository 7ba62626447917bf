"""What a report shows of one policy."""

import base64
from typing import Any

import jax
from matplotlib.figure import Figure

from envs_jax import Classification, InputError
from envs_jax.adapters.absent import Absent
from tpgjax.backend.random import seed_key
from tpgjax.evaluation.usage import wins
from tpgjax.export.edges import busiest, edges
from tpgjax.export.listing import legend, program_lines
from tpgjax.features.notation import notation
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.policies.policy import AnyPolicy, Policy
from tpgjax.report import graph_plot, weight_plot
from tpgjax.report.animation import animation
from tpgjax.report.figures import svg

_EPISODES, _SAMPLES = 100, 1000  # in which wins are counted
_WIDEST_BESIDE = 10  # inches; a wider graph would shrink too much beside its programs


def embedded(picture: Figure | bytes) -> str:
    """Return a figure or a GIF as an address for <img>, where nothing in it can run."""
    kind, data = ("gif", picture) if isinstance(picture, bytes) else ("svg+xml", svg(picture))
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def champion(policy: AnyPolicy, notes: list[str]) -> dict[str, Any]:
    """Return the page's values. Whatever must be left out gets one of the `notes`."""
    env, key = policy.env, seed_key(0)
    values = _graph(policy, key, notes) if isinstance(policy, Policy) else _features(policy)
    if isinstance(env, Classification):
        notes.append("A classifier's scores are on its training samples.")
        return values
    try:
        values["episode"] = embedded(animation(policy, env, key))
    except InputError as error:
        notes.append(f"No episode is shown: {error}")
    return values


def _graph(policy: Policy, key: jax.Array, notes: list[str]) -> dict[str, Any]:
    if isinstance(env := policy.env, Classification) and not len(env.y):
        notes.append("A policy file holds no samples. To see which edges are used, pass --env.")
        counts = None
    elif isinstance(env, Absent):  # The note on the episode says what to pass.
        counts = None
    else:
        counts = wins(policy, env, key, _SAMPLES if isinstance(env, Classification) else _EPISODES)
    graph = edges(policy, counts)
    shown = busiest(graph)
    figure = graph_plot.draw(graph, shown)
    return {
        "picture": embedded(figure),
        "is_wide": figure.get_figwidth() > _WIDEST_BESIDE,
        "teams": int(policy.graph.team_count),
        "learners": int(policy.graph.learner_count),
        "edges": len(graph),
        "decisions": None if counts is None else int(counts[-1].sum()),
        "used": sum(edge.share != 0 for edge in graph),
        "shown": shown,
        "losers_matter": policy.machine.memory or policy.head.reads_bids,
        "legend": legend(policy, shown),
    }


def _features(policy: FeaturePolicy) -> dict[str, Any]:
    panels, sizes = weight_plot.panels(policy), policy.features.group_sizes()
    shown = panels[: weight_plot.MAX_PANELS]
    return {
        "picture": embedded(weight_plot.draw(policy, shown)),
        "panels": len(panels),
        "shown": len(shown),
        "weights": sum(sizes) * policy.weights.shape[1],
        "programs": program_lines(policy),
        "groups": [*zip(notation(policy.features, exact=True), sizes, strict=True)],
    }
