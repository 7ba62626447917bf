"""The environment of a policy file: describing it, and finding it again."""

import importlib.util
import json
import math
import os
import re
from difflib import get_close_matches
from typing import Any

import numpy as np

import envs_jax
from envs_jax import Classification, Discrete, Environment, InputError
from envs_jax.adapters.absent import Absent
from envs_jax.checks import check_names, check_space
from envs_jax.own_code import imported, name_of
from tpgjax.files.access import error_context
from tpgjax.files.policy_format import (
    NOT_FINITE,
    PLAIN,
    EnvironmentRecord,
    describe_space,
    read_space,
    shortest,
    to_json,
)


def describe_environment(env: Environment) -> dict[str, Any]:
    if isinstance(env, Absent):
        return json.loads(env.record)
    is_own = envs_jax.ENVIRONMENTS.get(env.name, type(env)) is not type(env)
    is_foreign = bool(env.action_starts)
    spaces = env.spaces.described() if is_foreign else None  # type: ignore[attr-defined]
    optional = {
        "own": is_own or (is_foreign and getattr(env, "is_own", False)),
        "action_names": list(env.action_names),
        "labels": not (is_foreign or env.name == Classification.name)
        and _setting("labels", env.labels),
        "spaces": PLAIN if spaces == {} else spaces,
    }
    return {
        "name": env.name,
        "inputs": list(env.input_names),
        "actions": describe_space(env.action_space),
        **{key: value for key, value in optional.items() if value},
        "settings": {name: _setting(name, value) for name, value in env.values().items()},
    }


def check_savable(env: Environment) -> EnvironmentRecord:
    """Return an environment's record, or refuse one whose policies could not be saved."""
    with error_context(f"a policy for {env.name} cannot be saved"):
        return EnvironmentRecord.model_validate(json.loads(to_json(describe_environment(env))))


def _setting(name: str, value: Any) -> Any:
    """Return an environment's setting as JSON can hold it."""
    value = shortest(value) if hasattr(value, "dtype") else value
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


def environment_for(saved: EnvironmentRecord, given: Any) -> Environment:
    """Return what a user gave, or else what the file names, or else a stand-in for that."""
    if given is not None:
        return _made(given, saved) if isinstance(given, str) else envs_jax.make(given)
    if saved.name == Classification.name:
        classes = saved.settings.get("classes", ())
        return Classification(np.zeros((0, len(saved.inputs))), [], saved.inputs, classes)
    library, _, id = saved.name.partition(":")
    if not saved.own and saved.name in envs_jax.ENVIRONMENTS:
        return envs_jax.make(saved.name, **saved.settings)
    if not saved.own and library in envs_jax.LIBRARIES and ":" not in id:
        try:
            return _foreign(saved)
        except InputError as error:
            if saved.spaces is None:  # An older file does not say how to convert its actions.
                raise
            return stand_in(saved, str(error))
    slips = [] if saved.own else get_close_matches(saved.name[:100], envs_jax.ENVIRONMENTS, 1)
    reason = (
        "pass your own environment as --env module:NAME, or to load_policy; this is for "
        + "a variant of " * (saved.own and saved.name in envs_jax.ENVIRONMENTS)
        + "".join([f"{saved.name!r:.100}", *(f"; did you mean {name!r}?" for name in slips)])
    )
    return stand_in(saved, reason)


def stand_in(saved: EnvironmentRecord, reason: str) -> Absent:
    space, spaces = read_space(saved.actions), None
    if isinstance(saved.spaces, dict):
        if importlib.util.find_spec("gymnasium") is None:
            raise InputError("its spaces need an extra: pip install 'tpgjax[gymnasium]'")
        from envs_jax.adapters.foreign_spaces import Spaces

        spaces = Spaces.read(saved.spaces)
        if (len(spaces.input_names), spaces.action_space) != (len(saved.inputs), space):
            raise InputError("its spaces do not give its inputs and its actions")
    settings = {name: _setting(name, value) for name, value in saved.settings.items()}
    record = to_json(saved.model_dump(exclude_unset=True) | {"settings": settings})
    labels, names = spaces.labels if spaces else tuple(saved.labels), tuple(saved.action_names)
    if saved.labels and space != Discrete(len(saved.labels)):
        raise InputError("it needs a label for each action, or none")
    env = Absent(saved.name, tuple(saved.inputs), space, names, labels, record, reason, spaces)
    check_space(space)
    check_names(env)
    return env


def _made(name: str, saved: EnvironmentRecord) -> Environment:
    """Make the environment that a user names. That of training gets the settings of training."""
    library, colon, id = name.partition(":")
    if not colon or library in envs_jax.LIBRARIES:
        is_same = saved.name in (name, f"{library}:{id.rpartition(':')[2]}")
        return envs_jax.make(name, **saved.settings if is_same else {})
    own = imported(name)
    label = getattr(own, "name", None) if _is_ours(own) else name_of(own)
    if isinstance(label, str) and label != saved.name:
        return envs_jax.make(name)
    for key, value in own.values().items() if isinstance(own, Environment) else ():
        if isinstance(value, int | float) and value != saved.settings.get(key):
            raise InputError(
                f"{name} has another {key} than in training. Name its class for the settings of "
                "training, or use tpgjax.evaluate for others"
            )
    if label is None and not _is_ours(own) and (plain := envs_jax.make(name)).name != saved.name:
        return plain  # An instance or a lambda is named after what it makes.
    return envs_jax.make(name, **saved.settings)


def _is_ours(own: Any) -> bool:
    return issubclass(own if isinstance(own, type) else type(own), Environment)


def _foreign(saved: EnvironmentRecord) -> Environment:
    """Make a library's environment, which may not open windows, download data or read files."""
    settings = {k: v for k, v in saved.settings.items() if k not in ("processes", "render_mode")}
    arguments = (v for k, v in settings.items() if k not in ("input_names", "action_names"))
    if "MNIST" in saved.name or any(re.search(r"[/\\]|\.[a-z]", json.dumps(v)) for v in arguments):
        raise InputError(
            f"its environment reads files; to allow that, pass --env {saved.name:.100}"
        )
    return envs_jax.make(saved.name, **settings)
