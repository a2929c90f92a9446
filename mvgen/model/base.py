"""The methods that users call, in groups: a step used alone has only those that suit it."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from mvgen.data.checks import require_between, require_choice, require_positive
from mvgen.data.frames import Names
from mvgen.data.inputs import query_rows
from mvgen.data.sources import as_blocks
from mvgen.data.training import Training
from mvgen.errors import InputError, NotFittedError, option
from mvgen.files import StrPath, write_atomically
from mvgen.limits import MAX_STEPS
from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain
from mvgen.model.display import TextTable, limit_sources, steps_table
from mvgen.model.evaluation import evaluate
from mvgen.model.file.write import require_replaceable, to_bytes
from mvgen.model.fit import fit_model
from mvgen.model.functions import (
    CLASSIFY,
    CONTRIBUTIONS,
    DIAGNOSE,
    PROBABILITIES,
    REGRESS,
    TRANSFORM,
    Function,
    Kind,
)
from mvgen.model.heads import Heads
from mvgen.model.metrics import Metrics, labels_at
from mvgen.model.profile import Profile, Record, Sample, invented_rows
from mvgen.steps.base import Step
from mvgen.steps.estimator import Estimator
from mvgen.steps.latent import Latent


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


class BaseModel(Estimator):
    """What can be fitted and saved. X is an array or a data frame, or a 1-D row.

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
    def heads(self) -> Heads:
        raise NotImplementedError

    @property
    def chain(self) -> Chain:
        """Of a model with one head."""
        return self.heads.chain

    def describe(self) -> str:
        """The steps in one line: "SNV, SavGol(15, 2, deriv=1), PLS(10)"."""
        return self.heads.describe()

    def _checked_heads(self) -> Heads:
        (heads := self.heads).check()
        return heads

    def _heads_to_fit(self) -> Heads:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, *, groups: Any = None) -> Self:
        """Rows with the same value in `groups` stay together when the fit leaves some out."""
        self._fit(X, y, groups, output_wanted=False)
        return self

    def _fit(self, X: Any, y: Any, groups: Any, output_wanted: bool) -> Array | None:
        before = vars(self).copy()
        try:
            heads = self._heads_to_fit()
            means_refit = y is not None or self.record.original is not None
            if means_refit and all(step.frozen for step in heads.steps):
                raise InputError(f"{self.describe()} was fitted elsewhere, and cannot be refitted")
            self.record = Record()  # a step may be sent to other processes while it learns
            validated = self.limits == "validated"
            self.record, output = fit_model(heads, X, y, groups, output_wanted, validated)
            self._mark_fitted(heads)
        except BaseException:
            self.__dict__ = before  # a failed fit leaves the earlier one whole
            raise
        return output

    def _mark_fitted(self, heads: Heads) -> None:
        heads.check_widths()
        self.n_features_in_, self.classes_ = heads.steps[0].n_features_in_, heads.classes_

    def to_bytes(self) -> bytes:
        """The model file. The same model gives the same bytes."""
        profile = self.profile_
        return to_bytes(self._checked_heads(), replace(self.record, profile=profile), self.settings)

    def save(self, path: StrPath) -> None:
        """Write the model file, which `mvgen.load` reads. Only another model file is replaced."""
        content = self.to_bytes()
        require_replaceable(Path(path))
        write_atomically({Path(path): content})

    @property
    def functions(self) -> tuple[str, ...]:
        """The names of those that can become C."""
        return tuple(self._heads_for().functions)

    @property
    def feature_names_in_(self) -> Names | None:
        return self.record.feature_names

    @property
    def settings(self) -> dict[str, Any]:
        """The options of a Pipeline besides its steps. A step used alone has them too."""
        return {name: getattr(self, name) for name in ("confidence", "missing", "limits")}

    @property
    def profile_(self) -> Profile:
        heads, profile = self._heads_for(), self.record.profile
        if not isinstance(profile, Profile):
            sample = profile or Sample.of(Training(invented_rows(heads.chain)))
            profile = replace(sample.profile(heads), invented=profile is None)
            self.record = replace(self.record, profile=profile)
        return profile

    def _heads_for(self, *functions: Function) -> Heads:
        """Refuses a model that is not fitted, or that has none of these functions."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"{self.describe()} is not fitted yet: call fit first")
        heads = self.heads
        if functions and not any(map(heads.has, functions)):
            needs = "several heads only predict" if heads.are_several else functions[0].needs
            raise InputError(f"{self.describe()} has no {functions[0].name}: {needs}")
        return heads

    def _call(self, function: Function, X: Any) -> Any:
        return self._answer(partial(self._heads_for(function).run, function.formula), X)

    def _answer(self, formula: Callable[[Array], Array], X: Any) -> Any:
        return _answer(formula, X, self.n_features_in_, self.record.feature_names, "X")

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

        heads = self.heads
        tags = Tags(None, TargetTags(required=any(step.supervised for step in heads.steps)))
        if heads.classifies:
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        elif heads.has(REGRESS):
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        if heads.has(TRANSFORM):
            tags.transformer_tags = TransformerTags()
        return tags

    def _tables(self) -> list[TextTable]:
        return [steps_table(self.heads)]

    def _repr_html_(self) -> str:
        if self.__sklearn_is_fitted__():
            return "".join(table.html() for table in self._tables())
        return TextTable("Not fitted", ["step"], [[s.describe()] for s in self.heads.steps]).html()


class Transforming(BaseModel):
    def fit_transform(self, X: Any, y: Any = None, *, groups: Any = None) -> Array:
        """`fit` and then `transform`, without a second pass where the fit has the same answer."""
        output = self._fit(X, y, groups, output_wanted=True)
        chain = self._heads_for(TRANSFORM).chain
        gaps_matter = chain.missing == "project" or any(step.fits_gaps for step in chain.steps)
        return self.transform(X) if output is None or gaps_matter else output

    def transform(self, X: Any) -> Array:
        """The scores; or the preprocessed rows, if there is no latent step."""
        return self._call(TRANSFORM, X)

    def inverse_transform(self, scores: Any) -> Array:
        """The rows that these scores stand for, in the units of the input."""
        chain = self._heads_for(TRANSFORM).chain
        width = chain.transformers[-1].n_features_out_
        return _answer(chain.inverse_transform, scores, width, None, "scores")


class Monitoring(BaseModel):
    def impute(self, X: Any) -> Array:
        """X with each NaN replaced by its expected value, given the rest of the row."""
        chain = self._heads_for().chain
        chain.require_projection("impute")
        return self._answer(chain.impute, X)

    def diagnose(self, X: Any) -> Diagnosis:
        """How far each row is from what the latent step was fitted on."""
        t2, q = (half.T[0] for half in _halves(self._call(DIAGNOSE, X)))
        t2_limit, q_limit = self.limits_
        return Diagnosis(t2, q, t2_limit, q_limit, ~((t2 <= t2_limit) & (q <= q_limit)))

    def contributions(self, X: Any) -> Contributions:
        """Which channels are behind each row's T² and Q."""
        return Contributions(*_halves(self._call(CONTRIBUTIONS, X)))

    def with_limits(self, t2: float | None = None, q: float | None = None) -> Self:
        """A copy with alarm limits of your own. None keeps a limit, and infinity turns it off."""
        self._heads_for(DIAGNOSE)
        limits = list(self.record.limits)
        for position, (name, limit) in enumerate({"t2": t2, "q": q}.items()):
            if limit is not None:
                if not (isinstance(limit, float) and limit == np.inf):
                    require_positive(option(name), limit)
                limits[position] = float(limit)
        return self._with(limits=tuple(limits))

    @property
    def limits_(self) -> tuple[float, float]:
        """The limits of T² and Q that are in force."""
        t2, q = np.inf, np.inf
        if latent := self._monitored():
            t2, q = latent.alarm_limits(self.confidence, self.limits == "validated")
        own_t2, own_q = self.record.limits
        return float(own_t2 or t2), float(own_q or q)

    @property
    def limit_kinds_(self) -> tuple[str, ...]:
        """Where each of `limits_` is from: "validated", "classical", "own"; or "none"."""
        limits, latent = self.limits_, self._monitored()
        validated = self.limits == "validated" and latent and latent.limit_table_ is not None
        kind = "validated" if validated else "classical"
        return tuple(
            "own" if own else "none" if limit == np.inf else kind
            for limit, own in zip(limits, self.record.limits, strict=True)
        )

    def _monitored(self) -> Latent | None:
        heads = self._heads_for()
        return heads.chain.latent if heads.has(DIAGNOSE) else None

    def _tables(self) -> list[TextTable]:
        if not self._monitored():
            return super()._tables()
        rows = [["limit", *(f"{x:.6g}" for x in self.limits_)], ["kind", *limit_sources(self)]]
        return [*super()._tables(), TextTable("Alarm limits", ["", "T²", "Q"], rows)]


class Predicting(BaseModel):
    def predict(self, X: Any) -> Any:
        """Responses, 1-D if y was; or labels of the type that `fit` was given."""
        if self.classes_ is not None:
            return labels_at(self.classes_, self._call(CLASSIFY, X))
        heads = self._heads_for(REGRESS)
        values = self._answer(partial(heads.run, REGRESS.formula), X)
        return values.T[0] if self.record.answers_are_vectors(heads) else values

    def evaluate(self, X: Any, y: Any = None, *, kind: str = "test") -> Metrics:
        """The model's error on these rows. Chunks may carry y themselves.

        `kind` says what the rows are: "test", "training", or "unknown" if they may be either.
        """
        heads = self._heads_for(REGRESS, CLASSIFY)
        require_choice("kind", kind, ("test", "training", "unknown"))
        return evaluate(heads, self.record, X, y, kind)

    def score(self, X: Any, y: Any = None) -> float:
        """Accuracy, or the mean R² of the responses: the figure that scikit-learn maximises."""
        return self.evaluate(X, y).merit

    def with_validation(self, *metrics: Metrics) -> Self:
        """A copy that keeps the figures of `evaluate` or `cross_validate`, but not their rows."""
        heads = self._heads_for(REGRESS, CLASSIFY)
        by_kind = self.validation_
        for new in metrics:
            new.require_match(heads)
            by_kind[new.kind] = replace(new, predictions=None, measured=None)
        return self._with(validation=tuple(by_kind[kind] for kind in sorted(by_kind)))

    @property
    def response_names_(self) -> Names | None:
        return self.record.response_names

    @property
    def y_is_vector_(self) -> bool:
        return self.record.answers_are_vectors(self._heads_for())

    @property
    def validation_(self) -> dict[str, Metrics]:
        """The figures kept by `with_validation`, under their kinds."""
        return {metrics.kind: metrics for metrics in self.record.validation}

    @property
    def error_(self) -> Array | None:
        """Each response's RMSE: on the test set, else cross-validated, else in training."""
        if self.classes_ is not None:
            return None
        best = self.validation_.get("test") or self.validation_.get("cross-validation")
        return self.profile_.training_rmse if best is None else np.atleast_1d(vars(best)["rmse"])

    def _tables(self) -> list[TextTable]:
        return [*super()._tables(), *(metrics.table() for metrics in self.record.validation)]


class Classifying(Predicting):
    def class_indices(self, X: Any) -> Array:
        """Each row's place in `classes_`, or -1."""
        if not self._heads_for(CLASSIFY, REGRESS).classifies:
            raise InputError(f"{self.describe()} is not a classifier")
        return self._call(CLASSIFY, X)

    def predict_proba(self, X: Any) -> Array:
        """A column for each of `classes_`."""
        return self._call(PROBABILITIES, X)


class Model(Classifying, Monitoring, Transforming):
    """Several steps as one model, with every method. `fit` works on copies of the steps."""

    steps: tuple[Step, ...]
    """In the order of `heads.steps`."""

    @property
    def latent(self) -> Latent | None:
        """The step that `diagnose`, `contributions` and `missing="project"` are about."""
        return self.chain.latent

    def answers(self, function: Function, X: Array) -> list[Array]:
        """The reference for plain rows: a matrix for each of the function's outputs."""
        kinds = [output.kind for output in function.outputs]
        found = self._heads_for(function).run(function.formula, X).reshape(len(X), -1)
        answers = np.hsplit(found, len(kinds) - kinds.count(Kind.FLAGS))
        if Kind.FLAGS in kinds:
            answers.append(np.array(~(found <= self.limits_).all(axis=1, keepdims=True)))
        return answers

    @property
    def original(self) -> Any:
        """The object that this model was converted from, or None."""
        return self.record.original

    def _checked_heads(self) -> Heads:
        if not 1 <= len(self.steps) <= MAX_STEPS:
            kind = type(self).__name__
            raise InputError(f"a {kind} takes 1 to {MAX_STEPS} steps, not {len(self.steps)}")
        for position, step in enumerate(self.steps, start=1):
            if not isinstance(step, Step):
                raise InputError(
                    f"step {position} is {step!r:.80}, not an mvgen step: write "
                    "Pipeline(SNV(), PLS(6)), or use mvgen.convert for another library's model"
                )
        require_between(option("confidence"), self.confidence, 0, 1)
        require_choice("missing", self.missing, ("reject", "project"))
        require_choice(option("limits"), self.limits, ("validated", "classical"))
        return super()._checked_heads()

    def _heads_to_fit(self) -> Heads:
        self._checked_heads()
        self.steps = tuple(copy(step) if step.frozen else step.unfitted() for step in self.steps)
        return self.heads


def _answer(
    formula: Callable[[Array], Array], X: Any, width: int, names: Names | None, what: str
) -> Any:
    if (blocks := as_blocks(X)) is not None:
        return blocks.answer(formula, width, names)
    rows, single = query_rows(X, width, names, what)
    return formula(rows)[0] if single else formula(rows)


def _halves(both: Any) -> list[Any]:
    """The left and right of an array, which may be a lazy one."""
    middle = both.shape[-1] // 2
    return [both[..., :middle].copy(), both[..., middle:].copy()]
