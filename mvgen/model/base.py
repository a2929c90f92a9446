"""What every model can do, be it a pipeline or a step used alone."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from mvgen.errors import InputError, NotFittedError
from mvgen.files import StrPath
from mvgen.model.chain import Chain
from mvgen.model.display import Table, model_html
from mvgen.model.estimator import Estimator, require_between
from mvgen.model.inputs import Array, Names, as_labels, as_responses, query_rows, training_rows
from mvgen.model.profile import Profile, Record, Sample, invented_sample
from mvgen.model.scores import Scores, labels_at, score_test_set
from mvgen.model.training import Training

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

    def table(self) -> Table:
        t2, q = np.atleast_1d(self.t2, self.q)
        title = f"Outliers: {np.sum(self.outlier):,} of {len(t2):,} rows"
        if unanswered := np.isnan(t2).sum():
            title += f" ({unanswered:,} unanswered)"
        rows = [
            [name, f"{limit:.4g}", f"{np.nanmax(each, initial=0):.4g}", f"{(each > limit).sum():,}"]
            for name, each, limit in (("T²", t2, self.t2_limit), ("Q", q, self.q_limit))
        ]
        return Table(title, ["", "limit", "largest", "rows above"], rows)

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

    A row that cannot be answered gets NaN, the label None and an outlier flag, never an exception.
    """

    missing: str = "reject"
    confidence: float = 0.99
    n_features_in_: int
    classes_: Any = None
    record = Record()

    @property
    def chain(self) -> Chain:
        raise NotImplementedError

    def _chain_to_fit(self) -> Chain:
        raise NotImplementedError

    def describe(self) -> str:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(X, y, output_wanted=False)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        rows, output = self._fit(X, y, output_wanted=True)
        return self.transform(rows) if output is None else output

    def _fit(self, X: Any, y: Any, output_wanted: bool) -> tuple[Array, Array | None]:
        before = vars(self).copy()
        try:
            chain = self._chain_to_fit()
            chain.check()
            means_refit = y is not None or self.record.original is not None
            if means_refit and all(step.given for step in chain.steps):
                raise InputError(f"{self.describe()} was fitted elsewhere, and cannot be refitted")
            data = _training_data(chain, X, y)
            output = chain.fit(data, output_wanted)
        except BaseException:
            self.__dict__ = before  # a failed fit leaves the earlier one whole
            raise
        target = data.target
        self.n_features_in_, self.classes_ = data.X.shape[1], chain.steps[-1].classes_
        self.record = Record(
            data.names,
            target.names if target else None,
            getattr(target, "is_vector", None),
            Sample(data),
        )
        return data.X, output

    def predict(self, X: Any) -> Any:
        """Responses, 1-D if y was; or labels of the type that `fit` was given."""
        chain, rows, single = self._query("predict", X)
        if self.classes_ is None:
            answers = chain.values(rows)
            answers = answers[:, 0] if self.y_is_vector_ else answers
        else:
            answers = labels_at(self.classes_, chain.class_indices(rows))
        return answers[0] if single else answers

    def class_indices(self, X: Any) -> Array:
        """Each row's place in `classes_`, or -1."""
        chain, rows, single = self._query("predict", X)
        if self.classes_ is None:
            raise InputError(f"{self.describe()} is not a classifier")
        return _unwrap(chain.class_indices(rows), single)

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        chain, rows, single = self._query("predict_proba", X)
        return _unwrap(chain.probabilities(rows), single)

    def transform(self, X: Any) -> Array:
        """The scores; or the preprocessed rows, if there is no latent step."""
        chain, rows, single = self._query("transform", X)
        return _unwrap(chain.transform(rows), single)

    def inverse_transform(self, scores: Any) -> Array:
        """The rows that these scores stand for, in the units of the input."""
        chain = self._chain_for("transform")
        rows, single = query_rows(scores, chain.transformers[-1].n_features_out_, None, "scores")
        return _unwrap(chain.inverse_transform(rows), single)

    def impute(self, X: Any) -> Array:
        """X with each NaN replaced by its expected value, given the rest of the row."""
        chain = self._chain_for(None)
        chain.require_projection("impute")
        rows, single = query_rows(X, self.n_features_in_, self.feature_names_in_)
        return _unwrap(chain.impute(rows), single)

    def diagnose(self, X: Any) -> Diagnosis:
        """How far each row is from what the latent step was fitted on."""
        chain, rows, single = self._query("diagnose", X)
        assert chain.latent is not None
        t2, q = (
            _unwrap(part[:, 0], single) for part in chain.monitor(rows, chain.latent.statistics)
        )
        t2_limit, q_limit = self.limits_
        return Diagnosis(t2, q, t2_limit, q_limit, ~((t2 <= t2_limit) & (q <= q_limit)))

    def contributions(self, X: Any) -> Contributions:
        """Which channels are behind each row's T² and Q."""
        chain, rows, single = self._query("contributions", X)
        assert chain.latent is not None
        t2, q = chain.monitor(rows, chain.latent.channel_contributions)
        return Contributions(_unwrap(t2, single), _unwrap(q, single))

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

    def evaluate(self, X: Any, y: Any) -> Scores:
        """The model's error on a test set."""
        self._chain_for("predict")
        return score_test_set(self, X, y)

    def score(self, X: Any, y: Any) -> float:
        """Accuracy, or the mean R² of the responses: the figure that scikit-learn maximises."""
        return self.evaluate(X, y).merit

    def with_validation(self, *scores: Scores) -> Self:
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
            t2, q = chain.latent.limits(self.confidence)
        own_t2, own_q = self.record.limits
        return float(own_t2 or t2), float(own_q or q)

    @property
    def profile_(self) -> Profile:
        chain, profile = self._chain_for(None), self.record.profile
        if not isinstance(profile, Profile):
            profile = (profile or invented_sample(chain)).profile(chain)
            self.record = replace(self.record, profile=profile)
        return profile

    def spread(self, function: str) -> Array:
        """The deviation of each output of "predict" or "transform" on the training rows."""
        if function not in self.profile_.spreads:
            raise InputError(f"{self.describe()} has no spread for {function!r}")
        return self.profile_.spreads[function]

    @property
    def validation_(self) -> dict[str, Scores]:
        """The figures kept by `with_validation`, under "test" and "cross-validation"."""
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

    def _query(self, function: str, X: Any) -> tuple[Chain, Array, bool]:
        chain = self._chain_for(function)
        return chain, *query_rows(X, self.n_features_in_, self.record.feature_names)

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


def _unwrap(answers: Array, single: bool) -> Array:
    return answers[0] if single else answers


def _training_data(chain: Chain, X: Any, y: Any) -> Training:
    rows, names = training_rows(X)
    learners = [step for step in chain.steps if step.supervised and not step.given]
    if not learners:
        return Training(rows, names)
    if y is None:
        raise InputError(f"{learners[0].describe()} needs y: call fit(X, y)")
    read = as_labels if chain.steps[-1].classifies else as_responses
    return Training(rows, names, read(y, len(rows)))
