"""Gradients of a network head from a batch of episodes: REINFORCE, and actor-critic."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax import Environment
from tpgjax.backend.loops import count_up
from tpgjax.backend.tables import put, take, zero_rows
from tpgjax.heads import actions
from tpgjax.heads.actor import Workspace, unloaded
from tpgjax.heads.network import NetworkActor, full_precision
from tpgjax.learning.returns import floored
from tpgjax.learning.rollout import Lanes, Moment, Starts, play_lanes

T = TypeVar("T")

MAX_EXPERIENCE = 2**28  # floats


class Experience(NamedTuple):
    """One step of all lanes, or a table of steps."""

    features: Array  # float32[features × lanes]
    slopes: list[Array]  # float32[lanes] each: ∂ ln π(action) / ∂ output
    reward: Array  # float32[lanes]
    alive: Array  # float32[lanes]

    @staticmethod
    def room(env: Environment, actor: NetworkActor, lanes: int) -> "Experience":
        """Return a table for the longest episode."""
        return zero_rows(_Explorer(**vars(actor)).start(lanes)[1], env.max_steps)


class _Explorer(NetworkActor):
    """Draws its discrete actions too, and carries what the gradient needs of its last step."""

    def start(self, lanes: int, reuse: Any = None) -> tuple[Workspace, Experience]:
        features, zeros = self.head.features(self.graph.tape.machine), jnp.zeros(lanes, jnp.float32)
        slopes = [zeros] * actions.width(self.space)
        return super().start(lanes), Experience(jnp.tile(zeros, features), slopes, zeros, zeros)

    def busy(self, carry: Any) -> Array:
        return carry[0].busy

    def act(
        self, who: Array, carry: Any, words: Array, obs: Array, active: Array
    ) -> tuple[Any, Any]:
        (workspace, last), noise = carry, self.head.noise
        features, outputs, workspace = self.think(who, workspace.observe(obs, words), active)
        drawn = actions.sample(self.space, outputs, words, noise, explore=True)
        _, pull = jax.vjp(
            lambda outputs: actions.log_prob(self.space, outputs, drawn, noise), outputs
        )
        (slopes,) = pull(jnp.ones_like(outputs[0]))
        last = last._replace(features=features, slopes=slopes)
        return actions.decode(self.space, drawn), (unloaded(workspace), last)


def _remember(table: Experience, now: Moment) -> Experience:
    _, last = now.carry
    return put(table, now.time, last._replace(reward=now.reward, alive=jnp.float32(now.alive)))


def explore(
    env: Environment, actor: NetworkActor, who: Array, starts: Starts, room: Experience
) -> Lanes:
    """Play with drawn actions. The result's `record` is `room`, filled up to its `time`."""
    return play_lanes(env, _Explorer(**vars(actor)), who, starts, watch=_remember, record=room)


class Critic(NamedTuple):
    """A state's value as a linear function of the features and of their sizes."""

    weights: Array  # float32[2, features]
    bias: Array

    @staticmethod
    def blank(features: int) -> "Critic":
        return Critic(jnp.zeros((2, features), jnp.float32), jnp.float32(0))

    def values(self, features: Array) -> Array:
        """Return the value in each lane of float32[features × lanes]."""
        features = features.reshape(self.weights.shape[1], -1)
        with full_precision():
            return self.weights[0] @ features + self.weights[1] @ abs(features) + self.bias


def actor_critic_gradient(
    actor: NetworkActor, critic: Critic, played: Lanes, gamma: ArrayLike, decay: ArrayLike
) -> tuple[Any, Critic]:
    """Return the gradients of the head and of the critic, by offline TD(λ).

    Each weighs step t by A_t = δ_t + γλ·A_t+1, where δ_t = r_t + γ·V_t+1 − V_t.
    """

    def weigh(time: Array, step: Experience, alive: Array, carry: Any) -> tuple[Array, Any]:
        later, advantage, gradient = carry
        value, pull = jax.vjp(lambda critic: critic.values(step.features), critic)
        error = step.reward + gamma * later - value
        advantage = jnp.where(alive, error + gamma * decay * advantage, 0)
        gradient = jax.tree.map(jnp.add, gradient, *pull(advantage / len(alive)))
        return advantage, (jnp.where(alive, value, 0), advantage, gradient)

    zeros = jnp.zeros_like(played.returns)
    start = zeros, zeros, jax.tree.map(jnp.zeros_like, critic)
    gradient, (*_, of_critic) = _backward(actor, played, weigh, start)
    return gradient, of_critic


def policy_gradient(
    actor: NetworkActor, played: Lanes, gamma: ArrayLike, textbook: bool = False
) -> Any:
    """Algorithm 15: return the mean over episodes of Σ_t A_t ∇ ln π(action_t), for the head.

    G_t is the return from step t on, discounted by `gamma`. A_t is G_t less its mean over the
    episodes that reached step t or, in the `textbook` form, γ^t·G_t.
    """

    def weigh(time: Array, step: Experience, alive: Array, returns: Array) -> tuple[Array, Array]:
        returns = jnp.where(alive, step.reward + gamma * returns, 0)
        if textbook:
            return returns * jnp.float32(gamma) ** jnp.float32(time), returns
        return returns - returns.sum() / jnp.maximum(jnp.float32(alive).sum(), 1), returns

    return _backward(actor, played, weigh, jnp.zeros_like(played.returns))[0]


def _backward(
    actor: NetworkActor, played: Lanes, weigh: Callable[..., tuple[Array, T]], carry: T
) -> tuple[Any, T]:
    """Add up the gradient from the last step back, with the advantages that `weigh` gives.

    A step that is not finite pays far less than any whole episode, so that the head avoids it.
    """
    lanes, penalty = len(played.returns), floored(played.returns)

    def add_step(back: Array, state: tuple[Any, T, Array, Array]) -> tuple[Any, T, Array, Array]:
        gradient, carry, features, fails = state
        time = jnp.uint32(played.time) - 1 - back
        step: Experience = take(played.record, time)._replace(features=features)
        alive = step.alive > 0
        step = step._replace(reward=jnp.where(fails, penalty, step.reward))
        advantage, carry = weigh(time, step, alive, carry)
        _, pull = jax.vjp(
            lambda params: actor.with_params(params).head.outputs(features, lanes),
            actor.head.params,
        )
        (more,) = pull([jnp.where(alive, advantage * slope / lanes, 0) for slope in step.slopes])
        # Fetched a turn ahead, the features are copied flat, which XLA vectorises.
        features = take(played.record.features, time - 1)
        return jax.tree.map(jnp.add, gradient, more), carry, features, fails & ~alive

    nothing = jax.tree.map(jnp.zeros_like, actor.head.params)
    last = take(played.record.features, played.time - 1)
    start = nothing, carry, last, ~jnp.isfinite(played.returns)
    with full_precision():  # A module's own rule for its gradient is traced only now.
        return count_up(0, played.time, add_step, start)[:2]
