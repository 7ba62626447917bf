"""Whole runs of the feature paper's experiments, against the C yardstick and on two cores."""

from statistics import fmean, geometric_mean, median

from harness import pin, read_options, sarsa_yardstick, train

options = read_options(__doc__, "evolve", "hand")
algorithm = {"evolve": "feature-discovery", "hand": "sarsa"}[options.case]
domains = {"knight-joust": "joust", "keepaway": "keepaway", "mini-soccer": "soccer"}
seeds, repeats = 10, 3
arguments = f"--algorithm {algorithm} --preset paper"
if options.quick:
    domains, seeds, repeats = {"knight-joust": "joust"}, 1, 1
    arguments += " --generations 1"

speedups = []
for env, domain in domains.items():
    rounds = []
    for _ in range(repeats):
        pin(2)
        two = train(f"{arguments} --runs {seeds}", env=env)
        pin(1)
        ours = train(f"{arguments} --runs {seeds}", env=env)
        theirs = sarsa_yardstick(domain, options.case, seeds=seeds)
        one, c_seconds = ours["train_seconds"], sum(run["cpu_seconds"] for run in theirs)
        rounds.append((one, c_seconds, c_seconds / one, one / two["train_seconds"]))
    one, c_seconds, speedup, scaling = map(median, zip(*rounds, strict=True))
    speedups.append(speedup)
    print(
        f"{env}: tpgjax {one:.1f} s, scalar C {c_seconds:.1f} s: {speedup:.2f}x; "
        f"{scaling:.2f}x on two cores; {ours['megabytes']:.0f} MB\n"
        f"  steps {sum(run['env_steps'] for run in ours['runs']) / 1e6:.0f} M, "
        f"C {sum(run['steps'] for run in theirs) / 1e6:.0f} M; "
        f"best policy {fmean(run['test_mean'] for run in ours['runs']):.4g}, "
        f"C {fmean(run['best_policy'] for run in theirs):.4g}"
    )
print(f"geometric mean: {geometric_mean(speedups):.2f}x")
