"""What a run is: all that decides its course, in a form that can be stored and compared."""

import dataclasses
import json
import sys
from typing import Any, NamedTuple

import jax
import numpy as np

from envs_jax.own_code.digests import Digester, digest
from tpgjax.algorithms import Algorithm
from tpgjax.algorithms.algorithm import LIMITS
from tpgjax.algorithms.reinforce import Frozen
from tpgjax.files.feature_file import describe_features
from tpgjax.files.graph_file import describe_graph
from tpgjax.files.migrations import VERSION, added_since
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.policies.policy import Policy

LENGTHS = "generations", "rounds", *LIMITS  # the settings that a resumed run may raise
_NO_EFFECT = {*LENGTHS, "env.copies", "env.processes"}
_LONGEST_TEXT = 60


class Identity(NamedTuple):
    """An algorithm's settings and its task. Each value is short text, or else a digest."""

    version: int
    settings: dict[str, str]  # the environment's too, and what is given beside them, such as data
    definitions: dict[str, str]  # what the user's code reads, by name
    bytecode: dict[str, str]  # the user's functions, by name
    python: str
    data: dict[str, str]  # what a simulator loads when it is made; it may lack some

    @staticmethod
    def of(algo: Algorithm) -> "Identity":
        digester, env = Digester(), algo.env
        digester.of_task(type(env))
        registered = [*map(digester.of_task, getattr(env, "registration", ()))]
        digester.of(type(algo))
        data = _loaded(env, digester) if env.on_host else {}
        own = {"environment": env.name} | {f"env.{k}": v for k, v in _fields(env).items()}
        values = {"algorithm": algo.name} | _fields(algo) | own
        ignored = _NO_EFFECT if env.on_host else set(LENGTHS)
        settings = {k: _text(v, digester) for k, v in values.items() if k not in ignored}
        python = "{}.{}".format(*sys.version_info)
        definitions = digester.definitions() | (
            {env.name: digest(registered)} if registered else {}
        )
        return Identity(VERSION, settings, definitions, digester.bytecode, python, data)

    def name(self, seed: int) -> str:
        """Return a digest to look a run up by. A setting that is added later does not change it."""
        neutral = {name: json.dumps(value) for name, value in added_since(1).items()}
        settings = sorted(pair for pair in self.settings.items() if pair not in neutral.items())
        return digest((settings, sorted(self.definitions.items()), seed))

    def differences(self, stored: "Identity") -> list[str]:
        """Say in which ways this differs from a stored one."""
        added = added_since(stored.version).items()
        old = {k: json.dumps(v) for k, v in added if k in self.settings} | stored.settings
        changes = [_change(name, old, self.settings) for name in _unequal(old, self.settings)]
        if stored.python == self.python:
            edited = _unequal(stored.bytecode, self.bytecode)
            changes += [f"the code of {name} has changed" for name in edited]
        values = _unequal(stored.definitions, self.definitions)
        values += [name for name, now in self.data.items() if stored.data.get(name, now) != now]
        return changes + [f"{name} has changed" for name in values]


def in_words(differences: list[str]) -> str:
    more = f"; and {len(differences) - 3} more" * (len(differences) > 3)
    return "; ".join(differences[:3]) + more


def _fields(owner: Any) -> dict[str, Any]:
    """Return an algorithm's or an environment's settings, and its other arguments."""
    fields = [field.name for field in dataclasses.fields(owner) if field.init and field.compare]
    if hasattr(owner, "registration"):  # They follow from the ID and the settings.
        fields = []
    given = {name: getattr(owner, name) for name in fields if name != "env"}
    if "base" in given:
        given["base"] = _described(getattr(owner, "graph", None) or owner.base)
    if isinstance(owner, Algorithm):
        given["start"] = _described(owner.start)
    return {name: value for name, value in given.items() if value is not None} | owner.values()


def _loaded(env: Any, digester: Digester) -> dict[str, str]:
    """Digest a new simulator's classes, and its tables where a second one's are the same."""
    with env.single() as first, env.single() as second:
        layer = first
        while layer is not None:
            digester.of_task(type(layer))
            layer = vars(layer).get("env") if layer is not first.unwrapped else None
        one, other = (
            {k: digest(v) for k, v in vars(each.unwrapped).items() if _is_table(v)}
            for each in (first, second)
        )
    kind = type(first.unwrapped).__name__
    return {f"{kind}.{name}": each for name, each in one.items() if other.get(name) == each}


def _is_table(value: Any) -> bool:
    is_numbers = isinstance(value, list) and all(isinstance(each, int | float) for each in value)
    return is_numbers or hasattr(type(value), "__array__")


def _described(base: Any) -> Any:
    """Introns and padding do not count, since a run folder's copy of its base has none."""
    policy = base.policy if isinstance(base, Frozen) else base
    if isinstance(policy, FeaturePolicy):
        return describe_features(policy)
    return describe_graph(policy) if isinstance(policy, Policy) else base


def _text(value: Any, digester: Digester) -> str:
    if isinstance(value, np.generic | np.ndarray | jax.Array) and not np.ndim(value):
        value = value.item()
    short = f"#{digester.of(value)}"
    try:
        text = json.dumps(value)
    except (TypeError, ValueError):
        return short
    return text if len(text) <= _LONGEST_TEXT else short


def _unequal(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [name for name in old | new if old.get(name) != new.get(name)]


def _change(name: str, old: dict[str, str], new: dict[str, str]) -> str:
    was, now = old.get(name, "not set"), new.get(name, "not set")
    is_digest = was.startswith("#") or now.startswith("#")
    return f"{name} has changed" if is_digest else f"{name} is {now}, and was {was}"
