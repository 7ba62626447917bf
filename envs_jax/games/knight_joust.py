"""Knight Joust (Taylor and Stone 2007), as in section 3.1 of the feature paper."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_jax.components import Components, Point, corners
from envs_jax.environment import Environment, Step, time_limit
from envs_jax.fusion import stored
from envs_jax.random import uniforms
from envs_jax.settings import setting
from envs_jax.shapes import GOAL, OURS, THEIRS, Disc, Line, Shape, board
from envs_jax.spaces import Box, Discrete

FORWARD, JUMP_WEST, JUMP_EAST = range(3)
_LAST = 24  # row or column


class JoustState(NamedTuple):
    player: Point
    opponent: Point
    time: Array

    def observe(self) -> Array:
        return jnp.stack([*self.player, *self.opponent])


class KnightJoust(Environment):
    """Cross a 25 × 25 board past a chasing opponent: 0 steps north, 1 and 2 jump west and east."""

    name = "knight-joust"
    input_names = ("player_x", "player_y", "opponent_x", "opponent_y")
    observation_space = Box((0,) * 4, (_LAST,) * 4)
    action_space = Discrete(3)
    components = Components(
        ("player", "opponent"), corners(_LAST, _LAST), Box((0, 0), (_LAST, _LAST))
    )
    optimistic_return = 500.0

    sideways: float = setting(
        0.9, "Probability that the opponent moves toward the player's column.", 0, 1
    )
    backward: float = setting(0.8, "Probability that it moves north to follow the player.", 0, 1)
    max_steps: int = time_limit(1000)

    def reset(self, key: Array) -> tuple[JoustState, Array]:
        mine, theirs = (jnp.floor(draw * (_LAST + 1)) for draw in uniforms(key, 2))
        player, opponent = Point(mine, jnp.float32(0)), Point(theirs, jnp.float32(_LAST))
        state = JoustState(player, opponent, jnp.int32(0))
        return state, state.observe()

    def step(self, key: Array, state: JoustState, action: Array) -> tuple[JoustState, Step]:
        player, opponent, time = state
        x = player.x + 2 * (jnp.float32(action == JUMP_EAST) - jnp.float32(action == JUMP_WEST))
        player = Point(x, player.y + 1).where((x >= 0) & (x <= _LAST), player)

        sideways, backward = stored(uniforms(key, 2))
        east, north = map(jnp.sign, opponent.to(player))
        opponent = Point(
            opponent.x + jnp.where(sideways < self.sideways, east, 0),
            opponent.y + jnp.where((north < 0) | (backward < self.backward), north, 0),
        )

        arrived = player.y == _LAST
        reward = 20 * (jnp.float32(action == FORWARD) + jnp.float32(arrived))
        state = JoustState(player, opponent, time + 1)
        over = arrived | player.meets(opponent)
        return state, Step(state.observe(), reward, over, state.time >= self.max_steps)

    def draw(self, obs: Mapping[str, float]) -> list[Shape]:
        return [
            *board(_LAST + 1, _LAST + 1),
            Line([(-0.4, _LAST + 0.6), (_LAST + 0.4, _LAST + 0.6)], 0.2, GOAL),
            Disc((obs["player_x"], obs["player_y"]), 0.6, OURS),
            Disc((obs["opponent_x"], obs["opponent_y"]), 0.48, THEIRS),
        ]
