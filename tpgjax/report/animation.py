"""One episode of a policy as a small GIF."""

import math
from typing import Any, NoReturn

import jax
import numpy as np
from jax import Array

from envs_jax import Environment, InputError, make
from tpgjax.backend.random import random_bits
from tpgjax.evaluation.tracing import checked_episodes, one_episode, steps_in
from tpgjax.policies.policy import AnyPolicy
from tpgjax.report import painting

MAX_FRAMES = 200
_SECONDS, _SLOWEST_FRAME = 10, 0.15

_Episode = tuple[dict[int, Any], np.ndarray]  # the pictures at some steps, and all the rewards


def animation(policy: AnyPolicy, env: Any, key: Array) -> bytes:
    """Return a GIF of the first episode that `evaluate` would play, with its step and return.

    It lasts at most about 10 seconds, so a long episode skips steps.

    >>> import envs_jax, jax, tpgjax
    >>> policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole")), generations=1).policy
    >>> tpgjax.animation(policy, policy.env, jax.random.key(0))[:6]
    b'GIF89a'
    """
    checked_episodes(policy, env := make(env), key, 1)
    try:
        pictures, rewards = (_rendered if env.on_host else _drawn)(policy, env, key)
    except InputError as error:
        raise InputError(f"cannot draw {env.name}: {error}") from None
    returns = np.cumsum([0, *(rewards * env.discount ** np.arange(len(rewards)))])
    captions = [f"step {step}    return {round(returns[step], 2) + 0:g}" for step in pictures]
    seconds = min(_SECONDS / len(pictures), _SLOWEST_FRAME)
    return painting.gif([*pictures.values()], captions, seconds)


class _Inputs(dict[str, float]):
    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"its draw method reads {name!r:.100}, which is not one of its inputs")


def _scene(env: Environment, obs: Any) -> list[painting.Outline]:
    inputs = _Inputs(zip(env.input_names, np.asarray(obs, float).tolist(), strict=True))
    scene = env.draw(inputs)
    if not isinstance(scene, list) or not scene:
        raise InputError(f"draw must return a list of envs_jax.shapes, not {scene!r:.100}")
    return [painting.outline(shape) for shape in scene]


def _drawn(policy: AnyPolicy, env: Environment, key: Array) -> _Episode:
    if type(env).draw is Environment.draw:
        env.draw({})  # It refuses, and nothing need be compiled for that.
    observations, rewards = one_episode(policy, env, key)
    env = jax.device_get(env)  # Arithmetic on JAX's scalars would be slow.
    # Only an episode's last observation can fail to be finite.
    last = len(rewards) - int(not np.isfinite(observations[-1]).all())
    if last < 0:
        raise InputError("its first observation is not finite")
    steps = [*range(0, last, math.ceil(last / (MAX_FRAMES - 1)) or 1), last]
    pictures = painting.paint([_scene(env, observations[step]) for step in steps])
    return dict(zip(steps, pictures, strict=True)), rewards


def _rendered(policy: AnyPolicy, env: Any, key: Array) -> _Episode:
    rewards, stride = [], 1
    with env.filmed() as simulator:
        steps = steps_in(simulator, env, policy, np.asarray(random_bits(key, 1, 2))[0])
        pictures = {0: painting.shrunk(simulator.render())}
        for count, step in enumerate(steps, 1):
            if len(pictures) == MAX_FRAMES:  # The episode's length is not known beforehand.
                stride *= 2
                pictures = {at: each for at, each in pictures.items() if at % stride == 0}
            rewards.append(step.reward)
            if count % stride == 0:
                pictures[count] = painting.shrunk(simulator.render())
        if len(rewards) not in pictures:
            pictures[len(rewards)] = painting.shrunk(simulator.render())
    return pictures, np.array(rewards, float)
