"""Evolutionary feature discovery for Sarsa(λ) (Mahjourian and Stone, sections 5 and 6)."""

from typing import Any, NamedTuple, final

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from envs_jax.random import uniforms
from envs_jax.settings import resolve
from tpgjax.algorithms.algorithm import jitted_if_on_host, spread_of
from tpgjax.algorithms.discovery_settings import DiscoverySettings
from tpgjax.backend.devices import replicate
from tpgjax.backend.loops import map_rows
from tpgjax.backend.tables import index_mask, put, repeat_rows, resize, take, tree_where
from tpgjax.evaluation import evaluator_for
from tpgjax.evaluation.evaluator import Evaluation, Lineup, play_lineup
from tpgjax.evaluation.scoring import lineup_of
from tpgjax.features import evolution
from tpgjax.features.agents import Agents
from tpgjax.features.evolution import Credit, components_in
from tpgjax.features.featurizers import SamplingWeights, mutate_features
from tpgjax.features.groups import MAX_GROUPS, FeatureSet
from tpgjax.features.measures import MAX_WEIGHTS
from tpgjax.features.notation import notation
from tpgjax.features.programs import Programs
from tpgjax.learning.returns import finite_or_lowest, floored, validation_score
from tpgjax.learning.sarsa_episodes import SarsaResult
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.selection.selection import Population, as_selection

_GROUPS, _TILES = 16, 2560  # the first capacity of an agent; its tiles are pooled
_LARGEST_SHARE = 16  # of the pool, in agents, that a champion may take


class DiscoveryState(NamedTuple):
    """The population after selection, and the best champion so far."""

    key: Array  # never advanced: each use folds in the generation
    generation: Array
    agents: Agents
    survivors: Array  # int32[agents]: best first; `survivor_count` of them count
    survivor_count: Array
    fitness: Array  # float32[agents], in that order
    programs: Programs | None
    credit: tuple[Credit, Credit]  # of the featurizers, and of the components
    best: tuple[FeatureSet, Array, Programs | None]  # with its weights
    best_score: Array  # on the validation episodes
    overflow: Array
    selection: Any = None  # the selection's own state


class Offspring(NamedTuple):
    """The survivors and their children."""

    agents: Agents
    programs: Programs | None
    featurizers: Array  # int32[agents]: the one that made each child, and −1 for a survivor
    generation: Array
    key: Array  # of this generation's episodes
    overflow: Array


class Trained(NamedTuple):
    """The offspring after learning."""

    offspring: Offspring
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
    features: Any  # the champion's `FeatureSet`, which a history has as text


@final
class FeatureDiscovery(DiscoverySettings[DiscoveryState, DiscoveryInfo]):
    """Evolves the features of Sarsa(λ) agents, whose children inherit what they have learned.

    >>> import envs_jax
    >>> algo = FeatureDiscovery(envs_jax.make("keepaway"), featurizers={"Dist": 2, "Retile": 1})
    """

    name = "feature-discovery"

    def init(self, key: Array) -> DiscoveryState:
        # To grow is to compile again, and beside long generations more capacity costs little.
        scale = 4 if self.episodes >= 500 or self.on_host else 1
        empty = FeatureSet.empty(self.vocabulary, scale * _GROUPS)
        pool = jnp.zeros((scale * self.agents * _TILES, self.actions), jnp.float32)
        first_key = jax.random.fold_in(key, 2)  # `_Keys` splits off the first two.
        programs = Programs.random(first_key, self.bounds, self.programs) if self.programs else None
        state = DiscoveryState(
            key=key,
            generation=jnp.int32(0),
            agents=Agents(repeat_rows(empty, self.agents), pool),
            survivors=jnp.zeros(self.agents, jnp.int32),
            survivor_count=jnp.int32(0),
            fitness=jnp.zeros(self.agents, jnp.float32),
            programs=programs,
            credit=(
                Credit.zeros(len(self.featurizer_weights)),
                Credit.zeros(len(empty.vocabulary.components.names)),
            ),
            best=(empty, pool[: scale * _LARGEST_SHARE * _TILES], programs),
            best_score=jnp.float32(-jnp.inf),
            overflow=jnp.bool_(False),
            selection=as_selection(self.selection).init(),
        )
        return replicate(self._seeded(state, self.start) if self.start else state)

    def _seeded(self, state: DiscoveryState, start: FeaturePolicy) -> DiscoveryState:
        """Make a policy the one survivor, from which the first children inherit."""
        groups = max(state.agents.features.capacity, start.features.capacity)
        agents = state.agents.resized(groups, max(len(state.agents.weights), len(start.weights)))
        features = start.features.in_vocabulary(self.vocabulary).resized(groups)
        agents = Agents(
            put(agents.features, jnp.int32(0), features),
            resize(jnp.asarray(start.weights), len(agents.weights)),
        )
        best = (
            *agents.one(jnp.int32(0), max(len(state.best[1]), len(start.weights))),
            state.programs,
        )
        return state._replace(agents=agents, survivor_count=jnp.int32(1), best=best)

    def step(self, state: DiscoveryState) -> tuple[DiscoveryState, DiscoveryInfo]:
        # As constants, the settings and physics would round differently from traced ones.
        self = self if self.on_host else lax.optimization_barrier(self)
        return self.tell(state, self.play(self.ask(state)))

    @jitted_if_on_host
    def ask(self, state: DiscoveryState) -> Offspring:
        """Keep the survivors, and fill the population with children that have one more group."""
        keys, count = _Keys.of(state), state.survivor_count
        draws = jax.random.uniform(keys.parents, (self.agents,), jnp.float32)
        drawn = evolution.draw_parents(draws, state.fitness, count, self.sharpness)
        index = jnp.arange(self.agents, dtype=jnp.int32)
        parents = state.survivors[jnp.where(index < count, index, drawn)]
        programs, weights = self._prepare(state, keys.programs)

        def mutate(i: Array) -> tuple[Any, ...]:
            """Return a child's features, its featurizer, and the range of tiles that it drops."""
            key, max_tiles = jax.random.fold_in(keys.mutation, i), MAX_WEIGHTS // self.actions
            parent, zero = take(state.agents.features, take(parents, i)), jnp.int32(0)
            drop_draw, draw = uniforms(key, 2)
            drops = (drop_draw < self.drop_group) & (parent.count > 1)
            rest, *gap = tree_where(drops, evolution.drop_group(parent, draw), (parent, zero, zero))
            child, made_by = mutate_features(key, rest, self.featurizer_weights, max_tiles, weights)
            is_child = (jnp.int32(i) >= count) & (child.count > rest.count)
            return tree_where(is_child, (child, made_by, *gap), (parent, zero - 1, zero, zero))

        sets, featurizers, *gaps = map_rows(mutate, self.agents, self.agents)
        agents = self._inherit(state.agents, sets, parents, featurizers >= 0, gaps)
        is_full = (sets.count.max() > sets.capacity) | (sets.tiles.max() > len(state.best[1]))
        overflow = state.overflow | agents.overflow | is_full
        return Offspring(agents, programs, featurizers, state.generation, keys.episodes, overflow)

    def _inherit(
        self, old: Agents, sets: FeatureSet, parents: Array, is_child: Array, gaps: list[Array]
    ) -> Agents:
        """Give the new feature sets their parents' weights, and first weights for a new group."""
        groups, optimistic = jnp.float32(old.features.count[parents]), self.env.optimistic_return
        rule = resolve(self.new_weights, evolution.NEW_WEIGHTS)
        factor, fresh = rule(jnp.maximum(groups, 1), optimistic, self.optimism)
        factor = jnp.where(is_child, jnp.float32(factor), 1)
        fresh = jnp.where(groups > 0, jnp.float32(fresh), optimistic)
        agents = evolution.inherit(old, sets, evolution.Inheritance(parents, factor, fresh, *gaps))
        return evolution.reset_weights(agents, optimistic) if self.darwinian else agents

    def play(self, offspring: Offspring) -> Trained:
        """Have all agents learn from the same episodes."""
        age = jnp.float32(offspring.generation)
        rules = self.rules._replace(
            alpha=self.alpha * self.alpha_decay**age, epsilon=self.epsilon * self.epsilon_decay**age
        )

        def train(agents: Agents, key: Array, episodes: int, quotas: ArrayLike) -> SarsaResult:
            # Offspring that do not fit are bred again, so their learning would be lost.
            quotas = jnp.where(offspring.overflow, jnp.zeros(self.agents, jnp.int32), quotas)
            keys = jnp.repeat(key[None], self.agents)
            return self._learn(agents, keys, episodes, rules, 0, quotas, offspring.programs)

        half = self.episodes // 2 if self.online else 0
        shared = self.episodes - half
        agents, scores, steps = train(offspring.agents, offspring.key, shared, shared)
        if half:
            key, limit = jax.random.fold_in(offspring.key, 1), evolution.MAX_QUOTA * half
            quotas = evolution.allocate_episodes(floored(scores).mean(1), half)
            agents, later, more = train(agents, key, limit, quotas)
            total = floored(jnp.concatenate([scores, later], 1)).sum(1)
            mean = total / jnp.float32(shared + quotas)
            scores, steps = jnp.broadcast_to(mean[:, None], scores.shape), steps + more
        return Trained(offspring._replace(agents=agents), scores, steps)

    def tell(self, state: DiscoveryState, trained: Trained) -> tuple[DiscoveryState, DiscoveryInfo]:
        """Choose the survivors, and keep the champion if it beats all earlier ones."""
        following, info, lineup = self._select(state, trained)
        played = play_lineup(evaluator_for(self.env), self.env, lineup, self.validation_episodes)
        return self._keep_best(state, following, info, played)

    @jitted_if_on_host
    def _select(
        self, state: DiscoveryState, trained: Trained
    ) -> tuple[DiscoveryState, DiscoveryInfo, Lineup]:
        """Return the next state with this generation's champion as its best, and its lineup."""
        (agents, programs, featurizers, *_, overflow), keys = trained.offspring, _Keys.of(state)
        chex.assert_shape(trained.scores, (self.agents, None))
        scores = finite_or_lowest(trained.scores)
        ranked = evolution.discount_cost(
            floored(scores), agents.features, self.actions, self.cost_discount
        )
        everyone, groups = jnp.ones(self.agents, bool), jnp.float32(agents.features.count)
        select, population = as_selection(self.selection), Population(ranked, everyone, groups)
        ranking, selection = select(keys.selection, state.selection, population)
        wanted = jnp.maximum(1, jnp.round(jnp.float32(self.survival) * self.agents))
        survivors, count = evolution.distinct_best(ranking, agents.features, jnp.int32(wanted))

        champion = *agents.one(survivors[0], len(state.best[1])), programs
        made_by = jax.nn.one_hot(featurizers, len(self.featurizer_weights), dtype=bool)
        survives = _marked(survivors, count)
        credit = (
            state.credit[0].updated(made_by, survives),
            state.credit[1].updated(components_in(agents.features), survives),
        )
        following = DiscoveryState(
            state.key,
            state.generation + 1,
            agents,
            jnp.int32(survivors),
            count,
            ranked.mean(1)[survivors],
            programs,
            credit,
            champion,
            state.best_score,
            overflow,
            selection,
        )
        means, sets = scores.mean(1), agents.features
        sizes = sets.count.sum(dtype=jnp.int32), jnp.float32(sets.tiles).sum() * self.actions
        steps = jnp.float32(trained.env_steps)
        info = DiscoveryInfo(*spread_of(means), means.mean(), *sizes, steps, champion[0])
        lineup = lineup_of(self.champion(following), keys.validation)
        return following, info, lineup._replace(size=jnp.int32(~overflow))

    @jitted_if_on_host
    def _keep_best(
        self, old: DiscoveryState, new: DiscoveryState, info: DiscoveryInfo, played: Evaluation
    ) -> tuple[DiscoveryState, DiscoveryInfo]:
        score = validation_score(played.scores[0])
        is_best = (score > old.best_score) | (old.generation == 0)
        best, score = tree_where(is_best, (new.best, score), (old.best, old.best_score))
        new = new._replace(best=best, best_score=score)
        info = info._replace(env_steps=info.env_steps + played.env_steps)
        return tree_where(new.overflow, old._replace(overflow=new.overflow), new), info

    def grow(self, state: DiscoveryState) -> DiscoveryState:
        features, weights, programs = state.best
        groups = min(2 * features.capacity, MAX_GROUPS)
        return state._replace(
            agents=state.agents.resized(groups, 2 * len(state.agents.weights)),
            best=(features.resized(groups), resize(weights, 2 * len(weights)), programs),
            overflow=jnp.zeros_like(state.overflow),
        )

    def champion(self, state: DiscoveryState) -> FeaturePolicy:
        """Return the generation's champion that had the best mean on the validation episodes."""
        return FeaturePolicy(self.env, *state.best)

    def readable(self, info: DiscoveryInfo) -> DiscoveryInfo:
        return info._replace(features=np.str_(", ".join(notation(info.features))))

    def _prepare(
        self, state: DiscoveryState, key: Array
    ) -> tuple[Programs | None, SamplingWeights]:
        """Renew the programs that no survivor measures, and weigh the featurizers' choices."""
        programs, factors = state.programs, [each.factors(self.credit) for each in state.credit]
        if programs is not None:
            survives = _marked(state.survivors, state.survivor_count)
            used = (components_in(state.agents.features) & survives[:, None]).any(0)
            programs = programs.renewed(key, self.bounds, used[-self.programs :])
            varies = jnp.float32(programs.scaling[:, 0] != 0)
            factors[1] = factors[1].at[-self.programs :].multiply(varies)
        return programs, SamplingWeights(*factors)


def _marked(survivors: Array, count: Array) -> Array:
    counts = jnp.arange(len(survivors), dtype=jnp.int32) < count
    return index_mask(len(survivors), survivors, counts)


class _Keys(NamedTuple):
    parents: Array
    mutation: Array
    episodes: Array
    selection: Array
    programs: Array
    validation: Array  # the same in every generation

    @staticmethod
    def of(state: DiscoveryState) -> "_Keys":
        changing, validation = jax.random.split(state.key)
        keys = jax.random.split(jax.random.fold_in(changing, state.generation), 5)
        return _Keys._make([*keys, validation])
