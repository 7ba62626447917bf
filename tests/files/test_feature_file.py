import json

import jax
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import STORED, assert_same, load_content

FILE = STORED / "features-1.json"


def test_a_stored_policy_of_version_1_scores_and_acts_greedily():
    policy = tpgjax.load_policy(FILE)
    assert tpgjax.evaluate(policy, policy.env, jax.random.key(0), 256).mean() > 290
    agent, groups = policy.agent(), json.loads(FILE.read_text())["groups"]
    weights = np.hstack([group["weights"] for group in groups])
    for obs in np.float32(np.random.default_rng(0).integers(24, size=(50, 4))):
        values = weights[:, np.asarray(tpgjax.encode(policy.features, obs))[: len(groups)]].sum(1)
        assert values[agent(obs)] == pytest.approx(values.max())
    assert "100  Interaction(Dist-X(player-opponent)[0.5] * Dist-Y(" in tpgjax.listing(policy)


def test_a_round_trip_is_exact_and_own_measures_are_passed_in(tmp_path):
    gap = tpgjax.Measure("Gap", ("point",) * 2, lambda p, q: abs(p.x - q.x), lambda *_: (0, 21))
    env, path = envs_jax.make("mini-soccer", idleness=0.5), tmp_path / "policy.json"
    text = "Gap(player-center) x3, Flag(player-has-ball) * Point-XY(player)[0.1234567, 4]"
    weights = np.float32(np.random.default_rng(0).normal(size=(62, 5)))
    policy = tpgjax.FeaturePolicy(env, tpgjax.parse_features(text, env, [gap]), weights)
    tpgjax.save_policy(policy, path)
    loaded = tpgjax.load_policy(path, measures=[gap])
    assert loaded.env == env
    assert_same(loaded[1:], policy.trimmed()[1:])
    with pytest.raises(tpgjax.InputError, match="measure 'Gap'"):
        tpgjax.load_policy(path)
    with pytest.raises(tpgjax.InputError, match="62 tiles cannot have weights"):
        tpgjax.save_policy(policy._replace(weights=weights[:, :4]), path)
    with pytest.raises(tpgjax.InputError, match="weights must be finite"):
        tpgjax.save_policy(policy._replace(weights=weights * np.inf), path)


@pytest.mark.parametrize(
    ("place", "value", "message"),
    [
        (("groups",), [], "groups: .*at least 1"),
        (("groups", 0, "feature"), "Dist(player)", "Dist takes"),
        (("groups", 0, "feature"), "Point-Y(player) x2", "a group of its own"),
        (("groups", 0, "feature"), "Point-XY(player)", "group 0 needs 100 weights for each of 3"),
        (("groups", 0, "weights"), [[0] * 10] * 2, "group 0 needs 10 weights"),
        (("groups", 0, "weights", 0, 0), float("nan"), "must be finite"),
        (("groups", 0, "weights", 0, 0), 1e39, "must be finite"),
        (("groups", 0, "weights", 0, 0), "1", "groups.0.weights.0.0"),
        (("groups", 0, "weight"), [], "key 'weight'"),
        (("components", "field"), None, "points need a field"),
        (("components", "field", "high"), [24, 0], "rise|below|above"),
        (("components", "landmarks", "lowerleft"), [0], "lowerleft needs two numbers"),
        (("components", "flags"), ["raining"], "input 'raining'"),
        (("environment", "actions"), 4, "actions"),
        (("head",), "feature", "head"),
    ],
)
def test_bad_files_are_refused(tmp_path, place, value, message):
    content = part = json.loads(FILE.read_text())
    for key in place[:-1]:
        part = part[key]
    part[place[-1]] = value
    with pytest.raises(tpgjax.InputError, match=f"policy.json: .*({message})"):
        load_content(tmp_path, content)
