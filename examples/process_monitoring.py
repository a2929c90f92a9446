"""Monitoring a simulated plant in C: one sensor dies at row 100, and a fault begins at row 300."""

import subprocess
from pathlib import Path

import numpy as np

import mvgen
from mvgen.codegen.wrapper import find_compiler

random = np.random.default_rng(0)
gains = random.standard_normal((3, 12))


def normal_operation(n_rows: int) -> np.ndarray:
    """Twelve sensors that follow three hidden flows."""
    flows = random.standard_normal((n_rows, 3))
    return 50 + flows @ gains + 0.1 * random.standard_normal((n_rows, 12))


model = mvgen.Pipeline(mvgen.Standardize(), mvgen.PCA(3), missing="project")
model.fit(normal_operation(1000))

readings = normal_operation(400)
readings[100:, 2] = np.nan
readings[300:, 7] += 1.5

code = mvgen.generate(model, "out/plant")
print(mvgen.verify(code, readings), end="\n\n", flush=True)

controller = code.folder / "controller"
sources = [Path(__file__).with_suffix(".c"), code.source]
subprocess.run([*find_compiler(), f"-I{code.folder}", *sources, "-o", controller], check=True)
subprocess.run([controller], input=readings.astype(np.float32).tobytes(), check=True)
