"""The walk of a graph, and the heads that make an action of it, in C."""

from typing import Any

import jax
import numpy as np

from envs_jax import Box, InputError
from tpgjax.export.c_action import Decision, decoded
from tpgjax.export.c_programs import Programs
from tpgjax.export.c_unit import Unit, linear, number, switch
from tpgjax.export.lowered import lowered, unpacked
from tpgjax.graphs.layout import BidLayout
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads import actions
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.network import Linear, NetworkHead
from tpgjax.policies.policy import Policy

_Outputs = tuple[list[str], list[str]]  # a head's statements, and then its outputs


def graph_decision(unit: Unit, policy: Policy) -> Decision:
    """Write a graph with its head."""
    _refuse_own(head := policy.head)
    actor, programs = lowered(policy), Programs(unit, policy.machine)
    layout = jax.device_get(head.layout) if isinstance(head, NetworkHead) else None
    walk = _walk(programs, actor.graph, int(policy.root), layout)
    if isinstance(head, NetworkHead):
        lines, outputs = _network(unit, policy, head, walk)
    elif isinstance(head, ActionProgramHead):
        lines, outputs = _action_programs(programs, policy, actor, walk)
    else:
        return Decision(programs.prologue, [[walk]])
    return Decision(programs.prologue + lines, decoded(policy.env.action_space, outputs))


def _walk(programs: Programs, graph: LoweredGraph, root: int, layout: BidLayout | None) -> str:
    """Define a function for each team, which returns the leaf at which the walk ends.

    Returns the root's call. With a `layout`, each also takes the `features` in which it notes bids.
    """
    unit, machine = programs.unit, programs.machine
    members, sizes, edges = (each[: root + 1].tolist() for each in graph[1:])
    for i, program in enumerate(unpacked(graph.tape, np.max(members) + 1)):
        programs.define(f"bid_{i}", *program)
    parameters = [*programs.parameters.values(), *["float *features"] * bool(layout)]
    more, seats = ["features"] * bool(layout), 0
    for team, size in enumerate(sizes):
        bids = f"*bids = features + {layout.offsets[team]}" if layout else f"bids[{size}]"
        body, outcomes = [f"float {bids};"], {}
        for seat, edge in enumerate(edges[team][:size]):
            own = [f"state->registers[{seats + seat}]"] * machine.lasting_registers
            body.append(f"bids[{seat}] = {programs.call(f'bid_{members[team][seat]}', *own)};")
            outcome = ~edge if edge < 0 else programs.call(f"team_{edge}", *more)
            outcomes[seat] = f"return {outcome};"
        body += switch(f"largest(bids, {size})", outcomes)
        unit.function("int", f"team_{team}", parameters, body)
        seats += size
    if machine.lasting_registers:
        shape = f"[{seats}][{machine.registers}]"
        unit.fields.append(f"float registers{shape}; // of each learner of each team")
    return programs.call(f"team_{root}", *more)


def _refuse_own(head: Any) -> None:
    if type(head) not in (AtomicHead, ActionProgramHead, NetworkHead):
        raise InputError(f"the head {type(head).__name__} has no C form; only built-in ones have")
    if isinstance(head, NetworkHead) and type(head.module) is not Linear:
        raise InputError(
            f"the network {type(head.module).__name__} has no C form; only tpgjax.Linear has"
        )


def _action_programs(programs: Programs, policy: Policy, actor: Any, walk: str) -> _Outputs:
    acts = unpacked(actor.tape, policy.graph.learner_count)
    edges, cases = actor.graph.edges[: int(policy.graph.team_count)], {}
    for leaf in np.unique(~edges[edges < 0]):
        name = programs.define(f"action_{leaf}", *acts[leaf], returns=False)
        cases[leaf] = f"{programs.call(name, 'y')}; break;"
    width = len(acts[0][1].outputs)
    return [f"float y[{width}];", *switch(walk, cases)], [f"y[{i}]" for i in range(width)]


def _network(unit: Unit, policy: Policy, head: NetworkHead, walk: str) -> _Outputs:
    params, count = jax.device_get(head.params["params"]), head.features(policy.machine)
    weights = unit.table("weights", params["kernel"].T)
    features = "features" if head.layout else "state->memory"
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
