"""Sarsa(λ) on features that do not change: the baselines of the feature paper (section 4)."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self, final

import jax
import jax.numpy as jnp
from jax import Array, lax

from envs_jax import Components, Discrete, InputError, setting
from envs_jax.settings import check_number, derived
from tpgjax.algorithms.algorithm import MAX_SCORES, Algorithm, InfoT, StateT, spread_of
from tpgjax.algorithms.budget import Costs
from tpgjax.backend.devices import replicate
from tpgjax.evaluation.ranges import Ranges, is_traced
from tpgjax.features.agents import Agents
from tpgjax.features.fitting import fitted
from tpgjax.features.fixed_sets import hand_coded, of_scalars, tabular
from tpgjax.features.groups import FeatureSet
from tpgjax.features.measures import MAX_WEIGHTS, Measure
from tpgjax.features.notation import assemble, parse
from tpgjax.features.programs import Programs, declared_bounds, with_programs
from tpgjax.learning.returns import floored
from tpgjax.learning.sarsa import SarsaRules
from tpgjax.learning.sarsa_episodes import learn
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.policies.policy import Policy, check_graph, check_inputs

_MAX_POOL = 2**30


class SarsaSettings(Algorithm[StateT, InfoT, FeaturePolicy]):
    """An algorithm whose agents learn by Sarsa(λ). It has the settings that all such share."""

    presets: ClassVar = {"paper": {"ranges": "declared"}}
    explores = True
    budget_shares: ClassVar = {("agents", "episodes"): 0.1}

    tiled: Components | None = derived(static=True)
    measured: Array | None = derived()

    generations: int = Algorithm.with_default("generations", 15)
    agents: int = setting(20, "Agents, which learn side by side.", 1, 10**5, static=True)
    episodes: int = setting(200, "Episodes of an agent in a generation.", 1, 10**6, static=True)
    alpha: float = setting(0.1, "Step size α, shared among the groups.", 0, 1)
    trace_decay: float = setting(0.95, "Decay λ of the traces.", 0, 1)
    epsilon: float = setting(0.05, "Probability ε of a random action while learning.", 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_in_jax()
        env = self.env
        if not isinstance(env.action_space, Discrete):
            raise InputError(f"{self.name} needs one discrete action, unlike {env.name}")
        if not env.components.columns(env.input_names):
            raise InputError(f"{self.name} needs {env.name} to declare its components")
        self._check_size("agents", "episodes", most=MAX_SCORES)

    def fitted_to(self, ranges: Ranges) -> Self:
        tiled = fitted(self.env.components, self.env.input_names, *ranges)
        return self._with(tiled=tiled, measured=ranges.whole)

    def replace(self, **changes: Any) -> Self:
        changed = super().replace(**changes)
        if is_traced(changed.env) and changed.measures_inputs and self.measures_inputs:
            return changed._with(tiled=self.components)
        return changed

    @property
    def bounds(self) -> Array:
        """float32[2, inputs]: the low and the high end of each input, for programs."""
        if not self.measures_inputs:
            return declared_bounds(self.env)
        return self.input_ranges().whole if self.measured is None else self.measured

    @property
    def components(self) -> Components:
        """The environment's, with bounds that fit its inputs.

        The bounds are static, so traced physics keep those from before `replace`.
        """
        if self.tiled is None and self.measures_inputs and not is_traced(self.env):
            return self.fitted_to(self.input_ranges()).components
        return self.tiled or self.env.components

    @property
    def costs(self) -> Costs:
        return Costs(self.agents * self.episodes)

    @property
    def actions(self) -> int:
        assert isinstance(self.env.action_space, Discrete)
        return self.env.action_space.n

    @property
    def rules(self) -> SarsaRules:
        return SarsaRules(self.alpha, self.trace_decay, self.epsilon)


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

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = sum(self._features(self.env.components).group_sizes()) * self.actions
        check_number("tiles × actions", weights, int, 1, MAX_WEIGHTS)
        check_number("agents × tiles × actions", self.agents * weights, int, 1, _MAX_POOL)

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
        totals = jnp.zeros(self.agents, jnp.float32)
        return replicate(SarsaState(key, jnp.int32(0), agents, totals, jnp.bool_(False)))

    def step(self, state: SarsaState) -> tuple[SarsaState, SarsaInfo]:
        # As constants, the settings and physics would round differently from traced ones.
        self = lax.optimization_barrier(self)
        keys = jax.random.split(jax.random.fold_in(state.key, state.generation), self.agents)
        tiles = len(state.agents.weights) // self.agents
        agents, returns, steps = learn(
            self.env, state.agents, keys, self.episodes, self.rules, tiles, programs=self._bids
        )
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
        vars(self)["measures"] = tuple(self.measures)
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
        usual = of_scalars(names) or hand_coded(self.env)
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
