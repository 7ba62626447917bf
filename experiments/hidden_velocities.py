"""CartPole with both velocities hidden, which only a policy that remembers can solve."""

from typing import Any

import jax
from study import Study

import envs_jax
import tpgjax


class BlindCartPole(envs_jax.CartPole):
    name = "blind-cartpole"
    input_names = ("position", "angle")

    def reset(self, key: jax.Array) -> tuple[Any, jax.Array]:
        state, obs = super().reset(key)
        return state, obs[::2]

    def step(self, key: jax.Array, state: Any, action: jax.Array) -> tuple[Any, envs_jax.Step]:
        state, step = super().step(key, state, action)
        return state, step._replace(obs=step.obs[::2])


study = Study.from_command_line(__doc__)
variants = {
    "memory": {"memory": "wright"},
    "lasting registers": {"lasting_registers": True},
    "plain TPG": {},
}
for name, settings in list(variants.items())[: 1 if study.quick else None]:
    algo = tpgjax.TPG(
        BlindCartPole(), generations=150, constants=False, scale_inputs=False, **settings
    )
    study.test(name, [study.train(algo, seed) for seed in study.seeds(10)])
