"""Mini-soccer (Littman 1994) on a larger pitch, as in section 3.3 of the feature paper."""

from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_jax.components import Components, Point, corners
from envs_jax.environment import Environment, Step, time_limit
from envs_jax.fusion import stored
from envs_jax.random import uniforms
from envs_jax.settings import setting
from envs_jax.shapes import GRASS, OURS, THEIRS, Disc, Shape, ball, board, rectangle
from envs_jax.spaces import Box, Discrete

NORTH, SOUTH, WEST, EAST, STAND = range(5)
_LAST_COLUMN, _LAST_ROW = 19, 9
_LEFT_GOAL, _RIGHT_GOAL, _GOAL_BOTTOM, _GOAL_TOP = -1, 20, 3, 6
_LANDMARKS = corners(_LAST_COLUMN, _LAST_ROW) | {
    "center": (10, 5),
    "leftgoalbottom": (0, _GOAL_BOTTOM),
    "leftgoaltop": (0, _GOAL_TOP),
    "leftgoalcenter": (_LEFT_GOAL, 4.5),
    "rightgoalbottom": (_LAST_COLUMN, _GOAL_BOTTOM),
    "rightgoaltop": (_LAST_COLUMN, _GOAL_TOP),
    "rightgoalcenter": (_RIGHT_GOAL, 4.5),
}


class SoccerState(NamedTuple):
    player: Point
    opponent: Point
    ball: Array  # float32[]: 1 if the player has it, and 0 if the opponent does
    time: Array

    def observe(self) -> Array:
        return jnp.stack([*self.player, *self.opponent, self.ball])


class MiniSoccer(Environment):
    """Score in the east goal of a 20 × 10 pitch: go north, south, west or east, or stand."""

    name = "mini-soccer"
    input_names = ("player_x", "player_y", "opponent_x", "opponent_y", "player-has-ball")
    observation_space = Box(
        (0, 0, _LEFT_GOAL, 0, 0), (_RIGHT_GOAL, _LAST_ROW, _LAST_COLUMN, _LAST_ROW, 1)
    )
    action_space = Discrete(5)
    discount = 0.95
    components = Components(
        ("player", "opponent"),
        _LANDMARKS,
        Box((_LEFT_GOAL, 0), (_RIGHT_GOAL, _LAST_ROW)),
        flags=("player-has-ball",),
    )
    optimistic_return = 0.95**14  # a straight run to the goal

    idleness: float = setting(0.2, "Probability that the opponent stands still.", 0, 1)
    max_steps: int = time_limit(400)

    def reset(self, key: Array) -> tuple[SoccerState, Array]:
        ball = jnp.float32(uniforms(key, 1)[0] < 0.5)
        state = SoccerState(Point.at(5, 3), Point.at(15, 6), ball, jnp.int32(0))
        return state, state.observe()

    def step(self, key: Array, state: SoccerState, action: Array) -> tuple[SoccerState, Step]:
        attacking = state.ball == 1
        reply = jnp.where(uniforms(key, 1)[0] < self.idleness, STAND, _opponents_move(state))
        reply = stored(reply)
        player = _move(state.player, action, attacking, _RIGHT_GOAL)
        opponent = _move(state.opponent, reply, ~attacking, _LEFT_GOAL)
        player, opponent = stored((player, opponent))
        clash = player.meets(opponent)
        state = SoccerState(
            state.player.where(clash, player),
            state.opponent.where(clash, opponent),
            jnp.float32(attacking != clash),
            state.time + 1,
        )
        won, lost = state.player.x == _RIGHT_GOAL, state.opponent.x == _LEFT_GOAL
        reward = jnp.float32(won) - jnp.float32(lost)
        return state, Step(state.observe(), reward, won | lost, state.time >= self.max_steps)

    def draw(self, obs: Mapping[str, float]) -> list[Shape]:
        player, opponent = ((obs[f"{name}_x"], obs[f"{name}_y"]) for name in ("player", "opponent"))
        goals = [
            rectangle((x - 0.5, _GOAL_BOTTOM - 0.5), (x + 0.5, _GOAL_TOP + 0.5), tint)
            for x, tint in [(_LEFT_GOAL, "#c9dbf6"), (_RIGHT_GOAL, "#f9dbc9")]
        ]
        return [
            *board(_LAST_COLUMN + 1, _LAST_ROW + 1, GRASS),
            *goals,
            Disc(player, 0.46, OURS),
            Disc(opponent, 0.46, THEIRS),
            *ball(player if obs["player-has-ball"] else opponent, 0.26),
        ]


def _opponents_move(state: SoccerState) -> Array:
    defending = state.ball == 1
    target = state.player.where(defending, Point.at(*_LANDMARKS["leftgoalcenter"]))
    dx, dy = state.opponent.to(target)
    sideways = abs(dx) > jnp.where(defending, 1.5 * abs(dy), abs(dy))
    return jnp.where(sideways, jnp.where(dx < 0, WEST, EAST), jnp.where(dy < 0, SOUTH, NORTH))


def _move(start: Point, action: Array, has_ball: Array, goal: int) -> Point:
    x = start.x + jnp.float32(action == EAST) - jnp.float32(action == WEST)
    y = start.y + jnp.float32(action == NORTH) - jnp.float32(action == SOUTH)
    scores = has_ball & (x == goal) & (y >= _GOAL_BOTTOM) & (y <= _GOAL_TOP)
    on_pitch = (x >= 0) & (x <= _LAST_COLUMN) & (y >= 0) & (y <= _LAST_ROW)
    return Point(x, y).where(scores | on_pitch, start)
