"""CartPole (Barto, Sutton and Anderson 1983), with the rules of Gymnasium's CartPole-v1."""

import math
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import trig
from envs_jax.components import Components
from envs_jax.environment import Environment, Step, time_limit
from envs_jax.settings import setting
from envs_jax.shapes import FAINT, INK, OURS, THEIRS, Disc, Line, Shape, rectangle
from envs_jax.spaces import Box, Discrete, Space


class CartPoleState(NamedTuple):
    position: Array
    velocity: Array
    angle: Array
    spin: Array
    time: Array


class CartPole(Environment):
    """Balance a pole on a cart: action 0 pushes left, 1 pushes right, and each step earns 1."""

    name = "cartpole"
    input_names = ("position", "velocity", "angle", "spin")
    action_space: ClassVar[Space] = Discrete(2)
    components = Components(
        scalars={
            "position": (-2.4, 2.4),
            "velocity": (-2, 2),
            "angle": (-0.21, 0.21),
            "spin": (-2, 2),
        }
    )
    optimistic_return = 500.0

    gravity: float = setting(9.8, "Acceleration of gravity, in m/s².", 0)
    cart_mass: float = setting(1.0, "Mass of the cart, in kg.", 1e-6)
    pole_mass: float = setting(0.1, "Mass of the pole, in kg.", 0)
    half_length: float = setting(0.5, "Half of the pole's length, in m.", 1e-6)
    force: float = setting(10.0, "Strength of a push, in N.", 0)
    dt: float = setting(0.02, "Duration of a step, in s.", 1e-6)
    max_position: float = setting(2.4, "The episode ends past this distance, in m.", 0)
    max_angle: float = setting(math.radians(12), "The episode ends past this tilt, in rad.", 0)
    max_steps: int = time_limit(500)

    @property
    def observation_space(self) -> Box:
        high = 2 * self.max_position, math.inf, 2 * self.max_angle, math.inf
        return Box(tuple(-bound for bound in high), high)

    def reset(self, key: Array) -> tuple[CartPoleState, Array]:
        obs = jax.random.uniform(key, (4,), jnp.float32, -0.05, 0.05)
        position, velocity, angle, spin = obs
        return CartPoleState(position, velocity, angle, spin, jnp.int32(0)), obs

    def step(self, key: Array, state: CartPoleState, action: Array) -> tuple[CartPoleState, Step]:
        self = jax.tree.map(jnp.float32, self)  # Under x64, a sweep's physics are float64.
        force = self._push(action)
        sin, cos = trig.sincos(state.angle)
        # A reciprocal of the physics is taken once; a division would be paid in every episode.
        per_mass = 1 / (self.cart_mass + self.pole_mass)
        lever = self.pole_mass * self.half_length * per_mass
        push = force * per_mass + lever * state.spin**2 * sin
        spin_rate = (self.gravity * sin - cos * push) / (4 / 3 * self.half_length - lever * cos**2)
        state = CartPoleState(
            position=state.position + self.dt * state.velocity,
            velocity=state.velocity + self.dt * (push - lever * spin_rate * cos),
            angle=state.angle + self.dt * state.spin,
            spin=state.spin + self.dt * spin_rate,
            time=state.time + 1,
        )
        fallen = (abs(state.position) > self.max_position) | (abs(state.angle) > self.max_angle)
        obs = jnp.stack(state[:4])
        return state, Step(obs, jnp.float32(1), fallen, state.time >= self.max_steps)

    def draw(self, obs: Mapping[str, float]) -> list[Shape]:
        x, angle, length = obs["position"], obs["angle"], 2 * self.half_length
        tip = x + length * math.sin(angle), 0.3 + length * math.cos(angle)
        end = max(min(self.max_position, 5), abs(x)) + 0.3  # A long track would dwarf the cart.
        return [
            Line([(-end, -0.02), (end, -0.02)], 0.04, FAINT),
            rectangle((x - 0.3, 0.08), (x + 0.3, 0.34), OURS),
            *(Disc((x + side, 0.08), 0.08, INK) for side in (-0.18, 0.18)),
            Line([(x, 0.3), tip], 0.08, THEIRS),
            Disc((x, 0.3), 0.03, INK),
        ]

    def _push(self, action: Array) -> Array:
        return jnp.where(action == 1, self.force, -self.force)


class ContinuousCartPole(CartPole):
    """CartPole with one real action from −1 to 1, which scales the push."""

    name = "cartpole-continuous"
    action_space = Box((-1.0,), (1.0,))

    force: float = setting(50.0, "Strength of a push at action 1, in N.", 0)

    def discrete(self) -> CartPole:
        """Return CartPole with these physics and pushes a fifth as strong, as in the thesis."""
        physics = {name: getattr(self, name) for name in CartPole.settings()}
        return CartPole(**physics).replace(force=self.force / 5)

    def _push(self, action: Array) -> Array:
        return self.force * jnp.clip(jnp.reshape(action, ()), -1, 1)
