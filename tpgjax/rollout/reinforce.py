"""The REINFORCE gradient of a network head (thesis algorithm 15), from a batch of episodes."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from envs_jax import Environment
from tpgjax.heads import actions
from tpgjax.heads.actor import Workspace, unloaded
from tpgjax.heads.network import NetworkActor
from tpgjax.loops import count_up
from tpgjax.rollout.episodes import Lanes, Moment, Starts, play_lanes
from tpgjax.tables import blank, put, take


class Experience(NamedTuple):
    """One step of all lanes, or a table of steps."""

    features: Array  # float32[features × lanes]
    slopes: list[Array]  # float32[lanes] each: ∂ ln π(action) / ∂ output
    reward: Array  # float32[lanes]
    alive: Array  # float32[lanes]

    @staticmethod
    def room(env: Environment, actor: NetworkActor, lanes: int) -> "Experience":
        """Return a table for the longest episode."""
        return blank(_Explorer(**vars(actor)).start(lanes)[1], env.max_steps)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Explorer(NetworkActor):
    """Draws its discrete actions too, and carries what the gradient needs of its last step."""

    def start(self, lanes: int, spent: Any = None) -> tuple[Workspace, Experience]:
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
            lambda outputs: actions.log_chance(self.space, outputs, drawn, noise), outputs
        )
        (slopes,) = pull(jnp.ones_like(outputs[0]))
        last = last._replace(features=features, slopes=slopes)
        return actions.decode(self.space, drawn), (unloaded(workspace), last)


def _remember(table: Experience, moment: Moment) -> Experience:
    _, last = moment.carry
    return put(
        table, moment.time, last._replace(reward=moment.reward, alive=jnp.float32(moment.alive))
    )


def explore(
    env: Environment, actor: NetworkActor, who: Array, starts: Starts, room: Experience
) -> Lanes:
    """Play with drawn actions. The result's `record` is `room`, filled up to its `time`."""
    used = jnp.ones(len(starts.obs), bool)
    return play_lanes(
        env, _Explorer(**vars(actor)), who, starts, used, watch=_remember, record=room
    )


def policy_gradient(
    actor: NetworkActor, played: Lanes, gamma: ArrayLike, textbook: bool = False
) -> Any:
    """Return the mean over episodes of Σ_t A_t ∇ ln π(action_t), for the head's parameters.

    G_t is the return from step t on, discounted by `gamma`. A_t is G_t less its mean over the
    episodes that reached step t or, in the `textbook` form, γ^t·G_t. An episode that stopped being
    finite is left out.
    """
    lanes, counts = len(played.returns), jnp.isfinite(played.returns)

    def add_step(back: Array, carry: tuple[Array, Any, Array]) -> tuple[Array, Any, Array]:
        returns, gradient, features = carry
        time = jnp.uint32(played.time) - 1 - back
        step: Experience = take(played.record, time)
        alive = counts & (step.alive > 0)
        returns = jnp.where(alive, step.reward + gamma * returns, 0)
        if textbook:
            advantage = returns * jnp.float32(gamma) ** jnp.float32(time)
        else:
            advantage = returns - returns.sum() / jnp.maximum(jnp.float32(alive).sum(), 1)

        def outputs(params: Any) -> list[Array]:
            head = dataclasses.replace(actor.head, params=params)
            return head.outputs(features, lanes)

        _, pull = jax.vjp(outputs, actor.head.params)
        (more,) = pull([jnp.where(alive, advantage * slope / lanes, 0) for slope in step.slopes])
        # Fetched a turn ahead, the features are copied flat, which XLA vectorises.
        return (
            returns,
            jax.tree.map(jnp.add, gradient, more),
            take(played.record.features, time - 1),
        )

    nothing = jnp.zeros(lanes, jnp.float32), jax.tree.map(jnp.zeros_like, actor.head.params)
    return count_up(
        0, played.time, add_step, (*nothing, take(played.record.features, played.time - 1))
    )[1]
