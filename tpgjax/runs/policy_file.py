"""Policies as JSON files that a person can read and edit."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

import envs_jax
from envs_jax import Environment
from tpgjax.features.measures import Measure
from tpgjax.features.policy import FeaturePolicy
from tpgjax.heads.policy import Policy, check_fit, check_policy
from tpgjax.programs.instructions import Instruction
from tpgjax.runs.feature_file import describe_features, read_features
from tpgjax.runs.files import blame, read_bytes, write_text
from tpgjax.runs.graph_file import describe_graph, read_graph
from tpgjax.runs.head_file import describe_space, read_space
from tpgjax.runs.policy_format import MOST_MEGABYTES, VERSION, FeatureRecord, parse_record

_NUMBERS = re.compile(r"\[\n[-+.e\d\s,]+\]")  # a team or a row of weights reads best on one line


def save_policy(policy: Policy | FeaturePolicy, path: str | os.PathLike[str]) -> None:
    """Write a policy without its padding and its introns. An older file is replaced."""
    check_policy(policy)
    content = {
        "format": "tpgjax-policy",
        "version": VERSION,
        "environment": {
            "name": policy.env.name,
            "inputs": list(policy.env.input_names),
            "actions": describe_space(policy.env.action_space),
            "settings": policy.env.values(),
        },
        **(describe_graph(policy) if isinstance(policy, Policy) else describe_features(policy)),
    }
    with blame(Path(path)):
        text = json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False, default=_shortest)
        text = _NUMBERS.sub(lambda numbers: f"[{' '.join(numbers[0][1:-1].split())}]", text) + "\n"
        parse_record(text.encode())
    write_text(Path(path), text)


def _shortest(numbers: Any) -> Any:
    """Write an array as lists, and the float32 nearest to 9.8 as 9.8."""
    array = np.asarray(numbers)
    return array.astype(str).astype(float).tolist() if array.dtype.kind == "f" else array.tolist()


def load_policy(
    path: str | os.PathLike[str],
    env: Environment | None = None,
    instructions: Sequence[Instruction] = (),
    module: nn.Module | None = None,
    measures: Sequence[Measure] = (),
) -> Policy | FeaturePolicy:
    """Read a policy file. It never imports code, so pass in whatever parts are your own."""
    with blame(Path(path)):
        record = parse_record(read_bytes(Path(path), MOST_MEGABYTES))
        saved = record.environment
        env = envs_jax.make(saved.name, **saved.settings) if env is None else env
        check_fit(saved.name, saved.inputs, read_space(saved.actions), env)
        if isinstance(record, FeatureRecord):
            return read_features(record, env, measures)
        return read_graph(record, env, instructions, module)
