"""Reinforcement-learning environments as pure JAX functions."""

import importlib.util
from typing import Any

from envs_jax import shapes
from envs_jax.adapters.classification import Classification
from envs_jax.checks import check
from envs_jax.classic.acrobot import Acrobot, AcrobotState
from envs_jax.classic.cartpole import CartPole, CartPoleState, ContinuousCartPole
from envs_jax.classic.mountain_car import ContinuousMountainCar, MountainCar, MountainCarState
from envs_jax.classic.pendulum import Pendulum, PendulumState
from envs_jax.components import Components, Point
from envs_jax.environment import Environment, Step
from envs_jax.games.keepaway import Keepaway
from envs_jax.games.knight_joust import KnightJoust
from envs_jax.games.mini_soccer import MiniSoccer
from envs_jax.own_code import imported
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
ENVIRONMENTS = {str(env.name): env for env in _ALL}
LIBRARIES = "gymnax", "gymnasium"


def make(name: str, /, **settings: Any) -> Environment:
    """Return a built-in environment, `gymnax:ID`, `gymnasium:ID` or `package.module:Class`.

    >>> import envs_jax
    >>> envs_jax.make("cartpole", gravity=3.7).input_names
    ('position', 'velocity', 'angle', 'spin')
    """
    library, colon, id = str(name).partition(":")
    if not colon and "." in library:
        raise InputError(f"your own environment is module:Class, as in tasks:Maze, not {name:.100}")
    if not colon:
        return look_up("environment", name, ENVIRONMENTS)(**settings)
    if library in LIBRARIES:
        if importlib.util.find_spec(library) is None:
            raise InputError(f"{name:.100} needs an extra: pip install 'tpgjax[{library}]'")
        return importlib.import_module(f"envs_jax.adapters.from_{library}").make(id, **settings)
    own = imported(name)
    if isinstance(own, Environment):
        return own.replace(**settings) if settings else own
    if not (isinstance(own, type) and issubclass(own, Environment)):
        raise InputError(f"{name:.100} must be a subclass of envs_jax.Environment, or an instance")
    if missing := sorted(own.__abstractmethods__):
        raise InputError(f"the environment {own.__name__} must define {missing[0]}")
    return own(**settings)


__all__ = [
    "ENVIRONMENTS",
    "Acrobot",
    "AcrobotState",
    "Box",
    "CartPole",
    "CartPoleState",
    "Classification",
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
    "check",
    "make",
    "setting",
    "shapes",
]
