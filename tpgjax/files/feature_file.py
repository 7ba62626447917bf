"""A feature agent, to and from its record in a policy file."""

import dataclasses
import operator
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from envs_jax import Components, Discrete, Environment, InputError
from envs_jax.settings import LARGEST
from tpgjax.backend.tables import next_power_of_two
from tpgjax.features.measures import Measure
from tpgjax.features.notation import assemble, notation, parse
from tpgjax.features.programs import Programs
from tpgjax.files.graph_file import (
    describe_machine,
    inputs_read,
    read_machine,
    read_programs,
    read_scaling,
)
from tpgjax.files.policy_format import FeatureRecord, ProgramsRecord, read_space
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.instructions import Instruction


def describe_features(policy: FeaturePolicy) -> dict[str, Any]:
    """Return the keys of a policy file that describe a feature agent."""
    policy = policy.trimmed() if policy.programs else policy
    features, weights = policy.features, np.asarray(policy.weights)
    components = dataclasses.asdict(features.vocabulary.components)
    *blocks, _ = np.split(weights, np.cumsum(features.group_sizes()))
    if not all(np.isfinite(block).all() for block in blocks):
        raise InputError("the weights must be finite")
    texts = notation(features, exact=True)
    return {
        "head": "features",
        "components": {kind: each for kind, each in components.items() if each},
        **(_describe_programs(policy, policy.programs) if policy.programs else {}),
        "groups": [{"feature": t, "weights": w.T} for t, w in zip(texts, blocks, strict=True)],
    }


def _describe_programs(policy: FeaturePolicy, pool: Programs) -> dict[str, Any]:
    machine, inputs = pool.machine, policy.env.input_names
    programs, scaling = jax.device_get((pool.programs, pool.scaling))
    assembler, bids = Assembler(machine, inputs), {}
    for i, name in enumerate(policy.program_names):
        lines = assembler.write(jax.tree.map(operator.itemgetter(i), programs))
        bids[name] = {"scaling": scaling[i], "program": lines}
    return {"programs": describe_machine(machine, inputs, inputs_read(bids)) | {"bids": bids}}


def _read_programs(
    record: ProgramsRecord, env: Environment, own: Sequence[Instruction]
) -> Programs:
    machine = read_machine(record, env.input_names, own)
    if machine.memory or machine.lasting_registers or record.bids.keys() & env.input_names:
        raise InputError("a feature's program has no memory, lasting registers or input's name")
    texts = {name: each.program for name, each in record.bids.items()}
    max_length = next_power_of_two(max(map(len, texts.values())), 32)
    programs = read_programs(Assembler(machine, env.input_names), texts, max_length)
    return Programs(machine, programs, read_scaling(each.scaling for each in record.bids.values()))


def read_features(
    record: FeatureRecord,
    env: Environment,
    measures: Sequence[Measure],
    instructions: Sequence[Instruction],
) -> FeaturePolicy:
    """Build a file's agent. Its tiles lie where they did in training, by the file's components."""
    if not isinstance(space := env.action_space, Discrete):
        raise InputError("a feature agent needs one discrete action")
    saved = dict(record.components)
    components = Components(**saved | {"field": saved["field"] and read_space(saved["field"])})
    groups = parse([group.feature for group in record.groups], components, measures)
    if len(groups) != len(record.groups):
        raise InputError("each tiling needs a group of its own, with its weights")
    programs = record.programs and _read_programs(record.programs, env, instructions)
    inputs = *env.input_names, *(record.programs.bids if record.programs else ())
    features = assemble(groups, components, inputs)
    for i, (group, tiles) in enumerate(zip(record.groups, features.group_sizes(), strict=True)):
        if [len(row) for row in group.weights] != [tiles] * space.n:
            raise InputError(f"group {i} needs {tiles} weights for each of {space.n} actions")
    weights = np.concatenate([np.array(group.weights).T for group in record.groups])
    if not (abs(weights) <= LARGEST).all():
        raise InputError("the weights must be finite")
    return FeaturePolicy(env, features, weights, programs).trimmed()  # type: ignore[arg-type]
