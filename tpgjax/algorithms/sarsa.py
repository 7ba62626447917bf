"""Sarsa(λ) on features that do not change: the baselines of the feature paper (section 4)."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self, final

import jax
import jax.numpy as jnp
from jax import Array, lax

from envs_jax import Components, InputError, make, setting
from envs_jax.settings import check_number
from tpgjax.algorithms.algorithm import (
    jitted_if_on_host,
    spread_of,
)
from tpgjax.algorithms.sarsa_settings import SarsaSettings
from tpgjax.backend.devices import replicate
from tpgjax.evaluation.ranges import is_traced
from tpgjax.features.agents import Agents
from tpgjax.features.fixed_sets import hand_coded, of_scalars, tabular
from tpgjax.features.groups import FeatureSet
from tpgjax.features.measures import MAX_WEIGHTS, Measure
from tpgjax.features.notation import assemble, notation, parse
from tpgjax.features.programs import Programs, with_programs
from tpgjax.learning.returns import floored
from tpgjax.learning.sarsa_episodes import SarsaResult
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.policies.policy import Policy, check_graph, check_inputs

_MAX_POOL = 2**30


class SarsaState(NamedTuple):
    """The agents of all trials."""

    key: Array  # never advanced: each use folds in the generation
    generation: Array
    agents: Agents
    totals: Array  # float32[agents]: the sum of each one's mean returns so far
    overflow: Array  # never set


class SarsaInfo(NamedTuple):
    """The agents' mean returns in one generation, exploration included."""

    best: Array
    median: Array
    worst: Array
    mean: Array
    env_steps: Array


class FixedFeatures(SarsaSettings[SarsaState, SarsaInfo]):
    """Agents with one feature set. Each is an independent trial."""

    task_defaults: ClassVar = {"gymnasium": {"generations": 10, "agents": 16, "episodes": 50}}

    def _check_components(self, components: Components) -> None:
        weights = sum(self._features(components).group_sizes()) * self.actions
        check_number("tiles × actions", weights, int, 1, MAX_WEIGHTS)
        check_number("agents × tiles × actions", self.agents * weights, int, 1, _MAX_POOL)
        if self._has_start:
            own = ", ".join(notation(self._features(components), exact=True))
            if own != self.start_defaults()["features"]:
                raise InputError("the start has other features; use sarsa, and leave features out")

    def feature_set(self) -> FeatureSet:
        """Return the features of every agent."""
        return self._features(self.components)

    @abc.abstractmethod
    def _features(self, components: Components) -> FeatureSet: ...

    @property
    def _bids(self) -> Programs | None:
        return None

    def init(self, key: Array) -> SarsaState:
        agents = Agents.of(
            self.feature_set(), self.agents, self.actions, self.env.optimistic_return
        )
        if self.start:
            weights = self.start.weights[: len(agents.weights) // self.agents]
            agents = agents._replace(weights=jnp.tile(weights, (self.agents, 1)))
        totals = jnp.zeros(self.agents, jnp.float32)
        return replicate(SarsaState(key, jnp.int32(0), agents, totals, jnp.bool_(False)))

    def step(self, state: SarsaState) -> tuple[SarsaState, SarsaInfo]:
        # As constants, the settings and physics would round differently from traced ones.
        self = self if self.on_host else lax.optimization_barrier(self)
        keys = jax.random.split(jax.random.fold_in(state.key, state.generation), self.agents)
        tiles = len(state.agents.weights) // self.agents
        quotas = jnp.zeros(self.agents, jnp.int32) if self.on_host and state.overflow else None
        learned = self._learn(
            state.agents, keys, self.episodes, self.rules, tiles, quotas, self._bids
        )
        return self._tell(state, learned)

    @jitted_if_on_host
    def _tell(self, state: SarsaState, learned: SarsaResult) -> tuple[SarsaState, SarsaInfo]:
        agents, returns, steps = learned
        means = returns.mean(1)
        totals = state.totals + floored(returns).mean(1)
        state = state._replace(generation=state.generation + 1, agents=agents, totals=totals)
        return state, SarsaInfo(*spread_of(means), means.mean(), steps)

    def champion(self, state: SarsaState) -> FeaturePolicy:
        """Return the agent with the highest mean return over all its training."""
        tiles = len(state.agents.weights) // self.agents
        return FeaturePolicy(self.env, *state.agents.one(state.totals.argmax(), tiles), self._bids)


@final
class Sarsa(FixedFeatures):
    """Sarsa(λ) on tile-coded features, hand-coded or your own, in independent trials.

    >>> import envs_jax
    >>> algo = Sarsa(envs_jax.make("keepaway"), features="Dist(keeper1-taker1) x10")
    """

    name = "sarsa"

    base: Policy | Programs | None = None  # a graph, whose bids become the scalars bid0, bid1...

    graph: ClassVar[Policy | None] = None  # the base as it was given

    features: str | Sequence[str] = setting("hand-coded", "Or groups in the paper's notation.")
    # A user's own, which `features` names.
    measures: tuple[Measure, ...] = dataclasses.field(
        default=(), kw_only=True, metadata={"static": True}
    )

    def __post_init__(self) -> None:
        vars(self).update(env=make(self.env), measures=tuple(self.measures))
        if self.base is not None and not isinstance(self.base, Programs):
            check_graph(self.base, "serve as a base")
            check_inputs(self.base.env.input_names, self.env)
            vars(self)["graph"] = self.base
            vars(self)["base"] = Programs.of_bids(self.base.machine, self.base.graph, self.bounds)
        super().__post_init__()

    def replace(self, **changes: Any) -> Self:
        # These decide how the bids are scaled.
        if changes.keys() & {"ranges", "env"} and not is_traced(changes):
            changes = {"base": self.graph or self.base} | changes
        changed = super().replace(**changes)
        vars(changed).setdefault("graph", None if "base" in changes else self.graph)
        return changed

    def _features(self, components: Components) -> FeatureSet:
        names = [f"bid{i}" for i in range(len(self._bids.scaling) if self._bids else 0)]
        usual = of_scalars(names) or hand_coded(self.env.name, components)
        components = with_programs(components, names)
        groups = parse(
            usual if self.features == "hand-coded" else self.features, components, self.measures
        )
        return assemble(groups, components, (*self.env.input_names, *names))

    @property
    def _bids(self) -> Programs | None:
        return self.base if isinstance(self.base, Programs) else None


@final
class TabularSarsa(FixedFeatures):
    """Sarsa(λ) with a table of all states, in independent trials."""

    name = "sarsa-tabular"

    episodes: int = FixedFeatures.with_default("episodes", 33_334)

    def _features(self, components: Components) -> FeatureSet:
        return tabular(components, self.env.input_names)
