"""REINFORCE on a network head."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from envs_jax import Environment
from tpgjax.backend.loops import count_up
from tpgjax.backend.tables import put, take, zero_rows
from tpgjax.heads import actions
from tpgjax.heads.actor import Workspace, drop_inputs, full_precision
from tpgjax.heads.network import NetworkActor
from tpgjax.learning.returns import all_finite, floored
from tpgjax.learning.rollout import Rollout, Starts, Timestep, rollout

MAX_EXPERIENCE = 2**28  # floats


class Experience(NamedTuple):
    """One step of all lanes, or a table of steps."""

    features: Array  # float32[features × lanes]
    slopes: list[Array]  # float32[lanes] each: ∂ ln π(action) / ∂ output
    reward: Array  # float32[lanes]
    alive: Array  # float32[lanes]


class Explored(NamedTuple):
    """What the gradient needs of a `Rollout`, for episodes that were played outside JAX."""

    time: Any
    returns: Any
    steps: Any
    record: Experience


class Explorer(NetworkActor):
    """Samples its discrete actions too, and carries what the gradient needs of its last step."""

    def start(self, lanes: int, reuse: Any = None) -> tuple[Workspace, Experience]:
        features, zeros = self.head.features(self.graph.tape.machine), jnp.zeros(lanes, jnp.float32)
        slopes = [zeros] * actions.width(self.space)
        return super().start(lanes), Experience(jnp.tile(zeros, features), slopes, zeros, zeros)

    def busy(self, carry: Any) -> Array:
        return carry[0].busy

    def act(
        self, root: Array, carry: Any, bits: Array, obs: Array, active: Array
    ) -> tuple[Any, Any]:
        (workspace, last), noise = carry, self.head.noise
        features, outputs, workspace = self.think(root, workspace.observe(obs, bits), active)
        drawn = actions.sample(self.space, outputs, bits, noise, explore=True)
        _, pull = jax.vjp(
            lambda outputs: actions.log_prob(self.space, outputs, drawn, noise), outputs
        )
        (slopes,) = pull(jnp.ones_like(outputs[0]))
        last = last._replace(features=features, slopes=slopes)
        return actions.decode(self.space, drawn), (drop_inputs(workspace), last)


def explore(
    env: Environment, actor: NetworkActor, root: Array, starts: Starts, buffer: Experience
) -> Rollout:
    """Play with sampled actions. The result's `record` is `buffer`, filled up to its `time`."""

    def remember(buffer: Experience, now: Timestep) -> Experience:
        _, last = now.carry
        return put(buffer, now.time, last._replace(reward=now.reward, alive=jnp.float32(now.alive)))

    return rollout(env, Explorer(**vars(actor)), root, starts, watch=remember, record=buffer)


def policy_gradient(
    actor: NetworkActor, played: Rollout | Explored, gamma: ArrayLike, textbook: bool = False
) -> Any:
    """Algorithm 15: return the mean over episodes of Σ_t A_t ∇ ln π(action_t), for the head.

    G_t is the return from step t on, discounted by `gamma`. A_t is G_t less its mean over the
    episodes that reached step t or, in the `textbook` form, γ^t·G_t. A step that is not finite
    pays far less than any whole episode, so that the head avoids it.
    """
    lanes, penalty = len(played.returns), floored(played.returns)

    def add_step(back: Array, carry: tuple[Any, Array, Array, Array]) -> Any:
        gradient, returns, features, fails = carry
        time = jnp.uint32(played.time) - 1 - back
        step: Experience = take(played.record, time)
        alive = step.alive > 0
        returns = jnp.where(alive, jnp.where(fails, penalty, step.reward) + gamma * returns, 0)
        if textbook:
            advantage = returns * jnp.float32(gamma) ** jnp.float32(time)
        else:
            advantage = returns - returns.sum() / jnp.maximum(jnp.float32(alive).sum(), 1)
        _, pull = jax.vjp(
            lambda params: actor.with_params(params).head.outputs(features, lanes),
            actor.head.params,
        )
        (more,) = pull([jnp.where(alive, advantage * slope / lanes, 0) for slope in step.slopes])
        # Fetched a turn ahead, the features are copied flat, which XLA vectorises.
        features = take(played.record.features, time - 1)
        return jax.tree.map(jnp.add, gradient, more), returns, features, fails & ~alive

    gradient, returns = jax.tree.map(jnp.zeros_like, (actor.head.params, played.returns))
    last = take(played.record.features, played.time - 1)
    start = gradient, returns, last, ~all_finite(played.returns)
    with full_precision():  # A module's own rule for its gradient is traced only now.
        return count_up(0, played.time, add_step, start)[0]


class Progress(NamedTuple):
    """A head in training."""

    params: Any
    optimizer: optax.OptState
    total: ArrayLike = np.float32(0)  # the sum of each batch's mean return
    steps: ArrayLike = np.float32(0)


class Reinforce(NamedTuple):
    """REINFORCE on the head of one root."""

    env: Environment
    actor: NetworkActor
    root: Array
    optimizer: optax.GradientTransformation  # gets the gradient of the return, and must ascend
    batch: int
    gamma: ArrayLike
    textbook: bool = False

    def buffer(self) -> Experience:
        """Return a table for the longest episodes, which one training after another can reuse."""
        return zero_rows(Explorer(**vars(self.actor)).start(self.batch)[1], self.env.max_steps)

    def train(
        self, key: Array, updates: int, buffer: Experience, start: Progress, scale: ArrayLike = 1.0
    ) -> tuple[Experience, Progress]:
        """Make some updates, each from a new batch, with the optimizer's steps times `scale`."""

        def update(i: Array, carry: tuple[Experience, Progress]) -> tuple[Experience, Progress]:
            buffer, progress = carry
            actor = self.actor.with_params(progress.params)
            starts = Starts.draw(self.env, jax.random.fold_in(key, i), self.batch)
            played = explore(self.env, actor, self.root, starts, buffer)
            return played.record, self.update(progress, played, scale)

        return count_up(0, updates, update, (buffer, start))

    def update(self, before: Progress, played: Rollout | Explored, scale: ArrayLike) -> Progress:
        """Make one update, from a batch that the head has explored."""
        params, state, total, steps = before
        actor = self.actor.with_params(params)
        gradient = policy_gradient(actor, played, self.gamma, self.textbook)
        with jax.numpy_dtype_promotion("standard"):  # optax relies on it
            change, state = self.optimizer.update(gradient, state, params)
            params = jax.tree.map(lambda old, step: old + scale * step, params, change)
        total, steps = total + played.returns.mean(), steps + jnp.float32(played.steps)
        return Progress(params, state, total, steps)
