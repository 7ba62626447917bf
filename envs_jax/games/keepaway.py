"""Simplified Keepaway, as in section 3.2 of the feature paper."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from envs_jax import trig
from envs_jax.components import Components, Point, corners
from envs_jax.environment import Environment, Step, time_limit
from envs_jax.random import uniforms
from envs_jax.shapes import GRASS, OURS, THEIRS, Disc, Shape, ball, rectangle
from envs_jax.spaces import Box, Discrete

KEEP, PASS_TO_2, PASS_TO_3 = range(3)
_SIDE = 25
_STARTS = {
    "keeper1": (2, 2),
    "keeper2": (23, 2),
    "keeper3": (2, 23),
    "taker1": (14.5, 10.5),
    "taker2": (10.5, 14.5),
}


class KeepawayState(NamedTuple):
    keepers: tuple[Point, ...]  # the first has the ball
    takers: tuple[Point, ...]
    time: Array

    def observe(self) -> Array:
        return jnp.stack([value for player in self.keepers + self.takers for value in player])


class Keepaway(Environment):
    """Three keepers hold a ball from two takers: 0 keeps it, 1 and 2 pass to the others."""

    name = "keepaway"
    input_names = tuple(f"{player}_{axis}" for player in _STARTS for axis in "xy")
    observation_space = Box((0,) * 10, (_SIDE,) * 10)
    action_space = Discrete(3)
    components = Components(
        tuple(_STARTS),
        corners(_SIDE, _SIDE) | {"center": (_SIDE / 2, _SIDE / 2)},
        Box((0, 0), (_SIDE, _SIDE)),
    )
    optimistic_return = 100.0

    max_steps: int = time_limit(1000)

    def reset(self, key: Array) -> tuple[KeepawayState, Array]:
        players = tuple(Point.at(*start) for start in _STARTS.values())
        state = KeepawayState(players[:3], players[3:], jnp.int32(0))
        return state, state.observe()

    def step(self, key: Array, state: KeepawayState, action: Array) -> tuple[KeepawayState, Step]:
        draws = uniforms(key, 5)
        risks = [loss_probability(state.keepers, taker, action) for taker in state.takers]
        lost = (draws[0] < risks[0]) | (draws[1] < risks[1])

        holder, second, third = map(_wander, state.keepers, draws[2:])
        near, far = (_run(taker, taker.to(holder)) for taker in state.takers)
        apart = near.to(far)
        far = _run(far, apart).where(apart.dot(apart) < 1, far)

        keepers = (
            holder.where(action == KEEP, second.where(action == PASS_TO_2, third)),
            second.where(action == KEEP, holder),
            second.where(action == PASS_TO_3, third),
        )
        state = KeepawayState(keepers, (near, far), state.time + 1)
        return state, Step(state.observe(), jnp.float32(~lost), lost, state.time >= self.max_steps)

    def draw(self, obs: Mapping[str, float]) -> list[Shape]:
        players = [(obs[f"{player}_x"], obs[f"{player}_y"]) for player in _STARTS]
        return [
            rectangle((-0.9, -0.9), (_SIDE + 0.9, _SIDE + 0.9), GRASS),
            *(Disc(taker, 0.8, THEIRS) for taker in players[3:]),
            *(Disc(keeper, 0.8, OURS) for keeper in players[:3]),
            *ball(players[0], 0.45),
        ]


def loss_probability(keepers: tuple[Point, ...], taker: Point, action: Array) -> Array:
    """Return the probability that one taker steals a kept ball, or intercepts a pass."""
    holder, second, third = keepers
    gap, line = holder.to(taker), holder.to(second.where(action == PASS_TO_2, third))
    height = jnp.where(line.length() > 0, abs(line.cross(gap)) / line.length(), gap.length())
    steal = jnp.clip(1 / (gap.length() + 0.1) - 0.5, 0, 0.5)
    return jnp.where(action == KEEP, steal, 1 / (height + 4) + 0.1)


def _wander(keeper: Point, draw: Array) -> Point:
    sine, cosine = trig.sincos(2 * math.pi * draw)
    return _on_field(keeper.x + cosine, keeper.y + sine)


def _run(taker: Point, heading: Point) -> Point:
    scale = 1 / (heading.length() + 0.1)
    return _on_field(taker.x + scale * heading.x, taker.y + scale * heading.y)


def _on_field(x: Array, y: Array) -> Point:
    return Point(jnp.clip(x, 0, _SIDE), jnp.clip(y, 0, _SIDE))
