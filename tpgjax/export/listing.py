"""A policy as text: its head, its teams, and each learner's programs as formulas."""

import re
from collections.abc import Sequence

from tpgjax.export.edges import Edge, edges
from tpgjax.export.formulas import merged, simplified, written
from tpgjax.export.numerals import interval, numeral
from tpgjax.export.text import count, printable
from tpgjax.export.trees import GraphTrees, lowered
from tpgjax.features.notation import notation
from tpgjax.heads.actions import Largest, Real, Sign, split
from tpgjax.heads.head import Readout
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.policies.policy import AnyPolicy, Policy, check_policy
from tpgjax.programs.expressions import from_tape
from tpgjax.programs.instructions import Instruction
from tpgjax.programs.program import Machine

_LIMITS = "Each result is clipped to ±3.403e+38, and is 0 if it is NaN or within ±1.175e-38."


def listing(policy: AnyPolicy) -> str:
    """Return a graph's teams with their programs as formulas, or a feature agent's groups.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=1).policy
    >>> tpgjax.listing(policy).splitlines()[1]
    'The highest bid in a team wins, and the first of equal ones.'
    """
    check_policy(policy)
    lines = _graph(policy) if isinstance(policy, Policy) else _features(policy)
    return "\n".join(map(printable, lines))


def _graph(policy: Policy) -> list[str]:
    teams, learners, graph = policy.graph.team_count, policy.graph.learner_count, edges(policy)
    lines = [f"{policy.env.name}: {count(teams, 'team')}, {count(learners, 'learner')}"]
    lines += legend(policy, graph)
    width = max(9, *(len(edge.label) for edge in graph)) if policy.env.action_names else 9
    for edge in graph:
        if edge.place == 0:
            lines += ["", f"team {edge.team}" + " (root)" * (edge is graph[0])]
        lines += [f"  {'' if i else edge.label:<{width}} {row}" for i, row in enumerate(edge.lines)]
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
    (tape, scaling), lines = lowered(policy).programs, []
    for name, (gain, bias), tree in zip(names, scaling, from_tape(tape, len(names)), strict=True):
        program = simplified(tree, tape.machine, policy.env.input_names)
        scaled = merged([(float(gain), program.outputs[0])], float(bias))
        lines += written(program._replace(outputs=[scaled]), [name])
    return _legends(tape.machine, lines) + lines


def legend(policy: Policy, shown: Sequence[Edge]) -> list[str]:
    """Return what a reader of these edges' formulas needs to know."""
    lines = ["The highest bid in a team wins, and the first of equal ones."]
    lines += _legends(policy.machine, [line for edge in shown for line in edge.lines])
    if any(each.volatile for each in policy.machine.instructions):
        lines.append(_LIMITS)
    if policy.machine.lasting_registers:
        lines.append("Each learner of each team keeps its registers r0, r1... for the episode.")
    readout = GraphTrees.of(policy).readout
    return lines + _head(policy, readout) if readout else lines


def _legends(machine: Machine, lines: Sequence[str]) -> list[str]:
    explained, text = (each for each in machine.instructions if each.legend), "\n".join(lines)
    return [f"{each.legend}." for each in explained if _sign(each) in text]


def _sign(instruction: Instruction) -> str:
    """Return what marks an instruction in a formula, such as `cos(` or `/`."""
    return max(re.split(r"\{\w\}", instruction.formula), key=len)


def _head(policy: Policy, readout: Readout) -> list[str]:
    """Say how the outputs y0, y1... come about, and how they make the action."""
    env, lines = policy.env, [readout.note] if readout.note else []
    if readout.shared:
        program = simplified(readout.shared, policy.machine, env.input_names)
        lines += [f"  {line}" for line in written(program)]
    named = iter(env.action_names)
    outputs = [f"y{i}" for i in range(policy.head.width(env.action_space))]
    for place, part in enumerate(split(env.action_space, outputs)):
        match part:
            case Real(names, lows, highs):
                if readout.noise is not None:
                    names = [f"tanh({y}) plus noise of {numeral(readout.noise)}" for y in names]
                rounding = ", then rounded" * (place in env.rounded_actions)
                for y, bounds in zip(names, map(interval, lows, highs), strict=True):
                    title = next(named, "Real action")
                    lines.append(f"{title}: {y}, clipped to ±1 and scaled to {bounds}{rounding}.")
            case Sign([y]):
                no, yes = next(named, 0), next(named, 1)
                lines.append(f"Action: {yes} if {y} > 0, and otherwise {no}.")
            case Largest(names):
                names = [f"{y} ({next(named)})" for y in names] if env.action_names else names
                lines.append(f"Action: the place of the largest of {', '.join(names)}.")
    if env.labels and env.labels != tuple(range(len(env.labels))):
        lines.append(f"The actions 0, 1... stand for {', '.join(map(str, env.labels))}.")
    return lines
