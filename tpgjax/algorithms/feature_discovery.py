"""Evolutionary feature discovery for Sarsa(λ) (Mahjourian and Stone, sections 5 and 6)."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from envs_jax import setting
from envs_jax.settings import resolve
from tpgjax.algorithms.algorithm import spread_of
from tpgjax.algorithms.sarsa import SarsaAlgorithm
from tpgjax.cores import on_all_cores
from tpgjax.features import evolution
from tpgjax.features.agents import Agents
from tpgjax.features.featurizers import Odds, mutate_features, read_odds
from tpgjax.features.groups import MOST_GROUPS, FeatureSet
from tpgjax.features.measures import MOST_WEIGHTS, Measure
from tpgjax.features.policy import FeaturePolicy
from tpgjax.features.vocabulary import Vocabulary
from tpgjax.graphs.selection import SELECTIONS, Selection
from tpgjax.loops import map_rows
from tpgjax.rollout.episodes import Starts
from tpgjax.rollout.learning import learn
from tpgjax.rollout.schedule import play
from tpgjax.tables import choose, gather, resize, take

_GROUPS, _TILES = 16, 2560  # the first room of an agent; its tiles are pooled
_LARGEST_SHARE = 16  # of the pool, in agents, that a champion has room for


class DiscoveryState(NamedTuple):
    """The population after selection, and the best champion so far."""

    key: Array  # never advanced: each use folds in the generation
    generation: Array
    agents: Agents
    survivors: Array  # int32[agents]: best first; `survivor_count` of them count
    survivor_count: Array
    fitness: Array  # float32[agents], in that order
    best: tuple[FeatureSet, Array]  # with its weights
    best_score: Array  # on the validation episodes
    overflow: Array


class Brood(NamedTuple):
    """The survivors and their children."""

    agents: Agents
    key: Array  # of this generation's episodes
    overflow: Array


class Trained(NamedTuple):
    """A brood after learning."""

    brood: Brood
    scores: Array  # float32[agents, episodes]
    env_steps: ArrayLike = 0.0


class DiscoveryInfo(NamedTuple):
    """One generation: its agents' mean returns, exploration included, and its size."""

    best: Array
    median: Array
    worst: Array
    mean: Array
    groups: Array
    weights: Array
    env_steps: Array
    features: FeatureSet  # the champion's


class FeatureDiscovery(SarsaAlgorithm):
    """Evolves the features of Sarsa(λ) agents, whose children inherit what they have learned.

    >>> import envs_jax
    >>> algo = FeatureDiscovery(envs_jax.make("keepaway"), featurizers={"Dist": 2, "Retile": 1})
    """

    name = "feature-discovery"
    presets: ClassVar = {"paper": {}}

    agents: int = SarsaAlgorithm.with_default("agents", 100)
    featurizers: str | Mapping[Any, float] = setting("paper", "Or such as `Dist: 2, Retile: 1`.")
    survival: float = setting(0.15, "Share of the agents that survive and breed.", 0, 1)
    selection: str | Selection = setting("truncation", "How agents are ranked.", choices=SELECTIONS)
    sharpness: float = setting(2.0, "The best survivor breeds e^τ times as often as the worst.", 0)
    cost_discount: float = setting(1.0, "η: below 1, costly feature sets rank lower.", 1e-3, 1)
    new_weights: str | evolution.NewWeights = setting(
        "zero", "How a child's new group starts.", choices=evolution.NEW_WEIGHTS
    )
    optimism: float = setting(0.5, "For `optimistic`, the share c of the optimistic value.", 0, 1)
    validation_episodes: int = setting(
        200, "Fresh episodes on which the champions are compared.", 1, 10**5, static=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.vocabulary.readings  # noqa: B018  # checks the featurizers

    @property
    def odds(self) -> Odds:
        return read_odds(self.featurizers, self.env.components)

    @property
    def vocabulary(self) -> Vocabulary:
        measures = dict.fromkeys(each for each, _ in self.odds if isinstance(each, Measure))
        return Vocabulary(self.env.components, tuple(self.env.input_names), tuple(measures))

    def init(self, key: Array) -> DiscoveryState:
        empty = FeatureSet.empty(self.vocabulary, _GROUPS)
        sets = jax.tree.map(lambda array: jnp.repeat(array[None], self.agents, 0), empty)
        pool = jnp.zeros((self.agents * _TILES, self.actions), jnp.float32)
        state = DiscoveryState(
            key=key,
            generation=jnp.int32(0),
            agents=Agents(sets, pool),
            survivors=jnp.zeros(self.agents, jnp.int32),
            survivor_count=jnp.int32(0),
            fitness=jnp.zeros(self.agents, jnp.float32),
            best=(empty, pool[: _LARGEST_SHARE * _TILES]),
            best_score=jnp.float32(-jnp.inf),
            overflow=jnp.bool_(False),
        )
        return on_all_cores(state)

    def step(self, state: DiscoveryState) -> tuple[DiscoveryState, DiscoveryInfo]:
        # As constants, the settings and physics would round differently from traced ones.
        self = lax.optimization_barrier(self)
        return self.tell(state, self.play(self.ask(state)))

    def ask(self, state: DiscoveryState) -> Brood:
        """Keep the survivors, and fill the population with children that have one more group."""
        keys, kept, old = _Keys.of(state), state.survivor_count, state.agents
        draws = jax.random.uniform(keys.parents, (self.agents,), jnp.float32)
        drawn = evolution.draw_parents(draws, state.fitness, kept, self.sharpness)
        index = jnp.arange(self.agents, dtype=jnp.int32)
        parents = state.survivors[jnp.where(index < kept, index, drawn)]
        before = gather(old.features, parents)

        def mutate(i: Array) -> FeatureSet:
            key, most = jax.random.fold_in(keys.mutation, i), MOST_WEIGHTS // self.actions
            return mutate_features(key, take(before, i), self.odds, most)

        after = choose(index < kept, before, map_rows(mutate, self.agents, self.agents))
        groups, best = jnp.float32(before.count), self.env.optimistic_return
        rule = resolve(self.new_weights, evolution.NEW_WEIGHTS)
        factor, fresh = rule(jnp.maximum(groups, 1), best, self.optimism)
        factor = jnp.where(after.count > before.count, jnp.float32(factor), 1)
        fresh = jnp.where(groups > 0, jnp.float32(fresh), best)
        agents = evolution.inherit(old, parents, after, factor, fresh)
        cramped = (after.count.max() > after.room) | (after.tiles.max() > len(state.best[1]))
        return Brood(agents, keys.episodes, state.overflow | agents.overflow | cramped)

    def play(self, brood: Brood) -> Trained:
        """Have all agents learn from the same episodes."""
        keys = jnp.repeat(brood.key[None], self.agents)
        agents, scores, steps = learn(self.env, brood.agents, keys, self.episodes, self.rules)
        return Trained(brood._replace(agents=agents), scores, steps)

    def tell(self, state: DiscoveryState, trained: Trained) -> tuple[DiscoveryState, DiscoveryInfo]:
        """Choose the survivors, and keep the champion if it beats all earlier ones."""
        (agents, _, overflow), keys = trained.brood, _Keys.of(state)
        scores = jnp.where(jnp.isfinite(trained.scores), jnp.float32(trained.scores), -jnp.inf)
        ranked = evolution.discount_cost(scores, agents.features, self.actions, self.cost_discount)
        select = resolve(self.selection, SELECTIONS)
        ranking = select(keys.selection, ranked, jnp.ones(self.agents, bool))
        wanted = jnp.maximum(1, jnp.round(jnp.float32(self.survival) * self.agents))
        survivors, count = evolution.distinct_best(ranking, agents.features, jnp.int32(wanted))

        champion = agents.one(survivors[0], len(state.best[1]))
        score = self._validate(FeaturePolicy(self.env, *champion), keys.validation)
        is_best = (score > state.best_score) | (state.generation == 0)
        best = choose(is_best, (champion, score), (state.best, state.best_score))
        following = DiscoveryState(
            state.key,
            state.generation + 1,
            agents,
            jnp.int32(survivors),
            count,
            ranked.mean(1)[survivors],
            *best,
            overflow,
        )
        means, sets = scores.mean(1), agents.features
        sizes = sets.count.sum(dtype=jnp.int32), jnp.float32(sets.tiles).sum() * self.actions
        steps = jnp.float32(trained.env_steps)
        info = DiscoveryInfo(*spread_of(means), means.mean(), *sizes, steps, champion[0])
        return choose(overflow, state._replace(overflow=overflow), following), info

    def grow(self, state: DiscoveryState) -> DiscoveryState:
        features, weights = state.best
        groups = min(2 * features.room, MOST_GROUPS)
        return state._replace(
            agents=state.agents.resized(groups, 2 * len(state.agents.weights)),
            best=(features.resized(groups), resize(weights, 2 * len(weights))),
            overflow=jnp.zeros_like(state.overflow),
        )

    def champion(self, state: DiscoveryState) -> FeaturePolicy:
        """Return the generation's champion that had the best mean on the validation episodes."""
        return FeaturePolicy(self.env, *state.best)

    def _validate(self, policy: FeaturePolicy, key: Array) -> Array:
        starts = Starts.draw(self.env, key, self.validation_episodes)
        return play(
            self.env, policy.actor(), policy.root[None], jnp.int32(1), starts
        ).returns.mean()


class _Keys(NamedTuple):
    parents: Array
    mutation: Array
    episodes: Array
    selection: Array
    validation: Array  # the same in every generation

    @staticmethod
    def of(state: DiscoveryState) -> "_Keys":
        changing, validation = jax.random.split(state.key)
        keys = jax.random.split(jax.random.fold_in(changing, state.generation), 4)
        return _Keys._make([*keys, validation])
