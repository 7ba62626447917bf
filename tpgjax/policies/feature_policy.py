"""A trained linear agent, which acts greedily."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax.struct import PyTreeNode
from jax import Array

from envs_jax import Discrete, Environment, InputError, Space
from envs_jax.settings import brief
from tpgjax.backend.loops import sum_rows
from tpgjax.backend.tables import next_power_of_two, take
from tpgjax.features.encoding import Encoder, LoweredSet, for_lanes
from tpgjax.features.groups import AXES, FeatureSet
from tpgjax.features.measures import MEASURES
from tpgjax.features.notation import assemble, leaves
from tpgjax.features.programs import LoweredPrograms, Programs
from tpgjax.learning.sarsa import choose_action
from tpgjax.learning.weights import WeightTable
from tpgjax.policies.agent import Agent


class FeaturePolicy(NamedTuple):
    """Features and weights, perhaps padded, and the environment of their training. A pytree."""

    env: Environment
    features: FeatureSet
    weights: Array  # float32[tiles, actions], group after group
    programs: Programs | None = None  # the features' last inputs are their bids

    def __repr__(self) -> str:
        return f"FeaturePolicy({self.env!r}, groups={brief(self.features.count)})"

    @property
    def root(self) -> Array:
        """The number by which the actor knows this policy."""
        return jnp.int32(0)

    @property
    def program_names(self) -> tuple[str, ...]:
        return self.features.vocabulary.input_names[len(self.env.input_names) :]

    def actor(self) -> "_Actor":
        """Return the policy lowered, ready to act on batches."""
        tiling = LoweredSet.of(self.features, jnp.int32(0))
        programs = self.programs and self.programs.lowered()
        return _Actor(tiling, WeightTable.of(self.weights), programs, self.env.action_space)

    def agent(self, seed: int = 0) -> Agent:
        """Return a stateful callable from an observation to an action, with NumPy in and out."""
        return Agent(self, seed)

    def check(self) -> None:
        """Refuse weights that do not fit the features. A traced policy cannot be checked."""
        if isinstance(self.features.groups.tiles, jax.core.Tracer):
            return
        tiles, space = sum(self.features.group_sizes()), self.env.action_space
        if len(self.weights) < tiles or [*map(Discrete, self.weights.shape[1:])] != [space]:
            raise InputError(f"{tiles} tiles cannot have weights of shape {self.weights.shape}")

    def trimmed(self) -> "FeaturePolicy":
        """Return the policy, which must not be traced, in one of a few standard shapes.

        Most policies then share compiled code, and compute the same before and after saving.
        """
        components, groups = self.features.vocabulary.components, leaves(self.features)
        measured = {part for group in groups for leaf in group for part in leaf.parts}
        names = [name for name in self.program_names if name in measured]
        unused = set(self.program_names) - measured
        scalars = {name: each for name, each in components.scalars.items() if name not in unused}
        components, programs = dataclasses.replace(components, scalars=scalars), None
        if self.programs and names:
            programs = self.programs.only([*map(self.program_names.index, names)])
        measures = [each for each in MEASURES.values() if each.applies(components)]
        shape = next_power_of_two(len(groups), 16), AXES
        features = assemble(groups, components, (*self.env.input_names, *names), measures, shape)
        tiles = sum(features.group_sizes())
        weights = np.zeros((next_power_of_two(tiles, 2**15), self.weights.shape[1]), np.float32)
        weights[:tiles] = np.asarray(self.weights)[:tiles]
        return FeaturePolicy(self.env, *jax.device_put((features, weights, programs)))


_Carry = tuple[Encoder, tuple[Array, Array]]


class _Actor(PyTreeNode):
    tiling: LoweredSet
    table: WeightTable
    programs: LoweredPrograms | None
    space: Space

    @property
    def inputs(self) -> int:
        derived = len(self.programs.scaling) if self.programs else 0
        return len(self.tiling.vocabulary.input_names) - derived

    def start(self, lanes: int, reuse: _Carry | None = None) -> _Carry:
        if reuse is not None:
            return reuse
        encoder = for_lanes(self.tiling, lanes)
        return encoder, encoder.scratch()

    def act(
        self, root: Array, carry: _Carry, bits: Array, obs: Array, active: Array
    ) -> tuple[Array, _Carry]:
        encoder, scratch = carry
        inputs = list(jnp.float32(obs))
        inputs = self.programs.read(inputs) if self.programs else inputs
        _, tiles = scratch = encoder.encode(inputs, scratch)

        def weigh(band: Array) -> tuple[None, Array]:
            return None, self.table.weights(take(tiles, band).reshape(-1, len(active))).sum(0)

        _, values = sum_rows(weigh, encoder.bands, len(tiles))
        return choose_action(list(values.T), bits), (encoder, scratch)

    def busy(self, carry: _Carry) -> Array:
        return jnp.bool_(False)

    def restart(self, carry: _Carry, lanes: Array) -> _Carry:
        return carry
