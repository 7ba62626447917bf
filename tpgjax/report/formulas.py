"""A lowered program as formulas over named inputs, to four digits."""

import collections
import re
from collections.abc import Sequence

import numpy as np

from tpgjax.programs.instructions import Instruction
from tpgjax.programs.program import Machine
from tpgjax.programs.tape import Entry, Node, Value
from tpgjax.report.lowered import terms

# Named things with their factors. The constant term is named "".
Sum = dict[str, float]
_LONGEST_INLINE = 60
_FETCHED = -1  # stands for the slot of an input that has none


def sum_text(total: Sum) -> str:
    """Write out a sum, with its constant last."""
    parts = []
    for name, factor in sorted(total.items(), key=lambda term: not term[0]):
        size = f"{abs(factor):.4g}"
        if factor:
            term = size if not name else name if abs(factor) == 1 else f"{size}*{name}"
            parts.append(f"{'-' if factor < 0 else '+'} {term}")
    return re.sub(r"^\+ |(?<=^-) ", "", " ".join(parts)) or "0"


def _bare(total: Sum) -> str:
    """Write out a sum, without brackets around the whole."""
    text = sum_text(total)
    return text[1:-1] if text in total and text.startswith("(") else text


def _enclosed(text: str) -> str:
    """Put brackets around text, unless it is a name, a number or a call."""
    outer, found = text, 1
    while found:
        outer, found = re.subn(r"\([^()]*\)", "", outer)
    return text if re.fullmatch(r"\$?[\w.]*", outer) else f"({text})"


def _input(name: str) -> Sum:
    """Return an input. One that could pass for a number, a part or a register gets a `$`."""
    return {_enclosed("$" + name if re.fullmatch(r"[\d.]*|[rt]\d+", name) else name): 1}


def _apply(instruction: Instruction, **arguments: str) -> str:
    def fill(match: re.Match[str]) -> str:
        before, after = match.string[: match.start()], match.string[match.end() :]
        stands_alone = before.endswith(("(", ", ")) and after.startswith((")", ","))
        return arguments[match[1]] if stands_alone else _enclosed(arguments[match[1]])

    return re.sub(r"\{(\w)\}", fill, instruction.formula)


def formulas(
    machine: Machine,
    inputs: Sequence[str],
    nodes: Sequence[Node],
    entry: Entry,
    outputs: Sequence[str] = (),
) -> list[str]:
    """Write out one program: its outputs, by default y0, y1..., and below them its statements.

    Those are parts that are long or used twice, reads, writes, and the registers' next values.
    """
    arguments = [value for node in nodes for value in (node.a, node.b, *node.registers)]
    uses = collections.Counter(
        slot for value in [*arguments, *entry.outputs, *entry.carried] for slot, _ in terms(value)
    )
    sums: dict[int, Sum] = {machine.loaded + r: {f"r{r}": 1} for r in range(machine.registers)}
    statements: list[str] = []
    names = (f"t{i}" for i in range(1, len(nodes) + 1))

    def expand(*weighted: tuple[float, Value]) -> Sum:
        total: Sum = collections.defaultdict(float)
        for weight, value in weighted:
            total[""] += weight * float(value.offset)
            for slot, scale in terms(value):
                for name, factor in (sums.get(slot) or _input(inputs[slot])).items():
                    total[name] += weight * scale * factor
        return total

    def text(value: Value) -> str:
        return _bare(expand((1, value)))

    for node in nodes:
        instruction = machine.instructions[node.op]
        if node.fetched is not None and (node.fetched.scale[0] or node.fetched.offset):
            sums[_FETCHED] = _input(inputs[int(node.fetched.slot[0])])
            node = node._replace(b=node.fetched._replace(slot=np.array([_FETCHED])))  # type: ignore[arg-type]
        if instruction.writes_memory:
            statements.append(_apply(instruction, a=", ".join(map(text, node.registers))))
            continue
        if reads_memory := "m" in instruction.reads:
            total = {"m[{}, {}]".format(*divmod(node.cell, machine.registers)): 1.0}
        elif form := machine.linear_form(instruction):
            total = expand((form[0], node.a), (form[1] + form[3] * float(node.constant), node.b))
            total[""] += form[2] * float(node.constant)
        else:
            constant = sum_text({"": float(node.constant)})
            total = {_enclosed(_apply(instruction, a=text(node.a), b=text(node.b), k=constant)): 1}
        # A read must stay in its place among the writes.
        if reads_memory or uses[int(node.slot)] > 1 or len(sum_text(total)) > _LONGEST_INLINE:
            name = next(names)
            statements.append(f"{name} = {_bare(total)}")
            total = {name: 1}
        sums[int(node.slot)] = total
    read = [r for r in range(len(entry.carried)) if uses[machine.loaded + r]]
    statements += [f"next r{r} = {text(entry.carried[r])}" for r in read]
    outputs = outputs or [f"y{i}" for i in range(len(entry.outputs))]
    results = [f"{y} = {text(value)}" for y, value in zip(outputs, entry.outputs, strict=True)]
    return results + [f"  {statement}" for statement in statements]
