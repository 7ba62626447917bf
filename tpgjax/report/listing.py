"""A policy as text: its teams, and each learner's bid as a formula over the named inputs."""

import collections
import operator
import re
from collections.abc import Sequence

import jax
import numpy as np

from tpgjax.graphs.graph import ATOMIC
from tpgjax.heads.policy import Policy
from tpgjax.programs.instructions import Instruction
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Entry, Node, Tape, Value

# A sum of named things with their factors. The constant term is named "".
Sum = dict[str, float]


def _text(total: Sum) -> str:
    parts = []
    for name, factor in sorted(total.items(), key=lambda term: not term[0]):
        size = f"{abs(factor):.4g}"
        if factor:
            term = size if not name else name if abs(factor) == 1 else f"{size}*{name}"
            parts.append(f"{'-' if factor < 0 else '+'} {term}")
    return re.sub(r"^\+ |(?<=^-) ", "", " ".join(parts)) or "0"


def _enclosed(text: str) -> str:
    """Put brackets around text, unless it is a name, a number or a call."""
    outer, found = text, 1
    while found:
        outer, found = re.subn(r"\([^()]*\)", "", outer)
    return text if re.fullmatch(r"[\w.]*", outer) else f"({text})"


def _apply(instruction: Instruction, **arguments: str) -> str:
    def fill(match: re.Match[str]) -> str:
        before, after = match.string[: match.start()], match.string[match.end() :]
        stands_alone = before.endswith(("(", ", ")) and after.startswith((")", ","))
        return arguments[match[1]] if stands_alone else _enclosed(arguments[match[1]])

    return re.sub(r"\{(\w)\}", fill, instruction.formula)


def _terms(value: Value) -> list[tuple[int, float]]:
    return [(int(i), float(s)) for i, s in zip(value.slot, value.scale, strict=True) if s]


def _formula(nodes: list[Node], bid: Value, machine: Machine, inputs: Sequence[str]) -> list[str]:
    """Return the bid, and then the definitions of the parts that it uses more than once."""
    values = [bid, *(value for node in nodes for value in (node.a, node.b))]
    uses = collections.Counter(slot for value in values for slot, _ in _terms(value))
    sums: dict[int, Sum] = {}
    definitions: list[str] = []

    def expand(*weighted: tuple[float, Value]) -> Sum:
        total: Sum = collections.defaultdict(float)
        for weight, value in weighted:
            total[""] += weight * float(value.offset)
            for slot, scale in _terms(value):
                for name, factor in (sums.get(slot) or {_enclosed(inputs[slot]): 1}).items():
                    total[name] += weight * scale * factor
        return total

    for node in nodes:
        instruction = machine.instructions[node.op]
        if form := machine.linear_forms[node.op]:
            a, b, k = form
            total = expand((a, node.a), (b, node.b))
            total[""] += k * float(node.constant)
        else:
            a_text, b_text = _text(expand((1, node.a))), _text(expand((1, node.b)))
            text = _apply(instruction, a=a_text, b=b_text, k=_text({"": float(node.constant)}))
            total = {_enclosed(text): 1}
        if uses[int(node.slot)] > 1 or len(_text(total)) > 60:
            name = f"t{len(definitions) + 1}"
            definitions.append(f"{name} = {_bare(total)}")
            total = {name: 1}
        sums[int(node.slot)] = total
    return [_bare(expand((1, bid))), *definitions]


def _bare(total: Sum) -> str:
    """Return the text of a sum, without brackets around the whole."""
    text = _text(total)
    return text[1:-1] if text in total and text.startswith("(") else text


@jax.jit
def _unpack(tape: Tape) -> tuple[Node, Entry]:
    return tuple(
        jax.vmap(lambda i, t=t: t[i])(np.arange(len(t.words))) for t in (tape.nodes, tape.entries)
    )


def listing(policy: Policy) -> str:
    """Return a policy's teams, root first, with the bids as formulas to four digits."""
    env, machine, graph = jax.device_get(policy)
    nodes, entries = jax.device_get(_unpack(policy.actor().graph.tape))
    lines: list[str] = []
    legends: dict[str, None] = {}
    for team in reversed(range(graph.team_count)):
        lines += ["", f"team {team}" + " (root)" * int(team == graph.team_count - 1)]
        for learner in graph.teams.members[team, : graph.teams.size[team]]:
            entry = jax.tree.map(operator.itemgetter(learner), entries)
            own = [
                jax.tree.map(operator.itemgetter(i), nodes) for i in range(entry.start, entry.stop)
            ]
            legends |= dict.fromkeys(machine.instructions[node.op].legend for node in own)
            bid, *definitions = _formula(own, entry.outputs[0], machine, env.input_names)
            pointer = graph.learners.pointer[learner]
            edge = (
                f"action {graph.learners.action[learner]}"
                if pointer == ATOMIC
                else f"team {pointer}"
            )
            lines.append(f"  {edge:<9} bid = {bid}")
            lines += [f"  {'':<9}   {definition}" for definition in definitions]
    teams = f"{graph.team_count} team{'s' * int(graph.team_count > 1)}"
    head = [
        f"{env.name}: {teams}, {graph.learner_count} learners",
        "The highest bid in a team wins, and the first of equal ones.",
    ]
    return "\n".join([*head, *(f"{legend}." for legend in legends if legend), *lines])
