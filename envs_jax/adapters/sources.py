"""Where the copies of a Gymnasium environment come from: an ID, a class, a function or an instance.

A source holds all that it needs, so cloudpickle can take it to a process that has none of it.
"""

import copy
import dataclasses
import functools
import hashlib
import inspect
import logging
import uuid
from collections.abc import Callable, Iterator
from typing import Any

import cloudpickle
import gymnasium
from gymnasium.envs.registration import (
    EnvSpec,
    find_highest_version,
    load_env_creator,
    parse_env_id,
)
from gymnasium.utils import EzPickle
from gymnasium.wrappers import TimeLimit

from envs_jax.adapters.copies import Checked, call_own
from envs_jax.own_code import describe, name_of
from envs_jax.own_code.digests import digest
from envs_jax.settings import InputError, one_line

USUAL_LIMIT = 1000
_TRIAL_STEPS = 20
_PASS_A_FUNCTION = "pass a function that makes it, as in lambda: Wrapper(gymnasium.make(ID))"


@dataclasses.dataclass(frozen=True)
class Source:
    """Makes copies. Two sources are equal if another process would get the same from them."""

    maker: EnvSpec | Callable[..., Any] = dataclasses.field(compare=False)
    # A function may make an ID that was registered by a script or a notebook.
    needs: EnvSpec | None = dataclasses.field(default=None, compare=False)
    key: str = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        try:
            key = hashlib.sha256(cloudpickle.dumps((self.maker, self.needs))).hexdigest()
        except Exception:  # It still serves in this process.
            key = uuid.uuid4().hex
        vars(self)["key"] = key

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.needs:
            _loaded(self.needs.entry_point)  # Its package may register it, and would warn of ours.
            gymnasium.registry[self.needs.id] = self.needs

    @staticmethod
    def of(given: Any) -> "Source":
        if isinstance(given, str):
            return Source(_portable(_spec(given)))
        return Source(_Instance(given) if isinstance(given, gymnasium.Env) else given)

    def completed(self, env: gymnasium.Env) -> "Source":
        """Return it with the registration, if any, through which its function made this copy."""
        made = env.unwrapped.spec
        if self.needs or isinstance(self.maker, EnvSpec | _Instance) or not made:
            return self
        spec = gymnasium.registry.get(made.id)
        return Source(self.maker, spec and _portable(spec))

    @property
    def is_registered(self) -> bool:
        return isinstance(self.maker, EnvSpec)

    @property
    def id(self) -> str | None:
        return self.maker.id if isinstance(self.maker, EnvSpec) else None

    @property
    def code(self) -> tuple[Any, ...]:
        """The classes, functions and arguments that decide what a copy does."""
        if isinstance(self.maker, EnvSpec):
            return _code_of(self.maker)
        if isinstance(self.maker, _Instance):
            return self.maker.code
        needs = (*_code_of(self.needs), self.needs.max_episode_steps) if self.needs else ()
        return self.maker, *needs

    @property
    def parameters(self) -> dict[str, inspect.Parameter] | None:
        """The arguments that it takes, or None if it may take any."""
        try:
            found = inspect.signature(self.code[0] if self.is_registered else self.maker).parameters  # type: ignore[arg-type]
        except (gymnasium.error.Error, ImportError, TypeError, ValueError):
            return None
        return None if any(p.kind == p.VAR_KEYWORD for p in found.values()) else dict(found)

    def __call__(self, max_steps: int | None = None, /, **arguments: Any) -> gymnasium.Env:
        """Return a new copy, by default with its own time limit."""
        if isinstance(self.maker, EnvSpec):
            # Gymnasium's checker sees only the first step, and objects to what `Checked` takes.
            limit = {"max_episode_steps": max_steps} if max_steps else {}
            arguments = {"disable_env_checker": True} | arguments | limit
            return call_own(gymnasium.make, self.maker, **arguments)
        takes_mode = "render_mode" in (self.parameters or ())
        mode = None if takes_mode else arguments.pop("render_mode", None)
        env = call_own(self.maker, **arguments)
        if not isinstance(env, gymnasium.Env):
            raise InputError(
                f"{name_of(self.maker) or 'it'} must make a gymnasium.Env, not {one_line(env)}"
            )
        if mode:
            env.unwrapped.render_mode = mode
        return _limited(env, max_steps) if max_steps else env


def layers(env: Any) -> list[Any]:
    """Return the wrappers, from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, gymnasium.Wrapper) else [env]


def limit_of(env: gymnasium.Env) -> int | None:
    limits = (each._max_episode_steps for each in layers(env) if isinstance(each, TimeLimit))
    return min(limits, default=None)


def trial(env: gymnasium.Env, name: str) -> Iterator[tuple[Any, Any, float]]:
    """Yield an episode's first observations, actions and rewards, always from the same seeds."""
    checked, actions = Checked(env, name), copy.deepcopy(env.action_space)
    actions.seed(0)
    checked.reset(seed=0)
    for _ in range(_TRIAL_STEPS):
        action = actions.sample()
        obs, reward, terminated, truncated, _ = checked.step(copy.deepcopy(action))
        yield copy.deepcopy(obs), action, float(reward)
        if terminated or truncated:
            return


def _played(env: gymnasium.Env) -> str:
    return digest([*trial(env, type(env.unwrapped).__name__)])


def refuse_statistics(env: gymnasium.Env) -> None:
    """Refuse a wrapper that keeps running means, unless it has stopped updating them."""
    for layer in layers(env)[:-1]:
        kept = [name for name, value in vars(layer).items() if _is_statistic(value)]
        if (kept or _is_statistic(layer)) and getattr(layer, "update_running_mean", True):
            is_reward = isinstance(layer, gymnasium.RewardWrapper) or "return_rms" in kept
            raise InputError(
                f"{type(layer).__name__} keeps statistics, so a score would depend on what its "
                "copy played before, and a policy would be useless without it; remove it, since "
                + ("rewards need no scaling" if is_reward else "scaling of inputs is built in")
            )


def check_repeatable(first: gymnasium.Env, second: gymnasium.Env, name: str) -> None:
    """Refuse two new copies that are one, and warn if an episode depends on the one before."""
    if first.unwrapped is second.unwrapped:
        raise InputError(f"{name} must make a new environment on each call")
    if _played(first) == _played(second) != _played(second):
        _warn_once(
            f"{name} or a wrapper keeps something from one episode to the next, so scores depend "
            "on the number of workers and copies. Let reset(seed) reset it; if it scales "
            "the inputs, remove it, since scaling is built in."
        )


def _is_statistic(value: Any) -> bool:
    return {"mean", "count"} <= getattr(value, "__dict__", {}).keys()


def _limited(env: gymnasium.Env, steps: int) -> gymnasium.Env:
    own = limit_of(env)
    for layer in layers(env):
        if isinstance(layer, TimeLimit) and steps != own:
            layer._max_episode_steps = max(steps, layer._max_episode_steps)
    return TimeLimit(env, steps)


class UsualLimit(TimeLimit):
    """Says when it ends an episode, since the environment may have had a later end in mind."""

    _elapsed_steps: Any

    def __init__(self, env: gymnasium.Env) -> None:
        super().__init__(env, USUAL_LIMIT)

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self._elapsed_steps += 1
        if self._elapsed_steps >= USUAL_LIMIT and not (terminated or truncated):
            truncated = True
            _warn_once(
                f"{type(self.unwrapped).__name__} has no TimeLimit, so its episodes are cut at "
                f"{USUAL_LIMIT} steps; max_steps changes that."
            )
        return obs, reward, terminated, truncated, info


@functools.cache
def _warn_once(message: str) -> None:
    logging.getLogger("tpgjax").warning(message)


def _spec(id: str) -> EnvSpec:
    namespace, name, version = parse_env_id(id)
    latest = find_highest_version(namespace, name) if version is None else None
    return gymnasium.spec(id if latest is None else f"{id}-v{latest}")


def _code_of(spec: EnvSpec) -> tuple[Any, ...]:
    parts: list[Any] = [spec, *spec.additional_wrappers]
    return *(_loaded(each.entry_point) for each in parts), *(each.kwargs for each in parts)


def _loaded(entry: Any) -> Any:
    return load_env_creator(entry) if isinstance(entry, str) else entry


def _portable(spec: EnvSpec) -> EnvSpec:
    """Another process has another `__main__`, so a name in ours would mean nothing there."""
    in_main = str(spec.entry_point).startswith("__main__:")
    return dataclasses.replace(spec, entry_point=_loaded(spec.entry_point)) if in_main else spec


class _Rebuilt:
    """Takes the place of a simulator within its wrappers. Copying it makes a new simulator."""

    def __init__(self, maker: Any, /, *args: Any, **kwargs: Any) -> None:
        self.maker, self.args, self.kwargs = maker, args, kwargs

    def __deepcopy__(self, memo: Any) -> gymnasium.Env:
        return self.maker(*self.args, **self.kwargs).unwrapped


class _Instance:
    """Copies an environment as it was when it was given."""

    def __init__(self, env: gymnasium.Env) -> None:
        base, failure = env.unwrapped, None
        name = type(base).__name__
        # EzPickle's own copies are new simulators too, but their state would not be digested alike.
        ways: list[_Rebuilt | None] = [None]
        if isinstance(base, EzPickle) and hasattr(base, "_ezpickle_args"):
            ways = [_Rebuilt(type(base), *base._ezpickle_args, **base._ezpickle_kwargs)]
        if base.spec is not None:
            ways.append(_Rebuilt(gymnasium.make, _portable(base.spec)))
        for self.rebuilt in ways:
            try:
                self.template = copy.deepcopy(env, {id(base): self.rebuilt} if self.rebuilt else {})
                cloudpickle.dumps(self.template)
                self().close()
                break
            except Exception as error:  # It may hold anything.
                failure = error
        else:
            cause = describe(failure) if failure else ""
            raise InputError(f"this {name} cannot be copied ({cause}); {_PASS_A_FUNCTION}")
        # A new simulator lacks later changes, and a function may still refer to the original.
        values = (value for layer in layers(env) for value in vars(layer).values())
        if self.rebuilt or any(map(inspect.isfunction, values)):
            with self() as first, self() as second:
                if _played(first) == _played(second) != _played(env):
                    raise InputError(
                        f"a copy of this {name} plays differently, as when it was changed after "
                        f"it was made; {_PASS_A_FUNCTION}"
                    )

    def __call__(self) -> gymnasium.Env:
        env = copy.deepcopy(self.template)
        if env.unwrapped.render_mode == "human":  # Each copy would open a window.
            env.unwrapped.render_mode = None
        return env

    @property
    def code(self) -> tuple[Any, ...]:
        """Each layer's class, and its attributes after a reset where a second copy has the same."""
        with self() as first, self() as second:
            for env in first, second:
                call_own(env.reset, seed=0)
            pairs = [*zip(layers(first), layers(second), strict=True)]
            attributes = [
                {k: v for k, v in _state(one).items() if digest(v) == digest(vars(other).get(k))}
                for one, other in (pairs[:-1] if self.rebuilt else pairs)
            ]
        return *(type(one) for one, _ in pairs), *attributes, self.rebuilt and vars(self.rebuilt)


def _state(layer: Any) -> dict[str, Any]:
    of_gymnasium = gymnasium.Env, gymnasium.Space, EnvSpec, type(None)
    return {k: v for k, v in vars(layer).items() if not isinstance(v, of_gymnasium)}
