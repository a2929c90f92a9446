"""The plots that suit a model, as images that a page can hold."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mvgen.model.base import Model
from mvgen.model.functions import DIAGNOSE
from mvgen.model.metrics import Metrics
from mvgen.reporting import canvas, components, monitoring, regression

MOST_RESPONSES = 6

Image = tuple[str, str]  # a caption, and a data: URL


def of_model(model: Model) -> Iterator[Image]:
    latent = model.latent
    if latent is None:
        return
    if hasattr(latent, "vip_"):
        yield _image("Variance explained", regression.pls_variance, model)
        if canvas.pls(model).cv_mse_ is not None:
            yield _image("Error against the number of components", regression.cv_curve, model)
        yield _image("Importance of each channel", regression.vip, model)
    elif latent.explained_ is not None:
        yield _image("Variance explained; grey components are dropped", components.scree, model)
    yield _image("Loadings", components.loadings, model)


def of_data(model: Model, X: np.ndarray, scores: Metrics | None) -> Iterator[Image]:
    if scores is not None and model.classes_ is None:
        for response in range(min(np.size(vars(scores)["rmse"]), MOST_RESPONSES)):
            yield _image(
                "Predicted against measured", regression.predicted, scores, response=response
            )
            yield _image("Residuals", regression.residuals, scores, response=response)
    if model.latent is not None and model.transform(X[:1]).size > 1:
        by, caption = _colouring(model, X, scores)
        yield _image(caption, components.scores, model, X, by=by)
    if model.heads.has(DIAGNOSE):
        yield _image("Distance within the model", monitoring.t2_chart, model, X)
        yield _image("Distance from the model", monitoring.q_chart, model, X)
        if ((q := model.diagnose(X).q) > 0).any():
            worst = int(np.nanargmax(q))
            caption = f"Channels behind the highest Q, which is row {worst + 1:,} of the charts"
            yield _image(caption, monitoring.contributions, model, X[worst : worst + 1])


def _colouring(model: Model, X: np.ndarray, scores: Metrics | None) -> tuple[Any, str]:
    if model.chain.predictor is None:
        return None, "Scores"
    measured = None if scores is None else scores.measured
    is_whole = measured is not None and len(measured) == len(X)
    values = np.asarray(measured if is_whole else model.predict(X)).reshape(len(X), -1)[:, 0]
    name = (model.response_names_ or ["response"])[0]
    by = values if model.classes_ is None else values.astype(str)
    return by, f"Scores, by {'measured' if is_whole else 'predicted'} {name}"


def _image(caption: str, draw: Callable[..., object], *arguments: Any, **options: Any) -> Image:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    svg = io.BytesIO()
    # Text stays text, so the browser's fonts draw scripts that Matplotlib's lack.
    style: Any = {"svg.fonttype": "none", "svg.hashsalt": "mvgen", "text.usetex": False}
    with rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", message=".*(missing from|does not support).*")
        figure = Figure(figsize=(5.4, 3.7), layout="constrained")
        draw(*arguments, **options, ax=canvas.new_axes(figure))
        figure.savefig(svg, format="svg", dpi=150, metadata={"Date": None, "Creator": None})
    return caption, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
