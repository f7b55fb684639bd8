"""How long the quick commands take, in CPU time, which other programs on the machine disturb least."""

import resource
import subprocess
import sys
from pathlib import Path

from common import machine

TARGETS = {"--help": 0.3, "table results/": 2.0}
RUNS = 5


def cpu_seconds(arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "pacda", *arguments.split()]
    subprocess.run(command, cwd=Path(__file__).parent.parent, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


if __name__ == "__main__":
    print(f"CPU seconds, the least of {RUNS} runs, on {machine()}")
    for arguments, target in TARGETS.items():
        print(f"pacda {arguments:16}{min(cpu_seconds(arguments) for _ in range(RUNS)):.2f}  (target: under {target:g})")
