"""Whole runs of the thesis's experiment on one core, against the C yardstick."""

from statistics import fmean, median

from harness import is_quick, pin, train, yardstick

seeds, generations, repeats = (2, 2, 1) if is_quick(__doc__) else (20, 20, 3)
pin(1)
ratios = []
for _ in range(repeats):
    ours = train(f"--algorithm tpg --preset paper --runs {seeds} --generations {generations}")
    theirs = [yardstick(seed=seed + 1, skip=2, generations=generations) for seed in range(seeds)]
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
