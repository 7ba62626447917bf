"""The acrobot (Sutton 1996), with the rules of Gymnasium's Acrobot-v1."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from envs_jax import trig
from envs_jax.classic.pendulum import wrap
from envs_jax.components import Components
from envs_jax.environment import Environment, Step, time_limit
from envs_jax.fusion import stored
from envs_jax.settings import setting
from envs_jax.shapes import GOAL, GROUND, INK, OURS, THEIRS, Disc, Line, Shape
from envs_jax.spaces import Box, Discrete


class AcrobotState(NamedTuple):
    cos1: Array  # the observed sines and cosines are kept for the next step's first slope
    sin1: Array
    cos2: Array
    sin2: Array
    spin1: Array
    spin2: Array
    angle1: Array  # of the upper link, from hanging down
    angle2: Array  # of the lower link, from the line of the upper
    time: Array

    @classmethod
    def at(
        cls, angle1: Array, angle2: Array, spin1: Array, spin2: Array, time: Array
    ) -> "AcrobotState":
        """Return the state with those angles and spins."""
        (sin1, cos1), (sin2, cos2) = trig.sincos(angle1), trig.sincos(angle2)
        return cls(cos1, sin1, cos2, sin2, spin1, spin2, angle1, angle2, time)


class Acrobot(Environment):
    """Swing the tip of two links up: actions 0 to 2 put a torque of −1, 0 or 1 between them."""

    name = "acrobot"
    input_names = ("cos1", "sin1", "cos2", "sin2", "spin1", "spin2")
    action_space = Discrete(3)
    components = Components(
        scalars=dict.fromkeys(input_names[:4], (-1, 1))
        | {"spin1": (-4 * math.pi, 4 * math.pi), "spin2": (-9 * math.pi, 9 * math.pi)}
    )

    gravity: float = setting(9.8, "Acceleration of gravity, in m/s².", 0)
    mass1: float = setting(1.0, "Mass of the upper link, in kg.", 0)
    mass2: float = setting(1.0, "Mass of the lower link, in kg.", 0)
    length1: float = setting(1.0, "Length of the upper link, in m.", 0)
    center1: float = setting(0.5, "From the upper link's joint to its center of mass, in m.", 0)
    center2: float = setting(0.5, "From the lower link's joint to its center of mass, in m.", 0)
    inertia: float = setting(1.0, "Moment of inertia of each link, in kg·m².", 1e-6)
    torque: float = setting(1.0, "Torque of actions 0 and 2, in N·m.", 0)
    dt: float = setting(0.2, "Duration of a step, in s.", 1e-6)
    max_spin1: float = setting(4 * math.pi, "The upper joint's speed limit, in rad/s.", 0)
    max_spin2: float = setting(9 * math.pi, "The lower joint's speed limit, in rad/s.", 0)
    goal_height: float = setting(1.0, "The goal: the tip's height, if each link is 1 long.", -2, 2)
    max_steps: int = time_limit(500)

    @property
    def observation_space(self) -> Box:
        high = 1.0, 1.0, 1.0, 1.0, self.max_spin1, self.max_spin2
        return Box(tuple(-bound for bound in high), high)

    def reset(self, key: Array) -> tuple[AcrobotState, Array]:
        angle1, angle2, spin1, spin2 = jax.random.uniform(key, (4,), jnp.float32, -0.1, 0.1)
        state = AcrobotState.at(angle1, angle2, spin1, spin2, jnp.int32(0))
        return state, jnp.stack(state[:6])

    def step(self, key: Array, state: AcrobotState, action: Array) -> tuple[AcrobotState, Step]:
        env = jax.tree.map(jnp.float32, self)  # Under x64, a sweep's physics are float64.
        torque = env.torque * (jnp.float32(action) - 1)
        start = state.angle1, state.angle2, state.spin1, state.spin2

        def moved(rates: tuple[Array, ...], duration: Array) -> tuple[Array, ...]:
            return tuple(x + duration * rate for x, rate in zip(start, rates, strict=True))

        # One step of the classic Runge–Kutta method.
        slopes = [env._rates(state, torque)]
        for duration in env.dt / 2, env.dt / 2, env.dt:
            angle1, angle2, spin1, spin2 = moved(slopes[-1], duration)
            trial = AcrobotState.at(angle1, angle2, spin1, spin2, state.time)
            slopes.append(env._rates(trial, torque))
        total = tuple(a + 2 * (b + c) + d for a, b, c, d in zip(*slopes, strict=True))
        angle1, angle2, spin1, spin2 = moved(total, env.dt / 6)
        spin1 = jnp.clip(spin1, -env.max_spin1, env.max_spin1)
        spin2 = jnp.clip(spin2, -env.max_spin2, env.max_spin2)
        state = AcrobotState.at(wrap(angle1), wrap(angle2), spin1, spin2, state.time + 1)
        height = state.sin1 * state.sin2 - state.cos1 * (1 + state.cos2)
        arrived = height > env.goal_height
        obs, reward = jnp.stack(state[:6]), jnp.float32(arrived) - 1
        return state, Step(obs, reward, arrived, state.time >= self.max_steps)

    def draw(self, obs: Mapping[str, float]) -> list[Shape]:
        upper = math.atan2(obs["sin1"], obs["cos1"])
        lower = upper + math.atan2(obs["sin2"], obs["cos2"])
        elbow = math.sin(upper), -math.cos(upper)
        tip = elbow[0] + math.sin(lower), elbow[1] - math.cos(lower)
        return [
            Disc((0, 0), 2.15, GROUND),
            Line([(-2.15, self.goal_height), (2.15, self.goal_height)], 0.03, GOAL),
            Line([(0, 0), elbow], 0.18, OURS),
            Line([elbow, tip], 0.18, THEIRS),
            *(Disc(joint, 0.055, INK) for joint in [(0, 0), elbow]),
        ]

    def _rates(self, at: AcrobotState, torque: Array) -> tuple[Array, ...]:
        """Return how fast the angles and the spins change, by Lagrange's equations."""
        # The mass matrix is [[whole, shared], [shared, lower]].
        coupling = self.mass2 * self.length1 * self.center2
        lower = self.inertia + self.mass2 * self.center2**2
        upper = self.inertia + self.mass1 * self.center1**2 + self.mass2 * self.length1**2
        shared = lower + coupling * at.cos2
        whole = upper + lower + 2 * coupling * at.cos2
        # The torques on each joint: of gravity, of the links' motion, and of the motor.
        weight1 = self.gravity * (self.mass1 * self.center1 + self.mass2 * self.length1) * at.sin1
        weight2 = self.gravity * self.mass2 * self.center2 * (at.sin1 * at.cos2 + at.cos1 * at.sin2)
        whirl = coupling * at.sin2
        on1 = whirl * at.spin2 * (at.spin2 + 2 * at.spin1) - weight1 - weight2
        on2 = torque - whirl * at.spin1**2 - weight2
        scale = 1 / (whole * lower - shared**2)
        gains = scale * (lower * on1 - shared * on2), scale * (whole * on2 - shared * on1)
        # XLA would repeat each stage's work in all later ones.
        return at.spin1, at.spin2, *stored(gains)
