import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXPERIMENTS = Path(__file__).parents[1] / "experiments"


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and cc")
@pytest.mark.parametrize(
    ("name", "output"),
    [
        ("whole_runs", "median"),
        ("evaluation", "scalar C"),
        ("scaling", "on two"),
        ("scores", "Gymnasium"),
    ],
)
def test_benchmarks_run(name, output):
    command = [sys.executable, EXPERIMENTS / "benchmarks" / f"{name}.py", "--quick"]
    assert output in subprocess.check_output(command, text=True)
