import numpy as np
import pytest
from chemotools import baseline, derivative, physics, regression, scale, scatter, smooth
from chemotools import feature_selection as spectral_selection
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import (
    decomposition,
    ensemble,
    feature_selection,
    linear_model,
    preprocessing,
    svm,
    tree,
)
from sklearn.compose import ColumnTransformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

import mvgen
from mvgen import InputError, convert
from mvgen.importers import from_chemotools, from_sklearn
from mvgen.model.file.read import from_bytes
from mvgen.model.foreign import original_answers
from tests.model.samples import correlated, tecator, wine

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

RAW = correlated(90, 6, noise=1)
X = preprocessing.scale(RAW)
Y = X[:, :2] * 2 + X[:, 2:4] + np.random.default_rng(0).normal(3, 0.3, (90, 2))
y = Y[:, 0]
LABELS = np.array(["low", "mid", "high"])[np.digitize(y, [2, 4])]
SPECTRA, FAT = (part.to_numpy()[:60] for part in tecator())
SPECTRAL_PLS = PLSRegression(3).fit(SPECTRA, FAT)


def by_name(name):
    kind = next(getattr(m, name) for m in (linear_model, svm, tree, ensemble) if hasattr(m, name))
    wanted = {"kernel": "linear", "n_estimators": 7, "random_state": 0, "max_subpopulation": 50}
    return kind(**{key: value for key, value in wanted.items() if key in kind().get_params()})


def originals(model, function, rows):
    asked = model.heads.functions[function]
    return original_answers(model.original, model.chain, asked, np.array(rows)).squeeze()


def assert_same_answers(original, rows, sample=None):
    """Directly, through `original_answers`, and after saving."""
    model = convert(original, sample)
    for function in {"predict", "predict_proba", "transform"}.intersection(model.functions):
        head = function == "transform" and model.chain.transformers != model.steps
        expected = np.asarray(getattr(original[:-1] if head else original, function)(rows))
        actual = getattr(from_bytes(model.to_bytes()), function)(rows)
        assert actual.shape == expected.shape
        if function == "predict" and model.classes_ is not None:
            assert_array_equal(actual, expected)
            assert actual.dtype == expected.dtype
            assert_array_equal(model.classes_[originals(model, function, rows)], expected)
        else:
            tolerance = 1e-10 * np.abs(expected).max()
            assert_allclose(actual, expected, atol=tolerance)
            assert_allclose(originals(model, function, rows), expected.squeeze(), atol=tolerance)
    return model


SKLEARN_TRANSFORMERS = [
    preprocessing.StandardScaler(),
    preprocessing.StandardScaler(with_mean=False),
    preprocessing.StandardScaler(with_std=False),
    preprocessing.RobustScaler(),
    preprocessing.RobustScaler(with_centering=False, unit_variance=True),
    preprocessing.MinMaxScaler((-2, 5)),
    preprocessing.MaxAbsScaler(),
    *(preprocessing.Normalizer(norm) for norm in ("l1", "l2", "max")),
    decomposition.PCA(),
    decomposition.PCA(3, whiten=True),
    decomposition.PCA(0.9, svd_solver="full"),
    decomposition.TruncatedSVD(3),
    PLSRegression(3),
    LinearDiscriminantAnalysis(),
    LinearDiscriminantAnalysis(solver="eigen", n_components=1),
    feature_selection.VarianceThreshold(np.median(RAW.var(axis=0))),
    feature_selection.SelectKBest(k=3),
    feature_selection.SelectPercentile(percentile=50),
    feature_selection.SelectFpr(),
    feature_selection.SelectFdr(),
    feature_selection.SelectFwe(),
    feature_selection.GenericUnivariateSelect(param=50),
    feature_selection.SelectFromModel(linear_model.Ridge()),
    feature_selection.SequentialFeatureSelector(linear_model.Ridge(), n_features_to_select=1, cv=2),
]
CHEMOTOOLS = [
    scatter.StandardNormalVariate(),
    scatter.MultiplicativeScatterCorrection(),
    scatter.MultiplicativeScatterCorrection("median", weights=np.full(100, 2.0)),
    scale.NormScaler(),
    scale.NormScaler(1),
    scale.ParetoScaler(),
    baseline.PolynomialCorrection(2),
    baseline.SubtractReference(SPECTRA[0]),
    *(
        derivative.SavitzkyGolay(11, 3, 2, mode)
        for mode in ("nearest", "mirror", "constant", "interp")
    ),
    *(
        smooth.SavitzkyGolayFilter(9, 2, mode)
        for mode in ("nearest", "mirror", "constant", "interp")
    ),
    *(smooth.MeanFilter(5, mode) for mode in ("nearest", "mirror", "constant")),
    physics.IntensityConversion("transmittance", "absorbance"),
    physics.IntensityConversion("reflectance", "pseudoabsorbance"),
    spectral_selection.RangeCut(860, 900, x_axis=np.arange(850, 1050, 2)),
    spectral_selection.IndexSelector(np.array([5, 2, 40])),
    spectral_selection.VIPSelector(SPECTRAL_PLS),
    spectral_selection.SRSelector(SPECTRAL_PLS, threshold=0.1),
    regression.PLSRegression(4),
    regression.PLSRegression(4, scale=False, algorithm=2),
]


def test_every_supported_transformer_is_tested():
    assert {type(each).__name__ for each in SKLEARN_TRANSFORMERS} == set(from_sklearn.TRANSFORMERS)
    assert {type(each).__name__ for each in CHEMOTOOLS} == set(from_chemotools.TRANSFORMERS)


@pytest.mark.parametrize("transformer", SKLEARN_TRANSFORMERS, ids=lambda each: type(each).__name__)
def test_scikit_learn_transformers(transformer):
    output = transformer.fit(RAW, np.digitize(y, [2, 4])).transform(RAW)
    ridge = linear_model.Ridge().fit(output, y)
    assert_same_answers(make_pipeline(transformer, ridge), RAW * 1.1)
    assert_same_answers(transformer, RAW * 1.1)


@pytest.mark.parametrize("transformer", CHEMOTOOLS, ids=lambda each: type(each).__name__)
def test_chemotools(transformer):
    assert_same_answers(transformer.fit(SPECTRA, FAT), tecator()[0].to_numpy())


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("name", sorted(from_sklearn.PREDICTORS))
def test_scikit_learn_predictors(name):
    original = LinearDiscriminantAnalysis() if "Discriminant" in name else by_name(name)
    tags = original.__sklearn_tags__()
    if tags.estimator_type == "classifier":
        targets = [y > 3] if name in ("SVC", "NuSVC") else [y > 3, LABELS]
    else:
        targets = [y] * tags.target_tags.single_output + [
            Y,
            Y[:, :1],
        ] * tags.target_tags.multi_output
    for target in targets:
        model = assert_same_answers(original.fit(X, target), np.vstack([X, -X / 2]))
        assert ("predict_proba" in model.functions) == hasattr(original, "predict_proba")


@pytest.mark.parametrize(
    "original",
    [
        preprocessing.StandardScaler(),
        preprocessing.MinMaxScaler(),
        decomposition.PCA(3, whiten=True),
        PLSRegression(2),
        linear_model.Ridge(),
        linear_model.LogisticRegression(),
    ],
)
def test_models_fitted_in_float32(original):
    assert_same_answers(original.fit(np.float32(RAW + 100), np.digitize(y, [2, 4])), RAW + 100)


def test_logistic_loss_and_sparse_coefficients():
    original = linear_model.SGDClassifier("log_loss", random_state=0).fit(X, y > 3).sparsify()
    assert "predict_proba" in assert_same_answers(original, X).functions


@pytest.mark.parametrize("target", [y, Y, Y[:, :1]])
@pytest.mark.parametrize("scaled", [True, False])
def test_pls_rebuilds_and_monitors(target, scaled):
    original = PLSRegression(3, scale=scaled).fit(RAW, target)
    model = assert_same_answers(original, RAW, sample=RAW)
    rebuilt = original.inverse_transform(original.transform(RAW))
    assert_allclose(model.inverse_transform(model.transform(RAW)), rebuilt)
    diagnosis, unit = model.diagnose(RAW), RAW.std(axis=0, ddof=1) if scaled else 1
    assert_allclose(diagnosis.q, (((RAW - rebuilt) / unit) ** 2).sum(axis=1))
    assert diagnosis.t2.sum() == pytest.approx(3 * 89)


@pytest.mark.parametrize("whiten", [False, True])
def test_pca_monitors_as_our_own_and_takes_its_q_limit_from_the_sample(whiten):
    original, own = (
        decomposition.PCA(3, whiten=whiten).fit(RAW),
        mvgen.PCA(3).fit(RAW).diagnose(RAW),
    )
    diagnosis = convert(original).diagnose(RAW)
    assert_allclose([diagnosis.t2, diagnosis.q], [own.t2, own.q], rtol=1e-8)
    assert own.q_limit < diagnosis.q_limit < 10 * own.q.mean()
    assert convert(original, RAW).limits_ == pytest.approx((own.t2_limit, own.q_limit))


def test_nested_pipelines_searches_names_and_our_own_steps():
    table, cultivar = wine()
    inner = make_pipeline(preprocessing.StandardScaler(copy=False), mvgen.PCA(4))
    steps = [("inner", inner), ("none", "passthrough"), ("last", linear_model.LogisticRegression())]
    search = GridSearchCV(Pipeline(steps), {"last__C": [0.1, 1]}, cv=2).fit(table.copy(), cultivar)
    model = convert(search)
    assert model.describe() == "Standardize, PCA(4), LogisticRegression"
    assert model.original is search and model.feature_names_in_ == tuple(table)
    expected, rows = search.predict_proba(table.copy()), table.to_numpy(copy=True)
    assert_allclose(model.predict_proba(table.iloc[:, ::-1]), expected, atol=1e-12)
    assert_allclose(originals(model, "predict_proba", rows), expected, atol=1e-12)
    assert_array_equal(rows, table)


def test_a_spectral_calibration_does_not_answer_a_flat_row():
    steps = derivative.SavitzkyGolay(15, 2), scatter.StandardNormalVariate(), PLSRegression(5)
    model = assert_same_answers(make_pipeline(*steps).fit(SPECTRA, FAT), SPECTRA, sample=SPECTRA)
    rows = [np.full(100, 0.1), SPECTRA[0], np.full(100, np.nan)]
    assert np.isnan(model.predict(rows)).tolist() == [True, False, True]
    assert_allclose(originals(model, "predict", rows), model.predict(rows))


def test_trees_narrow_to_float32_as_scikit_learn_does():
    original = tree.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    assert convert(original).predict([0.5, 0.5 + 1e-9, 0.5 + 1e-7]).tolist() == [0, 0, 1]
    assert originals(convert(original), "predict", [[1e300]]) == 1


@pytest.mark.parametrize("unit", [1e-5, 1, 1e30])
@pytest.mark.parametrize("kind", [tree.DecisionTreeRegressor, tree.ExtraTreeRegressor])
def test_every_cut_is_exact(kind, unit):
    x = np.append(X[:, :1] * unit, [[16.000001907348633], [16.000003814697266]], axis=0)
    original = kind(random_state=0).fit(x, np.arange(len(x)))
    model = convert(original)
    cuts = np.append(model[0].nodes_.cut, original.tree_.threshold)[:, None]
    rows = np.vstack([x, cuts, np.nextafter(cuts, np.inf), np.nextafter(cuts, -np.inf)])
    assert_array_equal(model.predict(rows), original.predict(rows))


@pytest.mark.parametrize(
    "name", ["DecisionTreeClassifier", "RandomForestClassifier", "ExtraTreesRegressor"]
)
@pytest.mark.parametrize("trained_with_gaps", [False, True])
def test_nan_takes_the_side_that_was_learned(name, trained_with_gaps):
    gappy = np.where(np.random.default_rng(1).random(X.shape) < 0.25, np.nan, RAW)
    original = make_pipeline(preprocessing.StandardScaler(), by_name(name))
    original.fit(gappy if trained_with_gaps else RAW, np.digitize(y, [2, 4]))
    assert_array_equal(
        from_bytes(convert(original).to_bytes()).predict(gappy), original.predict(gappy)
    )


def test_function_results():
    for result in (
        mvgen.pca(RAW, num_components=2, variable_weights="variance"),
        mvgen.ppca(RAW, 2),
    ):
        assert_allclose(convert(result).transform(RAW), result.score, atol=1e-10)
    result = mvgen.plsregress(RAW, Y, 3)
    assert_allclose(convert(result).predict(RAW), result.beta[0] + RAW @ result.beta[1:])


def test_a_converted_model_is_a_copy_and_cannot_be_refitted():
    original = linear_model.LinearRegression().fit(X, y)
    model, expected = convert(original), original.predict(X)
    original.coef_[:] = 0
    assert_allclose(model.predict(X), expected)
    with pytest.raises(InputError, match="fitted elsewhere"):
        model.fit(X, y)


class TunedRidge(linear_model.Ridge):
    def predict(self, X):
        return np.exp(super().predict(X))


@pytest.mark.parametrize(
    ("original", "target", "cause"),
    [
        (
            make_pipeline(preprocessing.PolynomialFeatures(), PLSRegression()),
            y,
            "PolynomialFeatures",
        ),
        (ColumnTransformer([("all", "passthrough", [0])]), y, "ColumnTransformer"),
        (TunedRidge(), y, "TunedRidge"),
        (linear_model.PoissonRegressor(), np.abs(y), "PoissonRegressor"),
        (ensemble.GradientBoostingRegressor(n_estimators=2), y, "GradientBoostingRegressor"),
        (preprocessing.MinMaxScaler(clip=True), y, "MinMaxScaler: the option clip=True"),
        (svm.SVR(), y, "kernel='rbf'"),
        (svm.SVC(kernel="linear"), LABELS, "one-against-one"),
        (tree.DecisionTreeClassifier(), Y > 3, "several labels"),
        (linear_model.RidgeClassifier(), Y > 3, "several labels"),
        (baseline.AirPls(), y, "AirPls"),
        (baseline.PolynomialCorrection(indices=[0, 2, 5]), y, "option indices"),
        (scatter.MultiplicativeScatterCorrection(weights=np.arange(1.0, 7)), y, "option weights"),
        (derivative.SavitzkyGolay(mode="wrap"), y, "mode must be"),
        (smooth.MeanFilter(4), y, "must be odd"),
        (scale.NormScaler(3), y, "l_norm=3"),
        (physics.IntensityConversion(), y, "input_unit='absorbance'"),
    ],
)
def test_the_rest_is_refused_by_name(original, target, cause):
    original.fit(X, target)
    with pytest.raises(InputError, match=f"cannot convert.*{cause}"):
        convert(original)


def test_things_that_are_not_fitted_models():
    for unfitted in (
        decomposition.PCA(),
        make_pipeline(preprocessing.StandardScaler()),
        mvgen.PCA(),
    ):
        with pytest.raises(mvgen.NotFittedError):
            convert(unfitted)
    for other in (None, "model.pkl", X, mvgen.holdout()):
        with pytest.raises(InputError, match="cannot convert"):
            convert(other)
