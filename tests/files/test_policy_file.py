import json

import jax
import numpy as np
import pytest

import tpgjax
from tests.helpers import STORED, Guess, guess_policy, load_content, policy_content
from tpgjax import InputError

KEY = jax.random.key(0)


def test_a_champion_survives_the_round_trip(evolved, tmp_path):
    algo, result = evolved
    policy = result.policy._replace(env=jax.device_put(algo.env.replace(gravity=3.7, max_steps=90)))
    tpgjax.save_policy(policy, tmp_path / "new" / "first.json")
    loaded = tpgjax.load_policy(tmp_path / "new" / "first.json")
    assert (loaded.machine, loaded.env.gravity, loaded.env.max_steps) == (algo.machine, 3.7, 90)
    returns = [tpgjax.evaluate(each, algo.env, KEY, 32) for each in (policy, loaded)]
    np.testing.assert_array_equal(*returns)

    tpgjax.save_policy(loaded, tmp_path / "second.json")
    text = (tmp_path / "second.json").read_text()
    assert text == (tmp_path / "new" / "first.json").read_text()
    assert len(json.loads(text)["learners"]) == policy.graph.learner_count < 100


@pytest.mark.parametrize("name", ["policy", "action-programs", "memory", "reinforce"])
def test_a_stored_policy_of_version_1_opens(name):
    policy = tpgjax.load_policy(STORED / f"{name}-1.json")
    assert tpgjax.evaluate(policy, policy.env, KEY, 32).mean() > 400


def test_own_environments_and_instructions_are_passed_in(tmp_path):
    class Odd(Guess):
        input_names = ("sign", 'r0 "é"\n$')

    times = tpgjax.Instruction("times", lambda a, b, k: k * b, "{k}*{b}", "k * b", "bk")
    sizes = {"roots": 20, "episodes": 4, "min_length": 30, "finalists": 1}
    algo = tpgjax.TPG(Odd(), instructions=(*tpgjax.STABLE, times), **sizes)
    policy, path = tpgjax.train(algo, 3).policy, tmp_path / "policy.json"
    tpgjax.save_policy(policy, path)
    assert "times(" in path.read_text()
    assert tpgjax.load_policy(path, None, [times]).env.input_names == Odd.input_names
    with pytest.raises(InputError, match="unknown instruction 'times'"):
        tpgjax.load_policy(path, Odd())
    with pytest.raises(InputError, match="takes the inputs"):
        tpgjax.load_policy(path, Guess(), [times])
    assert tpgjax.listing(tpgjax.load_policy(path, Odd(), [times])) == tpgjax.listing(policy)


def test_a_policy_for_another_environment_is_refused(tmp_path, cartpole):
    guess_policy(tmp_path, Guess())
    with pytest.raises(InputError, match="takes the inputs .* but cartpole gives"):
        tpgjax.load_policy(tmp_path / "policy.json", cartpole)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(tmp_path, encoding):
    expected = tpgjax.listing(load_content(tmp_path, policy_content()))
    (tmp_path / "w.json").write_text(
        json.dumps(policy_content(), indent=1), encoding, newline="\r\n"
    )
    assert tpgjax.listing(tpgjax.load_policy(tmp_path / "w.json")) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"tpgjax-policy"', '"other"', "not a policy file"),
        ('"version": 1', '"version": 2', "version is 2, and this tpgjax reads 1"),
        ('"registers"', '"register"', "unknown key 'register'; did you mean 'registers'"),
        ('"registers": 4, ', "", "registers: Field required"),
        ('"registers": 4', '"registers": 4, "registers": 5', "'registers' appears twice"),
        ('"registers": 4', '"registers": 4000000000', "the nearest is 256"),
        ('"stable"', '"stabel"', "did you mean 'stable'"),
        ('"actions": 2', '"actions": 3', r"actions are Discrete.n=3., but cartpole takes"),
        ('"actions": 2', '"actions": 2, "settings": {"force": NaN}', "force must be a number"),
        ("[[0, 1]]", "[[0, 2]]", "a member of team 0 .* the nearest is 1"),
        ("[[0, 1]]", "[[]]", "teams.0: .* at least 1 item"),
        ('"action": 1', '"action": 2', "learner 1's action .* the nearest is 1"),
        ('"action": 1', '"action": true', "learners.1.action: .* integer"),
        ('"action": 1', '"action": 1, "team": 0', "learner 1 needs either team or action"),
        ('"action": 1', '"team": 0', "team 0 points to team 0; to rule out cycles"),
        ('"action": 1', '"team": -1', "learner 1's team .* the nearest is 0"),
        (
            "double r0 r0",
            "duble r0 r0",
            "learner 1: unknown instruction 'duble'; did you mean 'double'",
        ),
        ("double r0 r0", "double r0 r4", "unknown register 'r4'"),
        ("double r0 r0", "double(2) r0 r0", "double takes no constant"),
        ("double r0 r0", "double r0", "is not a line like"),
        ("$spin", "$spn", r"did you mean '\$spin'"),
        ("double r0 r0", "write", "unknown instruction 'write'"),
        ('"stable"', '"stable", "memory": "right"', "did you mean 'wright'"),
        ('"stable"', '"stable", "memory": [0.5, 2]', "probability of a write .* the nearest is 1"),
        ('"atomic"', '"action-programs"', "learner 0 needs either team or action_program"),
        ("}]}", "}]", "not valid JSON"),
        pytest.param("[[0, 1]]", "[" * 100_000, "nested too deeply", id="deep"),
        pytest.param("[[0, 1]]", " " * 2**26, "larger than the limit of 64 MB", id="large"),
    ],
)
def test_damage_is_named_in_one_line(tmp_path, old, new, message):
    text = json.dumps(policy_content())
    assert old in text
    (tmp_path / "bad.json").write_text(text.replace(old, new))
    with pytest.raises(InputError, match=rf"^\S*bad.json: .*{message}.*$"):
        tpgjax.load_policy(tmp_path / "bad.json")


def test_any_wrong_value_is_refused_or_loads(tmp_path):
    def places(tree):
        for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield tree, key
            yield from places(value) if isinstance(value, dict | list) else ()

    content, accepted = policy_content(), []
    for parent, key in list(places(content)):
        right = parent[key]
        for parent[key] in None, -1, 10**30, 0.5, True, "x", [], [[]], {}, {"x": 1}:
            try:
                load_content(tmp_path, content)
                accepted.append((key, parent[key]))
            except InputError:
                pass
        parent[key] = right
    assert accepted == [("name", "x"), ("program", []), ("program", [])]


def test_a_failed_save_leaves_nothing_behind(tmp_path):
    policy = load_content(tmp_path, policy_content())
    (tmp_path / "folder").mkdir()
    with pytest.raises(InputError, match="folder: Is a directory"):
        tpgjax.save_policy(policy, tmp_path / "folder")
    assert {path.name for path in tmp_path.iterdir()} == {"policy.json", "folder"}


def test_an_action_program_may_be_longer_than_every_bid(tmp_path):
    lines = ["cos r1 $angle", *["cos r1 r1"] * 40, "cos r2 $spin", "add r0 r1", "subtract r0 r2"]
    content = policy_content([[0]], [{"program": [], "action_program": lines}])
    agent = load_content(tmp_path, content | {"head": "action-programs"}).agent()
    # Repeated cosines settle at 0.739.
    assert [agent([0, 0, 0, spin]) for spin in (0.7, 0.8)] == [0, 1]
