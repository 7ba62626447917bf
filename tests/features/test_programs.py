"""Linear programs, and a champion's bids, as the measurements of Sarsa agents."""

import json
import shutil

import jax
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests import oracle
from tests.export.test_c_export import assert_same_actions, inputs
from tests.helpers import STORED, Guess, assert_same, guess_policy
from tpgjax.features.programs import Programs

KEY = jax.random.key(0)
BOUNDS = np.float32([[-1, -1], [1, 1]])


class Skew(Guess):
    """Pays for the sign of the difference of the inputs, which neither tells alone."""

    components = envs_jax.Components(scalars={"sign": (-1, 1), "noise": (-1, 1)})
    discount = 0.0

    def step(self, key, state, action):
        return super().step(key, state.at[0].add(-state[1]), action)


def test_the_pool_gives_scaled_bids_and_renews_only_what_is_unused():
    pool = jax.jit(Programs.random, static_argnums=2)(KEY, BOUNDS, 30)
    obs = np.float32(np.random.default_rng(0).uniform(-1, 1, (2, 512)))
    bids = np.array(jax.jit(lambda pool: pool.lowered().read(list(obs)))(pool)[2:])
    raw = [oracle.run(pool.machine, oracle.lines_of(pool.programs, i), obs)[0] for i in range(30)]
    gain, bias = np.asarray(pool.scaling).T[..., None]
    np.testing.assert_allclose(bids, gain * np.array(raw) + bias, atol=2e-3)
    assert 5 < np.count_nonzero(gain) == np.count_nonzero(np.std(raw, axis=1) > 1e-6) < 30
    np.testing.assert_allclose(bids[gain[:, 0] != 0].std(1), 0.5, atol=0.15)

    used = np.arange(30) % 3 == 0
    renewed = jax.jit(Programs.renewed)(pool, KEY, BOUNDS, used)
    same = [
        oracle.lines_of(renewed.programs, i) == oracle.lines_of(pool.programs, i) for i in range(30)
    ]
    np.testing.assert_array_equal(same, used)


@pytest.mark.slow
def test_evolution_finds_a_program_that_no_featurizer_offers(tmp_path):
    algo = tpgjax.FeatureDiscovery(
        Skew(),
        agents=24,
        episodes=60,
        generations=8,
        programs=16,
        featurizers="Scalar: 1",
        online=True,
    )
    policy, path = tpgjax.train(algo).policy, tmp_path / "policy.json"
    tpgjax.save_policy(policy, path)
    loaded = tpgjax.load_policy(path, Skew())
    assert_same(
        returns := tpgjax.evaluate(loaded, Skew(), KEY, 256),
        tpgjax.evaluate(policy, Skew(), KEY, 256),
    )
    assert returns.mean() > 0.85
    assert tpgjax.listing(loaded) == tpgjax.listing(policy)
    assert all(f"\n{name} = " in tpgjax.listing(policy) for name in loaded.program_names)
    assert 0 < len(json.loads(path.read_text())["programs"]["bids"]) < 9
    assert (loaded.agent()([0.8, -0.5]), loaded.agent()([-0.5, 0.8])) == (1, 0)
    if shutil.which("cc"):
        assert_same_actions(loaded, inputs(2), tmp_path)


def test_sarsa_learns_on_the_bids_of_a_champion(tmp_path):
    base = guess_policy(tmp_path, Skew())
    algo = tpgjax.Sarsa(Skew(), base, agents=1, episodes=200)
    assert tpgjax.notation(algo.feature_set())[::9] == ["Scalar(bid0)[0.1]", "Scalar(bid0)[0.9]"]
    # The one bid that varies reads the first input, which is right three times in four.
    assert 0.68 < tpgjax.evaluate(tpgjax.train(algo, 2).policy, Skew(), KEY, 256).mean() < 0.82
    with pytest.raises(tpgjax.InputError, match="without memory"):
        tpgjax.Sarsa(envs_jax.make("cartpole"), tpgjax.load_policy(STORED / "memory-1.json"))
