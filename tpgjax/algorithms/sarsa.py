"""Sarsa(λ) on features that do not change: the baselines of the feature paper (section 4)."""

import abc
import dataclasses
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from envs_jax import Discrete, InputError, setting
from envs_jax.settings import check_number
from tpgjax.algorithms.algorithm import MOST_SCORES, Algorithm, spread_of
from tpgjax.cores import on_all_cores
from tpgjax.features.agents import Agents
from tpgjax.features.fixed_sets import hand_coded, of_scalars, tabular
from tpgjax.features.groups import FeatureSet
from tpgjax.features.measures import MOST_WEIGHTS, Measure
from tpgjax.features.notation import assemble, parse
from tpgjax.features.policy import FeaturePolicy
from tpgjax.features.programs import Programs, with_programs
from tpgjax.features.sarsa import SarsaRules
from tpgjax.heads.policy import Policy
from tpgjax.rollout.learning import learn

_MOST_POOL = 2**30


class SarsaAlgorithm(Algorithm):
    """An algorithm whose agents learn by Sarsa(λ). It has the settings that all such share."""

    generations: int = Algorithm.with_default("generations", 15)
    agents: int = setting(20, "Agents, which learn side by side.", 1, 10**5, static=True)
    episodes: int = setting(200, "Episodes of an agent in a generation.", 1, 10**6, static=True)
    alpha: float = setting(0.1, "Step size α, shared among the groups.", 0, 1)
    trace_decay: float = setting(0.95, "Decay λ of the traces.", 0, 1)
    epsilon: float = setting(0.05, "Chance ε of a random action while learning.", 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        env = self.env
        if not isinstance(env.action_space, Discrete):
            raise InputError(f"{self.name} needs one discrete action, unlike {env.name}")
        if not env.components.columns(env.input_names):
            raise InputError(f"{self.name} needs {env.name} to declare its components")
        self._check_size("agents", "episodes", most=MOST_SCORES)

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


class FixedFeatures(SarsaAlgorithm):
    """Agents with one feature set. Each is an independent trial."""

    presets: ClassVar = {"paper": {}}

    def __post_init__(self) -> None:
        super().__post_init__()
        weights = sum(self.feature_set().group_sizes()) * self.actions
        check_number("tiles × actions", weights, int, 1, MOST_WEIGHTS)
        check_number("agents × tiles × actions", self.agents * weights, int, 1, _MOST_POOL)

    @abc.abstractmethod
    def feature_set(self) -> FeatureSet:
        """Return the features of every agent."""

    @property
    def _bids(self) -> Programs | None:
        return None

    def init(self, key: Array) -> SarsaState:
        agents = Agents.of(
            self.feature_set(), self.agents, self.actions, self.env.optimistic_return
        )
        totals = jnp.zeros(self.agents, jnp.float32)
        return on_all_cores(SarsaState(key, jnp.int32(0), agents, totals, jnp.bool_(False)))

    def step(self, state: SarsaState) -> tuple[SarsaState, SarsaInfo]:
        # As constants, the settings and physics would round differently from traced ones.
        self = lax.optimization_barrier(self)
        keys = jax.random.split(jax.random.fold_in(state.key, state.generation), self.agents)
        tiles = len(state.agents.weights) // self.agents
        agents, returns, steps = learn(
            self.env, state.agents, keys, self.episodes, self.rules, tiles, programs=self._bids
        )
        means = returns.mean(1)
        state = state._replace(
            generation=state.generation + 1, agents=agents, totals=state.totals + means
        )
        return state, SarsaInfo(*spread_of(means), means.mean(), steps)

    def champion(self, state: SarsaState) -> FeaturePolicy:
        """Return the agent with the highest mean return over all its training."""
        tiles = len(state.agents.weights) // self.agents
        return FeaturePolicy(self.env, *state.agents.one(state.totals.argmax(), tiles), self._bids)


class Sarsa(FixedFeatures):
    """Sarsa(λ) on tile-coded features, hand-coded or your own, in independent trials.

    >>> import envs_jax
    >>> algo = Sarsa(envs_jax.make("keepaway"), features="Dist(keeper1-taker1) x10")
    """

    name = "sarsa"

    base: Policy | Programs | None = None  # a graph, whose bids become the scalars bid0, bid1...

    features: str | Sequence[str] = setting("hand-coded", "Or groups in the paper's notation.")
    # A user's own, which `features` names.
    measures: tuple[Measure, ...] = dataclasses.field(
        default=(), kw_only=True, metadata={"static": True}
    )

    def __post_init__(self) -> None:
        vars(self)["measures"] = tuple(self.measures)
        if self.base is not None and not isinstance(self.base, Programs):
            vars(self)["base"] = Programs.of_bids(self.base, self.env)
        super().__post_init__()

    def feature_set(self) -> FeatureSet:
        names = [f"bid{i}" for i in range(len(self._bids.scaling) if self._bids else 0)]
        usual = of_scalars(names) or hand_coded(self.env)
        components = with_programs(self.env.components, names)
        groups = parse(
            usual if self.features == "hand-coded" else self.features, components, self.measures
        )
        return assemble(groups, components, (*self.env.input_names, *names))

    @property
    def _bids(self) -> Programs | None:
        return self.base if isinstance(self.base, Programs) else None


class TabularSarsa(FixedFeatures):
    """Sarsa(λ) with a table of all states, in independent trials."""

    name = "sarsa-tabular"

    episodes: int = FixedFeatures.with_default("episodes", 33_334)

    def feature_set(self) -> FeatureSet:
        return tabular(self.env)
