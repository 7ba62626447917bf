"""Seeding a population from a policy."""

import json
from pathlib import Path

import jax
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import STORED, assert_same, slow

KEY = jax.random.key(0)
RUNS = STORED / "runs-1"


@pytest.mark.parametrize(
    "name", ["tpg", slow("tpg-action-programs"), slow("tpg-memory"), slow("lgp")]
)
def test_the_policy_acts_in_the_population_as_it_does_alone(name):
    path = STORED / "policy-1.json" if name == "tpg" else next(RUNS.glob(f"{name}/*/policy.json"))
    start = tpgjax.load_policy(path)
    if isinstance(env := start.env, envs_jax.Classification):
        rows = np.random.default_rng(0).normal(size=(50, len(env.input_names)))
        env = envs_jax.Classification(rows, [env.classes[0]] * 50, env.input_names, env.classes)
    algo = tpgjax.ALGORITHMS[name](env, start=start, roots=10, constants=True)
    leader = jax.jit(lambda: algo.leader(algo.init(KEY)))().trimmed()
    assert_same(*(tpgjax.evaluate(each, env, KEY, 32) for each in (leader, start)))


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        (tpgjax.TPG, {"registers": 3}, "needs registers = 8, not 3"),
        (tpgjax.TPG, {"max_team_size": 2}, "needs max_team_size"),
        (tpgjax.TPG, {"instructions": tpgjax.STABLE[:2]}, "set instructions"),
        (tpgjax.TPGActionPrograms, {}, "head is atomic"),
        (tpgjax.TPG, {"start": "policy.json"}, "expected a policy"),
    ],
)
def test_a_policy_that_does_not_fit_is_refused(cartpole, kind, settings, message):
    with pytest.raises(tpgjax.InputError, match=message):
        kind(cartpole, **{"start": tpgjax.load_policy(STORED / "policy-1.json")} | settings)


@pytest.mark.slow
def test_a_seeded_run_starts_well_and_is_resumed(tpgjax_command):
    start = tpgjax.load_policy(STORED / "policy-1.json")
    mean = float(tpgjax.evaluate(start, start.env, KEY).mean())
    train = f"train cartpole --start {STORED / 'policy-1.json'} --set roots=20"
    tpgjax_command(f"{train} --generations 1 --checkpoint-seconds 0 --out a")
    assert json.loads(Path("a/summary.json").read_text())["runs"][0]["test_mean"] > 0.9 * mean > 200
    tpgjax_command("resume a --generations 3")
    tpgjax_command(f"{train} --generations 3 --out b")
    assert Path("a/seed-0/policy.json").read_text() == Path("b/seed-0/policy.json").read_text()


@pytest.mark.slow
@pytest.mark.parametrize("kind", [tpgjax.Sarsa, tpgjax.FeatureDiscovery])
def test_a_feature_agent_keeps_what_it_has_learned(kind):
    env = envs_jax.make("knight-joust")
    start = tpgjax.train(tpgjax.Sarsa(env, agents=1, episodes=3000), 1).policy
    algo = kind(env, start=start, agents=4, episodes=5, alpha=0)
    returns = tpgjax.evaluate(start, env, KEY, 64)
    assert_same(tpgjax.evaluate(algo.leader(algo.init(KEY)).trimmed(), env, KEY, 64), returns)
    trained = tpgjax.evaluate(tpgjax.train(algo, 2).policy, env, KEY, 64)
    assert trained.mean() == pytest.approx(returns.mean(), abs=2)
    with pytest.raises(tpgjax.InputError, match="only from a feature agent"):
        kind(env, start=tpgjax.load_policy(STORED / "policy-1.json"))
