"""Heads and action spaces, to and from their records in a policy file."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from envs_jax import Box, Discrete, InputError, Mixed, Space
from envs_jax.settings import LARGEST, check_number
from tpgjax.files.policy_format import BoxRecord, GraphRecord, NetworkRecord
from tpgjax.graphs.graph import Graph
from tpgjax.graphs.layout import BidLayout
from tpgjax.heads import actions
from tpgjax.heads.action_programs import ActionProgramHead
from tpgjax.heads.atomic import AtomicHead
from tpgjax.heads.head import Head
from tpgjax.heads.network import Linear, NetworkHead
from tpgjax.programs.program import Machine

_PLAIN_HEADS: dict[str, Head] = {
    "atomic": AtomicHead(),
    "action-programs": ActionProgramHead(),
    "linear-gp": ActionProgramHead(one_each=True),
}


def describe_space(space: Space) -> Any:
    if isinstance(space, Mixed):
        return [describe_space(part) for part in space.parts]
    return space.n if isinstance(space, Discrete) else {"low": space.low, "high": space.high}


def read_space(record: Any) -> Any:
    if isinstance(record, list):
        return Mixed(tuple(map(read_space, record)))
    if isinstance(record, BoxRecord):
        return Box(tuple(record.low), tuple(record.high))
    return Discrete(record)


def describe_head(head: Head) -> dict[str, Any]:
    """Return the keys of a policy file that describe its head."""
    if not isinstance(head, NetworkHead):
        return {"head": next(name for name, plain in _PLAIN_HEADS.items() if plain == head)}
    network = {
        "reads": "memory" if head.layout is None else "bids",
        "module": type(head.module).__name__,
        "noise": head.noise,
        "parameters": head.params,
    }
    return {"head": "network", "network": network}


def read_head(
    record: GraphRecord, machine: Machine, graph: Graph, space: Space, module: nn.Module | None
) -> Head:
    """Build a file's head, and check that it can act in that space."""
    if (record.head == "network") == (record.network is None):
        raise InputError("the key 'network' belongs with the head 'network', and with no other")
    if record.network is not None:
        return _read_network(record.network, machine, graph, actions.width(space), module)
    head = _PLAIN_HEADS[record.head]
    head.check(machine, space)
    return head


def _read_network(
    record: NetworkRecord, machine: Machine, graph: Graph, outputs: int, module: nn.Module | None
) -> NetworkHead:
    module = Linear(outputs) if module is None else module
    if type(module).__name__ != record.module:
        raise InputError(
            f"its network is a {record.module!r:.100}: pass one to load_policy as module="
        )
    if record.reads == "memory" and not machine.memory:
        raise InputError("its network reads the memory, but it has none")
    layout = BidLayout.of(graph) if record.reads == "bids" else None
    head = NetworkHead(module, None, check_number("noise", record.noise, float, 0, LARGEST), layout)
    features = jnp.zeros(head.features(machine), jnp.float32)
    expected = jax.eval_shape(module.init, jax.random.key(0), features)

    def read(like: jax.ShapeDtypeStruct, values: Any) -> np.ndarray:
        array = np.array(values, object)  # Any other type would take true for 1.
        are_numbers = all(type(x) in (int, float) and abs(x) <= LARGEST for x in array.ravel())
        if array.shape != like.shape or not are_numbers:
            raise ValueError
        return array.astype(like.dtype)

    try:
        params = jax.tree.map(read, expected, record.parameters)
    except ValueError:
        shapes = jax.tree.map(lambda like: list(like.shape), expected)
        raise InputError(
            f"the network's parameters must be finite numbers of shapes {shapes}"
        ) from None
    return head.replace(params=jax.device_put(params))
