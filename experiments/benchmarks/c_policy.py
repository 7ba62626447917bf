"""An exported policy, compiled strictly and loaded with ctypes. The tests use it too."""

import ctypes
import subprocess
from pathlib import Path
from typing import Any

import jax
import numpy as np

import envs_jax
import tpgjax
from tpgjax.learning.rollout import step_bits

CC = ["cc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2"]
CLOSE = 1e-4  # Real actions count as equal within this share of their range.
_STATE = '#include "policy.h"\nconst unsigned long state_size = sizeof(policy_state);\n'


def _parts(space: envs_jax.Space) -> tuple[Any, ...]:
    return space.parts if isinstance(space, envs_jax.Mixed) else (space,)


class CPolicy:
    """Works as an agent does. Its files go to a new folder."""

    def __init__(self, policy: Any, folder: Path, label: Any = None) -> None:
        self.source, _ = tpgjax.export_c(policy, folder / "policy.c")
        (folder / "state.c").write_text(_STATE)
        flags = ["-shared", "-fPIC", "-o", "policy.so", "policy.c", "state.c", "-lm"]
        subprocess.run(CC + flags, check=True, cwd=folder)
        self._library, self._space = ctypes.CDLL(str(folder / "policy.so")), policy.env.action_space
        kinds = [
            ctypes.c_float * len(part.low) if isinstance(part, envs_jax.Box) else ctypes.c_int32
            for part in _parts(self._space)
        ] + [label] * bool(label)
        self._names = [f"part{i}" for i in range(len(kinds))]
        fields = {"_fields_": list(zip(self._names, kinds, strict=True))}
        self._library.policy_act.restype = type("Action", (ctypes.Structure,), fields)
        self._library.policy_act.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint32]
        size = ctypes.c_ulong.in_dll(self._library, "state_size").value
        self._state = ctypes.create_string_buffer(size)

    def reset(self) -> None:
        self._library.policy_reset(self._state)

    def __call__(self, inputs: Any, word: int = 0) -> list[Any]:
        """Return the fields of the action."""
        inputs = np.ascontiguousarray(inputs, np.float32)
        action = self._library.policy_act(self._state, inputs.ctypes.data, int(word))
        return [getattr(action, name) for name in self._names]

    def differs(self, obs: Any, words: Any, actions: Any, alive: Any) -> np.ndarray:
        """Replay [episodes, steps], and tell for each live step whether the action is another.

        The C policy keeps its own state through an episode, so an error there counts on each step.
        """
        taken = []
        for inputs, bits, length in zip(obs, words, alive.sum(1), strict=True):
            self.reset()
            taken += map(self, inputs[:length], bits[:length])
        wrong = np.zeros(len(taken), bool)
        columns = zip(*taken, strict=True)
        for part, ours, theirs in zip(
            _parts(self._space), columns, jax.tree.leaves(actions), strict=True
        ):
            gap = abs(np.array([np.array(each) for each in ours]) - theirs[alive])
            if isinstance(part, envs_jax.Box):
                wrong |= ~(gap <= CLOSE * np.subtract(part.high, part.low)).all(1)
            else:
                wrong |= gap > 0
        return wrong


def visits(policy: Any, key: jax.Array, episodes: int) -> tuple[Any, ...]:
    """Play in the library. Returns its inputs, its random words, its actions and the live steps."""
    env = policy.env
    trace, keys = tpgjax.trace(policy, env, key, episodes), _keys(env, key, episodes)
    words = jax.jit(jax.vmap(step_bits, (None, 0), 1))(keys, np.arange(env.max_steps))
    return jax.device_get((trace.obs, words, trace.action, trace.alive))


_keys = jax.jit(lambda *arguments: tpgjax.Starts.draw(*arguments).keys, static_argnums=2)
