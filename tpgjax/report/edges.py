"""A graph as the edges that a drawing shows, each with how much it is used."""

import heapq
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from envs_jax import InputError
from tpgjax.heads.policy import Policy
from tpgjax.report.listing import Seat, seats
from tpgjax.runs.usage import check_graph

MOST_EDGES = 24


class Edge(NamedTuple):
    team: int
    place: int
    seat: Seat
    share: float | None  # of all decisions, if they were counted

    @property
    def width(self) -> float:
        """In points."""
        return 1.2 if self.share is None else 0.6 + 9.4 * self.share


def edges(policy: Policy, wins: ArrayLike | None) -> list[Edge]:
    """Return every seat of every team, from the root down."""
    check_graph(policy, "draw")
    teams, shares = seats(policy), None
    if wins is not None:
        counts, shape = np.asarray(wins), (len(teams), policy.graph.teams.members.shape[1])
        if counts.shape != shape:
            raise InputError(f"this policy's wins have the shape {shape}, not {counts.shape}")
        shares = counts / max(counts[-1].sum(), 1)
    return [
        Edge(team, place, seat, None if shares is None else float(shares[team, place]))
        for team, members in teams.items()
        for place, seat in enumerate(members)
    ]


def busiest(graph: list[Edge], most: int = MOST_EDGES) -> list[Edge]:
    """Grow a part of the graph from its root, by the most used edge next or else breadth first.

    An edge that never wins is left out.
    """
    waiting: dict[int, list[int]] = {}
    for i, edge in enumerate(graph):
        waiting.setdefault(edge.team, []).extend([i] * (edge.share != 0))
    frontier: list[tuple[float, int]] = []
    chosen: list[int] = []
    team = graph[0].team
    while len(chosen) < most:
        for i in waiting.pop(team, []):
            share = graph[i].share
            heapq.heappush(frontier, (len(chosen) if share is None else -share, i))
        if not frontier:
            break
        chosen.append(heapq.heappop(frontier)[1])
        team = graph[chosen[-1]].seat.pointer
    return [graph[i] for i in sorted(chosen)]
