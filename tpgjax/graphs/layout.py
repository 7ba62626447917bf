"""A graph's bids as the features of a network."""

import jax
import jax.numpy as jnp
import numpy as np
from flax.struct import PyTreeNode, field
from jax import Array

from tpgjax.backend.tables import next_power_of_two
from tpgjax.graphs.graph import ATOMIC, Graph

FEATURE_LIMIT = 20.0
FEWEST_FEATURES = 8


class BidLayout(PyTreeNode):
    """Where each team's bids go among the features. Features past the last team stay zero."""

    offsets: Array  # int32[teams]
    features: int = field(pytree_node=False)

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
        return BidLayout(jax.device_put(offsets), next_power_of_two(used, FEWEST_FEATURES))


def as_features(values: Array) -> Array:
    """Clip bids, or cells of memory."""
    capped = jnp.where(values < FEATURE_LIMIT, values, FEATURE_LIMIT)
    return jnp.where(capped > -FEATURE_LIMIT, capped, -FEATURE_LIMIT)
