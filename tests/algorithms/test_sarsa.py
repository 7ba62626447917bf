import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import Guess

JOUST = envs_jax.make("knight-joust")


def test_hand_coded_trials_train_as_in_the_c_program_and_the_best_is_kept():
    policy, state, history, *_ = tpgjax.train(tpgjax.Sarsa.preset("paper", JOUST))
    assert abs(history.mean[-1] - 343.9) < 3 * 5.1
    totals, weights = jax.device_get((state.totals, state.agents.weights))
    assert len(set(totals)) == 20
    assert totals.mean() == pytest.approx(history.mean.sum())
    np.testing.assert_array_equal(
        np.asarray(policy.weights)[:300], weights.reshape(20, 300, 3)[totals.argmax()]
    )


@pytest.mark.parametrize(("kind", "groups"), [(tpgjax.Sarsa, 30), (tpgjax.TabularSarsa, 1)])
def test_every_action_starts_at_the_optimistic_return(kind, groups):
    state = jax.jit(kind(JOUST, agents=1).init)(jax.random.key(0))
    np.testing.assert_allclose(state.agents.weights, 500 / groups, rtol=1e-6)


class Panel(Guess):
    input_names = ("sign", "lamp", "level", "stuck", "unlit")
    observation_space = envs_jax.Box((-9, -9, 0, -np.inf, 0), (9, 9, 1, np.inf, 1))

    discount = 0.0

    gain: float = envs_jax.setting(1.0, "Of the first input.")

    def reset(self, key):
        sign, lamp, level = jax.random.uniform(key, (3,), jnp.float32, -1, 1)
        obs = jnp.float32([self.gain * sign, lamp > 0.95, jnp.clip(4 * level, 0, 1), 3, 0])
        return obs, obs


def test_a_task_without_components_gets_flags_and_scalars_from_its_inputs():
    algo = tpgjax.Sarsa(Panel(gain=2.0), agents=1, generations=1)
    scalars = {"sign": (-2, 2), "level": (0, 1), "stuck": (0, 6)}
    assert algo.components == envs_jax.Components(flags=("lamp", "unlit"), scalars=scalars)
    assert tpgjax.evaluate(tpgjax.train(algo).policy, algo.env, jax.random.key(0), 100).mean() > 0.9

    def components(gain):
        assert algo.replace(env=Panel(gain=gain)).components == algo.components
        with pytest.raises(tpgjax.InputError, match="make the algorithm outside jit"):
            tpgjax.FeatureDiscovery(Panel(gain=gain)).init(jax.random.key(0))

    jax.eval_shape(components, 5.0)


@pytest.mark.parametrize(
    ("kind", "env", "settings", "message"),
    [
        (tpgjax.Sarsa, envs_jax.make("cartpole-continuous"), {}, "needs one discrete action"),
        (tpgjax.FeatureDiscovery, Guess(), {"ranges": "declared"}, "nor bounds for its input sign"),
        (tpgjax.Sarsa, Guess(), {"features": "Flag(sign)"}, "flags: none"),
        (tpgjax.TabularSarsa, envs_jax.make("keepaway"), {}, "more tiles than the limit"),
        (tpgjax.Sarsa, JOUST, {"features": "Dist(player)"}, "Dist takes"),
        (tpgjax.Sarsa, JOUST, {"agents": 10**5, "episodes": 10**6}, "agents × episodes"),
    ],
)
def test_mistakes_are_refused(kind, env, settings, message):
    with pytest.raises(tpgjax.InputError, match=message):
        kind(env, **settings)
