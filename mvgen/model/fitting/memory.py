"""One block of rows on its way through a fit. A table in memory is a single such block."""

from dataclasses import replace

import numpy as np

from mvgen.data.blocks import map_blocks
from mvgen.data.inputs import Target
from mvgen.data.training import Training
from mvgen.errors import InputError
from mvgen.linalg.floats import Array
from mvgen.model.chain import Chain
from mvgen.steps.base import Step, in_step


class InMemory(Training):
    @property
    def width(self) -> int:
        return self.X.shape[1]

    @property
    def classes(self) -> Array | None:
        return None if self.target is None else self.target.classes

    def for_response(self, column: int, n_heads: int) -> "InMemory":
        """The same rows with one head's column of y."""
        if self.target is None:
            return self
        if self.Y.shape[1] != n_heads:
            raise InputError(f"y has {self.Y.shape[1]} columns, but the model has {n_heads} heads")
        return replace(self, target=Target(None, self.Y[:, [column]], is_vector=True))

    def for_step(self, step: Step, following: Step | None) -> "InMemory":
        """The rows in a form that the step can take, or an error."""
        if not (step.screens_input or step.frozen):
            in_step(step, self.require_finite)
        return self

    def teach(self, step: Step, output_wanted: bool) -> Array | None:
        self.output_wanted = output_wanted
        return step.learn(self)

    def after(self, step: Step, output: Array | None, fillers: tuple[Step, ...]) -> "InMemory":
        """What the fitted step makes of the rows. `output` is that, if its fit had it to hand."""
        if not len(self.X):
            output = np.empty((0, step.n_features_out_))
        elif output is None:
            output = map_blocks(step.apply, self.X)
        if step in fillers and (gappy := ~np.isfinite(output).all(axis=1)).any():
            # Rows with gaps may have had no part in the latent fit, but later steps can use them.
            output[gappy] = Chain((step,), "project").transform(self.X[gappy])
        names, columns = step.names_out(self.names), step.columns_out(self.input_columns)
        raw = self.raw and not step.computes
        return InMemory(output, names, self.target, raw, self.groups, columns)

    def finish(self) -> None:
        """Nothing is left to do: each step's input was screened as it came."""

    def pick(self, rows: Array) -> "InMemory":
        target = None if self.target is None else self.target.pick(rows)
        groups = None if self.groups is None else self.groups[rows]
        return InMemory(self.X[rows], None, target, self.raw, groups)
