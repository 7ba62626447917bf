"""Policies as JSON files that a person can read and edit."""

import json
import math
import os
import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import flax.linen as nn
import numpy as np

import envs_jax
from envs_jax import Classification, Environment, InputError
from envs_jax.own_code import imported
from tpgjax.features.measures import Measure
from tpgjax.files.access import error_context, read_bytes, write_text
from tpgjax.files.feature_file import describe_features, read_features
from tpgjax.files.graph_file import built_in_heads, describe_graph, read_graph
from tpgjax.files.policy_format import (
    FORMAT,
    MAX_MEGABYTES,
    NOT_FINITE,
    VERSION,
    EnvironmentRecord,
    FeatureRecord,
    describe_space,
    parse_record,
    read_space,
)
from tpgjax.heads.head import Head
from tpgjax.policies.policy import AnyPolicy, Policy, check_fit, check_policy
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
        text = _json({"format": FORMAT, "version": VERSION, "environment": environment, **parts})
        text = _NUMBERS.sub(lambda numbers: f"[{' '.join(numbers[0][1:-1].split())}]", text) + "\n"
        parse_record(text.encode())
    write_text(Path(path), text)


def describe_environment(env: Environment) -> dict[str, Any]:
    is_own = envs_jax.ENVIRONMENTS.get(env.name, type(env)) is not type(env)
    return {
        "name": env.name,
        **({"own": True} if is_own else {}),
        "inputs": list(env.input_names),
        "actions": describe_space(env.action_space),
        "settings": {name: _setting(name, value) for name, value in env.values().items()},
    }


def check_savable(env: Environment) -> EnvironmentRecord:
    """Return an environment's record, or refuse one whose policies could not be saved."""
    with error_context(f"a policy for {env.name} cannot be saved"):
        return EnvironmentRecord.model_validate(json.loads(_json(describe_environment(env))))


def _json(content: Any) -> str:
    return json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False, default=_shortest)


def _setting(name: str, value: Any) -> Any:
    """Return an environment's setting as JSON can hold it."""
    value = _shortest(value) if hasattr(value, "dtype") else value
    if isinstance(value, list | tuple):
        return [_setting(name, each) for each in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: _setting(name, each) for key, each in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        return {NOT_FINITE: str(value)}
    if not isinstance(value, str | int | float | None):
        raise InputError(f"env.{name} holds a {type(value).__name__}, which JSON cannot")
    return value


def _shortest(numbers: Any) -> Any:
    """Write an array as lists, and the float32 nearest to 9.8 as 9.8."""
    array = np.asarray(numbers)
    return array.astype(str).astype(float).tolist() if array.dtype.kind == "f" else array.tolist()


def load_policy(
    path: str | os.PathLike[str],
    env: Environment | str | None = None,
    instructions: Sequence[Instruction] = (),
    module: nn.Module | None = None,
    measures: Sequence[Measure] = (),
    head: Head | type[Head] | None = None,
) -> AnyPolicy:
    """Read a policy file. It never imports code, so pass in whatever parts are your own.

    Args:
        env: An environment, or a name for `envs_jax.make`, which then gets the file's settings.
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
        env = _made(env, saved) if isinstance(env, str) else env or _named(saved)
        if not isinstance(env, Environment):
            raise InputError(f"env must be an environment or its name, not {env!r:.100}")
        check_fit(saved.name, saved.inputs, read_space(saved.actions), env)
        if isinstance(env, Classification) and env.values() != saved.settings:
            raise InputError(f"the environment needs this policy's {saved.settings!s:.200}")
        if isinstance(record, FeatureRecord):
            return read_features(record, env, measures, instructions)
        heads = built_in_heads(env.action_space, module) | ({head.name: head} if head else {})
        if record.head not in heads:
            slips = get_close_matches(record.head[:100], heads, 1)
            raise InputError(
                f"unknown head {record.head!r:.100}; "
                + "".join(f"did you mean {name!r}? If not, " for name in slips)
                + "pass your own to load_policy as head=, or as --head module:NAME"
            )
        return read_graph(record, env, instructions, heads[record.head])


def _made(name: str, saved: EnvironmentRecord) -> Environment:
    """Make the environment that a user names, with the settings of training."""
    library, colon, _ = name.partition(":")
    if not colon and name != saved.name:
        return envs_jax.make(name)  # which does not fit
    own = colon and library not in envs_jax.LIBRARIES and imported(name)
    for key, value in own.values().items() if isinstance(own, Environment) else ():
        if isinstance(value, int | float) and value != saved.settings.get(key):
            raise InputError(
                f"{name} has another {key} than in training. Name its class for the settings of "
                "training, or use tpgjax.evaluate for others"
            )
    return envs_jax.make(name, **saved.settings)


def _named(saved: EnvironmentRecord) -> Environment:
    """Make the environment that a file names, if that imports nothing of the file's choosing."""
    if saved.name == Classification.name:
        classes = saved.settings.get("classes", ())
        return Classification(np.zeros((0, len(saved.inputs))), [], saved.inputs, classes)
    library, _, id = saved.name.partition(":")
    is_foreign = library in envs_jax.LIBRARIES and ":" not in id
    if saved.own or not (is_foreign or saved.name in envs_jax.ENVIRONMENTS):
        slips = [] if saved.own else get_close_matches(saved.name[:100], envs_jax.ENVIRONMENTS, 1)
        raise InputError(
            "pass your own environment as --env module:Class, or to load_policy; this is for "
            + "a variant of " * saved.own
            + "".join([f"{saved.name!r:.100}", *(f"; did you mean {name!r}?" for name in slips)])
        )
    # Nor may it open windows, start processes, download data or read other files.
    settings = {k: v for k, v in saved.settings.items() if k not in ("processes", "render_mode")}
    has_path = any(re.search(r"[/\\]|\.[a-z]", json.dumps(value)) for value in settings.values())
    if is_foreign and (has_path or "MNIST" in id):
        raise InputError(
            f"its environment reads files; to allow that, pass --env {saved.name:.100}"
        )
    return envs_jax.make(saved.name, **settings)
