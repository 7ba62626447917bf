"""What makes an agent quick must not change what it does."""

import copy

import jax
import numpy as np

import tpgjax
from tests.helpers import STORED
from tpgjax.policies import agent as module

OBSERVATIONS = np.random.default_rng(0).uniform(-0.1, 0.1, (20, 4))


def actions(agent):
    return np.array([agent(obs) for obs in OBSERVATIONS])


def test_random_draws_follow_the_seed_and_copies_are_independent():
    policy = tpgjax.load_policy(STORED / "memory-1.json")
    agent = policy.agent(seed=1)
    first = actions(agent)
    assert (first == actions(policy.agent(seed=1))).all()
    assert (first != actions(policy.agent(seed=2))).any()
    copies = copy.copy(agent), copy.deepcopy(agent)
    later = actions(agent)
    assert all((actions(each) == later).all() for each in copies)
    agent.reset()
    assert (actions(agent) != first).any()


def test_more_agents_compile_nothing(caplog):
    policy = tpgjax.load_policy(STORED / "memory-1.json")
    actions(policy.agent())
    with jax.log_compiles():
        actions(tpgjax.load_policy(STORED / "memory-1.json").agent(seed=5))
        assert "Compiling" not in caplog.text
        jax.jit(lambda: 1)()
        assert "Compiling" in caplog.text


def test_a_call_returns_few_arrays_and_wakes_no_thread():
    """Each of these, if it is lost, shows in nothing but the time."""
    agent = tpgjax.load_policy(STORED / "features-1.json").agent()
    assert len(agent._changing) == 2
    assert module.synchronous_cpu().client is not jax.local_devices(backend="cpu")[0].client
