"""What every model can do, be it a pipeline or a step used alone."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from mvgen.data.blocks import as_blocks
from mvgen.data.checks import require_choice
from mvgen.data.frames import Names
from mvgen.data.inputs import query_rows
from mvgen.errors import InputError, NotFittedError
from mvgen.files import StrPath
from mvgen.linalg.floats import Array
from mvgen.model.alignment import aligned, aligned_options
from mvgen.model.chain import Chain, halves
from mvgen.model.display import TextTable, model_html
from mvgen.model.fitting import fit_chain
from mvgen.model.functions import Function, Kind
from mvgen.model.heads import Heads
from mvgen.model.metrics import Metrics, labels_at, score_rows
from mvgen.model.profile import Profile, Record, Sample, invented_sample
from mvgen.steps.estimator import Estimator, require_between

_NEEDS = {
    "predict": "it must end in PLS, PLSDA, Linear, LDA or Tree",
    "predict_proba": "it must end in a classifier that gives probabilities, such as LDA or Tree",
    "transform": "it has no PCA, PPCA or PLS step",
    "diagnose": "it needs a PCA, PPCA or PLS step whose score variances are known",
}
_NEEDS["contributions"] = _NEEDS["diagnose"]


class Diagnosis(NamedTuple):
    """Each row's distance within the model (T²) and from it (Q), and whether either is too far."""

    t2: Array
    q: Array
    t2_limit: float
    q_limit: float
    outlier: Array

    def table(self) -> TextTable:
        if hasattr(self.t2, "dask"):  # showing it must not start the work
            limits = [["T²", f"{self.t2_limit:.4g}"], ["Q", f"{self.q_limit:.4g}"]]
            return TextTable("Outliers: not computed yet", ["", "limit"], limits)
        t2, q = np.atleast_1d(self.t2, self.q)
        title = f"Outliers: {np.sum(self.outlier):,} of {len(t2):,} rows"
        if unanswered := np.isnan(t2).sum():
            title += f" ({unanswered:,} unanswered)"
        rows = [
            [name, f"{limit:.4g}", f"{np.nanmax(each, initial=0):.4g}", f"{(each > limit).sum():,}"]
            for name, each, limit in (("T²", t2, self.t2_limit), ("Q", q, self.q_limit))
        ]
        return TextTable(title, ["", "limit", "largest", "rows above"], rows)

    def __repr__(self) -> str:
        return self.table().text()

    def _repr_html_(self) -> str:
        return self.table().html()


class Contributions(NamedTuple):
    """Each channel's part of a row's T² and Q. The channels are those of the latent step."""

    t2: Array
    q: Array


class Model(Estimator):
    """The methods that users call. X is an array or a data frame, or a 1-D row.

    X may also be memory-mapped, or a series of chunks, or a Dask array, which gets lazy answers.
    A row that cannot be answered gets NaN, the label None and an outlier flag, never an exception.
    """

    missing: str = "reject"
    confidence: float = 0.99
    limits: str = "validated"
    n_features_in_: int
    classes_: Any = None
    record = Record()

    @property
    def chain(self) -> Chain:
        raise NotImplementedError

    @property
    def heads(self) -> Heads:
        return Heads((), {"": self.chain.steps}, self.missing)

    def answers(self, function: Function, X: Array) -> list[Array]:
        """The reference for plain rows: a matrix for each of the function's outputs."""
        kinds = [output.kind for output in function.outputs]
        found = function.formula(self.chain, X).reshape(len(X), -1)
        answers = np.hsplit(found, len(kinds) - kinds.count(Kind.FLAGS))
        if Kind.FLAGS in kinds:
            answers.append(np.array(~(found <= self.limits_).all(axis=1, keepdims=True)))
        return answers

    def _chain_to_fit(self) -> Chain:
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Rows with the same value in `groups` stay together when the fit leaves some out."""
        self._fit(X, y, groups, output_wanted=False)
        return self

    def fit_transform(self, X: Any, y: Any = None, *, groups: Any = None) -> Array:
        """`fit` and then `transform`, without a second pass where the fit has the same answer."""
        output = self._fit(X, y, groups, output_wanted=True)
        chain = self._chain_for("transform")
        gaps_matter = chain.missing == "project" or any(step.fits_gaps for step in chain.steps)
        return self.transform(X) if output is None or gaps_matter else output

    def _fit(self, X: Any, y: Any, groups: Any, output_wanted: bool) -> Array | None:
        before = vars(self).copy()
        try:
            chain = self._chain_to_fit()
            chain.check()
            means_refit = y is not None or self.record.original is not None
            if means_refit and all(step.frozen for step in chain.steps):
                raise InputError(f"{self.describe()} was fitted elsewhere, and cannot be refitted")
            self.record = Record()  # a step may be sent to other processes while it learns
            validated = self.limits == "validated"
            with aligned_options(chain.steps, X):
                self.record, output = fit_chain(
                    chain, *aligned(X, y, groups), output_wanted, validated
                )
        except BaseException:
            self.__dict__ = before  # a failed fit leaves the earlier one whole
            raise
        self.n_features_in_, self.classes_ = chain.steps[0].n_features_in_, chain.steps[-1].classes_
        return output

    def predict(self, X: Any) -> Any:
        """Responses, 1-D if y was; or labels of the type that `fit` was given."""
        chain = self._chain_for("predict")
        if self.classes_ is not None:
            return labels_at(self.classes_, self._answer(chain.class_indices, X))
        values = self._answer(chain.values, X)
        return values.T[0] if self.y_is_vector_ else values

    def class_indices(self, X: Any) -> Array:
        """Each row's place in `classes_`, or -1."""
        chain = self._chain_for("predict")
        if self.classes_ is None:
            raise InputError(f"{self.describe()} is not a classifier")
        return self._answer(chain.class_indices, X)

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        return self._answer(self._chain_for("predict_proba").probabilities, X)

    def transform(self, X: Any) -> Array:
        """The scores; or the preprocessed rows, if there is no latent step."""
        return self._answer(self._chain_for("transform").transform, X)

    def inverse_transform(self, scores: Any) -> Array:
        """The rows that these scores stand for, in the units of the input."""
        chain = self._chain_for("transform")
        width = chain.transformers[-1].n_features_out_
        return _answer(chain.inverse_transform, scores, width, None, "scores")

    def impute(self, X: Any) -> Array:
        """X with each NaN replaced by its expected value, given the rest of the row."""
        chain = self._chain_for(None)
        chain.require_projection("impute")
        return self._answer(chain.impute, X)

    def diagnose(self, X: Any) -> Diagnosis:
        """How far each row is from what the latent step was fitted on."""
        t2, q = (half.T[0] for half in self._monitor("diagnose", X))
        t2_limit, q_limit = self.limits_
        return Diagnosis(t2, q, t2_limit, q_limit, ~((t2 <= t2_limit) & (q <= q_limit)))

    def contributions(self, X: Any) -> Contributions:
        """Which channels are behind each row's T² and Q."""
        return Contributions(*self._monitor("contributions", X))

    def with_limits(self, t2: float | None = None, q: float | None = None) -> Self:
        """A copy with alarm limits of your own. None keeps a limit, and infinity turns it off."""
        self._chain_for("diagnose")
        limits = list(self.record.limits)
        for position, (name, limit) in enumerate({"t2": t2, "q": q}.items()):
            if limit is not None:
                if not (isinstance(limit, float) and limit == np.inf):
                    require_between(f"the limit {name}", limit, 0, np.inf)
                limits[position] = float(limit)
        return self._with(limits=tuple(limits))

    def evaluate(self, X: Any, y: Any = None, *, kind: str = "test") -> Metrics:
        """The model's error on these rows. Chunks may carry y themselves.

        `kind` says what the rows are: "test", "training", or "unknown" if they may be either.
        """
        self._chain_for("predict")
        require_choice("kind", kind, ("test", "training", "unknown"))
        return score_rows(self, X, y, kind)

    def score(self, X: Any, y: Any = None) -> float:
        """Accuracy, or the mean R² of the responses: the figure that scikit-learn maximises."""
        return self.evaluate(X, y).merit

    def with_validation(self, *scores: Metrics) -> Self:
        """A copy that keeps the figures of `evaluate` or `cross_validate`, but not their rows."""
        self._chain_for("predict")
        for new in scores:
            new.require_match(self)
        by_kind = {kept.kind: kept.without_rows() for kept in (*self.record.validation, *scores)}
        return self._with(validation=tuple(by_kind[kind] for kind in sorted(by_kind)))

    def to_bytes(self) -> bytes:
        """The model file. The same model gives the same bytes."""
        from mvgen.model.file import to_bytes

        return to_bytes(self)

    def save(self, path: StrPath) -> None:
        """Write the model file, which `mvgen.load` reads. Only another model file is replaced."""
        from mvgen.model.file import save

        save(self, path)

    @property
    def functions(self) -> tuple[str, ...]:
        """Those of predict, predict_proba, transform, diagnose and contributions that it has."""
        return self._chain_for(None).functions

    @property
    def feature_names_in_(self) -> Names | None:
        return self.record.feature_names

    @property
    def response_names_(self) -> Names | None:
        return self.record.response_names

    @property
    def y_is_vector_(self) -> bool:
        """Whether `predict` gives one value for each row, with no axis of responses."""
        predictor = self._chain_for(None).predictor
        if predictor is None or self.classes_ is not None:
            return predictor is not None
        known = (self.record.y_is_vector, predictor.record.y_is_vector, predictor.n_values_ == 1)
        return next(answer for answer in known if answer is not None)

    @property
    def limits_(self) -> tuple[float, float]:
        """The limits of T² and Q that are in force."""
        chain = self._chain_for(None)
        t2, q = np.inf, np.inf
        if chain.latent is not None and "diagnose" in chain.functions:
            t2, q = chain.latent.alarm_limits(self.confidence, self.limits == "validated")
        own_t2, own_q = self.record.limits
        return float(own_t2 or t2), float(own_q or q)

    @property
    def limit_kinds_(self) -> tuple[str, ...]:
        """Where each of `limits_` is from: "validated", "classical", "own"; or "none"."""
        limits, latent = self.limits_, self.chain.latent
        validated = self.limits == "validated" and latent and latent.limit_table_ is not None
        kind = "validated" if validated else "classical"
        return tuple(
            "own" if own else "none" if limit == np.inf else kind
            for limit, own in zip(limits, self.record.limits, strict=True)
        )

    @property
    def settings(self) -> dict[str, Any]:
        """The options of a Pipeline besides its steps. A step used alone has them too."""
        return {name: getattr(self, name) for name in ("confidence", "missing", "limits")}

    @property
    def profile_(self) -> Profile:
        chain, profile = self._chain_for(None), self.record.profile
        if not isinstance(profile, Profile):
            sample = profile or invented_sample(chain)
            profile = replace(sample.profile(chain), invented=profile is None)
            self.record = replace(self.record, profile=profile)
        return profile

    def spread(self, function: str) -> Array:
        """The deviation of each output of "predict" or "transform" on the training rows."""
        if function not in self.profile_.spreads:
            raise InputError(f"{self.describe()} has no spread for {function!r}")
        return self.profile_.spreads[function]

    @property
    def validation_(self) -> dict[str, Metrics]:
        """The figures kept by `with_validation`, under their kinds."""
        return {scores.kind: scores for scores in self.record.validation}

    @property
    def error_(self) -> Array | None:
        """Each response's RMSE: on the test set, else cross-validated, else in training."""
        if self.classes_ is not None:
            return None
        best = self.validation_.get("test") or self.validation_.get("cross-validation")
        return self.profile_.training_rmse if best is None else np.atleast_1d(vars(best)["rmse"])

    def _chain_for(self, function: str | None) -> Chain:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"{self.describe()} is not fitted yet: call fit first")
        chain = self.chain
        if function is not None and function not in chain.functions:
            raise InputError(f"{self.describe()} has no {function}: {_NEEDS[function]}")
        return chain

    def _answer(self, formula: Callable[[Array], Array], X: Any) -> Any:
        return _answer(formula, X, self.n_features_in_, self.record.feature_names, "X")

    def _monitor(self, function: str, X: Any) -> list[Any]:
        chain = self._chain_for(function)
        return halves(self._answer(partial(chain.monitor, by_channel=function != "diagnose"), X))

    def _with(self, **changes: Any) -> Self:
        twin = copy(self)
        twin.record = replace(self.record, **changes)
        return twin

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __getstate__(self) -> dict[str, Any]:
        if isinstance(self.record.profile, Sample):
            _ = self.profile_  # so that a pickle holds no training row either
        return vars(self)

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags, TransformerTags

        chain = self.chain
        tags = Tags(None, TargetTags(required=any(step.supervised for step in chain.steps)))
        if chain.steps[-1].classifies:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif chain.predictor is not None:
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        if chain.latent is not None or chain.predictor is None:
            tags.transformer_tags = TransformerTags()
        return tags

    def _repr_html_(self) -> str:
        return model_html(self)


def _answer(
    formula: Callable[[Array], Array], X: Any, width: int, names: Names | None, what: str
) -> Any:
    if (blocks := as_blocks(X)) is not None:
        return blocks.answer(formula, width, names)
    rows, single = query_rows(X, width, names, what)
    return formula(rows)[0] if single else formula(rows)
