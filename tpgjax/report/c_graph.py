"""The walk of a graph, and the heads that make an action of it, in C."""

from typing import Any

import jax
import numpy as np

from envs_jax import Box, InputError
from tpgjax.graphs.layout import BidLayout
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads import actions
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.network import Linear, NetworkHead
from tpgjax.heads.policy import Policy
from tpgjax.report.c_action import Decision, decoded
from tpgjax.report.c_programs import Programs
from tpgjax.report.c_unit import Unit, linear, number, switch
from tpgjax.report.formulas import unpacked

_lower = jax.jit(Policy.actor)


def define_walk(
    programs: Programs, graph: LoweredGraph, root: int, layout: BidLayout | None = None
) -> str:
    """Define a function for each team, which returns the leaf at which the walk ends.

    Returns the root's name. With a `layout`, each also takes the `features` in which it notes bids.
    """
    unit, stem, lasting = programs.unit, programs.stem, programs.machine.lasting_registers
    members, sizes, edges = map(np.asarray, graph[1:])
    lowered = unpacked(graph.tape, members[: root + 1].max() + 1)
    bidders = {i: programs.define(f"bid_{i}", *each) for i, each in enumerate(lowered)}
    parameters = programs.parameters + ["float *features"] * bool(layout)
    more, seats = ["features"] * bool(layout), 0
    for team, size in enumerate(sizes[: root + 1]):
        place = layout and int(np.asarray(layout.offsets)[team])
        body = [f"float *bids = features + {place};" if layout else f"float bids[{size}];"]
        outcomes = {}
        for seat in range(size):
            registers, edge = (
                [f"state->{stem}registers[{seats + seat}]"] * lasting,
                edges[team, seat],
            )
            body.append(
                f"bids[{seat}] = {programs.call(bidders[members[team, seat]], *registers)};"
            )
            outcome = ~edge if edge < 0 else programs.call(f"{stem}team_{edge}", *more)
            outcomes[seat] = f"return {outcome};"
        body += switch(f"largest(bids, {size})", outcomes)
        unit.function("int", f"{stem}team_{team}", parameters, body)
        seats += size
    if lasting:
        shape = f"[{seats}][{programs.machine.registers}]"
        unit.fields.append(f"float {stem}registers{shape}; // of each learner of each team")
    return f"{stem}team_{root}"


def graph_decision(unit: Unit, policy: Policy) -> Decision:
    """Write a graph with its head."""
    _refuse_own(head := policy.head)
    actor: Any = _lower(policy.trimmed())
    programs, space = Programs(unit, policy.machine), policy.env.action_space
    layout = head.layout if isinstance(head, NetworkHead) else None
    root = define_walk(programs, actor.graph, int(policy.root), layout)
    walk = programs.call(root, *["features"] * bool(layout), within=False)
    if isinstance(head, NetworkHead):
        lines, outputs = _network(programs, policy, head, walk)
    elif isinstance(head, ActionProgramHead):
        lines, outputs = _action_programs(programs, policy, actor, walk)
    else:
        return Decision(programs.prologue, [[walk]])
    return Decision(programs.prologue + lines, decoded(space, outputs))


def _refuse_own(head: Any) -> None:
    if type(head) not in (AtomicHead, ActionProgramHead, NetworkHead):
        raise InputError(f"the head {type(head).__name__} has no C form; only built-in ones have")
    if isinstance(head, NetworkHead) and type(head.module) is not Linear:
        raise InputError(
            f"the network {type(head.module).__name__} has no C form; only tpgjax.Linear has"
        )


def _action_programs(
    programs: Programs, policy: Policy, actor: Any, walk: str
) -> tuple[list[str], list[str]]:
    lowered = unpacked(actor.tape, int(policy.graph.learner_count))
    edges, cases = np.asarray(actor.graph.edges)[: int(policy.graph.team_count)], {}
    for leaf in np.unique(~edges[edges < 0]):
        name = programs.define(f"action_{leaf}", *lowered[leaf], returns=False)
        cases[leaf] = f"{programs.call(name, 'y', within=False)}; break;"
    width = len(lowered[0][1].outputs)
    return [f"float y[{width}];", *switch(walk, cases)], [f"y[{i}]" for i in range(width)]


def _network(
    programs: Programs, policy: Policy, head: NetworkHead, walk: str
) -> tuple[list[str], list[str]]:
    params, count = jax.device_get(head.params["params"]), head.features(policy.machine)
    weights = programs.unit.table("weights", params["kernel"].T)
    features = "features" if head.layout else programs.memory
    lines = [f"float features[{count}] = {{0}}; // the bids of the teams that are visited"]
    lines = [*lines * bool(head.layout), f"{walk};"]
    for i, bias in enumerate(params["bias"]):
        total = linear([(1, f"weigh({features}, {weights}[{i}], {count})")], bias)
        lines.append(f"const float y{i} = {total};")
    outputs = []
    for part, places in actions.split(policy.env.action_space, range(len(params["bias"]))):
        for i in places:
            noise = f" + {number(head.noise)} * normal(word, {i})" * bool(head.noise)
            outputs.append(f"(tanhf(y{i}){noise})" if isinstance(part, Box) else f"y{i}")
    return lines, outputs
