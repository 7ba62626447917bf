"""What every algorithm offers, and all that the trainer knows of one."""

import abc
import contextlib
import copy
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax import Environment, InputError, make, setting
from envs_jax.settings import Configurable, check_number, derived, look_up
from tpgjax.algorithms.budget import MEASURING, Costs
from tpgjax.algorithms.defaults import defaults
from tpgjax.evaluation.ranges import Ranges, is_traced, measure_inputs
from tpgjax.graphs.graph import Graph
from tpgjax.policies.policy import AnyPolicy, check_policy

StateT = TypeVar("StateT")
InfoT = TypeVar("InfoT")
PolicyT = TypeVar("PolicyT", bound=AnyPolicy)
Method = TypeVar("Method", bound=Callable[..., Any])

MAX_SCORES = 10**8
RANGES = dict.fromkeys(["measured", "declared"])
# The settings that end a run, beside its number of generations, each with the value for no limit
LIMITS: dict[str, Any] = {"steps": 0, "seconds": 0.0, "target": math.inf}


class Info(NamedTuple):
    """One generation, before selection: the mean scores of its individuals, and its size."""

    best: Array
    median: Array
    worst: Array
    teams: Array
    learners: Array
    env_steps: Array  # simulated for live episodes; a float32, since an int32 could overflow

    @staticmethod
    def of(fitness: Array, included: Array | None, graph: Graph, env_steps: ArrayLike) -> "Info":
        sizes = graph.team_count, graph.learner_count
        return Info(*spread_of(fitness, included), *sizes, jnp.float32(env_steps))


def spread_of(fitness: Array, included: Array | None = None) -> tuple[Array, Array, Array]:
    """Return the best, median and worst of the scores that count; by default, all do."""
    included = jnp.ones(len(fitness), bool) if included is None else included
    ranked, last = jnp.sort(jnp.where(included, fitness, jnp.inf)), included.sum() - 1
    return ranked[last], (ranked[last // 2] + ranked[(last + 1) // 2]) / 2, ranked[0]


def part(*, static: bool = True) -> Any:
    """Declare a part that a user may give in place of the algorithm's own."""
    return dataclasses.field(default=None, kw_only=True, metadata={"part": True, "static": static})


def jitted_if_on_host(method: Method) -> Method:
    """A generation that plays on the host cannot be jitted whole, so its pure phases are."""
    jitted = jax.jit(method)

    @functools.wraps(method)
    def call(algo: "Algorithm", *arguments: Any, **named: Any) -> Any:
        if algo.on_host:
            return jitted(algo._measured(), *arguments, **named)
        return method(algo, *arguments, **named)

    return cast(Method, call)


class Algorithm(Generic[StateT, InfoT, PolicyT], Configurable, abc.ABC):
    """An algorithm with its environment and settings. It is a pytree, and its methods are pure.

    A state has an `overflow` flag. Once that is set, `step` changes nothing until `grow` is called.
    """

    name: ClassVar[str]
    presets: ClassVar[dict[str, dict[str, Any]]] = {}
    continuous_presets: ClassVar[dict[str, dict[str, Any]]] = {}  # changes for real-valued actions
    task_defaults: ClassVar[dict[str, dict[str, Any]]] = {}  # by the names that `kinds_of` gives
    explores: ClassVar[bool] = False  # Its scores include random actions.
    length_name: ClassVar[str] = "generations"  # the setting that counts the calls of `step`
    # Settings whose product is a number of episodes, and the share of a budget that those may take
    budget_shares: ClassVar[dict[tuple[str, ...], float]] = {}

    env: Environment
    start: PolicyT | None = part(static=False)  # a policy to seed the population from
    allowance: Array | None = derived()  # the most episodes that the next call may play
    generations: int = setting(40, "Generations that `train` runs.", 1, 10**7)
    steps: int = setting(0, "Budget of simulated steps; 0 for none.", 0, 10**15, static=True)
    seconds: float = setting(0.0, "Limit on the time of training; 0 for none.", 0, static=True)
    target: float = setting(
        math.inf, "Stop once a champion validates at this mean.", high=math.inf, static=True
    )
    ranges: str = setting("measured", "Where the inputs' ranges come from.", choices=RANGES)

    @abc.abstractmethod
    def init(self, key: Array) -> StateT:
        """Return the state before the first generation."""

    @abc.abstractmethod
    def step(self, state: StateT) -> tuple[StateT, InfoT]:
        """Run one generation. Returns the next state, and a named tuple of diagnostics.

        Those include `best`, `median`, `worst` and `env_steps`.
        """

    def grow(self, state: StateT) -> StateT:
        """Return the state with pools, if it has any, twice as large, and `overflow` cleared."""
        return state

    @abc.abstractmethod
    def champion(self, state: StateT) -> PolicyT:
        """Return the best policy of a state."""

    # Settings

    def __new__(cls, *args: Any, **given: Any) -> Self:
        self = super().__new__(cls, *args, **given)
        vars(self)["_given"] = frozenset(given)
        return self

    def __post_init__(self) -> None:
        vars(self)["env"] = make(self.env)
        super().__post_init__()
        look_up("ranges", self.ranges, RANGES)
        if self._has_start:
            check_policy(cast(PolicyT, self.start))
        resolved = defaults(self, self.preset_name)
        vars(self).update({name: resolved[name] for name in resolved.keys() - self.given})

    @classmethod
    def preset(cls, name: str, env: Environment, /, **settings: Any) -> Self:
        """Return the algorithm with a named group of settings, and then these."""
        look_up("preset", name, cls.presets)
        return cls._make(name, {"env": env, **settings})

    def replace(self, **changes: Any) -> Self:
        """Return what the same call would have made with these changes, defaults included."""
        unset = self.settings().keys() - self.given
        arguments = {f.name for f in dataclasses.fields(self) if f.init} - unset
        return self._make(self.preset_name, {k: getattr(self, k) for k in arguments} | changes)

    @classmethod
    def _make(cls, preset: str | None, arguments: dict[str, Any]) -> Self:
        algo: Any = cls.__new__(cls, **arguments)
        vars(algo)["_preset"] = preset
        algo.__init__(**arguments)
        return algo

    @property
    def given(self) -> frozenset[str]:
        """The settings that were chosen. JAX's transformations forget which, so then it is all."""
        return vars(self).get("_given", frozenset(self.settings()))

    @property
    def preset_name(self) -> str | None:
        return vars(self).get("_preset")

    @classmethod
    def part_names(cls) -> list[str]:
        return [field.name for field in dataclasses.fields(cls) if "part" in field.metadata]

    def least_defaults(self) -> dict[str, int]:
        """Return lower bounds for the defaults of sizes that must suit the task."""
        return {}

    def start_defaults(self) -> dict[str, Any]:
        """Return the defaults that suit `start`. An algorithm that can use one overrides this."""
        raise InputError(f"{self.name} cannot start from a policy")

    @property
    def _has_start(self) -> bool:
        """Whether there is a policy to start from that can be inspected."""
        return self.start is not None and not is_traced(self.start)

    def _check_size(self, *names: str, most: int) -> None:
        """Settings that are each in range can together ask for terabytes."""
        check_number(" × ".join(names), math.prod(getattr(self, n) for n in names), int, 1, most)

    def _check_in_jax(self, what: str) -> None:
        if (env := self.env).on_host:
            raise InputError(f"{what} needs an environment in JAX, unlike {env.name}")

    # The ranges of the inputs

    @property
    def measures_inputs(self) -> bool:
        """Whether the algorithm goes by the measured ranges of the inputs."""
        return self.ranges == "measured"

    def input_ranges(self) -> Ranges:
        """Measure the inputs in random play, once unless the environment is traced."""
        if is_traced(self.env):
            return measure_inputs(self.env)[0]
        if "_ranges" not in vars(self):
            limit = int(MEASURING * self.steps) if self.steps else None
            vars(self)["_ranges"], vars(self)["_steps"] = measure_inputs(self.env, limit)
        return vars(self)["_ranges"]

    @property
    def measuring_steps(self) -> int:
        """The steps that `input_ranges` has taken."""
        return int(vars(self).get("_steps", 0))

    def fitted_to(self, ranges: Ranges) -> Self:
        """Return the algorithm with these ranges built in, so that it measures nothing itself."""
        return self

    def _measured(self) -> Self:
        """Return the algorithm fitted to its inputs, which a trace cannot measure on the host."""
        return self

    def _with(self, **fields: Any) -> Self:
        """Return a copy with fields that are no arguments, which `replace` therefore resets."""
        changed = copy.copy(self)
        vars(changed).update(fields)
        return changed

    # What `train` asks

    @property
    def iterations(self) -> int:
        """How many times `train` calls `step`, at most."""
        return getattr(self, self.length_name)

    @property
    def limits(self) -> dict[str, Any]:
        """Those of `steps`, `seconds` and `target` that are set."""
        return {name: value for name in LIMITS if (value := getattr(self, name)) != LIMITS[name]}

    @property
    def costs(self) -> Costs:
        """Without them, a budget takes a generation to cost no more than any before it."""
        return Costs()

    @property
    def on_host(self) -> bool:
        """Whether it plays outside JAX, so that `step` and `final_policy` cannot be jitted."""
        return False

    def open(self) -> contextlib.AbstractContextManager[Any]:
        """Return a context that holds what a run needs, such as a simulator."""
        return contextlib.nullcontext()

    def readable(self, info: InfoT) -> InfoT:
        """On the host, turn each of a generation's diagnostics into a number or text."""
        return info

    def leader(self, state: StateT) -> PolicyT:
        """Return the best policy that is known without playing."""
        return self.champion(state)

    def final_policy(self, state: StateT) -> tuple[PolicyT, ArrayLike]:
        """Return the policy that a run ends with, and the steps that it took to choose."""
        return self.champion(state), 0.0

    def earlier_stage(self) -> "Algorithm | None":
        """Return an algorithm that must be trained first, if any. `after` gets its champion."""
        return None

    def after(self, policy: Any) -> "Algorithm":
        """Return the algorithm that goes on from the champion of the `earlier_stage`."""
        return self.replace(base=policy)
