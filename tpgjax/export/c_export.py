"""A policy as one C99 file and its header."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from envs_jax import Box, Environment, InputError
from envs_jax.spaces import parts_of
from tpgjax.export.c_features import feature_decision
from tpgjax.export.c_graph import graph_decision
from tpgjax.export.c_runtime import RUNTIME
from tpgjax.export.c_unit import (
    Unit,
    braced,
    function,
    identifier,
    indented,
    quoted,
    string,
    words_in,
)
from tpgjax.export.numerals import interval
from tpgjax.files.access import error_context, write_text
from tpgjax.policies.policy import AnyPolicy, Policy, check_policy

_HEADER = """\
// A policy for {environment}, exported by tpgjax.
#ifndef TPGJAX_{prefix}_H
#define TPGJAX_{prefix}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

// The inputs, in order and unscaled:
{inputs}
enum {{ {prefix}_inputs = {count} }};

// All that the policy remembers within an episode.
typedef struct {{
{state}
}} {prefix}_state;

typedef struct {{
{action}
}} {prefix}_action;

// Begin an episode.
void {prefix}_reset({prefix}_state *state);

// Decide on the inputs. {randomness}
{prefix}_action {prefix}_act({parameters});

#ifdef __cplusplus
}}
#endif

#endif
"""

_SOURCE = """\
// A policy for {environment}, exported by tpgjax. Compile it without -ffast-math.
#include "{header}"

#include <float.h>
#include <math.h>
#include <string.h>

enum {inputs};

{definitions}

void {prefix}_reset({prefix}_state *state)
{{
    memset(state, 0, sizeof *state);
}}

{act}
"""


def export_c(
    policy: AnyPolicy, path: str | os.PathLike[str], prefix: str | None = None
) -> tuple[Path, Path]:
    """Write a policy as C99, and its header beside it. Returns both paths, the source's first.

    Args:
        path: Such as `balance.c`. Older files are replaced.
        prefix: Starts each public name, as in `balance_act`; by default, the file's name.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=1).policy
    >>> [path.name for path in tpgjax.export_c(policy, "balance.c")]
    ['balance.c', 'balance.h']
    """
    check_policy(policy)
    source, header = paths = c_paths(path)
    prefix = identifier(source.stem, "policy_") if prefix is None else prefix
    if not re.fullmatch(r"[A-Za-z]\w*", prefix, re.ASCII):
        raise InputError(f"a prefix is a name in C, such as 'balance', not {prefix!r:.100}")
    for target, text in zip(paths, _texts(policy, prefix, header.name), strict=True):
        write_text(target, text)
    return paths


def c_paths(path: str | os.PathLike[str]) -> tuple[Path, Path]:
    """Return where the source and the header go. `path` may end in .c, in .h, or in neither."""
    path = Path(path)
    stem = path.stem if path.suffix in (".c", ".h") else path.name
    paths = path.parent / f"{stem}.c", path.parent / f"{stem}.h"
    for each in path, *paths:
        with error_context(each):
            if each.is_dir():
                raise InputError("it is a folder; name a file, such as policy.c")
    if not stem.isprintable() or re.search(r"""["'\\]|\?\?""", stem):
        raise InputError(f"C cannot include a file named {paths[1].name!r:.100}")
    return paths


def _texts(policy: AnyPolicy, prefix: str, header: str) -> tuple[str, str]:
    env = policy.env
    unit = Unit(prefix, env.input_names)
    unit.definitions |= RUNTIME
    if isinstance(policy, Policy):
        decision = graph_decision(unit, policy)
    else:
        decision = feature_decision(unit, policy)
    fields, fill = _action_struct(unit, env, decision.parts)
    body = [*decision.lines, f"{prefix}_action action;", *fill, "return action;"]
    parameters = [f"{prefix}_state *state", f"const float inputs[{prefix}_inputs]", "uint32_t bits"]
    act = function(f"{prefix}_action {prefix}_act", parameters, body)
    shared = {"prefix": prefix, "environment": quoted(env.name)}
    is_random = "bits" in words_in(*body)
    return _SOURCE.format(
        header=header,
        inputs=braced(unit.inputs),
        definitions="\n\n".join(unit.needed_by(act)),
        act=act,
        **shared,
    ), _HEADER.format(
        inputs="\n".join(f"//   {i}: {quoted(name)}" for i, name in enumerate(env.input_names)),
        count=len(env.input_names),
        state="\n".join(indented(unit.fields or ["char unused; // It remembers nothing."])),
        action="\n".join(indented(fields)),
        randomness="Pass new random bits on each step." if is_random else "The bits are not used.",
        parameters=", ".join(parameters),
        **shared,
    )


def _action_struct(
    unit: Unit, env: Environment, decided: list[list[str]]
) -> tuple[list[str], list[str]]:
    """Return the fields of the struct, and the statements that fill in `action`."""
    space, fields, lines = env.action_space, [], []
    foreign, names = bool(env.action_starts), iter(env.action_names)
    for i, (part, values) in enumerate(zip(parts_of(space), decided, strict=True)):
        start = env.action_starts[i] if foreign else 0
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
        numbers = range(len(values)) if isinstance(part, Box) else range(start, start + part.n)
        fields += [f"//   {k}: {quoted(name)}" for k, name in zip(numbers, names, strict=False)]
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
