"""Numbers that MATLAB and Octave give. Each case names its source and its tolerance."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest

import mvgen
from tests.support import dataset, outside_file

OWN = {
    case["name"]: case
    for case in json.loads(Path(__file__).with_name("known_results.json").read_text())
}
OUTSIDE = [
    "pca_imports85",
    "pca_imports85_pairwise_runs",
    "pca_imports85_all_error",
    "pca_credit",
    "pls_gasoline",
    "pls_napalm_2_centred",
    "pls_napalm_3_uncentred",
]
SPELLINGS = {"numcomponents": "num_components", "variableweights": "variable_weights"}
WARNS = {"pls_cv_too_many"}


def find(name):
    if name in OWN:
        return OWN[name]
    cases = json.loads(outside_file("expected.json").read_text())["cases"]
    return next(case for case in cases if case["name"] == name)


def matrix(source):
    if not isinstance(source, dict):
        return np.array(source, float)
    first, last = source["columns"]
    cells = dataset(Path(source["file"]).stem).loc[:, first:last].to_numpy(float)
    start, stop = source.get("rows", (1, None))
    return cells[start - 1 : stop]


def pca_outputs(X, **options):
    result = mvgen.pca(X, **options)
    centred = result.score @ result.coeff.T
    misfit = X - centred - result.mu
    orthonormal = result.coeff / np.nanstd(X, axis=0, ddof=1)[:, None].clip(1e-9)
    return dict(zip(result.outputs, result, strict=True)) | {
        "centered_recon": centred,
        "coefforth": orthonormal,
        "coefforth_gram": orthonormal @ orthonormal.T,
        "tsq_reduced": result.tsquared_reduced,
        "tsq_discarded": result.tsquared_discarded,
        "nan_rows": np.flatnonzero(np.isnan(result.score).all(axis=1)) + 1,
        "n_components_95": np.argmax(np.cumsum(result.explained) > 95) + 1,
        "rms_observed": np.sqrt(np.nanmean(misfit**2)),
        "max_observed_residual": np.nanmax(np.abs(misfit)),
    }


def ppca_outputs(X, k):
    result = mvgen.ppca(X, k)
    extra = {"Recon": result.s.recon, "RMSResid": result.s.rms_resid, "nloglk": result.s.nloglk}
    return dict(zip(result.outputs, result, strict=True)) | extra


def plsregress_outputs(X, Y, Xtest=None, Ytest=None, **options):
    result = mvgen.plsregress(X, Y, **options)
    stats = result.stats
    outputs = {name.upper(): value for name, value in zip(result.outputs, result, strict=True)}
    outputs |= {"W": stats.w, "T2": stats.t2}
    outputs |= {"Xresiduals": stats.xresiduals, "Yresiduals": stats.yresiduals}
    if Xtest is not None:
        model = mvgen.PLS(options["ncomp"], intercept=options["intercept"])
        left_out = [
            model.fit(np.delete(X, i, 0), np.delete(Y, i, 0)).predict(X[i]) for i in range(len(X))
        ]
        errors = {
            "RMSEC": stats.yresiduals,
            "RMSECV": left_out - Y,
            "RMSEP": mvgen.PLS.from_result(result).predict(Xtest) - Ytest,
        }
        outputs |= {name: np.sqrt(np.mean(error**2, axis=0)) for name, error in errors.items()}
        assert result.mse[1, -1] == pytest.approx(np.sum(outputs["RMSECV"] ** 2), rel=1e-9)
    return outputs


def subspace_outputs(cases, k):
    return {"angle": mvgen.subspace(*(run(find(name))["coeff"][:, :k] for name in cases))}


def run(case):
    data = {name: matrix(source) for name, source in case["data"].items()}
    options = {SPELLINGS.get(key.lower(), key.lower()): v for key, v in case["options"].items()}
    return globals()[f"{case['function']}_outputs"](**data, **options)


@pytest.mark.parametrize("name", [*OWN, *OUTSIDE])
def test_known_result(name):
    case = find(name)
    if case["expected"].get("error", {}).get("value"):
        with pytest.raises(mvgen.InputError, match=r"semidefinite|NaN"):
            run(case)
        return
    with pytest.warns(mvgen.MvgenWarning) if name in WARNS else warnings.catch_warnings():
        outputs = run(case) | {"error": 0}
    for output, known in case["expected"].items():
        expected, actual = np.array(known["value"], float), np.asarray(outputs[output])
        if "first_rows" in known:
            actual = actual[: known["first_rows"]]
        if known.get("sign_ambiguous"):
            actual = actual * np.sign(np.sum(actual * expected, axis=0))
        np.testing.assert_allclose(
            actual.squeeze(), expected.squeeze(), rtol=0, atol=known["atol"], err_msg=output
        )
