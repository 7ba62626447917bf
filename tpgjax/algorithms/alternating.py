"""Evolution and REINFORCE in turn, on one memory head (thesis section 3.2.2)."""

from typing import Any, NamedTuple, NoReturn

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax

from envs_jax import InputError, setting
from envs_jax.settings import check_number
from tpgjax.algorithms.algorithm import Info
from tpgjax.algorithms.memory import TPGMemory
from tpgjax.algorithms.tpg import TPGState
from tpgjax.backend.devices import replicate
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.loops import batch_max, count_up
from tpgjax.backend.tables import tree_where
from tpgjax.heads.network import NetworkActor
from tpgjax.learning.reinforce import MAX_EXPERIENCE, Experience, explore, policy_gradient
from tpgjax.learning.rollout import Starts, play_lanes
from tpgjax.policies.policy import Policy


class AlternatingState(NamedTuple):
    population: TPGState
    params: Any  # of the head

    @property
    def generation(self) -> Array:
        return self.population.generation

    @property
    def overflow(self) -> Array:
        return self.population.overflow


class TPGAlternating(TPGMemory):
    """`tpg-memory` whose head REINFORCE trains, after evolution or in turn with it."""

    name = "tpg-alternating"

    phase: int = setting(20, "Generations before each training of the head.", 1, 10**7)
    updates: int = setting(30, "Updates in a training.", 1, 10**5)
    batch: int = setting(32, "Episodes in an update.", 2, 1024, static=True)
    learning_rate: float = setting(0.01, "Adam's step size.", 0)
    gamma: float = setting(0.99, "Discount of the returns that weigh an action.", 0, 1)
    noise: float = setting(0.1, "Standard deviation of a real action, on the scale of ±1.", 1e-6)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.env.on_host:
            raise InputError(f"{self.name} needs an environment in JAX, unlike {self.env.name}")
        size = self.env.max_steps * self.batch * self._unscaled.cells
        check_number("max_steps × batch × cells of memory", size, int, 1, MAX_EXPERIENCE)

    def evolution(self, params: Any = None) -> TPGMemory:
        """Return the algorithm that evolves the population, under a head with these parameters."""
        settings = {name: getattr(self, name) for name in TPGMemory.settings()}
        return TPGMemory(self.env, params, **settings)._with(scaling=self.machine.scaling)

    def init(self, key: Array) -> Any:
        params = replicate(jax.tree.map(jnp.asarray, self.head.params))
        return AlternatingState(self.evolution().init(key), params)

    def step(self, state: Any) -> tuple[Any, Info]:
        # As constants, the settings and physics would round differently from traced ones.
        self = lax.optimization_barrier(self)
        population, info = self.evolution(state.params).step(state.population)
        is_due = (population.generation % self.phase == 0) & ~population.overflow
        state = AlternatingState(population, state.params)
        idle = state, jnp.float32(0)
        # Under `vmap` a mapped condition would train in every generation.
        trained = lax.cond(batch_max(is_due), lambda: self._train_head(idle[0]), lambda: idle)
        state, steps = tree_where(is_due, trained, idle)
        return state, info._replace(env_steps=info.env_steps + steps)

    def ask(self, state: Any) -> NoReturn:
        raise InputError("to ask and tell, use algo.evolution(state.params) and state.population")

    def grow(self, state: Any) -> Any:
        return state._replace(population=self.evolution().grow(state.population))

    def champion(self, state: Any, returns: Array | None = None) -> Policy:
        return self.evolution(state.params).champion(state.population, returns)

    def _train_head(self, state: AlternatingState) -> tuple[AlternatingState, Array]:
        """Train the head on the fittest root, and keep it if that root does better with it."""
        population, optimizer = state.population, optax.adam(self.learning_rate)
        actor, root = self.evolution(state.params).actor(population.graph), population.survivors[0]
        assert isinstance(actor, NetworkActor)
        key = jax.random.fold_in(population.key, ~jnp.uint32(population.generation))

        @jax.numpy_dtype_promotion("standard")  # optax relies on it
        def update(i: Array, carry: Any) -> Any:
            params, moments, room, steps = carry
            starts = Starts.draw(self.env, jax.random.fold_in(key, i), self.batch)
            played = explore(self.env, actor.with_params(params), root, starts, room)
            gradient = policy_gradient(actor.with_params(params), played, self.gamma)
            change, moments = optimizer.update(gradient, moments)
            params = jax.tree.map(jnp.subtract, params, change)
            return params, moments, played.record, steps + played.steps

        room = Experience.room(self.env, actor, self.batch)
        start = state.params, optimizer.init(state.params), room, jnp.float32(0)
        trained, *_, steps = as_kernel(lambda: count_up(0, self.updates, update, start))

        def validate(params: Any) -> tuple[Array, Array]:
            starts = Starts.draw(self.env, jax.random.fold_in(key, self.updates), 2 * self.batch)
            played = play_lanes(self.env, actor.with_params(params), root, starts)
            return played.returns.mean(), jnp.float32(played.steps)

        both = jax.tree.map(lambda *pair: jnp.stack(pair), state.params, trained)
        (before, after), more = as_kernel(lambda: lax.map(validate, both))
        stale = population._replace(
            **jax.tree.map(jnp.zeros_like, {"due": population.due, "plays": population.plays})
        )
        state = tree_where(after > before, AlternatingState(stale, trained), state)
        return state, steps + more.sum()
