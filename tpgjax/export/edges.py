"""A graph as the edges that a listing or a drawing shows, each with how much it is used."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from envs_jax import Box, InputError, Space
from tpgjax.export.digits import fewest_digits
from tpgjax.export.formulas import Formulas, formulas
from tpgjax.export.lowered import lowered, unpacked
from tpgjax.export.numerals import FLOAT32, SHORT
from tpgjax.export.probes import Probes
from tpgjax.graphs.graph import ATOMIC
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.actions import split
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.network import NetworkHead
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
    probes = Probes(machine, policy.env)
    # An error may grow from step to step, or in a network, where no probe would show it.
    is_plain = isinstance(head, AtomicHead | ActionProgramHead) and not (
        machine.memory or machine.lasting_registers
    )

    def digits_of(programs: list[Formulas], decide: Callable[[np.ndarray], np.ndarray]) -> int:
        return fewest_digits(programs, decide, probes, SHORT if is_plain else FLOAT32)

    @functools.cache
    def action_lines(learner: int) -> list[str]:
        if acts is None or learners.pointer[learner] != ATOMIC:
            return []
        program = formulas(machine, env.input_names, *acts[learner])
        return program.lines(
            digits=digits_of([program], functools.partial(_action, env.action_space))
        )

    def label(learner: int) -> str:
        action, pointer = learners.action[learner], int(learners.pointer[learner])
        if pointer == ATOMIC and isinstance(head, AtomicHead):
            return f"action {env.labels[action] if env.labels else action}"
        return "act" if pointer == ATOMIC else f"team {pointer}"

    def edges_of(team: int) -> Iterator[Edge]:
        members, targets = teams.members[team, : teams.size[team]].tolist(), actor.graph.edges[team]
        programs = [formulas(machine, env.input_names, *bids[learner]) for learner in members]
        digits = digits_of(programs, lambda bids: targets[bids.argmax(0)])
        for place, (learner, program) in enumerate(zip(members, programs, strict=True)):
            number = layout.offsets[team] + place if layout and layout.offsets[team] >= 0 else ""
            lines = program.lines([f"bid{number}"], digits) + action_lines(learner)
            share = shares[team][place] if shares else None
            yield Edge(team, place, int(learners.pointer[learner]), label(learner), lines, share)

    return [edge for team in reversed(range(team_count)) for edge in edges_of(team)]


def _action(space: Space, outputs: np.ndarray) -> np.ndarray:
    """`actions.decode` in float64, with real actions left on the scale of ±1."""
    rows = []
    for part, own in split(space, [*outputs]):
        if isinstance(part, Box):
            rows += [*np.clip(own, -1, 1)]
        else:
            rows.append(own[0] > 0 if len(own) < part.n else np.argmax(own, 0))
    return np.array(rows, float)


def busiest(graph: list[Edge], most: int = MAX_EDGES) -> list[Edge]:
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
