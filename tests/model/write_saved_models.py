"""Writes the model files that every later mvgen must read, each beside its answers.

    python -m tests.model.write_saved_models

Once a format version is released its folder never changes: a new version gets a new folder.
"""

from pathlib import Path

import numpy as np
from sklearn import cross_decomposition, decomposition, ensemble, linear_model
from sklearn.pipeline import make_pipeline

import mvgen as mv
from mvgen.model.file.migration import VERSION
from tests.model.samples import tecator, wine

SAVED = Path(__file__).parent / "saved"
FOLDER = SAVED / f"version{VERSION}"


def example_models():
    """Fitted models that hold every kind of step between them, each with rows to answer."""
    spectra, fat = tecator()[0].iloc[:, ::8], tecator()[1]
    wines, cultivar = wine()[0].iloc[:, :5], wine()[1]
    named = cultivar.map("cultivar {}".format)
    calibration = mv.Pipeline(mv.SNV(), mv.SavGol(5, 2, deriv=1), mv.PLS(3, cv=3)).fit(spectra, fat)
    scatter = mv.Select("ch9..ch89"), mv.Absorbance(10), mv.MSC(), mv.Detrend(), mv.Normalize()
    monitor = mv.Pipeline(mv.Standardize(), mv.PPCA(2), confidence=0.95, missing="project")
    plsda = mv.PLSDA(3).fit(wines, named)
    small = {"n_estimators": 3, "max_depth": 3, "random_state": 0}
    foreign = {
        "svd_logistic": make_pipeline(
            decomposition.TruncatedSVD(2), linear_model.LogisticRegression()
        ),
        "foreign_pls": cross_decomposition.PLSRegression(2),
        "forest_classifier": ensemble.RandomForestClassifier(**small),
        "forest_regressor": ensemble.ExtraTreesRegressor(**small),
    }
    on_spectra = {
        "calibration": calibration.with_validation(mv.cross_validate(calibration, spectra, fat, 3)),
        "pcr": mv.Pipeline(*scatter, mv.PCA(3), mv.Linear()).fit(spectra, fat.to_frame()),
    }
    on_wines = {
        "monitor": monitor.fit(wines).with_limits(q=7),
        "tree": mv.Pipeline(mv.PCA(2, variable_weights="variance"), mv.Tree(3)).fit(wines, named),
        "lda": mv.Pipeline(mv.LDA()).fit(wines.to_numpy(), cultivar),
        "plsda": mv.convert(plsda.with_validation(plsda.evaluate(wines, named))),
        **{name: mv.convert(peer.fit(wines, cultivar), wines) for name, peer in foreign.items()},
    }
    return {
        name: (model, _with_a_gap(table.to_numpy()[::30]))
        for table, models in ((spectra, on_spectra), (wines, on_wines))
        for name, model in models.items()
    }


def _with_a_gap(rows):
    rows = rows.copy()
    rows[0, 1] = np.nan
    return rows


def answers(model, rows):
    """Every function's answers, as numbers."""
    results = {}
    for function in model.functions:
        gives_labels = function == "predict" and model.classes_ is not None
        result = (model.class_indices if gives_labels else getattr(model, function))(rows)
        parts = result._asdict() if isinstance(result, tuple) else {"": result}
        results |= {f"{function} {part}".strip(): value for part, value in parts.items()}
    return results


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (model, rows) in example_models().items():
        model.save(FOLDER / f"{name}.mvgen")
        np.savez(FOLDER / f"{name}.npz", rows=rows, **answers(model, rows))
