"""Microseconds that `agent(observation)` and `agent.reset()` take from Python, for each policy."""

import time
import timeit

import numpy as np
from harness import read_options

import envs_jax
import tpgjax
from envs_jax import make

quick = read_options(__doc__).quick
rng = np.random.default_rng(0)
samples = rng.normal(size=(512, 400))
wide = envs_jax.Classification(samples, samples[:, :8].sum(1) > 0)
cases = {
    "tpg": tpgjax.TPG(make("cartpole")),
    "tpg, acrobot": tpgjax.TPG(make("acrobot")),
    "tpg, 400 inputs": tpgjax.TPG(wide),
    "tpg, lasting registers": tpgjax.TPG(make("cartpole"), lasting_registers=True),
    "tpg, 100 rows of memory": tpgjax.TPG(make("cartpole"), memory="smith-heywood"),
    "tpg-action-programs": tpgjax.TPGActionPrograms(make("pendulum")),
    "tpg-memory": tpgjax.TPGMemory(make("cartpole-continuous")),
    "tpg-reinforce": tpgjax.TPGReinforce(make("cartpole-continuous")),
    "lgp": tpgjax.ALGORITHMS["lgp"](make("cartpole")),
    "feature-discovery": tpgjax.FeatureDiscovery(make("keepaway")),
    "sarsa": tpgjax.Sarsa(make("mini-soccer")),
    "sarsa-tabular": tpgjax.ALGORITHMS["sarsa-tabular"](make("knight-joust")),
}

print(f"{'µs':24} {'median':>7} {'99%':>7} {'reset':>7}")
for name, algo in list(cases.items())[: 1 if quick else None]:
    agent = tpgjax.train(algo, generations=1 if quick else 20, seed=0).policy.agent()
    low, high = np.clip(algo.env.ranges(), -30, 30)
    observations = np.float32(rng.uniform(low, high, (100 if quick else 20_000, len(low))))
    agent(observations[0])
    stamps = [time.perf_counter()]
    for observation in observations:
        agent(observation)
        stamps.append(time.perf_counter())
    reset = timeit.timeit(agent.reset, number=100) / 100
    figures = *np.percentile(np.diff(stamps), [50, 99]), reset
    print(f"{name:24}", *(f"{1e6 * seconds:7.1f}" for seconds in figures), flush=True)
