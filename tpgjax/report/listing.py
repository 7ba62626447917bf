"""A policy as text: its head, its teams, and each learner's programs as formulas."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np

from envs_jax import Box
from tpgjax.features.notation import notation
from tpgjax.features.policy import FeaturePolicy
from tpgjax.graphs.graph import ATOMIC
from tpgjax.graphs.layout import FEATURE_LIMIT
from tpgjax.heads import actions
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.network import Linear, NetworkHead
from tpgjax.heads.policy import Policy, check_policy
from tpgjax.programs.instructions import Instruction
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Tape
from tpgjax.report.formulas import Formulas, formulas, sum_text, unpacked
from tpgjax.report.text import count


class Seat(NamedTuple):
    """A learner in one team, in words."""

    pointer: int
    edge: str  # where it leads
    lines: list[str]  # its programs


@jax.jit
def _bid_tape(policy: Policy) -> Tape:
    return policy.actor().graph.tape


def _programs(policy: Policy, tape: Tape) -> list[Formulas]:
    programs = unpacked(tape, int(policy.graph.learner_count))
    return [formulas(policy.machine, policy.env.input_names, *each) for each in programs]


def _feature_names(policy: Policy, head: NetworkHead) -> list[str]:
    if head.layout is None:
        return [
            f"m[{i}, {j}]"
            for i, j in np.ndindex(len(policy.machine.memory), policy.machine.registers)
        ]
    return [
        f"bid{i}"
        for i in range(policy.graph.teams.size[np.flatnonzero(head.layout.offsets >= 0)].sum())
    ]


def _output_names(policy: Policy) -> list[str]:
    head, space = policy.head, policy.env.action_space
    width = (
        len(head.outputs(space)) if isinstance(head, ActionProgramHead) else actions.width(space)
    )
    return [f"y{i}" for i in range(width)]


def _explain(policy: Policy) -> list[str]:
    """Say how the outputs y0, y1... come about, and how they make the action."""
    head, space = policy.head, policy.env.action_space
    if isinstance(head, AtomicHead):
        return []
    names, lines = _output_names(policy), []
    if isinstance(head, NetworkHead):
        source = "memory" if head.layout is None else "numbered bids (0 if not visited)"
        module = type(head.module).__name__
        lines.append(f"A {module} network reads the {source}, clipped to ±{FEATURE_LIMIT:g}.")
        if isinstance(head.module, Linear):
            params = head.params["params"]
            for name, weights, bias in zip(names, params["kernel"].T, params["bias"], strict=True):
                terms = dict(zip(_feature_names(policy, head), weights.tolist(), strict=False))
                lines.append(f"  {name} = {sum_text(terms | {'': float(bias)})}")
    for part, outputs in actions.split(space, names):
        if isinstance(part, Box):
            for name, low, high in zip(outputs, part.low, part.high, strict=True):
                if isinstance(head, NetworkHead):
                    name = f"tanh({name}) plus noise of {head.noise:.4g}"
                lines.append(
                    f"Real action: {name}, clipped to ±1 and scaled to [{low:g}, {high:g}]."
                )
        elif len(outputs) < part.n:
            lines.append(f"Action: 1 if {outputs[0]} > 0, and otherwise 0.")
        else:
            lines.append(f"Action: the place of the largest of {', '.join(outputs)}.")
    if (labels := policy.env.labels) and labels != tuple(range(len(labels))):
        lines.append(f"The actions 0, 1... stand for {', '.join(map(str, labels))}.")
    return lines


def listing(policy: Policy | FeaturePolicy) -> str:
    """Return a graph's teams with their programs as formulas, or a feature agent's groups."""
    check_policy(policy)
    return _graph(policy) if isinstance(policy, Policy) else _features(policy)


def _features(policy: FeaturePolicy) -> str:
    sizes, actions = policy.features.group_sizes(), policy.weights.shape[1]
    groups = count(len(sizes), "feature group")
    lines = [f"{policy.env.name}: {groups}, {sum(sizes) * actions} weights"]
    lines += ["The action whose active tiles weigh the most is taken.", "", "  tiles  group"]
    texts = notation(policy.features)
    lines += [f"{size:>7}  {text}" for size, text in zip(sizes, texts, strict=True)]
    programs = program_lines(policy)
    return "\n".join(lines + [""] * bool(programs) + programs)


def program_lines(policy: FeaturePolicy) -> list[str]:
    """Return the formulas of the programs that a feature agent measures."""
    if policy.programs is None or (pool := (policy := policy.trimmed()).programs) is None:
        return []
    lines, programs = [], unpacked(pool.lowered().tape, len(pool.scaling))
    for name, (gain, bias), each in zip(
        policy.program_names, pool.scaling.tolist(), programs, strict=True
    ):
        (bid,), statements = formulas(pool.machine, policy.env.input_names, *each)
        lines += _block([name], Formulas([sum_text({f"({bid})": gain, "": bias})], statements))
    return _legends(pool.machine, lines) + lines


def _legends(machine: Machine, lines: Sequence[str]) -> list[str]:
    explained = (each for each in machine.instructions if each.legend)
    return [f"{each.legend}." for each in explained if any(_sign(each) in line for line in lines)]


def _graph(policy: Policy) -> str:
    graph, teams = policy.graph, seats(policy)
    lines = [
        f"{policy.env.name}: {count(len(teams), 'team')}, {count(graph.learner_count, 'learner')}"
    ]
    lines += legend(policy, [seat for team in teams.values() for seat in team])
    for team, members in teams.items():
        lines += ["", f"team {team}" + " (root)" * (team == len(teams) - 1)]
        for seat in members:
            lines += [f"  {'' if i else seat.edge:<9} {row}" for i, row in enumerate(seat.lines)]
    return "\n".join(lines)


def legend(policy: Policy, shown: Sequence[Seat]) -> list[str]:
    """Return what a reader of these seats' formulas needs to know."""
    lines = ["The highest bid in a team wins, and the first of equal ones."]
    lines += _legends(policy.machine, [line for seat in shown for line in seat.lines])
    if policy.machine.lasting_registers:
        lines.append("Each learner of each team keeps its registers r0, r1... for the episode.")
    return lines + _explain(jax.device_get(policy))


def seats(policy: Policy) -> dict[int, list[Seat]]:
    """Return the seats of each team, from the root down."""
    env, machine, graph, head = policy = jax.device_get(policy.trimmed())
    bids, acts = _programs(policy, _bid_tape(policy)), None
    if isinstance(head, ActionProgramHead):
        acts = _programs(policy, head.lower(machine, graph, env.action_space))
    layout = head.layout if isinstance(head, NetworkHead) else None

    def seat(team: int, place: int) -> Seat:
        learner = graph.teams.members[team, place]
        action, pointer = graph.learners.action[learner], int(graph.learners.pointer[learner])
        label = env.labels[action] if env.labels else action
        leaf = f"action {label}" if isinstance(head, AtomicHead) else "act"
        number = layout.offsets[team] + place if layout and layout.offsets[team] >= 0 else ""
        lines = _block([f"bid{number}"], bids[learner])
        if acts and pointer == ATOMIC:
            lines += _block(_output_names(policy), acts[learner])
        return Seat(pointer, leaf if pointer == ATOMIC else f"team {pointer}", lines)

    return {
        team: [seat(team, place) for place in range(graph.teams.size[team])]
        for team in reversed(range(graph.team_count))
    }


def _block(names: list[str], program: Formulas) -> list[str]:
    results = [f"{name} = {text}" for name, text in zip(names, program.outputs, strict=True)]
    return [*results, *(f"  {statement}" for statement in program.statements)]


def _sign(instruction: Instruction) -> str:
    """Return what marks an instruction in a formula, such as `cos(` or `/`."""
    return max(re.split(r"\{\w\}", instruction.formula), key=len)
