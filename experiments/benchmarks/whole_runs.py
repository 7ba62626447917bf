"""Whole runs of the thesis's experiments on one core, against the C yardstick."""

from statistics import fmean, median

from harness import pin, read_options, train, yardstick

options = read_options(__doc__, "plain", "memory")
env, algorithm, rules = {
    "plain": ("cartpole", "tpg", {"generations": 20}),
    "memory": (
        "cartpole-continuous",
        "tpg-memory",
        {"generations": 50, "episodes": 5, "memory": 1, "continuous": 1},
    ),
}[options.case]
seeds, repeats, rules = (2, 1, rules | {"generations": 2}) if options.quick else (20, 3, rules)
arguments = (
    f"--algorithm {algorithm} --preset paper --runs {seeds} --generations {rules['generations']}"
)
pin(1)
ratios = []
for _ in range(repeats):
    ours = train(arguments, env=env)
    theirs = [yardstick(seed=seed + 1, skip=2, **rules) for seed in range(seeds)]
    c_seconds = sum(run["cpu_seconds"] for run in theirs)
    ratios.append(c_seconds / ours["train_seconds"])
    print(f"tpgjax {ours['train_seconds']:.2f} s, scalar C {c_seconds:.2f} s: {ratios[-1]:.2f}x")

print(f"median: {median(ratios):.2f}x")
for name, steps, scores in [
    (
        "tpgjax",
        [run["env_steps"] for run in ours["runs"]],
        [run["test_mean"] for run in ours["runs"]],
    ),
    ("scalar C", [run["steps"] for run in theirs], [run["champion_test_mean"] for run in theirs]),
]:
    print(
        f"{name}: {sum(steps) / 1e6:.0f} M steps; test mean {fmean(scores):.2f}, "
        f"worst {min(scores):.2f}, {scores.count(500)} of {seeds} perfect"
    )
