"""Reinforcement-learning environments as pure JAX functions."""

from typing import Any

from envs_jax.acrobot import Acrobot, AcrobotState
from envs_jax.cartpole import CartPole, CartPoleState, ContinuousCartPole
from envs_jax.components import Components
from envs_jax.environment import Environment, Step
from envs_jax.keepaway import Keepaway
from envs_jax.knight_joust import KnightJoust
from envs_jax.mini_soccer import MiniSoccer
from envs_jax.mountain_car import ContinuousMountainCar, MountainCar, MountainCarState
from envs_jax.pendulum import Pendulum, PendulumState
from envs_jax.plane import Point
from envs_jax.settings import InputError, look_up, setting
from envs_jax.spaces import Box, Discrete, Mixed, Space

_ALL: list[type[Environment]] = [
    CartPole,
    ContinuousCartPole,
    Pendulum,
    Acrobot,
    MountainCar,
    ContinuousMountainCar,
    KnightJoust,
    Keepaway,
    MiniSoccer,
]
ENVIRONMENTS = {env.name: env for env in _ALL}


def make(name: str, /, **settings: Any) -> Environment:
    """Return the built-in environment of that name.

    >>> make("cartpole", gravity=3.7).input_names
    ('position', 'velocity', 'angle', 'spin')
    """
    return look_up("environment", name, ENVIRONMENTS)(**settings)


__all__ = [
    "ENVIRONMENTS",
    "Acrobot",
    "AcrobotState",
    "Box",
    "CartPole",
    "CartPoleState",
    "Components",
    "ContinuousCartPole",
    "ContinuousMountainCar",
    "Discrete",
    "Environment",
    "InputError",
    "Keepaway",
    "KnightJoust",
    "MiniSoccer",
    "Mixed",
    "MountainCar",
    "MountainCarState",
    "Pendulum",
    "PendulumState",
    "Point",
    "Space",
    "Step",
    "make",
    "setting",
]
