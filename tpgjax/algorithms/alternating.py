"""Evolution and REINFORCE in turn, on one memory head (thesis section 3.2.2)."""

import contextlib
import functools
from typing import Any, ClassVar, NamedTuple, cast, final

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from envs_jax import InputError, setting
from envs_jax.settings import check_number
from tpgjax.algorithms.algorithm import Info, jitted_if_on_host
from tpgjax.algorithms.budget import Costs
from tpgjax.algorithms.graph_settings import GraphSettings
from tpgjax.algorithms.population import TPGState
from tpgjax.algorithms.tpg import TPGMemory
from tpgjax.backend.devices import replicate
from tpgjax.backend.kernel import as_kernel
from tpgjax.backend.loops import batch_max
from tpgjax.backend.tables import tree_where
from tpgjax.evaluation import evaluator_for
from tpgjax.evaluation.evaluator import Lineup
from tpgjax.evaluation.host_reinforce import train_on_host
from tpgjax.evaluation.in_jax import InJax
from tpgjax.heads import actions
from tpgjax.heads.network import NetworkActor
from tpgjax.learning.reinforce import MAX_EXPERIENCE, Explored, Progress, Reinforce
from tpgjax.learning.rollout import Starts, rollout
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


@final
class TPGAlternating(GraphSettings[AlternatingState]):
    """`tpg-memory` whose head REINFORCE trains, after evolution or in turn with it."""

    name = "tpg-alternating"
    presets: ClassVar = TPGMemory.presets
    continuous_presets: ClassVar = TPGMemory.continuous_presets
    budget_shares: ClassVar = {
        ("roots", "episodes"): 0.08,
        ("updates", "batch"): 0.04,
        ("finalists", "validation_episodes"): 0.05,
    }

    params: Any = None  # that the head starts with, in place of the fixed ones

    memory: str | tuple[float, ...] = TPGMemory.with_default("memory", "wright")
    noise: float = setting(0.1, "Standard deviation of a real action, on the scale of ±1.", 1e-6)
    phase: int = setting(20, "Generations before each training of the head.", 1, 10**7)
    updates: int = setting(30, "Updates in a training.", 1, 10**5)
    batch: int = setting(32, "Episodes in an update.", 2, 1024, static=True)
    learning_rate: float = setting(0.01, "Adam's step size.", 0)
    gamma: float = setting(0.99, "Discount of the returns that weigh an action.", 0, 1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.evaluator and self.evaluator.on_host and not self.on_host:
            raise InputError(f"{self.name} needs an evaluator in JAX, not one on the host")
        size = self.env.max_steps * self.batch * self._unscaled_machine.cells
        check_number("max_steps × batch × cells of memory", size, int, 1, MAX_EXPERIENCE)

    def least_defaults(self) -> dict[str, int]:
        return {"registers": actions.width(self.env.action_space)}

    def evolution(self, params: Any) -> TPGMemory:
        """Return the stage that evolves the population, under a head with these parameters."""
        stage = self._stage(TPGMemory, self.env, params)
        if stage.on_host and not self.on_host:  # A costly step must stay under this one's `jit`.
            stage = stage.replace(evaluator=InJax(typical_size=self.roots // 2))
        return stage._with(scaling=self.machine.scaling)

    def init(self, key: Array) -> AlternatingState:
        evolution = self.evolution(self.params)
        params = replicate(jax.tree.map(jnp.asarray, evolution.default_head().params))
        return AlternatingState(evolution.init(key), params)

    def step(self, state: AlternatingState) -> tuple[AlternatingState, Info]:
        # As constants, the settings and physics would round differently from traced ones.
        self = self if self.on_host else lax.optimization_barrier(self)
        population, info = self.evolution(state.params).step(state.population)
        is_due = (population.generation % self.phase == 0) & ~population.overflow
        evolved = AlternatingState(population, state.params)
        untrained = evolved, jnp.float32(0)
        if self.on_host:
            state, steps = self._train_head_on_host(evolved) if is_due else untrained
        else:
            # Under `vmap` a mapped condition would train in every generation.
            train = functools.partial(self._train_head, evolved)
            trained = lax.cond(batch_max(is_due), train, lambda: untrained)
            state, steps = tree_where(is_due, trained, untrained)
        return state, info._replace(env_steps=info.env_steps + steps)

    def grow(self, state: AlternatingState) -> AlternatingState:
        return state._replace(population=self.evolution(state.params).grow(state.population))

    def champion(self, state: AlternatingState, returns: Array | None = None) -> Policy:
        return self.evolution(state.params).champion(state.population, returns)

    def leader(self, state: AlternatingState) -> Policy:
        return self.evolution(state.params).leader(state.population)

    def final_policy(self, state: AlternatingState) -> tuple[Policy, ArrayLike]:
        return self.evolution(state.params).final_policy(state.population)

    @property
    def costs(self) -> Costs:
        step, final, _ = self._stage(TPGMemory, self.env).costs
        return Costs(step + (self.updates + 4) * self.batch, final)

    @property
    def on_host(self) -> bool:
        return self.env.on_host

    def open(self) -> contextlib.AbstractContextManager[Any]:
        return self._stage(TPGMemory, self.env).open()

    def _train_head(self, state: AlternatingState) -> tuple[AlternatingState, Array]:
        """Train the head on the fittest root, and keep it if that root does better with it."""
        reinforce, key, start = self._prepare(state)
        buffer = reinforce.buffer()
        _, trained = as_kernel(lambda: reinforce.train(key, self.updates, buffer, start))

        def validate(params: Any) -> tuple[Array, Array]:
            starts = Starts.draw(self.env, jax.random.fold_in(key, self.updates), 2 * self.batch)
            played = rollout(self.env, reinforce.actor.with_params(params), reinforce.root, starts)
            return played.returns.mean(), jnp.float32(played.steps)

        both = jax.tree.map(lambda *pair: jnp.stack(pair), state.params, trained.params)
        return self._keep_better(state, trained, *as_kernel(lambda: lax.map(validate, both)))

    def _train_head_on_host(self, state: AlternatingState) -> tuple[AlternatingState, Array]:
        reinforce, key, start = self._prepare(state)
        update = functools.partial(self._update, state)
        (trained,) = train_on_host(reinforce, [key], self.updates, [start], update)

        def validate(params: Any) -> tuple[Array, Any]:
            actor, root = reinforce.actor.with_params(params), reinforce.root
            lineup = Lineup(actor, root[None], jnp.int32(1), jax.random.fold_in(key, self.updates))
            played = evaluator_for(self.env)(self.env, lineup, 2 * self.batch)
            return played.scores.mean(), played.env_steps

        means, steps = jnp.float32([validate(state.params), validate(trained.params)]).T
        return self._keep_better(state, trained, means, steps)

    def _prepare(self, state: AlternatingState) -> tuple[Reinforce, Array, Progress]:
        """Return REINFORCE on the fittest root, the key of its episodes, and where it starts."""
        population, optimizer = state.population, optax.adam(-self.learning_rate)  # It ascends.
        key = jax.random.fold_in(population.key, ~jnp.uint32(population.generation))
        actor, root = self._actor(state), population.survivors[0]
        reinforce = Reinforce(self.env, actor, root, optimizer, self.batch, self.gamma)
        return reinforce, key, Progress(state.params, optimizer.init(state.params))

    @jitted_if_on_host
    def _actor(self, state: AlternatingState) -> NetworkActor:
        return cast(NetworkActor, self.evolution(state.params).actor(state.population.graph))

    @jitted_if_on_host
    def _update(
        self, state: AlternatingState, head: int, before: Progress, played: Explored
    ) -> Progress:
        return self._prepare(state)[0].update(before, played, 1.0)

    @jitted_if_on_host
    def _keep_better(
        self, state: AlternatingState, trained: Progress, means: Array, steps: Array
    ) -> tuple[AlternatingState, Array]:
        """Choose by the validation of the old head and of the new, and add up the steps."""
        population, (before, after) = state.population, means
        # Scores under the old head no longer hold, so all roots play again.
        due, plays = jax.tree.map(jnp.zeros_like, (population.due, population.plays))
        improved = AlternatingState(population._replace(due=due, plays=plays), trained.params)
        return tree_where(after > before, improved, state), steps.sum() + trained.steps
