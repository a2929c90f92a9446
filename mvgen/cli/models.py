"""Models as the commands name them: a model file, a generated folder, or MATLAB's arrays."""

import re
from pathlib import Path

import numpy as np

import mvgen
from mvgen.cli import console
from mvgen.data.names import abridged
from mvgen.errors import InputError
from mvgen.model.base import Model
from mvgen.model.pipeline import Pipeline
from mvgen.steps.base import Step


def open_model(source: str, steps: str | None = None, intercept: bool = True) -> Model:
    if matlab := re.fullmatch(r"(.*\.mat)(?::([\w.]+))?", source, re.IGNORECASE):
        return _from_matlab(Path(matlab[1]), matlab[2], steps, intercept)
    if steps or not intercept:
        raise InputError(f"--steps and --no-intercept are for .mat files; {source} has its chain")
    if Path(source).is_dir():
        from mvgen.api import Code

        return Code.open(source).model
    return mvgen.load(source)


def _from_matlab(path: Path, part: str | None, steps: str | None, intercept: bool) -> Model:
    from mvgen.cli.steps import parse_steps
    from mvgen.tables.arrays import mat_variables

    variables = mat_variables(path)
    struct, _, part = (part or "").rpartition(".")
    arrays = _by_field(path, variables, struct)
    kinds = [kind for kind in ("coeff", "beta") if kind in arrays and part.lower() in ("", kind)]
    if not kinds:
        raise InputError(
            f"{path} needs coeff and mu (from pca or ppca), or beta (from plsregress). "
            f"It has: {abridged(list(variables)) or 'nothing'}"
        )
    if len(kinds) > 1:
        raise InputError(f"{path} has both coeff and beta. Pick one, as in {path}:beta")
    last = _projection(path, arrays) if kinds == ["coeff"] else _regression(arrays, intercept)
    before = parse_steps(steps) if steps else []
    if needy := [step for step in before if step.learns_from_rows]:
        raise InputError(f"{needy[0].describe()} must be fitted, so it cannot precede a .mat model")
    model = Pipeline(*before, last)
    console.fact("Model", f"{model.describe()}, with {model.n_features_in_:,} inputs")
    return model


def _by_field(path: Path, variables: dict[str, np.ndarray], struct: str) -> dict[str, np.ndarray]:
    """The arrays under their last names, in lower case; only those of `struct`, if it is given."""
    names: dict[str, str] = {}
    for name in variables:
        owner, _, field = name.lower().rpartition(".")
        if struct.lower() in ("", owner):
            if field in names and field in ("beta", "coeff", "mu", "latent"):
                raise InputError(
                    f"{path} has both {names[field]} and {name}. Save only one, or pick a "
                    f"struct's, as in {path}:STRUCT.beta or {path}:STRUCT.coeff"
                )
            names[field] = name
    return {field: variables[name] for field, name in names.items()}


def _projection(path: Path, arrays: dict[str, np.ndarray]) -> Step:
    if "mu" not in arrays:
        raise InputError(f"{path} has coeff but no mu. Save zeros if the data were not centred")
    rows = len(arrays["score"]) if "score" in arrays else None
    if "n_samples" in arrays and arrays["n_samples"].size == 1:
        rows = arrays["n_samples"].item()
        rows = int(rows) if isinstance(rows, float) and rows.is_integer() else rows
    optional = {
        name: arrays[name].ravel() for name in ("latent", "variable_weights") if name in arrays
    }
    return mvgen.PCA.from_arrays(arrays["coeff"], arrays["mu"].ravel(), n_samples=rows, **optional)


def _regression(arrays: dict[str, np.ndarray], intercept: bool) -> Step:
    beta = arrays["beta"].ravel() if 1 in arrays["beta"].shape else arrays["beta"]
    if "xl" in arrays and len(arrays["xl"]) == len(beta):  # XL has a row for each input
        intercept = False
    elif "xl" in arrays and len(arrays["xl"]) == len(beta) - 1 and not intercept:
        raise InputError("beta has a row more than XL, so it has intercepts: omit --no-intercept")
    console.fact(
        "beta", f"{len(beta):,} rows, {'the first' if intercept else 'none'} of intercepts"
    )
    return mvgen.Linear.from_arrays(beta, intercept=intercept)
