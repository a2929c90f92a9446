"""The kinds of step, and the hooks that each fills in.

A step is options, fitted arrays and a textbook float64 forward pass. `Model` turns the hooks into
`fit`, `predict`, `transform`, `diagnose`, `save` and the rest, alike for a pipeline and for a step
used alone. So a hook never meets a data frame, a single row or a wrong width. In the forward hooks
Z is a float64 block of rows that must not be written to, floating-point warnings are off, and a row
that has no answer is given NaN.
"""

from typing import Any, ClassVar, Self

import numpy as np

from mvgen.data.frames import Names
from mvgen.data.training import Training
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.base import Model
from mvgen.model.chain import Chain
from mvgen.steps.deferred import Deferred


class Step(Model):
    """One stage of a chain. Its constructor stores each option under its own name, and no more."""

    channelwise: ClassVar[bool] = False
    """Each output depends on one input, so that NaN stays in its channel."""
    computes: ClassVar[bool] = True
    """The output is rounded arithmetic, and not merely chosen from the input."""
    supervised: ClassVar[bool] = False
    """`learn` needs `data.Y`."""
    classifies: ClassVar[bool] = False
    """`learn` needs `data.labels`; `classes_` is set before it is called."""
    screens_input: ClassVar[bool] = False
    """`learn` meets NaN and infinity itself (`data.require_finite` words the error). Otherwise it
    is given finite rows only."""
    projects: ClassVar[bool] = False
    predicts: ClassVar[bool] = False

    saved: ClassVar[dict[str, Any]] = {"n_features_in_": int}
    """The fitted attributes that the model file keeps, on top of those of the base classes.

    Each maps to a type (`bool`, `float | None`), or to the axes of a float64 array: "p" is the
    input width, and other letters must agree within the step. "p k" is a matrix, "k?" a vector
    or None, and "k:int64" a vector of another dtype. Nothing here may disclose a training row.
    """
    unsaved_options: ClassVar[tuple[str, ...]] = ()
    """Options that are about the training rows (weights, starts, partitions). Unless they are
    all mere numbers, the model file leaves them out, and they load as their defaults."""

    n_features_in_: int
    input_columns: Array | None = None
    """During a fit: the user's columns that reach this step, if an earlier one chose among them."""
    frozen = False
    """The arrays were supplied (see `with_arrays`), so a pipeline keeps them when it is fitted."""

    @property
    def learns_from_rows(self) -> bool:
        """False if the options and the number of columns settle the step."""
        return True

    @property
    def fits_gaps(self) -> bool:
        """Whether rows with NaN take part in a fit that mixes the channels."""
        return False

    def passes(self, raw: bool) -> int | None:
        """How often `learn` reads the rows, if it takes any `TrainingRows`; None if it needs them
        all at once. `raw` says that no earlier step does arithmetic."""
        return None if self.learns_from_rows else 0

    def check_options(self) -> None:
        """Raise InputError for options that no data could suit. The step's name is added."""

    def learn(self, data: Training) -> Array | None:
        """Set the fitted attributes; `n_features_in_` is set already. Errors get the step's name.

        May return `apply(data.X)` if `data.output_wanted` and the fit has it to hand.
        """
        return None

    def for_fold(self, n_rows: int, weights: Array | None) -> Self:
        """An unfitted step that repeats this fit, with its choices made, on some of its rows."""
        return self.unfitted()

    def check_arrays(self) -> None:
        """Raise InputError if loaded attributes have the right shapes but cannot be a fit."""

    def apply(self, Z: Array) -> Array:
        """The transformed rows."""
        raise NotImplementedError

    def invert(self, Z: Array) -> Array:
        """The rows that `apply` would have turned into Z."""
        raise InputError(f"{self.describe()} discards information, so it cannot be inverted")

    @property
    def n_features_out_(self) -> int:
        """The width of `apply`'s result."""
        return self.n_features_in_

    def columns_out(self, columns: Array | None) -> Array | None:
        """The `input_columns` of the next step."""
        return None if self.projects else columns

    def names_out(self, names: Names | None) -> Names | None:
        """The names of `apply`'s columns, if they are still the user's."""
        return names

    def margins(self, Z: Array) -> Array | None:
        """How close these rows come to a cut or to being flat; None if it has neither."""
        return None

    def typical_rows(self, random: np.random.Generator, n_rows: int) -> Array | None:
        """Plausible inputs made up from the fitted arrays, for a model that came without data."""
        return None

    def saved_options(self) -> dict[str, Any]:
        options = self.get_params()
        if all(isinstance(options[name], int | str | None) for name in self.unsaved_options):
            return options
        return {name: value for name, value in options.items() if name not in self.unsaved_options}

    def describe(self) -> str:
        """The step as its model file has it: "SavGol(15, 2, deriv=1)", or "SNV"."""
        return self._call_text(self.saved_options()).removesuffix("()")

    def with_arrays(self, n_features_in: int, **fitted: Any) -> Self:
        """This step, fitted by decree: `PCA(k).with_arrays(p, mean_=..., projection_=...)`."""
        vars(self).update(fitted, n_features_in_=n_features_in, frozen=True)
        return self

    @property
    def chain(self) -> Chain:
        return Chain((self,), self.missing)

    def _chain_to_fit(self) -> Chain:
        self.frozen = False
        return self.chain


class Imported(Step):
    """A step that another library fitted, and that mvgen can run but not fit."""

    def __init__(self, source: str) -> None:
        self.source = source

    def learn(self, data: Training) -> None:
        raise InputError("it was fitted by another library: refit it there, and convert it again")

    def describe(self) -> str:
        return str(self.source)

    def __repr__(self) -> str:
        return f"<imported {self.source}>"


class Projector(Step):
    """A latent model: `apply` gives the scores, and `invert` rebuilds rows from them."""

    projects = True

    mean_: Array
    projection_: Array
    score_variance_: Array | None
    deferred_limits = Deferred()

    @property
    def limit_table_(self) -> Array | None:
        """The validated limits of T² and Q, a column for each of `alarms.DEVIATES`; or None."""
        return self.deferred_limits.value

    @limit_table_.setter
    def limit_table_(self, table: Array | None) -> None:
        self.deferred_limits = Deferred(value=table)

    @property
    def missing(self) -> str:  # type: ignore[override]
        """Used alone, a step that learns from rows with gaps also answers them."""
        return "project" if self.fits_gaps else "reject"

    @property
    def n_features_out_(self) -> int:
        return self.projection_.shape[1]

    def names_out(self, names: Names | None) -> Names | None:
        return None

    def statistics(self, Z: Array) -> tuple[Array, Array]:
        """T² and Q of each row."""
        raise NotImplementedError

    def channel_contributions(self, Z: Array) -> tuple[Array, Array]:
        """Each channel's part of T² and of Q: two arrays shaped like Z."""
        raise NotImplementedError

    def alarm_limits(self, confidence: float, validated: bool) -> tuple[float, float]:
        """The limits of T² and Q; inf where unknown."""
        raise NotImplementedError

    def fill(self, Z: Array) -> Array:
        """A copy of Z with its gaps filled; a row with too few channels keeps its NaN.

        It is given rows with gaps only, none infinite. The caller scales Q by p / observed.
        """
        raise NotImplementedError


class Predictor(Step):
    """A step that can end a chain with responses, or with a value for each class."""

    predicts = True
    supervised = True
    takes_nan: ClassVar[bool] = False
    """`values` has a rule of its own for NaN."""

    @property
    def n_values_(self) -> int:
        """The number of responses or classes."""
        raise NotImplementedError

    @property
    def has_probabilities(self) -> bool:
        return False

    def values(self, Z: Array) -> Array:
        """A column for each response or class. The label is the first class of greatest value."""
        raise NotImplementedError

    def probabilities(self, values: Array) -> Array:
        raise NotImplementedError


class LinearPredictor(Predictor):
    """`(z - mean_) @ weights_ + bias_`. PLS is both this and a `Projector`."""

    saved: ClassVar = {"mean_": "p", "weights_": "p m", "bias_": "m"}

    mean_: Array
    weights_: Array
    bias_: Array
    link_: str | None = None

    @property
    def n_values_(self) -> int:
        return len(self.bias_)

    @property
    def has_probabilities(self) -> bool:
        return self.link_ == "softmax"

    def check_arrays(self) -> None:
        super().check_arrays()
        if not all(np.isfinite(array).all() for array in (self.mean_, self.weights_, self.bias_)):
            raise InputError("its coefficients hold NaN or infinity")

    def values(self, Z: Array) -> Array:
        return (Z - self.mean_) @ self.weights_ + self.bias_

    def probabilities(self, values: Array) -> Array:
        odds = np.exp(values - values.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)
