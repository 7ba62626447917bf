"""Reinforcement-learning environments as pure JAX functions."""

import importlib.util
import re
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
from envs_jax.settings import InputError, look_up, one_line, setting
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
# Each prefix of a name, and the package that it needs.
LIBRARIES = {"gymnax": "gymnax", "gymnasium": "gymnasium", "mjx": "mujoco_playground"}


def make(name: Any, /, **settings: Any) -> Environment:
    """Return an environment, from its name or from what makes it.

    Args:
        name: A built-in name, `gymnax:ID`, `gymnasium:ID`, `mjx:ID` or `package.module:NAME`; an
            `Environment` or its class; or a Gymnasium environment, its class, or a function that
            makes one.
        settings: Its own. Gymnasium's also take `input_names`, `action_names` and `components`.

    >>> import envs_jax
    >>> envs_jax.make("cartpole", gravity=3.7).input_names
    ('position', 'velocity', 'angle', 'spin')
    """
    if not isinstance(name, str):
        return _from_object(name, one_line(name), settings)
    library, colon, id = name.partition(":")
    if not colon and re.fullmatch(r"[\w/.-]+-v\d+", name):
        raise InputError(
            f"unknown environment {name!r:.100}; did you mean 'gymnasium:{name:.100}'?"
        )
    if not colon and "." in library:
        raise InputError(f"your own environment is module:Class, as in tasks:Maze, not {name:.100}")
    if not colon:
        return look_up("environment", name, ENVIRONMENTS)(**settings)
    if library in LIBRARIES:
        if importlib.util.find_spec(LIBRARIES[library]) is None:
            raise InputError(f"{name:.100} needs an extra: pip install 'tpgjax[{library}]'")
        return importlib.import_module(f"envs_jax.adapters.from_{library}").make(id, **settings)
    return _from_object(imported(name), name, settings)


def _from_object(own: Any, name: str, settings: dict[str, Any]) -> Environment:
    if isinstance(own, Environment):
        return own.replace(**settings) if settings else own
    if isinstance(own, type) and issubclass(own, Environment):
        if missing := sorted(own.__abstractmethods__):
            raise InputError(f"the environment {own.__name__} must define {missing[0]}")
        return own(**settings)
    may_fit = hasattr(own, "unwrapped") or (callable(own) and not isinstance(own, type))
    if not may_fit or importlib.util.find_spec("gymnasium") is None:
        raise InputError(
            f"{name:.100} must be an envs_jax.Environment or a gymnasium.Env, a subclass of "
            "either, or a function that makes a gymnasium.Env"
        )
    return importlib.import_module("envs_jax.adapters.from_gymnasium").make(own, **settings)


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
