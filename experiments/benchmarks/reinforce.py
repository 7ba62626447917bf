"""REINFORCE's steps a second on one core, against `evaluate` on the same champion."""

import time
from statistics import geometric_mean, median

import jax
from harness import pin, read_options

import envs_jax
import tpgjax


def evaluation_rate(policy: tpgjax.Policy, episodes: int) -> float:
    arguments = policy, policy.env, jax.random.key(0), episodes
    tpgjax.evaluate(*arguments).block_until_ready()
    start = time.process_time()
    steps = jax.device_get(tpgjax.evaluate(*arguments)).sum()  # each step pays 1
    return steps / (time.process_time() - start)


def compare(algo: tpgjax.TPGReinforce, base: tpgjax.Policy, episodes: int) -> tuple[float, ...]:
    """Return REINFORCE's rate, and its ratios to the base's and to the trained policy's."""
    result = tpgjax.train(algo)
    rate = result.history.env_steps.sum() / result.train_seconds
    return rate, *(rate / evaluation_rate(policy, episodes) for policy in (base, result.policy))


quick = read_options(__doc__).quick
seeds, repeats, episodes = (1, 1, 64) if quick else (10, 3, 10_000)
pin(1)
evolution = tpgjax.TPG.preset("paper", envs_jax.make("cartpole"))
bases = [tpgjax.train(evolution, 2 if quick else 20, seed).policy for seed in range(seeds)]
for name in ["cartpole"] if quick else ["cartpole", "cartpole-continuous"]:
    rows = []
    for base in bases:
        algo = tpgjax.TPGReinforce.preset("paper", envs_jax.make(name), base=base)
        algo = algo.replace(rounds=1) if quick else algo
        rows.append(
            map(median, zip(*(compare(algo, base, episodes) for _ in range(repeats)), strict=True))
        )
    rates, *ratios = zip(*rows, strict=True)
    print(f"{name}: {geometric_mean(rates) / 1e6:.0f} M steps/s")
    for policy, values in zip(
        ["the champion alone", "the champion with its head"], ratios, strict=True
    ):
        print(
            f"  {geometric_mean(values):.2f} of evaluate on {policy} "
            f"({min(values):.2f} to {max(values):.2f})"
        )
