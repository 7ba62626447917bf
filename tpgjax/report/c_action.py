"""From a head's outputs to the struct that an exported policy returns."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

import envs_jax
from envs_jax import Box, Discrete, Environment, Mixed, Space
from tpgjax.heads import actions
from tpgjax.report.c_unit import Unit, indented, linear, number, string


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
    parts = space.parts if isinstance(space, Mixed) else (space,)
    for i, (part, values, start) in enumerate(
        zip(parts, decided, _starts(env, parts), strict=True)
    ):
        suffix = str(i) * (part is not space)
        if isinstance(part, Box):
            ranges = " ".join(f"[{a:g}, {b:g}]" for a, b in zip(part.low, part.high, strict=True))
            fields.append(f"float real{suffix}[{len(values)}]; // in {ranges}")
            lines += [f"action.real{suffix}[{k}] = {value};" for k, value in enumerate(values)]
        else:
            kind = "int32_t" if abs(start) + part.n < 2**31 else "int64_t"
            fields.append(f"{kind} choice{suffix}; // {start} to {start + part.n - 1}")
            shift = f"({kind}){start} + " * bool(start)
            lines.append(f"action.choice{suffix} = {shift}{values[0]};")
    if env.labels and not _is_foreign(env):
        kind, labels = _literals(np.array(env.labels).tolist())
        rows = indented(f"{label}," for label in labels)
        unit.define("labels", "\n".join([f"static {kind}const labels[] = {{", *rows, "};"]))
        fields.append(f"{kind}label; // what the choice stands for")
        lines.append("action.label = labels[action.choice];")
    return fields, lines


def _literals(labels: Sequence[Any]) -> tuple[str, list[str]]:
    if all(isinstance(x, int | float) and x % 1 == 0 and abs(x) < 2**63 for x in labels):
        return "int64_t ", [str(int(label)) for label in labels]
    return "const char *", [string(str(label)) for label in labels]


def _is_foreign(env: Environment) -> bool:
    return env.name.partition(":")[0] in envs_jax.LIBRARIES


def _starts(env: Environment, parts: Sequence[Discrete | Box]) -> list[int]:
    """Return the number of each part's first option, which in Gymnasium need not be 0."""
    if not _is_foreign(env):
        return [0] * len(parts)

    def flat(action: Any) -> Iterator[Any]:
        if not isinstance(action, dict | tuple):
            yield from np.ravel(action)
            return
        for each in action.values() if isinstance(action, dict) else action:
            yield from flat(each)

    firsts = tuple(np.array(part.low) if isinstance(part, Box) else 0 for part in parts)
    outer = list(flat(env.outer_actions(firsts)))
    places = np.cumsum([0, *map(np.size, firsts)])
    return [int(outer[place]) for place in places[:-1]]
