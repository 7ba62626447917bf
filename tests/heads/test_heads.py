"""Whole episodes of random graphs against the oracle, with each head and way of remembering."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from envs_jax import Box, Discrete, Mixed
from tests import oracle
from tests.helpers import Guess, assert_rate, load_content, policy_content
from tpgjax.programs.assembly import Assembler
from tpgjax.programs.memory import Memory

KEY = jax.random.key(0)
LANES, STEPS = 6, 5
# Whole inputs and these instructions leave nothing to round, so the two must agree exactly.
EXACT = tuple(each for each in tpgjax.STABLE if each.name not in {"cos", "halve", "double"})


class Dashboard(Guess):
    """Pays for a dial near 7, a switch that tells the sign, and the third of three gears."""

    name = "dashboard"
    action_space = Mixed((Box((2.0,), (8.0,)), Discrete(2), Discrete(3)))

    def step(self, key, state, action):
        (dial,), switch, gear = action
        state, step = super().step(key, state, switch)
        return state, step._replace(reward=step.reward - abs(dial - 7) + jnp.float32(gear == 2))


@pytest.fixture(
    scope="module",
    params=[{"memory": "wright"}, {"lasting_registers": True}],
    ids=["memory", "lasting"],
)
def world(request):
    """A population with deep graphs, and the inputs and random bits of some episodes."""
    algo = tpgjax.TPGActionPrograms(
        Dashboard(),
        roots=40,
        instructions=EXACT,
        constants=False,
        registers=5,
        min_length=14,
        max_length=18,
        change_action=1,
        mutate_learner=0.8,
        **request.param,
    )
    graph = jax.jit(lambda key: algo.ask(algo.init(key)).graph)(KEY)
    rng = np.random.default_rng(0)
    obs = np.float32(rng.integers(-3, 4, (STEPS, 2, LANES)))
    return algo.machine, graph, obs, rng.integers(2**32, size=(STEPS, LANES), dtype=np.uint32)


def writes_of(machine, bits):
    """Return bool[steps, writes, rows, columns, lanes], from writes alone, with no graph."""

    def write(memory, _):
        ones = [jnp.ones(LANES)] * machine.registers
        memory = memory._replace(cells=0 * memory.cells).write(machine.memory, ones)
        return memory, memory.cells.reshape(5, -1, LANES) == 1

    if not machine.memory:
        return np.zeros((STEPS, 0, LANES))
    empty = Memory.empty(5, machine.registers, LANES)
    return np.asarray(jax.vmap(lambda w: jax.lax.scan(write, empty.seeded(w), length=200)[1])(bits))


def oracle_steps(machine, graph, root, obs, writes):
    """Yield the step, the lane, the player after the walk, its winner and its bids."""
    for lane in range(LANES):
        player = oracle.Player(machine, graph, root)
        for t in range(STEPS):
            yield t, lane, player, *player.step(obs[t, :, lane], writes[t, ..., lane].__getitem__)


@jax.jit
def run_actor(actor, root, reuse, obs, bits):
    def step(carry, inputs):
        action, carry = actor.act(root, carry, *inputs, jnp.ones(LANES, bool))
        return carry, (action, carry.scratch.memory)

    return jax.lax.scan(step, actor.start(LANES, reuse), (bits, obs))


def test_action_programs_memory_and_lasting_registers(world):
    machine, graph, obs, bits = world
    actor = tpgjax.ActionProgramHead().actor(machine, graph, Dashboard.action_space)
    graph, writes, reuse, depths = (
        jax.device_get(graph),
        writes_of(machine, bits),
        actor.start(LANES),
        [],
    )
    for root in range(graph.team_count - 20, graph.team_count):
        reuse, seen = run_actor(actor, root, reuse, obs, bits)
        (dial, switch, gear), memory = jax.device_get(seen)
        for t, lane, player, winner, bids in oracle_steps(machine, graph, root, obs, writes):
            lines = oracle.lines_of(graph.learners.action_program, winner)
            y = oracle.run(machine, lines, obs[t][:, [lane]], memory=player.memory)[:, 0]
            expected = 5 + 3 * np.clip(y[0], -1, 1), y[1] > 0, y[2:5].argmax()
            assert (dial[t, 0, lane], switch[t, lane], gear[t, lane]) == expected
            if machine.memory:
                np.testing.assert_array_equal(
                    memory.cells[t].reshape(5, 5, -1)[..., [lane]], player.memory.cells
                )
            depths.append(len(bids))
    assert min(depths) == 1 < 3 <= max(depths)


def test_the_bid_head_reads_visited_teams_breadth_first(world):
    machine, graph, obs, bits = world
    root = jax.vmap(graph.reachable)(jnp.arange(len(graph.teams.size))).sum(1).argmax()
    graph = graph.keep(graph.reachable(root)).trimmed()
    host, layout = jax.device_get(graph), tpgjax.BidLayout.of(graph)
    order = [host.team_count - 1]
    for team in order:
        pointers = host.learners.pointer[host.teams.members[team, : host.teams.size[team]]]
        order += [
            pointer for pointer in dict.fromkeys(pointers) if pointer >= 0 and pointer not in order
        ]
    module = tpgjax.Linear(1)
    head = tpgjax.NetworkHead(module, module.init(KEY, jnp.zeros(layout.features)), 0.0, layout)
    actor = head.actor(machine, graph, Discrete(2))

    def step(workspace, inputs):
        features, _, workspace = actor.think(
            order[0], workspace.observe(*inputs), jnp.ones(LANES, bool)
        )
        return workspace, features.reshape(-1, LANES)

    features = np.asarray(jax.lax.scan(step, actor.start(LANES), (10 * obs, bits))[1])
    for t, lane, _, _, bids in oracle_steps(
        machine, host, order[0], 10 * obs, writes_of(machine, bits)
    ):
        expected = np.concatenate(
            [bids.get(team, np.zeros(host.teams.size[team])) for team in order]
        )
        expected = np.pad(np.clip(expected, -20, 20), (0, layout.features - len(expected)))
        np.testing.assert_array_equal(features[t, :, lane], expected)
    assert len(order) > 3
    assert abs(features).max() == 20


def test_the_memory_head_gives_each_output_its_own_columns(tmp_path):
    """Register k holds input k, and each write reaches both rows."""

    class Wide(Dashboard):
        input_names = tuple("abcdef")

    algo = tpgjax.TPGMemory(Wide(), registers=6, memory=(1.0, 1.0), noise=0.1, scale_inputs=False)
    lines = [f"add r{k} ${name}" for k, name in enumerate("abcdef")] + ["write"]
    program = Assembler(algo.machine, "abcdef").read(lines, 8)
    learners = jax.tree.map(
        lambda x: np.array([x]), tpgjax.Learner(program, np.int32(0), np.int32(-1))
    )
    graph = tpgjax.Graph(
        learners, tpgjax.Team(*map(np.int32, ([[0]], [1], [1]))), np.int32(1), np.int32(1)
    )
    tpgjax.save_policy(
        tpgjax.Policy(Wide(), algo.machine, graph, algo.parts.head), tmp_path / "p.json"
    )
    agent = tpgjax.load_policy(tmp_path / "p.json", Wide()).agent(seed=1)

    # Columns 0 and 5 make the dial, and 50 is clipped to 20.
    dials, switches, gears = zip(*(agent([50, -1, 1, 3, 2, -18]) for _ in range(2000)), strict=True)
    assert (set(switches), set(gears)) == ({0}, {1})
    deviates = ((np.array(dials) - 5) / 3 - np.tanh(0.1 * 2 * (20 - 18))) / 0.1
    for bound, probability in (-2, 0.02275), (-1, 0.15866), (0, 0.5), (1, 0.84134):
        assert_rate(deviates < bound, probability)
    assert max(agent([9, 1, 0, 0, 0, 9])[0] for _ in range(50)) == 8
    with pytest.raises(
        tpgjax.InputError, match="a column of memory for each output.* the nearest is 5"
    ):
        tpgjax.TPGMemory(Wide(), registers=4)
    assert tpgjax.TPGMemory(envs_jax.make("mini-soccer")).registers == 5


def test_an_agent_remembers_until_it_is_reset(tmp_path):
    counter = ["add r0 r1", "add r1 $angle"]  # r1 reaches the bid only a step later
    learners = [{"action": 0, "program": []}, {"action": 1, "program": counter}]
    policy = load_content(tmp_path, policy_content(learners=learners) | {"lasting_registers": True})
    tpgjax.save_policy(policy, tmp_path / "saved.json")
    policy = tpgjax.load_policy(tmp_path / "saved.json")
    agent = policy.agent()
    for _ in range(2):
        assert [agent([0, 0, angle, 0]) for angle in (1, -3, 0, 9)] == [0, 1, 0, 0]
        agent.reset()
    assert "next r1 = r1 + angle" in tpgjax.listing(policy)
