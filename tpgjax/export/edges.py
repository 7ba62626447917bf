"""A graph as the edges that a listing or a drawing shows, each with how much it is used."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from envs_jax import InputError, Space
from tpgjax.export.digits import Probes, fewest_digits
from tpgjax.export.formulas import simplified, written
from tpgjax.export.numerals import FLOAT32, SHORT
from tpgjax.export.trees import GraphTrees
from tpgjax.graphs.graph import ATOMIC
from tpgjax.heads.actions import Real, Sign, split
from tpgjax.policies.policy import Policy, check_graph

MAX_EDGES = 24


class Edge(NamedTuple):
    """A learner in one team."""

    team: int
    place: int
    pointer: int
    label: str  # where it leads
    lines: list[str]  # its programs
    share: float | None  # of all decisions, if they were counted

    @property
    def width(self) -> float:
        """In points."""
        return 1.2 if self.share is None else 0.6 + 9.4 * self.share


def edges(policy: Policy, wins: ArrayLike | None = None) -> list[Edge]:
    """Return every member of every team, from the root down."""
    check_graph(policy, "draw")
    env, (machine, bids, teams, targets, layout, readout) = policy.env, GraphTrees.of(policy)
    shares, shape = None, (len(teams), policy.graph.teams.members.shape[1])
    if wins is not None:
        if (counts := np.asarray(wins)).shape != shape:
            raise InputError(f"this policy's wins have the shape {shape}, not {counts.shape}")
        shares = (counts / max(counts[-1].sum(), 1)).tolist()
    probes = Probes(machine, env)
    # An error may grow from step to step, or in a network, where no probe would show it.
    least = FLOAT32 if machine.memory or machine.lasting_registers or layout else SHORT

    @functools.cache
    def leaf_lines(leaf: int) -> list[str]:
        if not (readout and readout.leaves):
            return []
        program = simplified(readout.leaves[leaf], machine, env.input_names)
        decide = functools.partial(_action, env.action_space)
        return written(program, digits=fewest_digits([program], decide, probes, least))

    def label(target: int) -> str:
        if target >= 0:
            return f"team {target}"
        if env.action_names and not readout:
            return f"action {env.action_names[~target]}"
        return "act" if readout else f"action {env.labels[~target] if env.labels else ~target}"

    def edges_of(team: int) -> Iterator[Edge]:
        programs = [simplified(bids[each], machine, env.input_names) for each in teams[team]]
        own = np.array(targets[team])
        digits = fewest_digits(programs, lambda bids: own[bids.argmax(0)], probes, least)
        for place, (program, target) in enumerate(zip(programs, targets[team], strict=True)):
            number = layout.offsets[team] + place if layout and layout.offsets[team] >= 0 else ""
            lines = written(program, [f"bid{number}"], digits)
            lines += leaf_lines(~target) if target < 0 else []
            share = shares[team][place] if shares else None
            yield Edge(team, place, max(target, ATOMIC), label(target), lines, share)

    return [edge for team in reversed(range(len(teams))) for edge in edges_of(team)]


def _action(space: Space, outputs: np.ndarray) -> np.ndarray:
    """`actions.decode` in float64, with real actions left on the scale of ±1."""
    rows = []
    for part in split(space, [*outputs]):
        if isinstance(part, Real):
            rows += [*np.clip(part.outputs, -1, 1)]
        else:
            rows.append(
                part.outputs[0] > 0 if isinstance(part, Sign) else np.argmax(part.outputs, 0)
            )
    return np.array(rows, float)


def busiest(graph: list[Edge], limit: int = MAX_EDGES) -> list[Edge]:
    """Grow a part of the graph from its root, by the most used edge next or else breadth first.

    An edge that never wins is left out.
    """
    used = (edge for edge in graph if edge.share != 0)
    waiting = {team: [*own] for team, own in itertools.groupby(used, lambda edge: edge.team)}
    frontier, chosen = waiting.pop(graph[0].team, []), list[Edge]()
    while frontier and len(chosen) < limit:
        chosen.append(best := max(frontier, key=lambda edge: edge.share or 0))
        frontier.remove(best)
        frontier += waiting.pop(best.pointer, [])
    return sorted(chosen, key=lambda edge: (-edge.team, edge.place))
