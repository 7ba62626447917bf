"""An Atari game from its RAM and from a reduced screen, against play that ignores both."""

import argparse

import gymnasium
import jax
import numpy as np

import envs_jax
import tpgjax


def ram(game: str) -> gymnasium.Env:
    return gymnasium.make(f"ale_py:ALE/{game}-v5", obs_type="ram")


def screen(game: str) -> gymnasium.Env:
    return gymnasium.wrappers.TransformObservation(
        gymnasium.make(f"ale_py:ALE/{game}-v5", obs_type="grayscale"),
        lambda pixels: pixels.reshape(21, 10, 16, 10).mean((1, 3), np.float32),
        gymnasium.spaces.Box(0, 255, (21, 16)),
    )


def blind(simulator: gymnasium.Env, actions: list[int], episodes: int) -> float:
    """Return the mean of drawing each action from these."""
    rng, total = np.random.default_rng(0), 0.0
    for seed in range(episodes):
        simulator.reset(seed=seed)
        ends = [False]
        while not any(ends):
            _, reward, *ends, _ = simulator.step(rng.choice(actions))
            total += reward
    return total / episodes


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("inputs", choices=["ram", "screen", "blind"])
parser.add_argument("--game", default="Asterix")
parser.add_argument("--steps", type=int, default=300_000)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--quick", action="store_true", help="Only check that the script runs.")
options = parser.parse_args()
steps, max_steps, episodes = (1000, 20, 1) if options.quick else (options.steps, 1000, 30)
maker = screen if options.inputs == "screen" else ram
env = envs_jax.make(maker, game=options.game, max_steps=max_steps)

if options.inputs == "blind":
    simulator, actions = env.single(), [*range(len(env.action_names))]
    print(f"random: mean {blind(simulator, actions, episodes):.0f}")
    for action, name in enumerate(env.action_names):
        print(f"always {name}: mean {blind(simulator, [action], episodes):.0f}")
else:
    policy = tpgjax.train(tpgjax.TPG(env, episodes=1), seed=options.seed, steps=steps).policy
    print(tpgjax.listing(policy))
    returns = tpgjax.evaluate(policy, env, jax.random.key(2**20), episodes)
    print(f"{options.inputs}: mean {returns.mean():.0f}, std {returns.std():.0f}")
