"""A feature agent, to and from its record in a policy file."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from envs_jax import Components, Discrete, Environment, InputError
from envs_jax.settings import LARGEST
from tpgjax.features.measures import Measure
from tpgjax.features.notation import assemble, notation, parse
from tpgjax.features.policy import FeaturePolicy
from tpgjax.runs.head_file import read_space
from tpgjax.runs.policy_format import FeatureRecord


def describe_features(policy: FeaturePolicy) -> dict[str, Any]:
    """Return the keys of a policy file that describe a feature agent."""
    features, weights = policy.features, np.asarray(policy.weights)
    components = dataclasses.asdict(features.vocabulary.components)
    *blocks, _ = np.split(weights, np.cumsum(features.group_sizes()))
    if not all(np.isfinite(block).all() for block in blocks):
        raise InputError("the weights must be finite")
    texts = notation(features, exact=True)
    return {
        "head": "features",
        "components": {kind: each for kind, each in components.items() if each},
        "groups": [{"feature": t, "weights": w.T} for t, w in zip(texts, blocks, strict=True)],
    }


def read_features(
    record: FeatureRecord, env: Environment, measures: Sequence[Measure]
) -> FeaturePolicy:
    """Build a file's agent. Its tiles lie where they did in training, by the file's components."""
    if not isinstance(space := env.action_space, Discrete):
        raise InputError("a feature agent needs one discrete action")
    saved = dict(record.components)
    components = Components(**saved | {"field": saved["field"] and read_space(saved["field"])})
    groups = parse([group.feature for group in record.groups], components, measures)
    if len(groups) != len(record.groups):
        raise InputError("each tiling needs a group of its own, with its weights")
    features = assemble(groups, components, env.input_names)
    for i, (group, tiles) in enumerate(zip(record.groups, features.group_sizes(), strict=True)):
        if [len(row) for row in group.weights] != [tiles] * space.n:
            raise InputError(f"group {i} needs {tiles} weights for each of {space.n} actions")
    weights = np.concatenate([np.array(group.weights).T for group in record.groups])
    if not (abs(weights) <= LARGEST).all():
        raise InputError("the weights must be finite")
    return FeaturePolicy(env, features, weights).trimmed()  # type: ignore[arg-type]
