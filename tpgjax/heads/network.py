"""A Flax module between the graph and the action (thesis sections 3.2, 4.2 and 4.3)."""

from typing import Any, Literal, final

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from flax.struct import field
from jax import Array
from jax.typing import ArrayLike

from envs_jax import InputError, Space
from envs_jax.settings import LARGEST, check_number
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.layout import FEATURE_LIMIT, BidLayout, as_features
from tpgjax.graphs.lowered import LoweredGraph
from tpgjax.heads import actions
from tpgjax.heads.actor import GraphActor, Workspace, full_precision
from tpgjax.heads.head import Head, Readout
from tpgjax.heads.records import Record, read_arrays
from tpgjax.programs.expressions import Bid, Cell, Formulas, Sum, Term
from tpgjax.programs.instructions import Instruction
from tpgjax.programs.program import MAX_REGISTERS, Machine

# A listing mentions the clipping once, and not in each term.
_CLIP = Instruction(
    "feature",
    lambda a, b, k: as_features(b),
    "{b}",
    f"clip(b, {-FEATURE_LIMIT}f, {FEATURE_LIMIT}f)",
    reads="b",
)


class _NetworkRecord(Record):
    reads: Literal["memory", "bids"]
    module: str
    noise: float
    parameters: dict[str, Any]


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

    name = "network"
    leaf_key = None
    record_key = "network"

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

    def readout(self, graph: Graph, actor: GraphActor) -> Readout:
        machine, module = actor.graph.tape.machine, type(self.module).__name__
        terms: list[Term]
        if self.layout is None:
            source = "memory"
            terms = [Cell(*place) for place in np.ndindex(len(machine.memory), machine.registers)]
        else:
            source = "numbered bids (0 if not visited)"
            sizes = graph.teams.size[np.flatnonzero(self.layout.offsets >= 0)]
            terms = [*map(Bid, range(sizes.sum()))]
        note = f"A {module} network reads the {source}, clipped to ±{FEATURE_LIMIT:g}."
        readout = Readout(noise=float(np.asarray(self.noise)), note=note)
        if type(self.module) is not Linear:
            refusal = f"the network {module} has no C form; only tpgjax.Linear has"
            return readout._replace(refusal=refusal)
        features = np.array([Sum.of(term).apply(_CLIP) for term in terms])
        kernel, bias = self.params["params"]["kernel"], self.params["params"]["bias"]
        return readout._replace(shared=Formulas([*features @ kernel[: len(features)] + bias]))

    def write(self) -> dict[str, Any]:
        return {
            "reads": "memory" if self.layout is None else "bids",
            "module": type(self.module).__name__,
            "noise": self.noise,
            "parameters": self.params,
        }

    def read(self, record: Any, machine: Machine, graph: Graph, space: Space) -> "NetworkHead":
        if record is None:
            raise InputError("the head 'network' needs the key 'network'")
        saved = _NetworkRecord.model_validate(record)
        if type(self.module).__name__ != saved.module:
            raise InputError(
                f"its network is a {saved.module!r:.100}: pass one to load_policy as module="
            )
        if saved.reads == "memory" and not machine.memory:
            raise InputError("its network reads the memory, but it has none")
        layout = BidLayout.of(graph) if saved.reads == "bids" else None
        noise = check_number("noise", saved.noise, float, 0, LARGEST)
        head = self.replace(noise=noise, layout=layout)
        features = jnp.zeros(head.features(machine), jnp.float32)
        like = jax.eval_shape(self.module.init, jax.random.key(0), features)
        params = read_arrays("the network's parameters", like, saved.parameters)
        return head.replace(params=jax.device_put(params))

    @property
    def reads_bids(self) -> bool:
        return self.layout is not None

    def reads_memory(self, actor: GraphActor) -> bool:
        return self.layout is None

    def pruned(self, graph: Graph, kept: np.ndarray) -> "NetworkHead":
        """Move each remaining bid's weights to its new place. The bids that go were always 0."""
        if self.layout is None:
            return self
        if type(self.module) is not Linear:
            raise InputError(
                f"cannot prune a policy whose bids a {type(self.module).__name__} network reads: "
                "only Linear's weights can be renumbered"
            )
        layout, params = BidLayout.of(graph), jax.device_get(self.params["params"])
        kernel = np.zeros((layout.features, self.module.outputs), np.float32)
        old, new, sizes = jax.device_get((self.layout.offsets, layout.offsets, graph.teams.size))
        for source, target, size in zip(old[kept], new, sizes, strict=False):
            kernel[target : target + size] = params["kernel"][source : source + size]
        params = jax.device_put({"params": params | {"kernel": kernel}})
        return self.replace(params=params, layout=layout)


class NetworkActor(GraphActor):
    head: NetworkHead

    def choose(
        self, root: Array, workspace: Workspace, bits: Array, active: Array
    ) -> tuple[Any, Workspace]:
        _, outputs, workspace = self.think(root, workspace, active)
        drawn = actions.sample(self.space, outputs, bits, self.head.noise, explore=False)
        return actions.decode(self.space, drawn), workspace

    def with_params(self, params: Any) -> "NetworkActor":
        return self.replace(head=self.head.replace(params=params))

    def think(
        self, root: Array, workspace: Workspace, active: Array
    ) -> tuple[Array, list[Array], Workspace]:
        """Walk the graph. Returns the features, flat so that a copy vectorises, and the outputs."""
        _, workspace, features = workspace.walk(self.graph, root, active, self.layout)
        if features is None:
            assert workspace.scratch.memory is not None
            features = as_features(workspace.scratch.memory.cells).ravel()
        return features, self.head.outputs(features, len(active)), workspace

    @property
    def layout(self) -> BidLayout | None:
        return self.head.layout
