"""One case of `survey.py` through the library, with the command's compiled code in the cache."""

import json
import sys
import time
import timeit
import tomllib
from pathlib import Path

start = time.perf_counter()
import jax  # noqa: E402
import numpy as np  # noqa: E402

import envs_jax  # noqa: E402
import tpgjax  # noqa: E402

imported = time.perf_counter()
jax.config.update("jax_compilation_cache_dir", sys.argv[2])
config = tomllib.loads(Path(sys.argv[1]).read_text())
env = envs_jax.make(config["environment"], **config["env"])
algorithm = tpgjax.ALGORITHMS[config["algorithm"]]
result = tpgjax.train(algorithm(env, **{name: config[name] for name in algorithm.settings()}))
figures = [imported - start, time.perf_counter() - start, result.train_seconds]


def seconds(call: object, number: int) -> float:
    """The first of four timings includes any compilation."""
    return float(np.median(timeit.repeat(call, number=number, repeat=4)[1:])) / number


key, policy = jax.random.key(1), result.policy
for count in 1, 5, 1000:
    play = lambda n=count: tpgjax.evaluate(policy, env, key, n).block_until_ready()  # noqa: E731
    figures.append(1e3 * seconds(play, 1))
agent, observation = policy.agent(), np.asarray(env.reset(key)[1])
print(json.dumps([*figures, 1e6 * seconds(lambda: agent(observation), 200)]))
