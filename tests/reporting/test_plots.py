"""Each plot draws the model's own numbers, on the axes that it is given."""

import io

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from sklearn.decomposition import PCA

import mvgen
from mvgen import plot
from tests.support import dataset

WINE, TECATOR = dataset("wine"), dataset("tecator")
SPECTRA = TECATOR.iloc[:, 3:].set_axis([f"{850 + 2 * i}nm" for i in range(100)], axis=1)


@pytest.fixture
def ax():
    return Figure().add_subplot()


@pytest.fixture(scope="module")
def wine():
    return mvgen.Pipeline(mvgen.Standardize(), mvgen.PCA(3)).fit(WINE.iloc[:, 1:])


@pytest.fixture(scope="module")
def fat():
    return mvgen.Pipeline(mvgen.SNV(), mvgen.PLS(5, cv=4)).fit(SPECTRA, TECATOR["fat"])


def heights(ax):
    return [bar.get_height() for bar in ax.patches]


def test_scree_of_a_model_a_result_and_scikit_learn():
    X = WINE.iloc[:, 1:6]
    peer = PCA().fit(X)
    for model in (mvgen.PCA().fit(X), mvgen.pca(X), peer):
        ax = plot.scree(model, ax=Figure().add_subplot())
        np.testing.assert_allclose(heights(ax), 100 * peer.explained_variance_ratio_)


def test_scores_by_class(wine, ax):
    assert plot.scores(wine, WINE, components=(3, 1), by=WINE["cultivar"], ax=ax) is ax
    drawn = np.vstack([dots.get_offsets() for dots in ax.collections])
    np.testing.assert_allclose(drawn, wine.transform(WINE)[:, [2, 0]])
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["1", "2", "3"]
    assert ax.get_ylabel() == "PC 1 (36.2%)"


def test_three_components_make_3d_axes(wine):
    pyplot.switch_backend("agg")
    for draw in (plot.scores, plot.biplot):
        ax = draw(wine, WINE, components=(1, 2, 3), by=WINE["alcohol"])
        assert ax.get_zlabel() == "PC 3 (11.1%)"
        ax.figure.canvas.draw()
    pyplot.close("all")


def test_loadings_lie_on_the_selected_wavelengths(ax):
    select = mvgen.Select(["850nm..900nm", "1000nm..1048nm"])
    model = mvgen.Pipeline(select, mvgen.PCA(2)).fit(SPECTRA)
    x, y = plot.loadings(model, components=[2], ax=ax).lines[0].get_data()
    np.testing.assert_array_equal(x, [*range(850, 902, 2), np.nan, *range(1000, 1050, 2)])
    np.testing.assert_allclose(y[~np.isnan(x)], model.latent.coeff_[:, 1])
    assert ax.get_xlabel() == "Wavelength (nm)"


def test_biplot_takes_a_result_or_its_arrays():
    hald = dataset("hald").iloc[:, :4]
    result = mvgen.pca(hald)
    for arguments, names in (((result,), None), (result[:2], list(hald))):
        ax = plot.biplot(*arguments, names=names, ax=Figure().add_subplot())
        np.testing.assert_allclose(ax.lines[0].get_xydata()[1::3], result.coeff[:, :2])
        assert {text.get_text() for text in ax.texts} == set(hald)
        ratio = ax.collections[0].get_offsets() / result.score[:, :2]
        np.testing.assert_allclose(ratio, abs(ratio[0, 0]))


def test_pls_plots_show_plsregress():
    result = mvgen.plsregress(SPECTRA, TECATOR["fat"], 6, cv=4)
    for draw, line, expected in (
        (plot.pls_variance, 1, 100 * result.pctvar[1].cumsum()),
        (plot.cv_curve, 0, np.sqrt(result.mse[1])),
        (plot.vip, 0, result.vip),
    ):
        ax = draw(result, ax=Figure().add_subplot())
        np.testing.assert_allclose(ax.lines[line].get_ydata(), expected)


def test_predicted_and_residuals(fat, ax):
    y, estimates = TECATOR["fat"], fat.predict(SPECTRA)
    drawn = plot.residuals(fat, SPECTRA, y, ax=Figure().add_subplot()).collections[0].get_offsets()
    np.testing.assert_allclose(drawn, np.c_[estimates, y - estimates])
    folds = mvgen.cross_validate(mvgen.PLS(5), SPECTRA, TECATOR[["water", "fat"]], cv=3)
    drawn = plot.predicted(folds, response="fat", ax=ax).collections[0].get_offsets()
    np.testing.assert_allclose(drawn, np.c_[y, folds.predictions[:, 1]])
    assert ax.get_xlabel() == "Measured fat"


@pytest.mark.parametrize(("draw", "name"), [(plot.t2_chart, "t2"), (plot.q_chart, "q")])
def test_charts_mark_alarms_and_unanswered_rows(wine, ax, draw, name):
    rows = WINE.astype(float)
    rows.iloc[4, 3], rows.iloc[9, 1] = np.nan, 40
    found = wine.diagnose(rows)._asdict()
    _, limit, alarms, lost = draw(wine, rows, ax=ax).lines
    assert limit.get_ydata()[0] == found[f"{name}_limit"]
    assert list(alarms.get_xdata()) == list(
        np.flatnonzero(found[name] > found[f"{name}_limit"]) + 1
    )
    assert 10 in alarms.get_xdata() and list(lost.get_xdata()) == [5]


def test_contributions_sum_to_the_statistic(wine, ax):
    plot.contributions(wine, WINE.iloc[7], statistic="t2", ax=ax)
    assert sum(heights(ax)) == pytest.approx(wine.diagnose(WINE).t2[7])
    assert [tick.get_text() for tick in ax.get_xticklabels()][:2] == ["alcohol", "malic_acid"]


def test_labels_are_not_mathematics(ax):
    names = [r"$\broken{$", "_hidden", "a\nb"]
    X = WINE.iloc[:, 1:4].set_axis(names, axis=1)
    plot.biplot(mvgen.PCA(2).fit(X), X, by=np.resize(names, len(X)), ax=ax)
    ax.figure.savefig(io.BytesIO(), format="png")
    assert len(ax.get_legend().get_texts()) == 3


def test_requests_that_make_no_sense(wine, fat, ax):
    for message, attempt in {
        "no PLS step": lambda: plot.vip(wine, ax=ax),
        "needs X": lambda: plot.scores(wine, ax=ax),
        "from 1 to 3": lambda: plot.scores(wine, WINE, components=(0, 1), ax=ax),
        "3-D axes": lambda: plot.scores(wine, WINE, components=(1, 2, 3), ax=ax),
        "2 entries for 178": lambda: plot.scores(wine, WINE, by=[1, 2], ax=ax),
        "2 wavelengths": lambda: plot.loadings(fat, wavelengths=[1, 2], ax=ax),
        "no response 'oil'": lambda: plot.predicted(fat, SPECTRA, TECATOR["fat"], response="oil"),
        "does not predict": lambda: plot.residuals(wine, WINE, WINE["ash"], ax=ax),
        "not fitted": lambda: plot.scree(mvgen.PCA(2), ax=ax),
    }.items():
        with pytest.raises(mvgen.InputError, match=message):
            attempt()
