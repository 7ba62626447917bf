"""Policies as JSON files that a person can read and edit."""

import os
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import flax.linen as nn

from envs_jax import Classification, Environment, InputError
from envs_jax.adapters.absent import Absent
from tpgjax.features.measures import Measure
from tpgjax.files.access import error_context, read_bytes, write_text
from tpgjax.files.environment_file import describe_environment, environment_for, stand_in
from tpgjax.files.feature_file import describe_features, read_features
from tpgjax.files.graph_file import built_in_heads, describe_graph, read_graph
from tpgjax.files.policy_format import (
    FORMAT,
    MAX_MEGABYTES,
    VERSION,
    EnvironmentRecord,
    FeatureRecord,
    parse_record,
    to_json,
)
from tpgjax.heads.head import Head
from tpgjax.policies.policy import AnyPolicy, Policy, check_fit, check_inputs, check_policy
from tpgjax.programs.instructions import Instruction

_NUMBERS = re.compile(r"\[\n[-+.e\d\s,]+\]")  # a team or a row of weights reads best on one line


def save_policy(policy: AnyPolicy, path: str | os.PathLike[str]) -> None:
    """Write a policy without its padding and its introns. An older file is replaced.

    >>> import envs_jax, json, pathlib, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=1).policy
    >>> tpgjax.save_policy(policy, "policy.json")
    >>> json.loads(pathlib.Path("policy.json").read_text())["head"]
    'atomic'
    """
    check_policy(policy)
    parts = describe_graph(policy) if isinstance(policy, Policy) else describe_features(policy)
    with error_context(Path(path)):
        environment = describe_environment(policy.env)
        text = to_json({"format": FORMAT, "version": VERSION, "environment": environment, **parts})
        text = _NUMBERS.sub(lambda numbers: f"[{' '.join(numbers[0][1:-1].split())}]", text) + "\n"
        parse_record(text.encode())
    write_text(Path(path), text)


def load_policy(
    path: str | os.PathLike[str],
    env: Any = None,
    instructions: Sequence[Instruction] = (),
    module: nn.Module | None = None,
    measures: Sequence[Measure] = (),
    head: Head | type[Head] | None = None,
) -> AnyPolicy:
    """Read a policy file. It never imports code, so pass in whatever parts are your own.

    Args:
        env: Whatever `envs_jax.make` takes. If it names the environment of training, that gets
            the file's settings. Without it, a policy for your own can act, but not be evaluated.
        head: Your own head, or its class. The file gives the values of its array fields.

    >>> import envs_jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=1).policy
    >>> tpgjax.save_policy(policy, "policy.json")
    >>> tpgjax.load_policy("policy.json").env
    CartPole()
    """
    head = head() if isinstance(head, type) and issubclass(head, Head) else head
    if not isinstance(head, Head | None):
        raise InputError(f"head must be a tpgjax.Head or a subclass of it, not {head!r:.100}")
    with error_context(Path(path)):
        record = parse_record(read_bytes(Path(path), MAX_MEGABYTES))
        saved = record.environment
        env = environment_for(saved, env)
        env = env if isinstance(env, Absent) else _fitted(saved, env)
        # The programs are written in the file's names.
        named = env if list(env.input_names) == saved.inputs else stand_in(saved, "")
        if isinstance(record, FeatureRecord):
            check_inputs(saved.inputs, env, exactly=True)
            return read_features(record, env, measures, instructions)
        heads = built_in_heads(env.action_space, module) | ({head.name: head} if head else {})
        if record.head not in heads:
            slips = get_close_matches(record.head[:100], heads, 1)
            raise InputError(
                f"unknown head {record.head!r:.100}; "
                + "".join(f"did you mean {name!r}? If not, " for name in slips)
                + "pass your own to load_policy as head=, or as --head module:NAME"
            )
        return read_graph(record, named, instructions, heads[record.head])._replace(env=env)


def _fitted(saved: EnvironmentRecord, env: Any) -> Environment:
    """Refuse an environment that does not fit. Gymnasium's takes the file's input names."""
    trained = stand_in(saved, "")
    is_unrecorded = saved.spaces is None and env.action_starts and env.name == saved.name
    check_fit(
        trained.replace(spaces=env.spaces, labels=env.labels) if is_unrecorded else trained, env
    )
    if isinstance(env, Classification) and env.values() != saved.settings:
        raise InputError(f"the environment needs this policy's {saved.settings!s:.200}")
    is_renamed = tuple(env.input_names) != tuple(saved.inputs) and env.on_host
    return env.renamed(tuple(saved.inputs)) if is_renamed else env
