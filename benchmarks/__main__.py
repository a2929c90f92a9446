"""Every benchmark, one after another: `python -m benchmarks`."""

import os
import subprocess
import sys

# Some machines pin OpenBLAS to old kernels, which would slow the peers.
environment = {name: v for name, v in os.environ.items() if not name.startswith("OPENBLAS_")}
trust = "alarms", "chains", "mutants"
speed = "fitting", "forward", "inference", "chips", "generation", "commands", "large"
for module in (*trust, *speed):
    print(f"\n## {module}\n", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{module}"], env=environment, check=True)
