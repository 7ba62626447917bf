"""Training on an MJX task, against the bare simulator under `vmap` at its best batch size."""

import time

import jax
import jax.numpy as jnp
from harness import read_options
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import envs_jax
import tpgjax
from tpgjax.backend.devices import describe_device
from tpgjax.evaluation.physics import Physics
from tpgjax.evaluation.ranges import measure_inputs

options = read_options(__doc__, "CheetahRun", "CartpoleBalance", "WalkerWalk")
if not options.quick:
    tpgjax.use_all_cores()
KEY, LANES = jax.random.key(0), PartitionSpec("cores")
STEPS, SECONDS, GENERATIONS = (4, 0, 1) if options.quick else (50, 2, 4)


def bare_rate(env: envs_jax.Environment, batch: int) -> float:
    """Step `batch` copies on each device with random actions, in a compiled loop."""
    mesh, count = Mesh(jax.devices(), "cores"), batch * jax.device_count()
    low, high = jnp.array(env.action_space.low), jnp.array(env.action_space.high)

    @jax.jit
    @jax.shard_map(mesh=mesh, in_specs=LANES, out_specs=LANES, check_vma=False)
    def play(states: object, actions: jax.Array) -> tuple:
        def step(states: object, action: jax.Array) -> tuple:
            return jax.vmap(env.step, (None, 0, 0))(KEY, states, action)

        states, seen = jax.lax.scan(step, states, actions.swapaxes(0, 1))
        return states, (seen.obs.sum(0), seen.reward.sum(0))

    starts = Physics(env).starts(KEY, 16).states
    states = jax.tree.map(lambda array: array[jnp.arange(count) % 16], starts)
    actions = jax.random.uniform(KEY, (count, STEPS, len(low)), minval=low, maxval=high)
    states, actions = jax.device_put((states, actions), NamedSharding(mesh, LANES))
    jax.block_until_ready(play(states, actions))
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < SECONDS:
        states, calls = jax.block_until_ready(play(states, actions))[0], calls + 1
    return calls * STEPS * count / (time.perf_counter() - start)


def training_rate(env: envs_jax.Environment) -> float:
    """Count the generations and the play-off, with breeding but without compilation."""
    small = {"roots": 10, "finalists": 1} if options.quick else {}
    algo = tpgjax.TPGActionPrograms(env, **small)
    result = tpgjax.train(algo, GENERATIONS, seed=100)
    steps = result.env_steps - int(measure_inputs(env)[1])  # Its time counts as compilation.
    print(f"{steps:,} steps in {result.train_seconds:.1f} s of training")
    return steps / result.train_seconds


name, limit = ("PendulumSwingup", 40) if options.quick else (options.case, 1000)
task = envs_jax.make(f"mjx:{name}", max_steps=limit)
print(f"{task.name} on {describe_device()}, in steps a second")
sizes = (16, 32, 64, 256) if jax.default_backend() == "cpu" else (512, 2048, 8192, 32768)
rates = {}
for size in [2] if options.quick else sizes:
    rates[size] = bare_rate(task, size)
    print(f"bare, {size} on each device: {rates[size]:,.0f}", flush=True)
rate = training_rate(task)
print(f"training: {rate:,.0f}, which is {rate / max(rates.values()):.0%} of the best bare rate")
