import jax
import numpy as np
import pytest

import tpgjax
from tests import oracle
from tests.helpers import load_content, policy_content
from tpgjax.graphs.lowered import LoweredGraph


@jax.jit
def act(actor, team, inputs):
    lanes = inputs.shape[1]
    return actor.act(
        team, actor.start(lanes), np.zeros(lanes, np.uint32), inputs, np.ones(lanes, bool)
    )[0]


def test_evolved_graphs_decide_as_the_oracle_does(evolved):
    algo, result = evolved
    graph, rng = jax.device_get(result.state.graph), np.random.default_rng(0)
    # Each learner gets its own action, so that any wrong turn shows.
    numbers = np.arange(len(graph.learners.action), dtype=np.int32)
    graph = graph._replace(learners=graph.learners._replace(action=numbers))
    actor = algo.parts.head.actor(algo.machine, graph, algo.env.action_space)
    inputs = np.float32(rng.normal(size=(4, 32)) * 0.3)
    same, deep = [], []
    for team in range(graph.team_count - 40, graph.team_count):
        actions, expected = (
            np.asarray(act(actor, team, inputs)),
            oracle.decide(algo.machine, graph, team, inputs),
        )
        for lane in np.flatnonzero(actions != expected):
            copies = np.tile(inputs[:, [lane]], 200)
            assert actions[lane] in oracle.decide(algo.machine, graph, team, copies, rng)
        same.append(actions == expected)
        deep.append(~np.isin(expected, graph.teams.members[team]))
    assert np.mean(same) > 0.99
    assert np.mean(deep) > 0.1


@pytest.mark.parametrize(
    ("first", "second", "angle"),
    [
        ([], [], 0.1),
        (["cos r0 $angle"], ["cos r1 $spin", "cos r0 $angle"], 0.1),
        (["add r0 $angle"], [], 0),
        (["add r0 $angle"], ["double r0 $angle"], oracle.LARGEST),
        (["double r0 $angle"], ["add r0 $angle"], -oracle.LARGEST),
    ],
)
@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_tie_goes_to_the_earlier_member(tmp_path, first, second, angle, order):
    learners = [{"action": 0, "program": first}, {"action": 1, "program": second}]
    agent = load_content(tmp_path, policy_content([order], learners)).agent()
    assert agent([0, 0, angle, 0.5]) == order[0]


def test_a_hand_built_cycle_is_refused(tmp_path, cartpole):
    policy = load_content(tmp_path, policy_content())
    learners = policy.graph.learners._replace(pointer=policy.graph.learners.pointer.at[1].set(0))
    policy = policy._replace(graph=policy.graph._replace(learners=learners))
    for use in (
        policy.agent,
        lambda: tpgjax.evaluate(policy, cartpole, jax.random.key(0)),
        lambda: tpgjax.save_policy(policy, tmp_path / "cycle.json"),
    ):
        with pytest.raises(tpgjax.InputError, match="team 0 points to team 0"):
            use()


def test_a_simplified_graph_is_smaller_and_decides_the_same(evolved):
    algo, result = evolved
    actor = algo.actor(result.state.graph)
    simple = actor.replace(graph=jax.jit(LoweredGraph.simplified)(actor.graph))
    inputs = np.float32(np.random.default_rng(1).normal(size=(4, 32)) * 0.3)
    for team in range(result.state.graph.team_count):
        np.testing.assert_array_equal(act(simple, team, inputs), act(actor, team, inputs))
    assert simple.graph.sizes.sum() < actor.graph.sizes.sum()


@pytest.mark.parametrize("schedule", ["row-by-row", "lock-step"])
def test_each_walk_scales_the_inputs_as_its_own_graph_does(tmp_path, schedule):
    """One carry serves two actors in turn, and donating it takes nothing from either."""
    learners = [{"action": 0, "program": []}, {"action": 1, "program": ["add r0 $angle"]}]
    obs, actors = np.float32([[0, 0, 2.0**-66 * x, 0] for x in (5714, 5716, 5718)]), []
    for bias in -5715, -5717:
        content = policy_content(learners=learners) | {"scaling": {"angle": [2.0**66, bias]}}
        actors.append(load_content(tmp_path, content | {"memory": "wright"}).actor())
    with tpgjax.use_schedule(schedule):
        carry = actors[0].start(3)
        for i, expected in (0, [0, 1, 1]), (1, [0, 0, 1]), (0, [0, 1, 1]):
            actions, carry = tpgjax.act(actors[i], carry, 0, obs, True)
            assert actions.tolist() == expected
