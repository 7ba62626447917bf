"""A policy as text: its head, its teams, and each learner's programs as formulas."""

import re
from collections.abc import Sequence

import jax
import numpy as np

from envs_jax import Box
from tpgjax.export.edges import Edge, edges
from tpgjax.export.expressions import Sum, Variable
from tpgjax.export.formulas import cell, formulas
from tpgjax.export.lowered import lowered, unpacked
from tpgjax.export.numerals import interval, numeral
from tpgjax.export.text import count, printable
from tpgjax.features.notation import notation
from tpgjax.graphs.layout import FEATURE_LIMIT
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.actions import split, width
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.network import Linear, NetworkHead
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.policies.policy import Policy, check_policy
from tpgjax.programs.instructions import Instruction
from tpgjax.programs.program import Machine

_LIMITS = "Each result is clipped to ±3.403e+38, and is 0 if it is NaN or within ±1.175e-38."


def listing(policy: Policy | FeaturePolicy) -> str:
    """Return a graph's teams with their programs as formulas, or a feature agent's groups."""
    check_policy(policy)
    lines = _graph(policy) if isinstance(policy, Policy) else _features(policy)
    return "\n".join(map(printable, lines))


def _graph(policy: Policy) -> list[str]:
    teams, learners, graph = policy.graph.team_count, policy.graph.learner_count, edges(policy)
    lines = [f"{policy.env.name}: {count(teams, 'team')}, {count(learners, 'learner')}"]
    lines += legend(policy, graph)
    for edge in graph:
        if edge.place == 0:
            lines += ["", f"team {edge.team}" + " (root)" * (edge is graph[0])]
        lines += [f"  {'' if i else edge.label:<9} {row}" for i, row in enumerate(edge.lines)]
    return lines


def _features(policy: FeaturePolicy) -> list[str]:
    sizes, texts = policy.features.group_sizes(), notation(policy.features, exact=True)
    weights, programs = sum(sizes) * policy.weights.shape[1], program_lines(policy)
    lines = [f"{policy.env.name}: {count(len(sizes), 'feature group')}, {weights} weights"]
    lines += ["The action whose active tiles weigh the most is taken.", "", "  tiles  group"]
    lines += [f"{size:>7}  {text}" for size, text in zip(sizes, texts, strict=True)]
    return lines + [""] * bool(programs) + programs


def program_lines(policy: FeaturePolicy) -> list[str]:
    """Return the formulas of the programs that a feature agent measures."""
    if policy.programs is None or not (names := policy.trimmed().program_names):
        return []
    (tape, scaling), lines = lowered(policy).gauges, []
    programs = unpacked(tape, len(names))
    for name, (gain, bias), (nodes, entry) in zip(names, scaling, programs, strict=True):
        program = formulas(tape.machine, policy.env.input_names, nodes, entry)
        scaled = Sum.weighted([(float(gain), program.outputs[0])], float(bias))
        lines += program._replace(outputs=[scaled]).lines([name])
    return _legends(tape.machine, lines) + lines


def legend(policy: Policy, shown: Sequence[Edge]) -> list[str]:
    """Return what a reader of these edges' formulas needs to know."""
    lines = ["The highest bid in a team wins, and the first of equal ones."]
    lines += _legends(policy.machine, [line for edge in shown for line in edge.lines])
    if any(each.volatile for each in policy.machine.instructions):
        lines.append(_LIMITS)
    if policy.machine.lasting_registers:
        lines.append("Each learner of each team keeps its registers r0, r1... for the episode.")
    return lines if isinstance(policy.head, AtomicHead) else lines + _head(jax.device_get(policy))


def _legends(machine: Machine, lines: Sequence[str]) -> list[str]:
    explained, text = (each for each in machine.instructions if each.legend), "\n".join(lines)
    return [f"{each.legend}." for each in explained if _sign(each) in text]


def _sign(instruction: Instruction) -> str:
    """Return what marks an instruction in a formula, such as `cos(` or `/`."""
    return max(re.split(r"\{\w\}", instruction.formula), key=len)


def _head(policy: Policy) -> list[str]:
    """Say how the outputs y0, y1... come about, and how they make the action."""
    head, space = policy.head, policy.env.action_space
    lines = _network(policy, head) if isinstance(head, NetworkHead) else []
    places = head.outputs(space) if isinstance(head, ActionProgramHead) else range(width(space))
    for place, (part, names) in enumerate(split(space, [f"y{i}" for i in places])):
        if isinstance(part, Box):
            if isinstance(head, NetworkHead):
                names = [f"tanh({name}) plus noise of {numeral(head.noise)}" for name in names]
            rounding = ", then rounded" * (place in policy.env.rounded_actions)
            lines += [
                f"Real action: {name}, clipped to ±1 and scaled to {interval(low, high)}{rounding}."
                for name, low, high in zip(names, part.low, part.high, strict=True)
            ]
        elif len(names) < part.n:
            lines.append(f"Action: 1 if {names[0]} > 0, and otherwise 0.")
        else:
            lines.append(f"Action: the place of the largest of {', '.join(names)}.")
    if (labels := policy.env.labels) and labels != tuple(range(len(labels))):
        lines.append(f"The actions 0, 1... stand for {', '.join(map(str, labels))}.")
    return lines


def _network(policy: Policy, head: NetworkHead) -> list[str]:
    if head.layout is None:
        cells = np.ndindex(len(policy.machine.memory), policy.machine.registers)
        source, features = "memory", [cell(i, j) for i, j in cells]
    else:
        seats = policy.graph.teams.size[np.flatnonzero(head.layout.offsets >= 0)].sum()
        source = "numbered bids (0 if not visited)"
        features = [Variable(f"bid{i}") for i in range(seats)]
    module = type(head.module).__name__
    lines = [f"A {module} network reads the {source}, clipped to ±{FEATURE_LIMIT:g}."]
    if isinstance(head.module, Linear):
        params = head.params["params"]
        for i, bias in enumerate(params["bias"].tolist()):
            terms = tuple(zip(params["kernel"][:, i].tolist(), features, strict=False))
            lines.append(f"  y{i} = {Sum(terms, bias).text()}")
    return lines
