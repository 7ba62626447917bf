"""Counting wins, and pruning."""

import dataclasses

import flax.linen as nn
import jax
import numpy as np
import pytest

import envs_jax
import tpgjax
from tests.helpers import STORED, Guess, load_content, policy_content
from tpgjax.policies.pruning import pruned

KEY, GUESS = jax.random.key(0), Guess()
SIGN, NOISE = ["add r0 $sign"], ["add r0 $noise"]


def load(folder, teams, learners, env=GUESS, **more):
    environment = {"name": env.name, "inputs": list(env.input_names), "actions": 2}
    content = policy_content(teams, learners) | {"environment": environment} | more
    return load_content(folder, content, env=env)


def members(policy):
    teams = jax.device_get(policy.graph.teams)
    return [teams.members[i, : teams.size[i]].tolist() for i in range(policy.graph.team_count)]


def actions(policy):
    return tpgjax.trace(policy, GUESS, KEY, 70).action


def test_wins_follow_the_walk_and_losers_go_unless_the_memory_hears_them(tmp_path):
    def policy(last_bid):
        learners = [
            {"action": 0, "program": []},
            {"team": 0, "program": ["add r1 $noise", "write"]},  # It ties, and so never wins.
            {"team": 1, "program": SIGN},
            {"action": 1, "program": last_bid},
            {"action": 1, "program": []},
        ]
        return load(tmp_path, [[0, 3], [0, 4, 3], [0, 1, 4, 2]], learners, memory="wright")

    plain = policy(NOISE)
    sign, noise = np.asarray(tpgjax.trace(plain, GUESS, KEY, 70).obs).reshape(-1, 2).T > 0
    expected = np.zeros((3, 8), int)
    expected[2, [0, 3]] = (~sign).sum(), sign.sum()
    expected[1, [0, 2]] = (sign & ~noise).sum(), (sign & noise).sum()
    np.testing.assert_array_equal(tpgjax.wins(plain, GUESS, KEY, 70), expected)

    for before, teams in (plain, [[0, 2], [0, 1]]), (policy(["read r0 m1"]), [[0, 3], [0, 1, 2]]):
        after = tpgjax.prune(before, GUESS, KEY, 70)
        assert members(after) == teams
        assert 0.1 < actions(before).mean() < 0.4
        np.testing.assert_array_equal(actions(after), actions(before))
        tpgjax.save_policy(after, tmp_path / "pruned.json")


def test_a_network_keeps_the_bids_that_it_reads(tmp_path):
    learners = [{"program": SIGN}, {"team": 0, "program": SIGN}, {"team": 1, "program": NOISE}]
    learners += [{"program": NOISE}]
    parameters = {"params": {"kernel": [[i + 1.0] for i in range(8)], "bias": [0.5]}}
    network = {"reads": "bids", "module": "Linear", "noise": 0.0, "parameters": parameters}
    policy = load(tmp_path, [[0, 3], [3, 0], [0, 1, 2]], learners, head="network", network=network)
    wins = np.zeros((3, 8), int)
    wins[1, 0], wins[2, 0], wins[2, 2] = 5, 4, 5
    after = pruned(policy, wins)
    assert members(after) == [[3, 0], [0, 1, 2]]
    assert "y0 = bid0 + 2*bid1 + 3*bid2 + 6*bid3 + 7*bid4 + 0.5" in tpgjax.listing(after)

    other = policy._replace(head=dataclasses.replace(policy.head, module=nn.Dense(1)))
    with pytest.raises(tpgjax.InputError, match="a Dense network"):
        pruned(other, wins)
    with pytest.raises(tpgjax.InputError, match="no decision"):
        pruned(policy, 0 * wins)


def test_gymnasium_counts_only_the_episodes_asked_for(tmp_path):
    env = envs_jax.make("gymnasium:MountainCar-v0", max_steps=7, copies=4)
    environment = {"name": env.name, "inputs": list(env.input_names), "actions": 3}
    learners = [{"action": 0, "program": []}, {"action": 2, "program": []}]
    policy = load(tmp_path, [[0, 1]], learners, env, environment=environment)
    assert tpgjax.wins(policy, env, KEY, 5)[0, :2].tolist() == [35, 0]


@pytest.mark.parametrize("function", [tpgjax.wins, tpgjax.prune])
def test_a_feature_agent_is_refused(function):
    policy = tpgjax.load_policy(STORED / "features-1.json")
    with pytest.raises(tpgjax.InputError, match="a feature agent has no graph"):
        function(policy, policy.env, KEY)
