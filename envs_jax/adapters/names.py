"""Names for the inputs and the actions of Gymnasium's own tasks.

They follow the tables in each task's docstring. A task that envs_jax also has takes its names, so
that a policy runs in either.
"""

import copy
import re
from typing import Any

import gymnasium
import numpy as np

from envs_jax.adapters.sources import layers, trial
from envs_jax.classic.acrobot import Acrobot
from envs_jax.classic.cartpole import CartPole
from envs_jax.classic.mountain_car import MountainCar
from envs_jax.classic.pendulum import Pendulum

Both = tuple[list[str], list[str]]  # of the inputs, and of the actions

_LEG = "hip{0} hip{0}_spin knee{0} knee{0}_spin leg{0}_contact"
_BODY_PARTS = {"cinert": 10, "cvel": 6, "cfrc_ext": 6}  # MuJoCo's arrays, and the width of each
_FREE_POSITION, _FREE_VELOCITY = "x y z qw qx qy qz", "x_vel y_vel z_vel x_spin y_spin z_spin"
_FREE, _SLIDE, _HINGE = 0, 2, 3  # mjtJoint


def built_in_names(env: gymnasium.Env) -> Both:
    """Return the names that hold outside the wrappers; none for what one of those changes."""
    base: Any = env.unwrapped
    module, kind = type(base).__module__, type(base).__name__
    if module.startswith(("gymnasium.envs.classic_control.", "gymnasium.envs.box2d.")):
        inputs, actions = _listed(kind, base)
    elif module.startswith("gymnasium.envs.mujoco.") and hasattr(base, "data"):
        inputs, actions = _of_mujoco(kind, base)
    elif module.startswith("ale_py."):
        is_discrete = isinstance(base.action_space, gymnasium.spaces.Discrete)
        inputs = [f"ram{i}" for i in range(128)]
        actions = [name.lower() for name in base.get_action_meanings()] * is_discrete
    else:  # A subclass may observe anything.
        return [], []
    same_inputs, same_actions = _passed_through(env)
    return inputs * same_inputs, actions * same_actions


def _listed(kind: str, base: Any) -> Both:
    lander = "fire_main fire_side" if getattr(base, "continuous", 0) else ""
    lidar = " ".join(f"lidar{i}" for i in range(10))
    inputs, actions = {
        "CartPoleEnv": (CartPole.input_names, "push_left push_right"),
        "MountainCarEnv": (MountainCar.input_names, "push_left coast push_right"),
        "Continuous_MountainCarEnv": (MountainCar.input_names, "force"),
        "PendulumEnv": (Pendulum.input_names, "torque"),
        "AcrobotEnv": (Acrobot.input_names, "torque_minus coast torque_plus"),
        "LunarLander": (
            ["x", "y", "x_vel", "y_vel", "angle", "spin", "left_contact", "right_contact"],
            lander or "coast fire_left fire_main fire_right",
        ),
        "BipedalWalker": (
            f"angle spin x_vel y_vel {_LEG.format(1)} {_LEG.format(2)} {lidar}".split(),
            "hip1 knee1 hip2 knee2",
        ),
        "CarRacing": ((), "steer gas brake" if lander else "coast right left gas brake"),
    }.get(kind, ((), ""))
    return [*inputs], actions.split()


def _of_mujoco(kind: str, base: Any) -> Both:
    """Name things after the joints and the bodies of the model, which may be a user's own."""
    model, qpos, qvel = base.model, list[str](), list[str]()
    joints = [_word(model.joint(i).name, f"joint{i}") for i in range(model.njnt)]
    bodies = [_word(model.body(i).name, f"body{i}") for i in range(model.nbody)]
    for name, type in zip(joints, model.jnt_type, strict=True):
        if type in (_SLIDE, _HINGE):
            qpos, qvel = [*qpos, name], [*qvel, f"{name}_vel"]
        else:  # A ball joint has only the turning part of a free one.
            skipped = 3 * (type != _FREE)
            qpos += [f"{name}_{each}" for each in _FREE_POSITION.split()[skipped:]]
            qvel += [f"{name}_{each}" for each in _FREE_VELOCITY.split()[skipped:]]
    motors = [
        joints[joint] for joint in model.actuator_trnid[:, 0] if not model.actuator_trntype.any()
    ]

    def each(template: str, names: Any) -> list[str]:
        return [template.format(name) for name in names]

    size = base.observation_space.shape[0]
    if kind == "InvertedDoublePendulumEnv":
        angles = each("sin_{}", qpos[1:]) + each("cos_{}", qpos[1:])
        return [qpos[0], *angles, *qvel, *each("{}_constraint", qpos)][:size], motors
    if kind == "ReacherEnv":
        angles = each("cos_{}", qpos[:2]) + each("sin_{}", qpos[:2])
        return [*angles, *qpos[2:], *qvel[:2], *each("tip_from_target_{}", "xyz")][:size], motors
    if kind == "PusherEnv":
        places = [f"{body}_{axis}" for body in ("tip", "object", "goal") for axis in "xyz"]
        return [*qpos[:7], *qvel[:7], *places], motors
    forces = [name.removesuffix("_vel") + "_force" for name in qvel]
    arrays = {"qpos": qpos, "qvel": qvel, "qfrc_actuator": forces}
    for array, width in _BODY_PARTS.items():
        arrays[array] = [f"{body}_{array}{i}" for body in bodies for i in range(width)]
    if (sizes := getattr(base, "observation_structure", None)) is None:  # before version 5
        others = ["cfrc_ext"] * getattr(base, "_use_contact_forces", False)
        others = [*_BODY_PARTS, "qfrc_actuator"] if kind.startswith("Humanoid") else others
        sizes = {array: len(arrays[array]) for array in ("qvel", *others)}
        sizes["qpos"] = size - sum(sizes.values())
    # Each array lacks its first entries, if any: the position in the plane, or the world's body.
    order = "qpos", "qvel", "cinert", "cvel", "qfrc_actuator", "cfrc_ext"
    return [name for a in order if sizes.get(a) for name in arrays[a][-sizes[a] :]], motors


def _word(name: str, fallback: str) -> str:
    return re.sub(r"\W", "_", name) or fallback


def _passed_through(env: gymnasium.Env) -> tuple[bool, bool]:
    """Tell whether the wrappers leave the observations as they are, and whether the actions.

    Any wrapper can change either, so this watches some steps from both sides.
    """
    base: Any = env.unwrapped
    step, inner = base.step, list[Any]()

    def watched(action: Any) -> Any:
        given, result = copy.deepcopy(action), step(action)
        inner[:] = copy.deepcopy(result[0]), given
        return result

    base.step = watched
    pairs = [(outer, [*inner]) for outer in trial(env, type(base).__name__)]
    del base.step

    def is_kept(i: int, changer: type) -> bool:
        is_same = all(seen and np.array_equal(outer[i], seen[i]) for outer, seen in pairs)
        return is_same and not any(isinstance(each, changer) for each in layers(env))

    return is_kept(0, gymnasium.ObservationWrapper), is_kept(1, gymnasium.ActionWrapper)
