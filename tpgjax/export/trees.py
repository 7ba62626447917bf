"""A policy as expression trees and plain lists. Every export is printed from these."""

from typing import Any, NamedTuple

import jax

from tpgjax.graphs.layout import BidLayout
from tpgjax.heads.head import Readout
from tpgjax.policies.agent import lower_policy
from tpgjax.policies.policy import AnyPolicy, Policy
from tpgjax.programs.expressions import Formulas, from_tape
from tpgjax.programs.program import Machine


def lowered(policy: AnyPolicy) -> Any:
    """Return the policy's actor in NumPy. It is compiled as in play, for the same rounding."""
    return jax.device_get(lower_policy(policy.trimmed()))


class GraphTrees(NamedTuple):
    """A graph with its head. The last team is the root."""

    machine: Machine
    bids: list[Formulas]  # for each learner
    teams: list[list[int]]  # their learners
    edges: list[list[int]]  # for each member of each team: a team, or ~leaf
    layout: BidLayout | None  # if the head reads the bids
    readout: Readout | None  # None if a leaf is the action

    @staticmethod
    def of(policy: Policy) -> "GraphTrees":
        actor, (_, machine, graph, head) = lowered(policy), jax.device_get(policy)
        sizes = [*enumerate(graph.teams.size[: graph.team_count])]
        return GraphTrees(
            machine,
            from_tape(actor.graph.tape, int(graph.learner_count)),
            [actor.graph.members[team, :size].tolist() for team, size in sizes],
            [actor.graph.edges[team, :size].tolist() for team, size in sizes],
            actor.layout,
            head.readout(graph, actor),
        )
