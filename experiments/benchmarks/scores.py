"""Champions of the default settings, scored here and in Gymnasium itself."""

import tempfile
from pathlib import Path
from statistics import fmean

import gymnasium
from harness import SCRATCH, read_options, train

import tpgjax

TASKS = {
    "cartpole": "CartPole-v1",
    "acrobot": "Acrobot-v1",
    "mountain-car": "MountainCar-v0",
    "mountain-car-continuous": "MountainCarContinuous-v0",
    "pendulum": "Pendulum-v1",
}


def episode_return(env: gymnasium.Env, agent: tpgjax.Agent, seed: int) -> float:
    observation, _ = env.reset(seed=seed)
    agent.reset()
    total, over = 0.0, False
    while not over:
        observation, reward, terminated, truncated, _ = env.step(agent(observation))
        total, over = total + float(reward), terminated or truncated
    return total


quick = read_options(__doc__).quick
seeds, episodes = (1, 2) if quick else (10, 100)
for name, id in list(TASKS.items())[: 1 if quick else None]:
    summary, env = (
        train(f"--runs {seeds}" + " --generations 2" * quick, env=name),
        gymnasium.make(id),
    )
    replayed = []
    for seed in range(seeds):
        agent = tpgjax.load_policy(summary["out"] / f"seed-{seed}" / "policy.json").agent()
        returns = [episode_return(env, agent, seed * episodes + i) for i in range(episodes)]
        replayed.append(fmean(returns))
    slowest = max(summary["runs"], key=lambda run: run["env_steps"])
    cold = (
        summary
        if quick
        else train(f"--seed {slowest['seed']}", Path(tempfile.mkdtemp(dir=SCRATCH)), name)
    )
    print(
        f"{name}: mean {fmean(run['test_mean'] for run in summary['runs']):.1f}; "
        f"in Gymnasium {fmean(replayed):.1f}, worst {min(replayed):.1f}; "
        f"training {summary['train_seconds'] / seeds:.1f} s a run; "
        f"the seed with the most steps, from a cold start, {cold['wall']:.1f} s",
        flush=True,
    )
