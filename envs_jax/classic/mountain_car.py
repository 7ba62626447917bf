"""Mountain car (Moore 1990), as in Gymnasium's MountainCar-v0 and MountainCarContinuous-v0."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax import trig
from envs_jax.components import Components
from envs_jax.environment import Environment, Step, time_limit
from envs_jax.settings import setting
from envs_jax.shapes import GOAL, GRASS, INK, OURS, Disc, Line, Polygon, Shape
from envs_jax.spaces import Box, Discrete, Space

LEFT, RIGHT = -1.2, 0.6  # the ends of the road


class MountainCarState(NamedTuple):
    position: Array
    velocity: Array
    time: Array


def _beside_road(x: float, ahead: float = 0, up: float = 0) -> tuple[float, float]:
    """Return a position in the frame of a car at `x`. The road's slope is cos 3x."""
    tilt = math.atan(math.cos(3 * x))
    cos, sin = math.cos(tilt), math.sin(tilt)
    return x + ahead * cos - up * sin, math.sin(3 * x) / 3 + ahead * sin + up * cos


class MountainCar(Environment):
    """Rock a weak car out of a valley: actions 0 to 2 push left, coast and push right."""

    name = "mountain-car"
    input_names = ("position", "velocity")
    action_space: ClassVar[Space] = Discrete(3)
    components = Components(scalars={"position": (LEFT, RIGHT), "velocity": (-0.07, 0.07)})

    gravity: float = setting(0.0025, "Speed gained in a step down the steepest slope.", 0)
    force: float = setting(0.001, "Speed gained from a full push.", 0)
    max_speed: float = setting(0.07, "The speed limit, in distance a step.", 0)
    goal_position: float = setting(0.5, "The goal is here and to the right.", LEFT, RIGHT)
    goal_velocity: float = setting(0.0, "The least velocity that counts at the goal.")
    max_steps: int = time_limit(200)

    @property
    def observation_space(self) -> Box:
        return Box((LEFT, -self.max_speed), (RIGHT, self.max_speed))

    def reset(self, key: Array) -> tuple[MountainCarState, Array]:
        position = jax.random.uniform(key, (), jnp.float32, -0.6, -0.4)
        state = MountainCarState(position, jnp.float32(0), jnp.int32(0))
        return state, jnp.stack(state[:2])

    def step(
        self, key: Array, state: MountainCarState, action: Array
    ) -> tuple[MountainCarState, Step]:
        env = jax.tree.map(jnp.float32, self)  # Under x64, a sweep's physics are float64.
        action = jnp.float32(action).reshape(())
        _, slope = trig.sincos(3 * state.position)
        velocity = state.velocity + (env.force * self._push(action) - env.gravity * slope)
        velocity = jnp.clip(velocity, -env.max_speed, env.max_speed)
        position = jnp.clip(state.position + velocity, LEFT, RIGHT)
        # Only the left wall stops the car. At the right one it keeps its velocity.
        velocity = jnp.where(position <= LEFT, jnp.maximum(velocity, 0), velocity)
        arrived = (position >= env.goal_position) & (velocity >= env.goal_velocity)
        state = MountainCarState(position, velocity, state.time + 1)
        obs, reward = jnp.stack(state[:2]), self._reward(action, arrived)
        return state, Step(obs, reward, arrived, state.time >= self.max_steps)

    def draw(self, obs: Mapping[str, float]) -> list[Shape]:
        road = [_beside_road(x) for x in np.linspace(LEFT - 0.08, RIGHT + 0.08, 60)]
        car, (x, y) = obs["position"], _beside_road(self.goal_position)
        body = (-7, 2), (7, 2), (7, 5), (3.5, 5.5), (2, 8), (-4, 8), (-5, 5.5), (-7, 5.5)
        return [
            Polygon([*road, (road[-1][0], -0.4), (road[0][0], -0.4)], GRASS),
            Line(road, 0.006, INK),
            Polygon([(x, y + 0.18), (x + 0.1, y + 0.145), (x, y + 0.11)], GOAL),
            Line([(x, y), (x, y + 0.18)], 0.008, INK),
            Polygon([_beside_road(car, ahead / 100, up / 100) for ahead, up in body], OURS),
            *(Disc(_beside_road(car, ahead, 0.02), 0.018, INK) for ahead in (-0.04, 0.04)),
        ]

    def _push(self, action: Array) -> Array:
        return action - 1

    def _reward(self, action: Array, arrived: Array) -> Array:
        return jnp.float32(-1)


class ContinuousMountainCar(MountainCar):
    """Mountain car with one real action from −1 to 1. The goal earns 100, and pushes cost."""

    name = "mountain-car-continuous"
    action_space = Box((-1.0,), (1.0,))
    optimistic_return = 100.0

    force: float = MountainCar.with_default("force", 0.0015)
    goal_position: float = MountainCar.with_default("goal_position", 0.45)
    max_steps: int = MountainCar.with_default("max_steps", 999)

    def discrete(self) -> MountainCar:
        """Return MountainCar with these physics, this goal and this time limit."""
        return MountainCar(**{name: getattr(self, name) for name in MountainCar.settings()})

    def _push(self, action: Array) -> Array:
        return jnp.clip(action, -1, 1)

    def _reward(self, action: Array, arrived: Array) -> Array:
        # As in Gymnasium, the cost is that of the action before clipping.
        return 100 * jnp.float32(arrived) - 0.1 * action**2
