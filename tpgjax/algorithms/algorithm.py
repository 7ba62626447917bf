"""What every algorithm offers."""

import abc
import copy
import math
from typing import Any, ClassVar, NamedTuple, Self

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax import Classification, Discrete, Environment, InputError, setting
from envs_jax.settings import Configurable, check_number, look_up
from tpgjax.evaluation.ranges import Ranges, input_ranges, is_traced
from tpgjax.graphs.graph import Graph
from tpgjax.policies.policy import AnyPolicy

MAX_SCORES = 10**8
_FEW_INPUTS = 32
RANGES = dict.fromkeys(["measured", "declared"])


class Info(NamedTuple):
    """One generation, before selection: the mean scores of its individuals, and its size."""

    best: Array
    median: Array
    worst: Array
    teams: Array
    learners: Array
    env_steps: Array  # simulated for live episodes; a float32, since an int32 could overflow

    @staticmethod
    def of(fitness: Array, counts: Array, graph: Graph, env_steps: ArrayLike) -> "Info":
        sizes = graph.team_count, graph.learner_count
        return Info(*spread_of(fitness, counts), *sizes, jnp.float32(env_steps))


def spread_of(fitness: Array, counts: Array | None = None) -> tuple[Array, Array, Array]:
    """Return the best, median and worst of the scores that count; by default, all do."""
    counts = jnp.ones(len(fitness), bool) if counts is None else counts
    ranked, last = jnp.sort(jnp.where(counts, fitness, jnp.inf)), counts.sum() - 1
    return ranked[last], (ranked[last // 2] + ranked[(last + 1) // 2]) / 2, ranked[0]


def kinds_of(env: Environment) -> list[str]:
    """Return the kinds of task that an environment belongs to. A later kind's defaults win."""
    if isinstance(env, Classification):
        return ["classification"]
    is_kind = {
        "real actions": not isinstance(env.action_space, Discrete),
        "many inputs": len(env.input_names) > _FEW_INPUTS,
        "moving points": bool(env.components.points),
        "gymnasium": env.on_host,
    }
    return [kind for kind, holds in is_kind.items() if holds]


class Algorithm(Configurable, abc.ABC):
    """An algorithm with its environment and settings. It is a pytree, and its methods are pure.

    A state has an `overflow` flag. Once that is set, `step` changes nothing until `grow` is called.
    """

    name: ClassVar[str]
    presets: ClassVar[dict[str, dict[str, Any]]]
    continuous_presets: ClassVar[dict[str, dict[str, Any]]] = {}  # changes for real-valued actions
    task_defaults: ClassVar[dict[str, dict[str, Any]]] = {}  # by the names that `kinds_of` gives

    env: Environment
    generations: int = setting(40, "Generations that `train` runs.", 1, 10**7)
    ranges: str = setting("measured", "Where the inputs' ranges come from.", choices=RANGES)

    def __new__(cls, *args: Any, **given: Any) -> Self:
        self = super().__new__(cls, *args, **given)
        vars(self)["_given"] = frozenset(given)
        return self

    def __post_init__(self) -> None:
        if not isinstance(self.env, Environment):
            raise InputError(f"env must be envs_jax.make(name) or YourEnv(), not {self.env!r:.100}")
        unset = self.settings().keys() - self.given
        defaults = self._defaults()
        vars(self).update({name: defaults[name] for name in defaults.keys() & unset})
        super().__post_init__()
        look_up("ranges", self.ranges, RANGES)

    @property
    def given(self) -> frozenset[str]:
        """The names of the settings that were chosen, and not left to their defaults."""
        return vars(self).get("_given", frozenset(self.settings()))

    def replace(self, **changes: Any) -> Self:
        changed = super().replace(**changes)
        vars(changed)["_given"] = self.given.union(changes)
        return changed

    @property
    def measures_inputs(self) -> bool:
        """Whether the algorithm goes by the measured ranges of the inputs."""
        return self.ranges == "measured"

    def input_ranges(self) -> Ranges:
        """Measure the inputs in random play, once unless the environment is traced."""
        if is_traced(self.env):
            return input_ranges(self.env)
        if "_ranges" not in vars(self):
            vars(self)["_ranges"] = input_ranges(self.env)
        return vars(self)["_ranges"]

    def fitted_to(self, ranges: Ranges) -> Self:
        """Return the algorithm with these ranges built in, so that it measures nothing itself."""
        return self

    def _with(self, **fields: Any) -> Self:
        """Return a copy with fields that are no arguments, which `replace` therefore resets."""
        changed = copy.copy(self)
        vars(changed).update(fields)
        return changed

    def _check_size(self, *names: str, most: int) -> None:
        """Settings that are each in range can together ask for terabytes."""
        check_number(" × ".join(names), math.prod(getattr(self, n) for n in names), int, 1, most)

    def _defaults(self) -> dict[str, Any]:
        """Return the defaults that depend on the task."""
        each = [self.task_defaults.get(kind, {}) for kind in kinds_of(self.env)]
        return {name: value for defaults in each for name, value in defaults.items()}

    @classmethod
    def preset(cls, name: str, env: Environment, /, **settings: Any) -> Self:
        """Return the algorithm with a named group of settings, and then these."""
        preset = look_up("preset", name, cls.presets)
        if isinstance(env, Environment) and not isinstance(env.action_space, Discrete):
            preset = preset | cls.continuous_presets.get(name, {})
        declared = cls.settings()
        by_task = {name for defaults in cls.task_defaults.values() for name in defaults}
        plain = {name: each.default for name, each in declared.items() if name in by_task}
        published = {name: value for name, value in preset.items() if name in declared}
        return cls(env, **plain | published | settings)

    @property
    def steps(self) -> int:
        """How many times `train` calls `step`."""
        return self.generations

    def earlier_stage(self) -> "Algorithm | None":
        """Return an algorithm whose champion this one still needs as its `base`, if any."""
        return None

    @abc.abstractmethod
    def init(self, key: Array) -> Any:
        """Return the state before the first generation."""

    @abc.abstractmethod
    def step(self, state: Any) -> tuple[Any, Any]:
        """Run one generation. Returns the next state, and a named tuple of diagnostics.

        Those include `best`, `median`, `worst` and `env_steps`.
        """

    def grow(self, state: Any) -> Any:
        """Return the state with twice the room, if it has pools, and its `overflow` cleared."""
        return state

    @abc.abstractmethod
    def champion(self, state: Any) -> AnyPolicy:
        """Return the best policy of a state."""
