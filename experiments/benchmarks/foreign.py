"""Other libraries' environments: unread inputs, and MinAtar's Breakout."""

import time
from statistics import fmean, median

import jax
import jax.numpy as jnp
from harness import pin, read_options, train

import envs_jax
import tpgjax
from tpgjax.backend.kernel import as_kernel

options = read_options(__doc__, "inputs", "breakout")
if options.case == "inputs":
    pin(1)
KEY = jax.random.key(0)


def unread_inputs() -> None:
    """Time the same graph, which reads four inputs, on machines with more and more."""
    policy = tpgjax.train(tpgjax.TPG(envs_jax.make("cartpole"), scale_inputs=False), 20).policy
    program, lanes, repeats = policy.graph.learners.program, 32, 100_000

    @jax.jit
    def decide(actor: object, obs: jax.Array) -> jax.Array:
        def again(i: jax.Array, both: tuple) -> tuple:
            active = jnp.arange(lanes) != i % 64
            action, carry = actor.act(policy.root, both[1], jnp.uint32(active), obs.T, active)
            return both[0] + action, carry

        start = jnp.zeros(lanes, jnp.int32), actor.start(lanes)
        return as_kernel(lambda: jax.lax.fori_loop(0, repeats, again, start)[0])

    for inputs in 4, 40, 400, 4000, 40_000:
        assert int(program.lines.source.max()) < 4
        actor = policy._replace(machine=policy.machine.replace(inputs=inputs)).actor()
        obs = jnp.zeros((lanes, inputs)).at[:, :4].set(0.1 * jax.random.normal(KEY, (4, lanes)).T)
        seconds = []
        for _ in range(6):
            start = time.perf_counter()
            decide(actor, obs).block_until_ready()
            seconds.append(time.perf_counter() - start)
        print(f"{inputs} inputs: {median(seconds[1:]) / repeats / lanes * 1e9:.1f} ns a decision")


def breakout() -> None:
    env = envs_jax.make("gymnax:Breakout-MinAtar")

    def random_return(key: jax.Array) -> jax.Array:
        def advance(carry: tuple, key: jax.Array) -> tuple:
            (state, alive), (choice, step_key) = carry, jax.random.split(key)
            state, step = env.step(step_key, state, jax.random.randint(choice, (), 0, 3))
            return (state, alive & ~step.terminated), step.reward * alive

        keys = jax.random.split(key, env.max_steps + 1)
        return jax.lax.scan(advance, (env.reset(keys[0])[0], True), keys[1:])[1].sum()

    baseline = float(jax.jit(jax.vmap(random_return))(jax.random.split(KEY, 10_000)).mean())
    summary = train("--runs 10", env=env.name)
    scores = [run["test_mean"] for run in summary["runs"]]
    print(
        f"mean {fmean(scores):.2f} ({min(scores):.2f} to {max(scores):.2f}), "
        f"random {baseline:.3f}: {fmean(scores) / baseline:.1f} times; "
        f"{summary['train_seconds'] / 10:.0f} s a run"
    )


{"inputs": unread_inputs, "breakout": breakout}[options.case]()
