"""Remake the README's picture, policy.png, and print the formulas that go under it."""

from pathlib import Path

import jax

import envs_jax
import tpgjax

env, sample, fresh = envs_jax.make("cartpole"), jax.random.key(1), jax.random.key(2)
champion = tpgjax.train(tpgjax.TPG(env), seed=0).policy
policy = tpgjax.prune(champion, env, sample)
figure = tpgjax.plot_graph(policy, tpgjax.wins(policy, env, sample))
figure.savefig(Path(__file__).with_suffix(".png"), dpi=260)
print(tpgjax.listing(policy))
print(f"\nLearners before pruning: {champion.graph.learner_count}")
print(f"Worst of 1,000 fresh episodes: {tpgjax.evaluate(policy, env, fresh).min()}")
