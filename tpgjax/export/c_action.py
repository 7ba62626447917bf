"""From a head's outputs to the struct that an exported policy returns."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

import envs_jax
from envs_jax import Box, Discrete, Environment, Space
from envs_jax.spaces import parts_of
from tpgjax.export.c_unit import Unit, braced, indented, linear, number, string
from tpgjax.export.numerals import interval
from tpgjax.heads import actions


class Decision(NamedTuple):
    """The body of a policy's `act`."""

    lines: list[str]
    parts: list[list[str]]  # then, for each part of the action: its choice, or its real numbers


def decoded(space: Space, outputs: Sequence[str]) -> list[list[str]]:
    """`actions.decode`, for outputs that are C expressions."""

    def real(output: str, low: float, high: float) -> str:
        scaled = linear([((high - low) / 2, output)], (low + high) / 2)
        return f"clip({scaled}, {number(low)}, {number(high)})"

    def decode_part(part: Discrete | Box, own: list[str]) -> list[str]:
        if isinstance(part, Box):
            return list(map(real, own, part.low, part.high))
        if len(own) < part.n:
            return [f"({own[0]} > 0)"]
        return [f"largest((const float[]){{{', '.join(own)}}}, {part.n})"]

    return [decode_part(*pair) for pair in actions.split(space, outputs)]


def action_struct(
    unit: Unit, env: Environment, decided: list[list[str]]
) -> tuple[list[str], list[str]]:
    """Return the fields of the struct, and the statements that fill in `action`."""
    space, fields, lines = env.action_space, [], []
    foreign = env.name.partition(":")[0] in envs_jax.LIBRARIES
    for i, (part, values) in enumerate(zip(parts_of(space), decided, strict=True)):
        start = cast(Any, env).spaces.starts[i] if foreign else 0
        suffix = str(i) * (part is not space)
        if isinstance(part, Box):
            ranges = " ".join(map(interval, part.low, part.high))
            if i in env.rounded_actions:
                values, ranges = [f"rintf({value})" for value in values], f"{ranges}, and whole"
            fields.append(f"float real{suffix}[{len(values)}]; // in {ranges}")
            lines += [f"action.real{suffix}[{k}] = {value};" for k, value in enumerate(values)]
        else:
            kind = "int32_t" if abs(start) + part.n < 2**31 else "int64_t"
            fields.append(f"{kind} choice{suffix}; // {start} to {start + part.n - 1}")
            shift = f"({kind}){start} + " * bool(start)
            lines.append(f"action.choice{suffix} = {shift}{values[0]};")
    if env.labels and not foreign:
        kind, labels = _literals(np.array(env.labels).tolist())
        rows = indented(f"{label}," for label in labels)
        unit.define("labels", "\n".join([f"static {kind}const labels[] = {{", *rows, "};"]))
        fields.append(f"{kind}label; // what the choice stands for")
        lines.append("action.label = labels[action.choice];")
    elif env.labels and isinstance(first := env.labels[0], tuple):  # a Box of whole numbers
        rows = indented(f"{braced(map(str, label))}," for label in env.labels)
        head = f"static const int64_t labels[][{len(first)}] = {{"
        unit.define("labels", "\n".join([head, *rows, "};"]))
        fields.append(f"int64_t label[{len(first)}]; // what the choice stands for")
        lines.append("memcpy(action.label, labels[action.choice], sizeof action.label);")
    return fields, lines


def _literals(labels: Sequence[Any]) -> tuple[str, list[str]]:
    if all(isinstance(x, int | float) and x % 1 == 0 and abs(x) < 2**63 for x in labels):
        return "int64_t ", [str(int(label)) for label in labels]
    return "const char *", [string(str(label)) for label in labels]
