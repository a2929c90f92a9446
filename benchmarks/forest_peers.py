"""A scikit-learn forest as tl2cgen and emlearn compile it for this computer."""

import contextlib
import ctypes
import io
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import emlearn
import numpy as np
import tl2cgen
import treelite
from sklearn.ensemble import RandomForestClassifier

_BATCH = """
void batch(const float *x, long n_rows, int32_t *labels) {
    for (long i = 0; i < n_rows; i++) labels[i] = forest_predict(x + i * WIDTH, WIDTH);
}
"""


def compiled_forests(model: RandomForestClassifier) -> dict[str, Callable]:
    with tempfile.TemporaryDirectory() as folder:
        return {"tl2cgen": _tl2cgen(model, Path(folder)), "emlearn": _emlearn(model, Path(folder))}


def _tl2cgen(model: RandomForestClassifier, folder: Path) -> Callable:
    library = folder / "tl2cgen.so"
    imported = treelite.sklearn.import_model(model)
    with contextlib.redirect_stdout(io.StringIO()):  # its log would land in the table
        tl2cgen.export_lib(
            imported, "gcc", library, {"parallel_comp": 8}, options=["-march=native"]
        )
    predictor = tl2cgen.Predictor(library, nthread=1)
    return lambda X: predictor.predict(tl2cgen.DMatrix(X)).reshape(len(X), -1).argmax(axis=1)


def _emlearn(model: RandomForestClassifier, folder: Path) -> Callable:
    """Its own Python wrapper starts a process, so it gets a batch loop and ctypes instead."""
    source, library = folder / "forest.c", folder / "emlearn.so"
    source.write_text(
        emlearn.convert(model, method="inline", dtype="float").save("forest") + _BATCH
    )
    flags = ["-O3", "-march=native", "-shared", "-fPIC", f"-DWIDTH={model.n_features_in_}"]
    subprocess.run(["gcc", *flags, f"-I{emlearn.includedir}", source, "-o", library], check=True)
    batch = ctypes.CDLL(library).batch
    batch.argtypes = ctypes.c_void_p, ctypes.c_long, ctypes.c_void_p

    def predict(X: np.ndarray) -> np.ndarray:
        labels = np.empty(len(X), np.int32)
        batch(X.ctypes.data, len(X), labels.ctypes.data)
        return labels

    return predict
