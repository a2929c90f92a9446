"""The kinds of step, and the hooks that each fills in.

A step is options, fitted arrays and a textbook float64 forward pass. The model layer turns the
hooks into `fit`, `predict`, `transform` and the rest, alike for a pipeline and for a step used
alone. So a hook never meets a data frame, a single row or a wrong width. In the forward hooks Z is
a float64 block of rows that must not be written to, floating-point warnings are off, and a row that
has no answer is given NaN.
"""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, ClassVar, Self

import numpy as np

from mvgen.data.frames import Names
from mvgen.data.summary import Summary
from mvgen.data.training import Training
from mvgen.errors import InputError, LocatedError
from mvgen.linalg.floats import Array
from mvgen.steps.estimator import Estimator


class Pass(Enum):
    """What a step gathers in one reading of the rows."""

    SUMS = auto()  # a few numbers for each column
    SQUARE = auto()  # a p x p matrix, which is worth it only if the rows outnumber the columns
    DEVIATIONS = auto()  # `data.deviations()`, after which the step gives `summary_out`
    MOMENTS = auto()  # `data.moments()`: square too, and one pass with DEVIATIONS just before


class Step(Estimator):
    """One stage of a chain. Its constructor stores each option under its own name, and no more."""

    example: ClassVar[str]
    """The step in the language of `--steps`, fit for rows of channels ch1 to ch24. A class of this
    folder that sets it joins the names in `mvgen`, `--steps`, the model file and the tests."""
    spectrum_options: ClassVar[tuple[str, ...]] = ()
    """Options for which `--steps` takes the name of a file."""
    columns_option: ClassVar[str | None] = None
    """The option that all the arguments in `--steps` go to, as names and ranges of columns."""
    row_options: ClassVar[tuple[str, ...]] = ()
    """Options with an entry for each training row, which are paired with X as y is."""

    channelwise: ClassVar[bool] = False
    """Each output depends on one input, so that NaN stays in its channel."""
    computes: ClassVar[bool] = True
    """The output is rounded arithmetic, and not merely chosen from the input."""
    supervised: ClassVar[bool] = False
    """`learn` needs `data.Y`."""
    classifies: ClassVar[bool] = False
    """`learn` needs `data.truth`; `classes_` is set before it is called."""
    screens_input: ClassVar[bool] = False
    """`learn` meets NaN and infinity itself (`data.require_finite` words the error). Otherwise it
    is given finite rows only."""
    takes_nan: ClassVar[bool] = False
    """The forward pass has a rule of its own for NaN."""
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
    classes_: Any = None
    frozen = False
    """The arrays were supplied (see `with_arrays`), so a pipeline keeps them when it is fitted."""
    learns_from_rows = True
    """False if the options and the number of columns settle the step."""
    fits_gaps = False
    """Rows with NaN take part in a fit that mixes the channels."""
    whole_table_option: str | None = None
    """The option to blame when `passes` is None."""

    def passes(self, raw: bool) -> tuple[Pass, ...] | None:
        """What `learn` reads the rows for, if it takes any `TrainingRows`; None if it needs them
        all at once. `raw` says that no earlier step does arithmetic."""
        return None if self.learns_from_rows else ()

    def prefers_moments(self, n_rows: int, width: int) -> bool:
        """Whether it loses nothing by getting the moments of a tall table that is in memory."""
        return False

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

    @property
    def keeps_channels(self) -> bool:
        """Output i stands for input i, which is not assumed of a step that sets its own width."""
        return type(self).n_features_out_ is Step.n_features_out_

    def columns_out(self, columns: Array | None) -> Array | None:
        """The `input_columns` of the next step's data."""
        return columns if self.keeps_channels else None

    def names_out(self, names: Names | None) -> Names | None:
        """The names of `apply`'s columns, if they are still the user's."""
        return names if self.keeps_channels else None

    def summary_out(self, summary: Summary) -> Summary:
        """That of `apply`'s rows, from that of its input. See `Pass.DEVIATIONS`."""
        raise NotImplementedError

    def margins(self, Z: Array) -> Array | None:
        """How close these rows come to a cut or to being flat; None if it has neither."""
        return None

    def typical_rows(self, random: np.random.Generator, n_rows: int) -> Array | None:
        """Plausible inputs made up from the fitted arrays, for a model that came without data."""
        return None

    def saved_attributes(self) -> dict[str, Any]:
        """`saved`, gathered over the step's classes."""
        saved = {"classes_": np.ndarray} if self.classifies else {}
        for kind in reversed(type(self).__mro__):
            saved |= vars(kind).get("saved", {})
        return saved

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


def in_step(step: Step, hook: Callable[..., Any], *arguments: Any) -> Any:
    """Call one of a step's hooks, and name the step in any complaint."""
    try:
        return hook(*arguments)
    except InputError as error:
        found = error if isinstance(error, LocatedError) else LocatedError(str(error))
        culprit = found.step or step.describe()  # a pass over blocks runs the earlier steps too
        raise LocatedError(found.before, found.row, found.after, culprit) from None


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


class Predictor(Step):
    """A step that can end a chain with responses, or with a value for each class."""

    predicts = True
    supervised = True
    y_is_vector: bool | None = None
    """For a step that was fitted elsewhere: its answers have no axis of responses."""

    @property
    def n_values_(self) -> int:
        """The number of responses or classes."""
        raise NotImplementedError

    @property
    def has_probabilities(self) -> bool:
        return self.classifies

    def values(self, Z: Array) -> Array:
        """A column for each response or class. The label is the first class of greatest value."""
        raise NotImplementedError

    def probabilities(self, values: Array) -> Array:
        return values


class LinearPredictor(Predictor):
    """`(z - mean_) @ weights_ + bias_`. PLS is both this and a `Latent`."""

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
