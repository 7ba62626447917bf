"""The thesis's kinds of figure."""

from pathlib import Path

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from study import test_key

import tpgjax


def curves(axes: Axes, results: list[tpgjax.Result], unit: str, scale: int = 1) -> None:
    """The best, median and worst run's top training score."""
    tops = np.array([result.history.best for result in results])
    for label, quantile in ("best", 1), ("median", 0.5), ("worst", 0):
        axes.plot(
            scale * np.arange(1, tops.shape[1] + 1), np.quantile(tops, quantile, 0), label=label
        )
    axes.set(
        title="Top training score of the runs", xlabel=unit, ylabel="mean return", ylim=(0, 510)
    )
    axes.legend(loc="lower right")


def violins(axes: Axes, scores: np.ndarray) -> None:
    """Each run's test scores."""
    axes.violinplot(scores.T, np.arange(len(scores)), showmeans=True, widths=0.8)
    axes.set(title="Test scores, with their means", xlabel="seed", ylabel="return", ylim=(0, 510))
    axes.set_xticks(range(0, len(scores), 2))


def sizes(teams: Axes, learners: Axes, ops: Axes, policies: list[tpgjax.Policy]) -> None:
    """The champions' numbers of teams, learners and lines of each op-code, introns too."""
    graphs = jax.device_get([policy.graph for policy in policies])
    for axes, name in (teams, "team"), (learners, "learner"):
        axes.hist([getattr(graph, f"{name}_count") for graph in graphs], rwidth=0.9)
        axes.set(title=f"{name.title()}s in a champion", xlabel=f"{name}s", ylabel="runs")
        axes.locator_params(integer=True)
    names, counts = [each.name for each in policies[0].machine.instructions], []
    for lines, lengths in (graph.learners.program for graph in graphs):
        used = lines.op[np.arange(lines.op.shape[1]) < lengths[:, None]]
        counts.append(np.bincount(used, minlength=len(names)))
    ops.boxplot(np.array(counts), tick_labels=names)
    ops.set(title="Op-codes in a champion", ylabel="lines")
    ops.tick_params("x", labelrotation=45)


def actions(axes: Axes, policy: tpgjax.Policy, steps: int = 150) -> None:
    """The start of one test episode."""
    episode = jax.device_get(tpgjax.trace(policy, policy.env, test_key()))
    axes.plot(episode.action[episode.alive][:steps], linewidth=0.8, drawstyle="steps-post")
    axes.set(title="Actions of the first seed's policy", xlabel="step", ylabel="action")


def overview(
    path: Path,
    results: list[tpgjax.Result],
    scores: np.ndarray,
    unit: str = "generation",
    scale: int = 1,
) -> None:
    """Save all of the above as one picture."""
    figure = Figure(figsize=(13, 7), layout="constrained")
    (training, testing, acting), counting = figure.subplots(2, 3)
    curves(training, results, unit, scale)
    violins(testing, scores)
    actions(acting, results[0].policy)
    sizes(*counting, [result.policy for result in results])
    figure.savefig(path, dpi=80)
