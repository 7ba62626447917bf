import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
from envs_jax import InputError


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gravty": 1}, "unknown setting 'gravty'; did you mean 'gravity'"),
        ({"gravity": -1}, r"gravity must be a number \(0 or more\), not -1; the nearest is 0.0"),
        ({"gravity": float("inf")}, "not inf"),
        ({"gravity": 10**400}, "gravity must be"),
        ({"gravity": float("nan")}, "must be a number, not nan"),
        ({"gravity": "9,8"}, "must be a number, not '9,8'"),
        ({"gravity": True}, "must be a number, not True"),
        ({"gravity": jnp.array(-2.0)}, "not -2.0"),
        ({"max_steps": 2.6}, "whole number .* the nearest is 3"),
    ],
)
def test_mistakes_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        envs_jax.make("cartpole", **settings)


def test_unknown_environment():
    with pytest.raises(InputError, match="environment 'cart_pole'; did you mean 'cartpole'"):
        envs_jax.make("cart_pole")


def test_any_spelling_of_a_number_gives_the_same_environment():
    env = envs_jax.make("cartpole", force=np.int64(10), max_steps=5e2)
    assert env == envs_jax.CartPole()
    assert (type(env.force), type(env.max_steps)) == (float, int)


def test_sizes_are_static_and_physics_are_leaves(cartpole):
    structure = jax.tree.structure(cartpole)
    assert jax.tree.structure(cartpole.replace(gravity=1)) == structure
    assert jax.tree.structure(cartpole.replace(max_steps=1)) != structure
    assert jax.tree.map(lambda leaf: -leaf, cartpole).gravity == -9.8
    with pytest.raises(InputError, match="max_steps .* cannot be traced"):
        jax.jit(lambda steps: cartpole.replace(max_steps=steps))(3)
