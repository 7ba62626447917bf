"""However the work is laid out, a seed gives the same result."""

import json

import pytest

RUN = """
    import hashlib, json, re
    import jax, numpy as np
    import envs_jax, tpgjax
    from tests.helpers import Guess
    {setup}
    algo = tpgjax.TPG({env}, roots=41, episodes=70, change_action=0.6, validation_episodes=20)
    traces = []
    step = jax.jit(lambda state: traces.append(1) or algo.step(state))
    state = algo.init(jax.random.key(3))
    compiled = step.lower(state).compile().as_text()
    infos = []
    for _ in range(5):
        state, info = step(state)
        infos.append([float(value) for value in info])
    arrays = jax.tree.leaves((state[1:], algo.champion(state).graph))
    digest = hashlib.sha256(b"".join(np.asarray(array).tobytes() for array in arrays)).hexdigest()
    kernels = len(re.findall(r' call[(].*inlineable="false"', compiled))
    counts = dict(kernels=kernels, traces=len(traces), shared="all-gather" in compiled)
    print(json.dumps(dict(counts, result=[digest, infos])))
"""
CARTPOLE = 'envs_jax.make("cartpole")'


@pytest.fixture
def run(python):
    return lambda env, setup="", **variables: json.loads(
        python(RUN.format(env=env, setup=setup), **variables)
    )


def test_one_core_or_more(run):
    one, two = (run(CARTPOLE, JAX_NUM_CPU_DEVICES=cores) for cores in "12")
    assert one["result"] == two["result"]
    assert (one["shared"], two["shared"]) == (False, True)
    assert one["traces"] == two["traces"] == 1
    # Teams, programs, lowering and play. Losing a kernel would cost a factor of five, silently.
    assert one["kernels"] == two["kernels"] == 4


def test_in_lock_step_or_without_kernels(run):
    """`Guess` has chance in each step, and no dynamics to amplify rounding."""
    expected = run("Guess()", JAX_NUM_CPU_DEVICES="3")["result"]
    lock_step = run("Guess()", "tpgjax.loops.in_lock_step = lambda: True")
    untagged = run("Guess()", "tpgjax.kernel._SAFE = set()")
    assert lock_step["kernels"] == untagged["kernels"] == 0
    assert lock_step["result"] == untagged["result"] == expected


def test_64_bit_mode_trains(python):
    code = """
        import jax, envs_jax, tpgjax
        env = envs_jax.make("cartpole")
        policy = tpgjax.train(tpgjax.TPG(env), 10).policy
        print(tpgjax.evaluate(policy, env, jax.random.key(0)).mean())
    """
    assert float(python(code, JAX_ENABLE_X64="1")) > 400


def test_importing_changes_nothing(python):
    code = """
        import sys, jax
        before = dict(jax.config.values)
        import tpgjax
        assert before.items() <= jax.config.values.items()
        assert not {"matplotlib", "gymnasium"} & sys.modules.keys()
        tpgjax.use_all_cores()
        import os
        print(jax.device_count() == len(os.sched_getaffinity(0)))
    """
    assert python(code) == "True\n"
