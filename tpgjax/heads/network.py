"""A Flax module between the graph and the action (thesis sections 3.2, 4.2 and 4.3)."""

import dataclasses
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from envs_jax import Space
from tpgjax.graphs.graph import ATOMIC, Graph
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads import actions
from tpgjax.heads.actor import GraphActor, Workspace
from tpgjax.programs.program import Machine
from tpgjax.tables import roomy

FEATURE_LIMIT = 20.0
FEWEST_FEATURES = 8


class Linear(nn.Module):
    """`nn.Dense` with small first weights, and one product an output, as a kernel requires."""

    outputs: int

    @nn.compact
    def __call__(self, features: Array) -> Array:
        shape = len(features), self.outputs
        kernel = self.param("kernel", nn.initializers.normal(0.01), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape[1:], jnp.float32)
        return jnp.stack([features @ kernel[:, i] + bias[i] for i in range(self.outputs)])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class BidLayout:
    """Where each team's bids go among the features. Features past the last team stay zero."""

    offsets: Array  # int32[teams]
    features: int = dataclasses.field(metadata={"static": True})

    @staticmethod
    def of(graph: Graph) -> "BidLayout":
        """Lay out a policy's graph, which must not be traced, breadth first from its root."""
        teams, pointers, count = jax.device_get(
            (graph.teams, graph.learners.pointer, graph.team_count)
        )
        queue, offsets, used = [count - 1], np.full(len(teams.size), -1, np.int32), 0
        for team in queue:
            if team != ATOMIC and offsets[team] < 0:
                offsets[team], used = used, used + int(teams.size[team])
                queue.extend(pointers[teams.members[team, : teams.size[team]]])
        return BidLayout(jax.device_put(offsets), roomy(used, FEWEST_FEATURES))

    @staticmethod
    def clip(bids: Array) -> Array:
        """Return the features that stand for some bids."""
        return _clip(bids)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class NetworkHead:
    """Feeds the bids, or the memory if there is no `layout`, to a module, clipped to ±20.

    The module maps one vector of features to one vector of outputs.
    """

    module: nn.Module = dataclasses.field(metadata={"static": True})
    params: Any
    noise: ArrayLike  # the standard deviation of a real action, on the scale of ±1
    layout: BidLayout | None = None

    @staticmethod
    def on_memory(machine: Machine, space: Space, noise: ArrayLike) -> "NetworkHead":
        """Return the fixed head: each output is 0.1 times the sum of its own columns of memory."""
        outputs = actions.width(space)
        owner = np.arange(machine.cells) % machine.registers % outputs
        kernel = np.float32(0.1) * (owner[:, None] == np.arange(outputs))
        params = {"params": {"kernel": kernel, "bias": np.zeros(outputs, np.float32)}}
        return NetworkHead(Linear(outputs), params, noise)

    def features(self, machine: Machine) -> int:
        """Return how many features the module takes."""
        return machine.cells if self.layout is None else self.layout.features

    def outputs(self, features: Array, lanes: int) -> list[Array]:
        """Apply the module to float32[features × lanes]."""
        apply: Any = jax.vmap(self.module.apply, (None, 1), 1)
        return list(apply(self.params, features.reshape(-1, lanes)))

    def actor(
        self, machine: Machine, graph: Graph, space: Space, room: int | None = None
    ) -> "NetworkActor":
        leaves = jnp.zeros_like(graph.learners.action)
        return NetworkActor(LoweredGraph.of(machine, graph, leaves, room), space, self)


class Thought(NamedTuple):
    """One step of a network actor, before an action is drawn."""

    features: Array  # float32[features × lanes]; flat, since only a long copy is vectorised
    outputs: list[Array]
    workspace: Workspace


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class NetworkActor(GraphActor):
    head: NetworkHead

    def choose(
        self, who: Array, workspace: Workspace, words: Array, active: Array
    ) -> tuple[Any, Workspace]:
        _, outputs, workspace = self.think(who, workspace, active)
        drawn = actions.sample(self.space, outputs, words, self.head.noise, explore=False)
        return actions.decode(self.space, drawn), workspace

    def with_params(self, params: Any) -> "NetworkActor":
        return dataclasses.replace(self, head=dataclasses.replace(self.head, params=params))

    def think(self, who: Array, workspace: Workspace, active: Array) -> Thought:
        """Walk the graph, and apply the module to what the walk leaves."""
        _, workspace, features = workspace.walk(self.graph, who, active, self.layout)
        if features is None:
            assert workspace.scratch.memory is not None
            features = _clip(workspace.scratch.memory.cells).ravel()
        return Thought(features, self.head.outputs(features, len(active)), workspace)

    @property
    def layout(self) -> BidLayout | None:
        return self.head.layout


def _clip(features: Array) -> Array:
    capped = jnp.where(features < FEATURE_LIMIT, features, FEATURE_LIMIT)
    return jnp.where(capped > -FEATURE_LIMIT, capped, -FEATURE_LIMIT)
