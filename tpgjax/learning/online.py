"""Sarsa(λ) one update at a time, for a loop of your own."""

import jax
import jax.numpy as jnp
from flax.struct import PyTreeNode, field
from jax import Array
from jax.typing import ArrayLike

from tpgjax.backend.loops import count_up
from tpgjax.backend.random import random_bits
from tpgjax.features.agents import Agents
from tpgjax.features.encoding import Encoder, LoweredSet
from tpgjax.features.groups import FeatureSet
from tpgjax.features.programs import LoweredPrograms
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
    programs: LoweredPrograms | None = None  # those whose bids the features measure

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
        return self.update_with_bits(random_bits(key, len(obs)), obs, reward, terminated, first)

    def update_with_bits(
        self, bits: Array, obs: Array, reward: Array, terminated: Array, first: Array
    ) -> tuple["OnlineSarsa", Array]:
        """`update`, with a random uint32 for each agent in place of a key."""
        inputs, reward = list(jnp.float32(obs).T), jnp.where(first, 0, jnp.float32(reward))
        fails = ~all_finite(reward, *inputs)
        inputs = self.programs.read(inputs) if self.programs else inputs
        seen = Transition(inputs, reward, terminated, ~first, fails, bits)
        carry = self.carry.update(self.encoder, self.rules, self.gamma, self.max_steps, seen)
        # Each loop runs once or not at all. For a `cond`, XLA would copy the weights on each step.
        ends_block = carry.traces.time % BLOCK == 0
        traces = count_up(0, ends_block, lambda _, traces: traces.close_block(), carry.traces)
        carry = carry._replace(traces=traces)
        carry = count_up(0, traces.is_full, lambda _, carry: self._flush(carry), carry)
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
