"""The time and size of a report of 20 runs, from a new process with nothing compiled."""

import os
import resource
import subprocess
import time

from harness import PROGRAM, SCRATCH, read_options, train

options = read_options(__doc__, "cartpole", "pendulum", "knight-joust")
runs = 2 if options.quick else 20
folder = train(f"--runs {runs}" + " --generations 2" * options.quick, env=options.case)["out"]
# Matplotlib's list of fonts is made afresh too.
cold = {"JAX_ENABLE_COMPILATION_CACHE": "0", "MPLCONFIGDIR": str(SCRATCH / "matplotlib")}

before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
subprocess.run([PROGRAM, "report", folder], env=os.environ | cold, check=True, capture_output=True)
wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
cpu = sum(after[:2]) - sum(before[:2])
megabytes = (folder / "report.html").stat().st_size / 1e6
print(f"A report of {runs} runs: {wall:.1f} s ({cpu:.1f} s of CPU time), {megabytes:.2f} MB")
