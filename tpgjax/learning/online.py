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
from tpgjax.learning import traces
from tpgjax.learning.sarsa import SarsaCarry, SarsaRules, Transition, all_finite
from tpgjax.learning.weights import WeightTable


class OnlineSarsa(PyTreeNode):
    """Agents in the middle of learning. A pytree, whose methods are pure."""

    features: FeatureSet
    encoder: Encoder
    learners: SarsaCarry
    gamma: ArrayLike
    rules: SarsaRules
    max_steps: int = field(pytree_node=False)

    @staticmethod
    def of(agents: Agents, max_steps: int, gamma: ArrayLike, rules: SarsaRules) -> "OnlineSarsa":
        """Begin learning, from episodes of at most `max_steps`."""
        encoder = Encoder.of(jax.vmap(LoweredSet.of)(agents.features, agents.first))
        ledger = traces.LazyTraces.empty(
            traces.history(max_steps), traces.PERIOD, len(agents.first)
        )
        learners = SarsaCarry.start(encoder, WeightTable.of(agents.weights), ledger)
        return OnlineSarsa(agents.features, encoder, learners, gamma, rules, max_steps)

    def update(
        self, key: Array, obs: Array, reward: Array, terminated: Array, first: Array
    ) -> tuple["OnlineSarsa", Array]:
        """Learn from each agent's last step, and return its next action.

        Each array has a row for each agent. `first` marks the observations that begin an episode.
        """
        inputs, reward = list(jnp.float32(obs).T), jnp.where(first, 0, jnp.float32(reward))
        fails = ~all_finite(reward, inputs)
        seen = Transition(inputs, reward, terminated, ~first, fails, random_bits(key, len(obs)))
        learners = self.learners.update(self.encoder, self.rules, self.gamma, self.max_steps, seen)
        ledger = learners.ledger
        ledger = lax.cond(
            ledger.time % traces.BLOCK == 0,
            traces.LazyTraces.close_block,
            lambda same: same,
            ledger,
        )
        learners = lax.cond(
            ledger.is_full, self._settle, lambda same: same, learners._replace(ledger=ledger)
        )
        return self.replace(learners=learners), learners.action

    def agents(self) -> Agents:
        """Return the agents with all that they have learned so far."""
        ledger = self.learners.ledger
        block_end = ledger.time // traces.BLOCK * traces.BLOCK + traces.BLOCK
        ledger = ledger._replace(time=block_end).close_block()._replace(time=ledger.time)
        learners = self._settle(self.learners._replace(ledger=ledger))
        return Agents(self.features, learners.table.all_weights())

    def _settle(self, learners: SarsaCarry) -> SarsaCarry:
        start = traces.history(self.max_steps)
        return learners.settle(start, jnp.int32(0), self.features.tiles.sum() - 1)
