"""Exported C compiles strictly, and takes the library's actions."""

import ctypes
import dataclasses
import json
import shutil
import subprocess
from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import envs_jax
import tpgjax
from envs_jax import Box, Discrete, InputError, Mixed
from experiments.benchmarks.c_policy import CC, CPolicy
from tests.helpers import STORED, Guess, load_content, policy_content
from tpgjax.files.policy_format import describe_space
from tpgjax.programs.instructions import BUILT_IN

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs cc")

LANES, STEPS = 32, 64
ODD_NAMES = ["*/", "a??/", "b\\", "two\nlines", '"', "int", "NAN", "θ", "a b", "a-b", "{0}", "x"]
SQUASH = tpgjax.Instruction(
    "écrase", lambda a, b, k: jnp.tanh(k * b), "tanh({k}*{b})", "tanhf(k * b)", reads="abk"
)


class Wide(Guess):
    name = "wide */ ??/\n\\"
    input_names = (*ODD_NAMES, *(f"x{i}" for i in range(18)))
    action_space = Mixed((Discrete(2), Box((-1.0, 0.0), (3.0, 0.5)), Discrete(3)))


def inputs(count, low=-1, high=1):
    return np.random.default_rng(0).uniform(low, high, (LANES, STEPS, count)).astype(np.float32)


def assert_same_actions(policy, obs, folder):
    """On given inputs and random bits. Returns the actions."""
    bits = np.random.default_rng(1).integers(2**32, size=(LANES, STEPS), dtype=np.uint32)
    actor = jax.jit(type(policy).actor)(policy)
    carry, steps = jax.jit(lambda actor: actor.start(LANES))(actor), []
    for t in range(STEPS):
        action, carry = tpgjax.act(actor, carry, policy.root, obs[:, t], t == 0, bits[:, t])
        steps.append(action)
    actions = jax.tree.map(lambda *parts: np.stack(parts, 1), *steps)
    wrong = CPolicy(policy, folder).differs(obs, bits, actions, np.ones(bits.shape, bool))
    assert wrong.mean() < 0.001
    assert all(part.std() > 0 for part in jax.tree.leaves(actions))
    return actions


def random_content(env, seed, names, teams=4):
    """A graph of random programs, with action programs, memory, lasting registers and scaling."""
    rng, known = np.random.default_rng(seed), BUILT_IN | {SQUASH.name: SQUASH}
    registers = [f"r{i}" for i in range(6)]

    def line():
        name = rng.choice([*names, "read", "write"])
        sources = rng.choice(registers), f"${env.input_names[rng.integers(len(env.input_names))]}"
        source = f"m{rng.integers(30)}" if name == "read" else sources[rng.integers(2)]
        constant = f"({rng.normal():.3f})" * ("k" in known[name].reads)
        return name if name == "write" else f"{name}{constant} {rng.choice(registers)} {source}"

    def learner(i):
        leaf = {"action_program": [line() for _ in range(30)]}
        edge = {"team": i // 3 - 1} if i > 2 and i % 3 == 1 else leaf
        return {"program": [line() for _ in range(20)], **edge}

    # The first learner sits in each team, with other registers in each.
    content = policy_content(
        [[*range(3 * i + 1, 3 * i + 3), 0] for i in range(teams)],
        [learner(i) for i in range(3 * teams)],
    )
    space = json.loads(json.dumps(describe_space(env.action_space)))
    return content | {
        "environment": {"name": env.name, "inputs": list(env.input_names), "actions": space},
        "head": "action-programs",
        "instructions": names,
        "registers": 6,
        "memory": "wright",
        "lasting_registers": True,
        "scaling": {name: [2, -0.25] for name in env.input_names[::2]},
    }


@pytest.mark.parametrize("name", ["policy", "reinforce", "memory"])
def test_stored_graphs(name, tmp_path):
    obs = inputs(4)
    obs[:8] = np.round(obs[:8])  # ties
    obs[8] *= 100  # beyond a network's clipping
    obs[9, :, 1] = np.resize([np.nan, np.inf, -np.inf, 1e-40], STEPS)
    assert_same_actions(tpgjax.load_policy(STORED / f"{name}-1.json"), obs, tmp_path)


def test_every_option_and_instruction_at_once(tmp_path):
    names = [*(name for name in BUILT_IN if name not in ("read", "write")), SQUASH.name]
    content = random_content(Wide(), 0, names)
    policy = load_content(tmp_path, content, env=Wide(), instructions=[SQUASH])
    assert_same_actions(policy, inputs(30), tmp_path)
    source = (tmp_path / "policy.c").read_text()
    assert all(f"{name}_op(" in source for name in names[:-1])
    assert "tanhf(k * b)" in source

    # Among so many inputs, one with no gain still has its bias.
    content["learners"][0]["program"] = ["add r0 $x1", "flip r0 $x0"]
    content["scaling"]["x0"] = [0, 0.625]
    policy = load_content(tmp_path, content, env=Wide(), instructions=[SQUASH])
    assert ", 0.625)" in tpgjax.listing(policy)


def test_inputs_in_any_units(tmp_path):
    gain, centre = np.array([2.0**66, 2.0**-70, 128, 0.3]), np.array([0, 5e21, 44.65, -7])
    names = policy_content()["environment"]["inputs"]
    learners = [{"action": i % 2, "program": [f"add r0 ${x}"]} for i, x in enumerate(names)]
    content = policy_content([[0, 1, 2, 3]], learners)
    content["scaling"] = dict(zip(names, np.c_[gain, -gain * centre].tolist(), strict=True))
    obs = np.float32(centre + inputs(4) / gain)
    actions = assert_same_actions(load_content(tmp_path, content), obs, tmp_path)
    assert np.mean(actions == inputs(4).argmax(2) % 2) > 0.998


def test_every_measure_and_random_ties(tmp_path):
    gap = tpgjax.Measure("Gap", ("scalar", "flag"), lambda a, b: a * b, c="a * b")

    class Field(Guess):
        input_names = "p_x", "p_y", "q_x", "q_y", "int", "a.b"
        action_space = Discrete(4)
        components = envs_jax.Components(
            ("p", "q"), {"a-b": (0, 8), "o": (8, 8)}, Box((0, 0), (8, 8)), ("int",), {"a.b": (2, 7)}
        )

    groups = """Flag(int), Scalar(a.b) x2, Dist(p-q)[0.3], Angle(p-q-o), Point-X(p), Point-Y(q),
        Interaction(Dist-X(p-q) * Dist-Y(p-o)[0.9, 4]), Point-XY(q), Min-Dist(p-q-o),
        Min-Angle(p-q-a-b-o), Gap(a.b-int)"""
    assert all(f"{name}(" in groups for name in tpgjax.MEASURES)
    features = tpgjax.parse_features(groups, Field(), [gap])
    weights = np.random.default_rng(0).integers(2, size=(sum(features.group_sizes()), 4))
    policy = tpgjax.FeaturePolicy(Field(), features, np.float32(weights))
    obs = inputs(6, -1, 9)
    obs[:16, :, :4] = np.round(obs[:16, :, :4] / 3) * 3  # right angles, and points that meet
    obs[..., 4] = obs[..., 4] > 4
    assert_same_actions(policy, obs, tmp_path)

    for c, message in ("", "measure Gap has no C form"), (("a", "b"), "and 2 in C"):
        own = tpgjax.parse_features(groups, Field(), [dataclasses.replace(gap, c=c)])
        with pytest.raises(InputError, match=message):
            tpgjax.export_c(policy._replace(features=own), tmp_path / "no.c")


def atomic(tmp_path, env, learners):
    """A policy with CartPole's shape, which shares its compiled code."""
    return load_content(tmp_path, policy_content([[*range(len(learners))]], learners))._replace(
        env=env
    )


@pytest.mark.parametrize(
    ("labels", "kind"), [(['"\\??/ θ\n0', "*/"], ctypes.c_char_p), ([-(2**40), 7], ctypes.c_int64)]
)
def test_labels_and_a_policy_that_reads_nothing(labels, kind, tmp_path):
    env = envs_jax.Classification(np.zeros((2, 4)), labels, ODD_NAMES[:4], labels)
    policy = atomic(tmp_path, env, [{"action": 0, "program": []}])
    expected = labels[0].encode() if kind is ctypes.c_char_p else labels[0]
    assert CPolicy(policy, tmp_path, kind)(np.zeros(4)) == [0, expected]


def test_choices_start_where_gymnasium_has_them(tmp_path):
    from gymnasium import spaces

    from envs_jax.adapters.foreign import Foreign
    from envs_jax.adapters.foreign_spaces import Spaces

    choices = spaces.MultiDiscrete([2, 2], start=[-1, 5])
    actions = spaces.Dict([("z", spaces.Box(1, 3, (1,))), ("a", choices)])
    kind = type("Own", (Foreign,), {"max_steps": 1, "reset": None, "step": None})
    env = kind("gymnasium:Own-v0", Spaces(spaces.Box(-1, 1, (4,)), actions), ())
    content = policy_content([[0]], [{"program": [], "action_program": ["add r2 $spin"]}])
    policy = load_content(tmp_path, content | {"head": "linear-gp"})._replace(env=env)
    real, *chosen = CPolicy(policy, tmp_path)([0, 0, 0, 1])
    assert [*real, *chosen] == [2, -1, 6]


def test_two_policies_link_together(tmp_path):
    policy = load_content(tmp_path, policy_content())
    assert tpgjax.export_c(policy, tmp_path / "2 a.b") == (
        tmp_path / "2 a.b.c",
        tmp_path / "2 a.b.h",
    )
    tpgjax.export_c(policy, tmp_path / "other.h", prefix="team")
    (tmp_path / "main.c").write_text("""
        #include "2 a.b.h"
        #include "other.h"
        int main(void) {
            const float left[] = {0, 0, -1, 0}, right[team_inputs] = {0, 0, 1, 0};
            policy_2_a_b_state one; team_state two;
            policy_2_a_b_reset(&one); team_reset(&two);
            return 4 + 2 * policy_2_a_b_act(&one, left, 0).choice + team_act(&two, right, 0).choice;
        }""")
    subprocess.run([*CC, "main.c", "2 a.b.c", "other.c", "-lm"], cwd=tmp_path, check=True)
    assert subprocess.run(tmp_path / "a.out").returncode == 5


def test_own_parts_are_refused_by_name(tmp_path):
    network = tpgjax.load_policy(STORED / "reinforce-1.json")
    head = dataclasses.replace(network.head, module=nn.Dense(1))
    learners = [{"action": 0, "program": ["écrase(2) r0 $angle"]}]
    content = policy_content([[0]], learners) | {"instructions": [SQUASH.name]}
    plain = load_content(tmp_path, content, instructions=[dataclasses.replace(SQUASH, c="")])
    for policy, name in (network._replace(head=head), "Dense"), (plain, "écrase"):
        with pytest.raises(InputError, match=f"{name} has no C form"):
            tpgjax.export_c(policy, tmp_path / "no.c")
    assert not [*tmp_path.glob("no.*")]


def test_the_command(tpgjax_command):
    loser = {"action": 0, "program": []}
    content = policy_content([[0, 1, 2]], [*policy_content()["learners"], loser])
    Path("p.json").write_text(json.dumps(content))
    assert tpgjax_command("export p.json --format c --out c/p").out == "Wrote c/p.c and c/p.h\n"
    assert "bid_2" in Path("c/p.c").read_text()
    for option, unused in ("", 0), ("--wins", 1):
        tpgjax_command(f"export p.json --format dot --out p.dot {option}")
        assert Path("p.dot").read_text().startswith("digraph")
        assert Path("p.dot").read_text().count("dashed") == unused
    said = tpgjax_command("export p.json --format json --out small.json --prune").out.splitlines()
    assert said[1].startswith("Before: 1 team, 3 learners, mean return ")
    assert said[2] == said[1].replace("Before:", "After: ").replace("3 learners", "2 learners")
    assert tpgjax.load_policy("small.json").graph.learner_count == 2


@pytest.mark.parametrize(
    ("arguments", "file", "start"),
    [
        ("a.c", "a.h", "// A policy"),
        ("a.h", "a.c", "// A policy"),
        ("a.dot", "a.dot", "digraph"),
        ("a.GV", "a.GV", "digraph"),
        ("a.json", "a.json", "{"),
        ("a.json --format dot", "a.json", "digraph"),
    ],
)
def test_the_suffix_gives_the_format(arguments, file, start, tpgjax_command):
    Path("p.json").write_text(json.dumps(policy_content()))
    tpgjax_command(f"export p.json --out {arguments}")
    assert Path(file).read_text().startswith(start)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("p.h --format json --out ./p.h", "the policy itself"),
        ("p.h --format c --out p.c", "the policy itself"),
        ("p.h --format c --out .", "a folder"),
        ("p.h --format dot --out .", "directory"),
        ('p.h --format c --out a"b.c', "cannot include"),
        ("p.h --format c --out a.c --prefix 1st", "a name in C"),
        ("p.h --format dot --out a --prefix a", "--format c"),
        ("p.h --format c --out a --wins", "--format dot"),
        ("p.h --out a.txt", "one of .c, .h, .dot, .gv, .json, or pass --format"),
        ("p.h --out a", "or pass --format"),
        ("p.h --format rust --out a", "rust"),
        (f"{STORED}/features-1.json --format c --out a.c --prune", "no graph"),
        (f"{STORED}/features-1.json --format dot --out a", "no graph"),
    ],
)
def test_mistakes(arguments, message, tpgjax_command):
    Path("p.h").write_text(text := json.dumps(policy_content()))
    assert message in tpgjax_command(f"export {arguments}", status=2).err
    assert [path.read_text() for path in Path().iterdir()] == [text]
