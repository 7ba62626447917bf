"""Find the usual mistakes in an environment, before they become errors deep inside JAX."""

import collections
import inspect
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from envs_jax.environment import Environment, Step
from envs_jax.own_code import OwnCodeError, locate, location_of
from envs_jax.settings import InputError, check_number, one_line
from envs_jax.spaces import Box, Discrete, Mixed, Space, name_count, parts_of

_MAX_STEPS = 1000
_NEEDS_VALUE = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


def check(env: Environment, episodes: int = 32) -> None:
    """Raise an `InputError` that names the first mistake found in the environment, and its fix.

    It traces `reset` and `step` as training does. Then it plays that many episodes with random
    actions, for at most 1,000 steps. With `episodes=0` it compiles nothing.

    >>> import envs_jax
    >>> envs_jax.check(envs_jax.CartPole)
    Traceback (most recent call last):
    envs_jax.settings.InputError: pass an instance, CartPole(), not the class CartPole
    """
    if isinstance(env, type):
        raise InputError(f"pass an instance, {env.__name__}(), not the class {env.__name__}")
    if not isinstance(env, Environment):
        raise InputError(f"an environment is an envs_jax.Environment, not {_describe(env)}")
    episodes = check_number("episodes", episodes, int, 0, 10**6)
    try:
        _check_declarations(env)
        if env.on_host:
            return
        _check_traces(env)
        if episodes:
            _play(env, episodes)
    except _NEEDS_VALUE as error:
        locate(error)
        where = location_of(error) or "its code"
        raise OwnCodeError(
            f"{type(env).__name__}: {where}, needs the value of a traced "
            "array; use jnp.where or lax.cond for `if`, & and | for `and` and `or`, jnp for NumPy, "
            "math, float() and list look-ups, and static=True for a setting that is a size"
        ) from error
    except InputError as error:
        raise InputError(f"{type(env).__name__}: {error}") from error


def check_own(env: Environment) -> None:
    """Trace an environment that is not one of this package, as `check` does."""
    if not type(env).__module__.startswith("envs_jax."):
        check(env, episodes=0)


def _require(holds: bool, rule: str, found: Any) -> None:
    if not holds:
        raise InputError(f"{rule}, not {_describe(found)}")


def _describe(value: Any) -> str:
    if isinstance(value, Array | np.ndarray | jax.ShapeDtypeStruct):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, tuple | list) and not all(isinstance(each, str) for each in value):
        return f"a {type(value).__name__} of {len(value)}"
    return one_line(value)


def _is_array(value: Any) -> bool:
    return isinstance(value, Array | np.ndarray | np.number | np.bool_ | int | float)


def _is_count(value: Any) -> bool:
    return (type(value) is int or isinstance(value, np.integer)) and 0 < int(value) < 2**31


def check_names(env: Environment, inputs: int | None = None) -> None:
    """Refuse names that are no text, that repeat, or of which there are too few or too many."""
    groups: dict[str, Any] = {"input_names": env.input_names, "action_names": env.action_names}
    counts = inputs, name_count(env.action_space) if env.action_names != () else 0
    for (key, names), count in zip(groups.items(), counts, strict=True):
        are_names = isinstance(names, tuple | list) and all(isinstance(n, str) and n for n in names)
        rule = f"{key} must be a tuple of names, as in ('x',)"
        _require(are_names and (bool(names) or count == 0), rule, names)
        repeated = [name for name, times in collections.Counter(names).items() if times > 1]
        _require(not repeated, f"{key} must all differ", tuple(repeated))
        _require(count in (None, len(names)), f"{key} must have {count} names", len(names))


def check_space(space: Space) -> None:
    for part in parts_of(space):
        rule = "action_space must be envs_jax's Discrete or Box, or a Mixed of those"
        _require(isinstance(part, Discrete | Box), rule, part)
        if isinstance(part, Discrete):
            _require(_is_count(part.n), "Discrete needs a whole n ≥ 1", part)
        else:
            sides = zip(part.low, part.high, strict=True)
            fits = [np.ndim(a) == np.ndim(b) == 0 and -np.inf < a <= b < np.inf for a, b in sides]
            _require(bool(fits) and all(fits), "a Box of actions needs finite low ≤ high", part)


def _check_declarations(env: Environment) -> None:
    check_space(env.action_space)
    check_names(env)
    for method, arguments in ("reset", ["key"]), ("step", ["key", "state", "action"]):
        signature = inspect.signature(getattr(env, method), follow_wrapped=False)
        try:
            signature.bind(*arguments)
        except TypeError:
            raise InputError(f"{method} must take (self, {', '.join(arguments)})") from None
    for path, leaf in jax.tree.leaves_with_path(env):
        rule = f"the annotation on env{jax.tree_util.keystr(path)} makes it traced"
        _require(_is_array(leaf), f"{rule}, so drop that or give it a number", leaf)


def _check_outputs(method: str, env: Environment, state: Any, obs: Any) -> None:
    shape = (len(env.input_names),)
    rule = f"{method}'s observation must be an array of shape {shape}, as long as input_names"
    _require(_is_array(obs) and jnp.shape(obs) == shape, rule, obs)
    for path, leaf in jax.tree.leaves_with_path(state):
        rule = f"{method}'s state{jax.tree_util.keystr(path)} must be an array"
        _require(_is_array(leaf), f"{rule}, or a tuple, NamedTuple or dict of arrays", leaf)


def _reset(env: Environment, key: Array) -> tuple[Any, Array]:
    limit = getattr(env, "max_steps", None)
    if isinstance(limit, jax.core.Tracer):
        raise InputError("max_steps is traced; declare it with setting(..., static=True)")
    _require(_is_count(limit), "max_steps, the time limit, must be an int from 1 to 2³¹ − 1", limit)
    result = env.reset(key)
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    _require(is_pair, "reset must return (state, obs)", result)
    _check_outputs("reset", env, *result)
    return result


def _step(env: Environment, key: Array, state: Any, action: Any) -> tuple[Any, Step]:
    result = env.step(key, state, action)
    rule = "step must return (state, envs_jax.Step(obs, reward, terminated, truncated))"
    _require(isinstance(result, tuple | list) and len(result) == 2, rule, result)
    state, step = result
    _require(isinstance(step, Step), f"{rule}, whose second part is a Step", step)
    _check_outputs("step", env, state, step.obs)
    for name, value in zip(Step._fields[1:], step[1:], strict=True):
        _require(_is_array(value) and jnp.shape(value) == (), f"{name} must be a scalar", value)
        is_typed = name == "reward" or jnp.result_type(value) == jnp.bool_
        _require(is_typed, f"{name} must be a boolean, such as a comparison", value)
    return state, step


def _batched(method: Callable[..., Any]) -> Callable[..., Any]:
    """Run a method on several episodes. Keys are made inside, so that tracing compiles nothing."""

    def call(env: Environment, seeds: Array, *args: Any) -> Any:
        return jax.vmap(lambda seed, *own: method(env, jax.random.key(seed), *own))(seeds, *args)

    return call


def _draw(space: Space, rng: np.random.Generator, count: int) -> tuple[Any, Any]:
    """Return a seed and a random action for each episode."""
    action = tuple(
        rng.integers(part.n, size=count, dtype=np.int32)
        if isinstance(part, Discrete)
        else np.float32(rng.uniform(part.low, part.high, (count, len(part.low))))
        for part in parts_of(space)
    )
    seeds = rng.integers(2**31, size=count, dtype=np.int32)
    return seeds, action if isinstance(space, Mixed) else action[0]


def _check_traces(env: Environment) -> None:
    seeds, action = _draw(env.action_space, np.random.default_rng(0), 2)
    first, _ = jax.eval_shape(_batched(_reset), env, seeds)
    second, _ = jax.eval_shape(_batched(_step), env, seeds, first, action)
    before: Any = jax.tree.structure(first)
    if before != (after := jax.tree.structure(second)):
        raise InputError(f"step must return a state built like reset's, {before}, not {after}")
    jax.tree.map_with_path(_check_same_type, first, second)


def _check_same_type(path: Any, old: Any, new: Any) -> None:
    same_dtype = old.dtype == new.dtype or _gives_way(old, new) or _gives_way(new, old)
    if old.shape != new.shape or not same_dtype:
        was, now = (f"{leaf.dtype}{list(leaf.shape[1:])}" for leaf in (old, new))
        raise InputError(
            f"state{jax.tree_util.keystr(path)} is {was} after reset but {now} after step; "
            "give it one shape and one dtype in both"
        )


def _gives_way(leaf: Any, other: Any) -> bool:
    """Tell whether a leaf has a weak type, as a Python scalar does, that becomes the other's."""
    if not leaf.weak_type:
        return False
    with jax.numpy_dtype_promotion("standard"):
        return jnp.result_type(np.zeros((), leaf.dtype).item(), other.dtype) == other.dtype


def _play(env: Environment, episodes: int) -> None:
    rng, alive = np.random.default_rng(0), np.ones(episodes, bool)
    labels = [*(f"the input {name}" for name in env.input_names), "the reward"]

    def check_finite(when: str, *columns: Array) -> None:
        with np.errstate(over="ignore"):  # Training sees float32.
            values = np.column_stack([np.asarray(each, np.float32) for each in columns])[alive]
        for episode, column in np.argwhere(~np.isfinite(values)):
            raise InputError(
                f"{labels[column]} is {values[episode, column]} {when}; guard divisions, roots and "
                "logarithms, and clip the state or end the episode before it overflows"
            )

    state, obs = jax.jit(_batched(_reset))(env, _draw(env.action_space, rng, episodes)[0])
    check_finite("after reset", obs)
    advance = jax.jit(_batched(_step))
    for time in range(1, min(env.max_steps, _MAX_STEPS) + 1):
        seeds, action = _draw(env.action_space, rng, episodes)
        state, step = advance(env, seeds, state, action)
        check_finite(f"at step {time} of random play", step.obs, step.reward)
        alive &= ~(np.asarray(step.terminated) | np.asarray(step.truncated))
        if not alive.any():
            return
