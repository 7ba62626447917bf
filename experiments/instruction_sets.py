"""The range of bids under the two instruction sets (thesis sections 4.1 and 5.1)."""

import jax
import numpy as np
from matplotlib.figure import Figure
from study import Study, test_key

import envs_jax
import tpgjax


@jax.jit
def all_bids(policy: tpgjax.Policy, obs: jax.Array) -> jax.Array:
    tape = tpgjax.lower(policy.machine, policy.graph.learners.program)
    scratch = tape.scratch(len(obs)).load(obs.T)
    return jax.lax.map(lambda i: tape.run(i, scratch)[0][0], np.arange(len(tape.fingerprints)))


def bids_in_test(policy: tpgjax.Policy) -> np.ndarray:
    """Return every learner's bid at every step of 10 episodes."""
    episodes = jax.device_get(tpgjax.trace(policy, policy.env, test_key(), 10))
    bids = np.asarray(all_bids(policy, episodes.obs.reshape(-1, 4)), float)
    return bids[: policy.graph.learner_count, episodes.alive.ravel()].ravel()


study = Study.from_command_line(__doc__)
figure = Figure(figsize=(11, 3.5), layout="constrained")
for axes, name in zip(figure.subplots(1, 2), ["canonical", "stable"], strict=True):
    algo = tpgjax.TPG.preset("paper", envs_jax.make("cartpole"), episodes=3, instructions=name)
    results = [study.train(algo, seed) for seed in study.seeds(10)]
    study.test(name, results, episodes=10)
    bids = np.concatenate([bids_in_test(result.policy) for result in results])
    print(
        f"  bids from {bids.min():.3g} to {bids.max():.3g}; "
        f"{np.mean(abs(bids) > 20):.2%} beyond ±20"
    )
    axes.hist(bids, 50, log=True)
    axes.set(title=f"The {name} set", xlabel="bid", ylabel="count")
figure.savefig(study.out / "instruction-sets.png", dpi=80)
