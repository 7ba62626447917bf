"""A Flax module between the graph and the action (thesis sections 3.2, 4.2 and 4.3)."""

from contextlib import AbstractContextManager
from typing import Any, final

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.struct import field
from jax import Array
from jax.typing import ArrayLike

from envs_jax import InputError, Space
from envs_jax.settings import check_number
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.layout import BidLayout, as_features
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads import actions
from tpgjax.heads.actor import GraphActor, Workspace
from tpgjax.heads.head import Head
from tpgjax.programs.program import MAX_REGISTERS, Machine


def full_precision() -> AbstractContextManager[Any]:
    """Return a context whose matrix products keep all of float32. A GPU would round to TF32."""
    return jax.default_matmul_precision("highest")


class Linear(nn.Module):
    """`nn.Dense` with small first weights, and one product an output, as a kernel requires."""

    outputs: int

    @nn.compact
    def __call__(self, features: Array) -> Array:
        shape = len(features), self.outputs
        kernel = self.param("kernel", nn.initializers.normal(0.01), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, shape[1:], jnp.float32)
        return jnp.stack([features @ kernel[:, i] + bias[i] for i in range(self.outputs)])


@final
class NetworkHead(Head):
    """Feeds the bids, or the memory if there is no `layout`, to a module, clipped to ±20.

    The module maps one vector of features to one vector of outputs.
    """

    module: nn.Module = field(pytree_node=False)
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

    def min_registers(self, space: Space) -> int:
        return self.width(space) if self.layout is None else 1

    def check(self, machine: Machine, space: Space) -> None:
        if self.layout is None and not machine.memory:
            raise InputError("this head acts through its memory; did you mean memory = 'wright'?")
        name = "registers, with a column of memory for each output,"
        check_number(name, machine.registers, int, self.min_registers(space), MAX_REGISTERS)

    def features(self, machine: Machine) -> int:
        """Return how many features the module takes."""
        return machine.cells if self.layout is None else self.layout.features

    def outputs(self, features: Array, lanes: int) -> list[Array]:
        """Apply the module to float32[features × lanes]."""
        apply: Any = jax.vmap(self.module.apply, (None, 1), 1)
        with full_precision():
            return list(apply(self.params, features.reshape(-1, lanes)))

    def actor(
        self, machine: Machine, graph: Graph, space: Space, capacity: int | None = None
    ) -> "NetworkActor":
        leaves = jnp.zeros_like(graph.learners.action)
        return NetworkActor(LoweredGraph.of(machine, graph, leaves, capacity), space, self)


class NetworkActor(GraphActor):
    head: NetworkHead

    def choose(
        self, who: Array, workspace: Workspace, words: Array, active: Array
    ) -> tuple[Any, Workspace]:
        _, outputs, workspace = self.think(who, workspace, active)
        drawn = actions.sample(self.space, outputs, words, self.head.noise, explore=False)
        return actions.decode(self.space, drawn), workspace

    def with_params(self, params: Any) -> "NetworkActor":
        return self.replace(head=self.head.replace(params=params))

    def think(
        self, who: Array, workspace: Workspace, active: Array
    ) -> tuple[Array, list[Array], Workspace]:
        """Walk the graph. Returns the features, flat so that a copy vectorises, and the outputs."""
        _, workspace, features = workspace.walk(self.graph, who, active, self.layout)
        if features is None:
            assert workspace.scratch.memory is not None
            features = as_features(workspace.scratch.memory.cells).ravel()
        return features, self.head.outputs(features, len(active)), workspace

    @property
    def layout(self) -> BidLayout | None:
        return self.head.layout
