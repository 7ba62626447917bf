import jax
import numpy as np
import pytest

import tpgjax
from tests.helpers import assert_rate, assert_uniform
from tpgjax import ATOMIC, TeamRules

KEYS = jax.random.split(jax.random.key(0), 20_000)
NEVER = TeamRules(add=0.0, remove=0.0, mutate=0.0)
# Twelve learners: the first eight are atomic, and the rest point to a team that no draw can give.
POINTERS = np.int32([ATOMIC] * 8 + [99] * 4)
GRAPH = tpgjax.Graph(
    tpgjax.Learner(None, np.full(12, 9, np.int32), POINTERS), None, np.int32(12), np.int32(5)
)
mutate = jax.jit(
    jax.vmap(
        lambda key, team, rules: tpgjax.mutate_team(key, team, GRAPH, 3, rules), (0, None, None)
    )
)


def mutants(members, limit=8, **rates):
    padded = np.int32(members + [0] * (8 - len(members)))
    team = tpgjax.Team(padded, np.int32(len(members)), np.int32(limit))
    return jax.device_get(mutate(KEYS, team, NEVER._replace(**rates)))


def test_additions():
    team = mutants([7, 2], add=TeamRules().add).team
    for added in range(1, 5):
        assert_rate(team.size >= 2 + added, 0.7 ** sum(range(added + 1)))
    assert (team.members[:, :2] == [7, 2]).all()
    for position in 2, 3:
        assert_uniform(
            team.members[team.size > position, position], [0, 1, 3, 4, 5, 6, 8, 9, 10, 11]
        )
    assert all(
        len(set(row[:size])) == size for row, size in zip(team.members, team.size, strict=True)
    )


def test_a_team_grows_to_its_own_limit_only():
    team = mutants([7, 2], limit=5, add=1.0).team
    assert (team.size == 5).all()
    assert (team.limit == 5).all()


def test_removals():
    team = mutants(list(range(8)), remove=TeamRules().remove).team
    for removed in range(1, 5):
        assert_rate(team.size <= 8 - removed, 0.7 ** sum(range(removed + 1)))
    lost_one = team.members[team.size == 7, :7]
    assert (np.diff(lost_one) > 0).all()
    assert_uniform(sum(range(8)) - lost_one.sum(1), range(8))


def test_removal_leaves_two_learners_and_the_last_atomic_one():
    team = mutants([8, 9, 3, 10, 11], remove=1.0).team
    assert (team.size == 2).all()
    assert_uniform(team.members[:, :2].sum(1) - 3, range(8, 12))


def test_copies_and_their_actions():
    mutant = mutants([8, 0, 9], mutate=TeamRules().mutate)
    assert not mutant.copied[:, 3:].any()
    for position in range(3):
        assert_rate(mutant.copied[:, position], 0.3)
    assert_rate(mutant.copied[:, :3].all(1), 0.3**3)
    pointer, action = (field[mutant.copied[:, 0], 0] for field in (mutant.pointer, mutant.action))
    assert_rate(pointer != 99, 0.6)
    assert_rate(pointer[pointer != 99] == ATOMIC, 0.5)
    assert_uniform(pointer[(pointer != 99) & (pointer != ATOMIC)], range(5))
    assert_uniform(action[pointer == ATOMIC], range(3))
    assert (mutant.pointer[~mutant.copied[:, 0], 0] == 99).all()


@pytest.mark.parametrize(("members", "last"), [([0, 1, 2], 2), ([8, 0, 9], 1)])
def test_the_last_atomic_learner_stays_atomic(members, last):
    mutant = mutants(members, mutate=1.0, change_action=1.0, atomic=0.0)
    assert ((mutant.pointer[:, :3] == ATOMIC) == (np.arange(3) == last)).all()
    assert_uniform(mutant.action[:, last], range(3))
