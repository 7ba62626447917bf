"""What all algorithms that learn by Sarsa(λ) share: their settings, and how agents learn."""

import abc
import contextlib
from typing import Any, ClassVar, Self

from jax import Array

from envs_jax import Components, Discrete, InputError, setting
from envs_jax.settings import derived
from tpgjax.algorithms.algorithm import (
    MAX_SCORES,
    Algorithm,
    InfoT,
    StateT,
)
from tpgjax.algorithms.budget import Costs
from tpgjax.evaluation import evaluator_for
from tpgjax.evaluation.host_sarsa import learn_on_host
from tpgjax.evaluation.ranges import Ranges, is_traced
from tpgjax.features.fitting import fitted, inferred, lacks_components, of_declared_ranges
from tpgjax.features.notation import notation
from tpgjax.features.programs import declared_bounds
from tpgjax.learning.sarsa import SarsaRules
from tpgjax.learning.sarsa_episodes import SarsaResult, learn
from tpgjax.policies.feature_policy import FeaturePolicy
from tpgjax.policies.policy import check_fit, check_inputs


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
        env = self.env
        if not isinstance(env.action_space, Discrete):
            raise InputError(f"{self.name} needs one discrete action, unlike {env.name}")
        env.components.columns(env.input_names)
        self._check_size("agents", "episodes", most=MAX_SCORES)
        if self.start:
            self._check_components(self.components)
        elif not lacks_components(env):
            self._check_components(env.components)
        # Components are static, so they must be known before a trace. A simulator's steps are
        # costly, so its inputs are measured only when they are needed.
        elif not is_traced(env) and not (env.on_host and self.measures_inputs):
            vars(self)["tiled"] = self.components
            self._check_components(self.components)

    @abc.abstractmethod
    def _check_components(self, components: Components) -> None:
        """Refuse settings that do not suit these."""

    def start_defaults(self) -> dict[str, Any]:
        start = self.start
        if not isinstance(start, FeaturePolicy) or start.programs:
            raise InputError(f"{self.name} can start only from a feature agent without programs")
        check_fit(start.env, self.env)
        check_inputs(start.env.input_names, self.env, exactly=True)
        return {"features": ", ".join(notation(start.features, exact=True))}

    @property
    def measures_inputs(self) -> bool:
        return self.start is None and super().measures_inputs

    def fitted_to(self, ranges: Ranges) -> Self:
        tiled = fitted(self.env.components, self.env.input_names, ranges.usual, ranges.whole)
        if lacks_components(self.env):
            tiled = inferred(tiled, self.env, ranges.whole, ~ranges.nonbinary.any(0))
            self._check_components(tiled)
        return self._with(tiled=tiled, measured=ranges.whole)

    def _measured(self) -> Self:
        is_done = self.tiled or not self.measures_inputs
        return self if is_done else self.fitted_to(self.input_ranges())

    def replace(self, **changes: Any) -> Self:
        changed = super().replace(**changes)
        both_measure = changed.measures_inputs and self.measures_inputs
        if is_traced(changed.env) and (both_measure or lacks_components(changed.env)):
            return changed._with(tiled=self.components)
        return changed

    @property
    def bounds(self) -> Array:
        """float32[2, inputs]: the low and the high end of each input, for programs."""
        if not self.measures_inputs:
            return declared_bounds(self.components, self.env.input_names)
        return self.input_ranges().whole if self.measured is None else self.measured

    @property
    def components(self) -> Components:
        """The environment's, with bounds that fit its inputs, or else inferred from those.

        The bounds are static, so traced physics keep those from before `replace`.
        """
        if self.start:  # Its weights hold only for its own tiles.
            return self.start.features.vocabulary.components
        if self.tiled:
            return self.tiled
        if self.measures_inputs and not is_traced(self.env):
            return self._measured().components
        if not lacks_components(self.env):
            return self.env.components
        if is_traced(self.env):
            raise InputError(
                f"{self.env.name} declares no components, so make the algorithm outside jit, "
                "and give it traced physics with algo.replace(env=env)"
            )
        return of_declared_ranges(self.env)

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

    @property
    def on_host(self) -> bool:
        return self.env.on_host

    def open(self) -> contextlib.AbstractContextManager[Any]:
        return evaluator_for(self.env).open(self.env)

    def _learn(self, *arguments: Any) -> SarsaResult:
        """`learn`, wherever the environment runs."""
        return (learn_on_host if self.on_host else learn)(self.env, *arguments)
