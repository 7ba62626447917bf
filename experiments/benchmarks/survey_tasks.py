"""Tasks for `survey.py` that are not built in."""

import jax.numpy as jnp
import numpy as np

import envs_jax


class Wide(envs_jax.CartPole):
    """CartPole, with multiples of its pole's angle as further inputs."""

    name = "survey_tasks:Wide"
    components = envs_jax.Components()
    observation_space = envs_jax.Environment.observation_space

    inputs: int = envs_jax.setting(4, "How many inputs there are.", 4, 2**16, static=True)

    @property
    def input_names(self):
        return tuple(f"x{i}" for i in range(self.inputs))

    def reset(self, key):
        state, obs = super().reset(key)
        return state, self._widened(obs)

    def step(self, key, state, action):
        state, step = super().step(key, state, action)
        return state, step._replace(obs=self._widened(step.obs))

    def _widened(self, obs):
        return jnp.concatenate([obs, obs[2] * jnp.linspace(-1, 1, self.inputs - 4)])


_X = np.random.default_rng(0).normal(size=(2000, 20))
samples = envs_jax.Classification(_X, _X[:, :3].argmax(1))
