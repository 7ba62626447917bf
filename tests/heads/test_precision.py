"""A GPU rounds the operands of a matrix product to TF32, unless it is asked not to."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
import pytest
from jax.extend.core import jaxprs_in_params

import tpgjax
from tests.helpers import Guess, guess_policy
from tpgjax.learning.reinforce import Progress, Reinforce

KEY = jax.random.key(0)


@jax.custom_vjp
def product(x, w):
    return x @ w


product.defvjp(lambda x, w: (x @ w, (x, w)), lambda xw, g: (xw[1] @ g, xw[0][:, None] @ g[None]))


class Own(nn.Module):
    @nn.compact
    def __call__(self, features):
        hidden = nn.Dense(3)(nn.Conv(1, 2)(features[:, None])[:, 0])
        return product(hidden, self.param("last", nn.initializers.ones, (3, 1)))


def precisions(jaxpr):
    for equation in jaxpr.eqns:
        if equation.primitive.name in ("dot_general", "conv_general_dilated"):
            yield equation.params["precision"]
        for inner in jaxprs_in_params(equation.params):
            yield from precisions(inner)


@pytest.mark.parametrize("module", [tpgjax.Linear(1), Own()], ids=["linear", "own"])
def test_heads_and_their_gradients_ask_for_float32(tmp_path, module):
    env, base = Guess(), guess_policy(tmp_path, Guess())
    layout = tpgjax.BidLayout.of(base.graph)

    def learn(params):
        head = tpgjax.NetworkHead(module, params, 0.1, layout)
        actor = head.actor(base.machine, base.graph, env.action_space)
        reinforce = Reinforce(env, actor, base.root, optax.sgd(0.1), batch=4, gamma=0.9)
        start = Progress(params, reinforce.optimizer.init(params))
        return reinforce.train(KEY, 1, reinforce.buffer(), start)

    params = jax.eval_shape(module.init, KEY, jnp.zeros(layout.features))
    assert set(precisions(jax.make_jaxpr(learn)(params).jaxpr)) == {
        (jax.lax.Precision.HIGHEST,) * 2
    }
