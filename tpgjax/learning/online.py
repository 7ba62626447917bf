"""Sarsa(λ) one update at a time, for a loop of your own."""

import jax
import jax.numpy as jnp
from flax.struct import PyTreeNode, field
from jax import Array, lax
from jax.typing import ArrayLike

from tpgjax.backend.random import random_bits
from tpgjax.features.agents import Agents
from tpgjax.features.encoding import Encoder, LoweredSet
from tpgjax.features.groups import FeatureSet
from tpgjax.learning.returns import all_finite
from tpgjax.learning.sarsa import SarsaCarry, SarsaRules, Transition
from tpgjax.learning.traces import BLOCK, LazyTraces
from tpgjax.learning.weights import WeightTable


class OnlineSarsa(PyTreeNode):
    """Agents in the middle of learning. A pytree, whose methods are pure."""

    features: FeatureSet
    encoder: Encoder
    carry: SarsaCarry
    gamma: ArrayLike
    rules: SarsaRules
    max_steps: int = field(pytree_node=False)

    @staticmethod
    def of(agents: Agents, max_steps: int, gamma: ArrayLike, rules: SarsaRules) -> "OnlineSarsa":
        """Begin learning, from episodes of at most `max_steps`."""
        encoder = Encoder.of(jax.vmap(LoweredSet.of)(agents.features, agents.first))
        traces = LazyTraces.empty(max_steps, len(agents.first))
        carry = SarsaCarry.start(encoder, WeightTable.of(agents.weights), traces)
        return OnlineSarsa(agents.features, encoder, carry, gamma, rules, max_steps)

    def update(
        self, key: Array, obs: Array, reward: Array, terminated: Array, first: Array
    ) -> tuple["OnlineSarsa", Array]:
        """Learn from each agent's last step, and return its next action.

        Each array has a row for each agent. `first` marks the observations that begin an episode.
        """
        inputs, reward = list(jnp.float32(obs).T), jnp.where(first, 0, jnp.float32(reward))
        fails = ~all_finite(reward, *inputs)
        seen = Transition(inputs, reward, terminated, ~first, fails, random_bits(key, len(obs)))
        carry = self.carry.update(self.encoder, self.rules, self.gamma, self.max_steps, seen)
        ends_block = carry.traces.time % BLOCK == 0
        traces = lax.cond(ends_block, LazyTraces.close_block, lambda same: same, carry.traces)
        carry = carry._replace(traces=traces)
        carry = lax.cond(traces.is_full, self._flush, lambda same: same, carry)
        return self.replace(carry=carry), carry.action

    def agents(self) -> Agents:
        """Return the agents with all that they have learned so far."""
        traces = self.carry.traces
        block_end = traces.time // BLOCK * BLOCK + BLOCK
        traces = traces.replace(time=block_end).close_block().replace(time=traces.time)
        carry = self._flush(self.carry._replace(traces=traces))
        return Agents(self.features, carry.table.all_weights())

    def _flush(self, carry: SarsaCarry) -> SarsaCarry:
        return carry.flush(jnp.int32(0), self.features.tiles.sum() - 1)
