"""XLA aborts if a device is late at a collective. Here it allows 2 s, and one is 2.5 s late."""

import os

import jax
import pytest

from tests.helpers import UNOPTIMISED
from tpgjax.backend import collectives

IMPATIENT = " ".join(f"{name}=1" for name in collectives._LIMITS[:2])
PRELUDE = """
import sys, time, jax, jax.numpy as jnp, numpy as np
jax.numpy.zeros(1)
import envs_jax, tpgjax
from tpgjax.backend.devices import shard

def pause(seconds):
    time.sleep(float(np.max(seconds)))
    return np.zeros_like(seconds)

def sharded(x, seconds):
    def work(core, x):
        late = jnp.float32(core == 1) * seconds
        own = x + core + jax.pure_callback(pause, late, late, vmap_method="sequential")
        return own, own[None]
    return shard(work, 3, x)
"""
LATE = """
twice = jax.jit(jax.vmap(lambda x: (sharded(x, 2.5), sharded(2 * x, 0.0))))
print(jax.tree.map(lambda array: array.tolist(), twice(jnp.ones(1))))
jax.jit(lambda x: sharded(x, 0.5))(1.0)  # still running at the exit
"""
SLOW_TASK = """
class Slow(envs_jax.Environment):
    name, input_names, action_space, max_steps = "slow", ("x",), envs_jax.Discrete(2), 1
    seconds: float = envs_jax.setting(0.0, "How long the next step takes.", low=0)

    def reset(self, key):
        return (x := jax.random.uniform(key, (1,))), x

    def step(self, key, x, action):
        late = jnp.float32(self.seconds) + 0 * x[0]
        zero = jax.pure_callback(once, late, late, vmap_method="broadcast_all")
        return x, envs_jax.Step(x, zero + action, False, False)

def once(seconds):
    return pause(seconds * (np.max(seconds) > 0 and next(turns, 0)))

sys.modules["tpgjax.training.train"].check_own = lambda env: None
quick, slow = (tpgjax.TPG(Slow(seconds=s), roots=10, finalists=1, generations=1) for s in (0, 2.5))
"""
TRAINING = """
def late(work, *arguments):
    global turns
    turns = iter([1])
    result = work(*arguments)
    jax.block_until_ready(jax.tree.leaves(result))
    print(next(turns, "was late"))
    return result

key = jax.random.key(0)
late(tpgjax.train_many, [quick, slow], [0, 0])
late(tpgjax.evaluate, late(tpgjax.train, slow).policy, slow.env, key, 200)
late(jax.jit(slow.step), jax.jit(slow.init)(key))
"""
FAILING = """
def once(seconds):
    if next(turns, 0):
        raise ValueError("a mistake in my simulator")
    return np.zeros_like(seconds)
turns = iter([0, 1])
try:
    tpgjax.train(slow)
except Exception as error:
    print("a mistake in my simulator" in str(error))
"""
SUMS = "(([6.0], [[1.0, 2.0, 3.0]]), ([9.0], [[2.0, 3.0, 4.0]]))\n"


@pytest.fixture
def impatient(python):
    return lambda code: python(code, JAX_NUM_CPU_DEVICES="3", XLA_FLAGS=IMPATIENT, **UNOPTIMISED)


def test_devices_wait_though_jax_started_first(impatient):
    assert impatient(PRELUDE + LATE) == SUMS


@pytest.mark.slow
def test_devices_wait_without_foreign_functions(impatient):
    assert impatient(PRELUDE + "del jax.ffi.register_ffi_target" + LATE) == SUMS


@pytest.mark.slow
def test_runs_a_population_a_test_and_a_step_of_ones_own_all_wait(impatient):
    assert impatient(PRELUDE + SLOW_TASK + TRAINING) == "was late\n" * 4


@pytest.mark.slow
@pytest.mark.skipif(jax.__version_info__ >= (0, 12), reason="JAX waits for all devices itself")
def test_an_error_on_one_device_is_raised_though_the_others_wait(impatient):
    assert impatient(PRELUDE + SLOW_TASK + FAILING) == "True\n"


@pytest.mark.slow
def test_xla_knows_the_flags_and_they_spare_the_barrier(python):
    code = """
        import jax, tpgjax
        tpgjax.use_all_cores()
        total = jax.jit(lambda: tpgjax.backend.devices.shard(lambda core: (core, None), 2)[0])
        print(total(), "tpgjax_barrier" in total.lower().as_text())
    """
    is_newer = jax.__version_info__ > collectives._NEWEST_WITH_LIMITS
    assert python(code, JAX_NUM_CPU_DEVICES="2") == f"1 {is_newer}\n"


@pytest.mark.parametrize(
    ("flags", "has_started", "version", "added"),
    [
        ("--xla_dump_to=x", False, (0, 10, 2), 3),
        (IMPATIENT, False, (0, 10, 2), 1),
        ("flags.txt", False, (0, 10, 2), 0),
        ("", True, (0, 10, 2), 0),
        ("", False, (9, 0, 0), 0),
    ],
)
def test_flags_are_added_only_where_they_work(monkeypatch, flags, has_started, version, added):
    monkeypatch.setenv("XLA_FLAGS", flags)
    monkeypatch.setattr(jax, "__version_info__", version)
    monkeypatch.setattr(collectives, "_is_lifted", False)
    monkeypatch.setattr(collectives, "_has_started", lambda: has_started)
    collectives.lift_time_limits()
    assert os.environ["XLA_FLAGS"].startswith(flags)
    assert len(os.environ["XLA_FLAGS"].removeprefix(flags).split()) == added
    assert collectives._is_lifted == (added == 3)
