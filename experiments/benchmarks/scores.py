"""Champions of the default settings, scored here and in Gymnasium's own CartPole-v1."""

from statistics import fmean

import gymnasium
from harness import read_options, train

import tpgjax


def episode_return(env: gymnasium.Env, agent: tpgjax.Agent, seed: int) -> float:
    observation, _ = env.reset(seed=seed)
    agent.reset()
    total, over = 0.0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(agent(observation))
        total, over = total + float(reward), terminated or truncated
    return total


quick = read_options(__doc__).quick
seeds, episodes = (1, 2) if quick else (20, 100)
summary = train(f"--runs {seeds}" + " --generations 2" * quick)
env = gymnasium.make("CartPole-v1")
replayed = []
for seed in range(seeds):
    agent = tpgjax.load_policy(summary["out"] / f"seed-{seed}" / "policy.json").agent()
    replayed.append(fmean(episode_return(env, agent, seed * episodes + i) for i in range(episodes)))

for name, scores in (
    ("tpgjax", [run["test_mean"] for run in summary["runs"]]),
    ("Gymnasium", replayed),
):
    print(
        f"{name}: mean {fmean(scores):.2f}, worst {min(scores):.2f}, "
        f"{scores.count(500)} of {seeds} perfect"
    )
print(f"training: {summary['train_seconds'] / seeds:.2f} s a run")
