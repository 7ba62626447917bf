import jax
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


@pytest.mark.parametrize(
    ("kind", "env", "settings", "message"),
    [
        (tpgjax.Sarsa, envs_jax.make("cartpole-continuous"), {}, "needs one discrete action"),
        (tpgjax.FeatureDiscovery, Guess(), {}, "declare its components"),
        (tpgjax.TabularSarsa, envs_jax.make("keepaway"), {}, "more tiles than the limit"),
        (tpgjax.Sarsa, JOUST, {"features": "Dist(player)"}, "Dist takes"),
        (tpgjax.Sarsa, JOUST, {"agents": 10**5, "episodes": 10**6}, "agents × episodes"),
    ],
)
def test_mistakes_are_refused(kind, env, settings, message):
    with pytest.raises(tpgjax.InputError, match=message):
        kind(env, **settings)
