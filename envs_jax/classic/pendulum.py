"""The swing-up of a pendulum, with the rules of Gymnasium's Pendulum-v1."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import trig
from envs_jax.components import Components
from envs_jax.environment import Environment, Step, time_limit
from envs_jax.settings import setting
from envs_jax.shapes import GOAL, GROUND, INK, OURS, Disc, Line, Shape
from envs_jax.spaces import Box


class PendulumState(NamedTuple):
    cos: Array  # of the angle; kept, since the next step needs the sine that this one observes
    sin: Array
    spin: Array
    angle: Array  # from upright, within ±π
    time: Array

    @classmethod
    def at(cls, angle: Array, spin: Array, time: Array) -> "PendulumState":
        """Return the state with that angle, which may be any number of turns."""
        angle = wrap(angle)
        sin, cos = trig.sincos(angle)
        return cls(cos, sin, spin, angle, time)


def wrap(angle: Array) -> Array:
    """Return the same direction within ±π. A remainder would call the C library for each lane."""
    return angle - math.tau * jnp.round(angle * (1 / math.tau))


class Pendulum(Environment):
    """Swing a rod upright and hold it there, with a torque from −2 to 2."""

    name = "pendulum"
    input_names = ("cos", "sin", "spin")
    action_space = Box((-2.0,), (2.0,))
    components = Components(scalars={"cos": (-1, 1), "sin": (-1, 1), "spin": (-8, 8)})

    gravity: float = setting(10.0, "Acceleration of gravity, in m/s².", 0)
    mass: float = setting(1.0, "Mass of the rod, in kg.", 1e-6)
    length: float = setting(1.0, "Length of the rod, in m.", 1e-6)
    torque: float = setting(2.0, "Torque at action 2, in N·m.", 0)
    dt: float = setting(0.05, "Duration of a step, in s.", 1e-6)
    max_spin: float = setting(8.0, "The speed limit, in rad/s.", 0)
    max_steps: int = time_limit(200)

    @property
    def observation_space(self) -> Box:
        return Box((-1.0, -1.0, -self.max_spin), (1.0, 1.0, self.max_spin))

    def reset(self, key: Array) -> tuple[PendulumState, Array]:
        half_turns, spin = jax.random.uniform(key, (2,), jnp.float32, -1, 1)
        state = PendulumState.at(math.pi * half_turns, spin, jnp.int32(0))
        return state, jnp.stack(state[:3])

    def step(self, key: Array, state: PendulumState, action: Array) -> tuple[PendulumState, Step]:
        env = jax.tree.map(jnp.float32, self)  # Under x64, a sweep's physics are float64.
        torque = env.torque / 2 * jnp.clip(jnp.float32(action).reshape(()), -2, 2)
        cost = state.angle**2 + 0.1 * state.spin**2 + 0.001 * torque**2
        fall, per_inertia = 1.5 * env.gravity / env.length, 3 / (env.mass * env.length**2)
        spin = state.spin + env.dt * (fall * state.sin + per_inertia * torque)
        spin = jnp.clip(spin, -env.max_spin, env.max_spin)
        state = PendulumState.at(state.angle + env.dt * spin, spin, state.time + 1)
        obs = jnp.stack(state[:3])
        return state, Step(obs, -cost, jnp.bool_(False), state.time >= self.max_steps)

    def draw(self, obs: Mapping[str, float]) -> list[Shape]:
        tip = -obs["sin"], obs["cos"]
        return [
            Disc((0, 0), 1.15, GROUND),
            Line([(0, 1.1), (0, 1.2)], 0.04, GOAL),
            Line([(0, 0), tip], 0.14, OURS),
            Disc((0, 0), 0.04, INK),
        ]
