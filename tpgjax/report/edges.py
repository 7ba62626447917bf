"""A graph as the edges that a listing or a drawing shows, each with how much it is used."""

import itertools
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from envs_jax import InputError
from tpgjax.graphs.graph import ATOMIC
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.network import NetworkHead
from tpgjax.heads.policy import Policy, check_graph
from tpgjax.report.formulas import formulas
from tpgjax.report.lowered import lowered, unpacked

MOST_EDGES = 24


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
    """Return every seat of every team, from the root down."""
    check_graph(policy, "draw")
    env, machine, (learners, teams, count, team_count), head = jax.device_get(policy)
    shares, shape = None, (int(team_count), teams.members.shape[1])
    if wins is not None:
        if (counts := np.asarray(wins)).shape != shape:
            raise InputError(f"this policy's wins have the shape {shape}, not {counts.shape}")
        shares = (counts / max(counts[-1].sum(), 1)).tolist()
    actor, layout = lowered(policy), head.layout if isinstance(head, NetworkHead) else None
    bids = unpacked(actor.graph.tape, count)
    acts = unpacked(actor.tape, count) if isinstance(head, ActionProgramHead) else None

    def edge(team: int, place: int) -> Edge:
        learner = int(teams.members[team, place])
        action, pointer = learners.action[learner], int(learners.pointer[learner])
        number = layout.offsets[team] + place if layout and layout.offsets[team] >= 0 else ""
        lines = formulas(machine, env.input_names, *bids[learner], [f"bid{number}"])
        label = "act" if pointer == ATOMIC else f"team {pointer}"
        if pointer == ATOMIC and isinstance(head, AtomicHead):
            label = f"action {env.labels[action] if env.labels else action}"
        elif pointer == ATOMIC and acts:
            lines += formulas(machine, env.input_names, *acts[learner])
        return Edge(team, place, pointer, label, lines, shares[team][place] if shares else None)

    return [edge(team, i) for team in reversed(range(team_count)) for i in range(teams.size[team])]


def busiest(graph: list[Edge], most: int = MOST_EDGES) -> list[Edge]:
    """Grow a part of the graph from its root, by the most used edge next or else breadth first.

    An edge that never wins is left out.
    """
    used = (edge for edge in graph if edge.share != 0)
    waiting = {team: [*own] for team, own in itertools.groupby(used, lambda edge: edge.team)}
    frontier, chosen = waiting.pop(graph[0].team, []), list[Edge]()
    while frontier and len(chosen) < most:
        chosen.append(best := max(frontier, key=lambda edge: edge.share or 0))
        frontier.remove(best)
        frontier += waiting.pop(best.pointer, [])
    return sorted(chosen, key=lambda edge: (-edge.team, edge.place))
