"""A model's C interface as plain data, for the header, the manifest, the wrapper and `verify`."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from typing import Any

from mvgen.codegen.text import Index
from mvgen.compiler.fixed_point.inputs import is_chosen_by_cuts
from mvgen.compiler.ir.operations import Gather, IntegerRowScale, RowScale
from mvgen.compiler.ir.program import Function, Node, Output
from mvgen.compiler.plan import Plan

_SIZES = {"y": "N_OUTPUTS", "p": "N_CLASSES", "scores": "N_SCORES"}


@dataclass(frozen=True)
class Result:
    """A parameter through which a function answers."""

    name: str
    type: str
    size: str | None  # the macro for its length; None if it points to one value

    def declaration(self, batch: bool) -> str:
        if batch or self.size is None:
            return f"{self.type} *{self.name}"
        return f"{self.type} {self.name}[{self.size}]"

    def of_row(self, row: str) -> str:
        return (
            f"&{self.name}[{row}]"
            if self.size is None
            else f"&{self.name}[{row} * (size_t){self.size}]"
        )


@dataclass(frozen=True)
class EntryPoint:
    function: Function
    prefix: str

    @property
    def name(self) -> str:
        return self.function.name

    @property
    def fills_struct(self) -> bool:
        return self.name == "diagnose"

    @property
    def results(self) -> list[Result]:
        if self.fills_struct:
            return [Result("out", f"{self.prefix}_diagnostics", None)]
        return [
            Result(output.name, "int32_t", None)
            if output.yardstick is None
            else Result(output.name, f"{self.prefix}_output_t", self.size_macro(output))
            for output in self.function.outputs
        ]

    def size_macro(self, output: Output) -> str:
        return f"{self.prefix.upper()}_{_SIZES.get(output.name, 'N_CHANNELS')}"

    def place(self, output: Output) -> str:
        return f"&out->{output.name}" if self.fills_struct else output.name

    def places(self, name_of: Callable[[Node], str]) -> Callable[[Node], str]:
        """Where each array is: among the results, or else under its own name."""
        results = {output.node: self.place(output) for output in self.function.outputs}
        return lambda node: results.get(node) or name_of(node)

    @staticmethod
    def in_row(place: Callable[[Node], str]) -> Callable[[Node], str]:
        """The same in a block of rows."""
        return lambda node: f"&{place(node)}[{Index('row') * node.size}]"

    def symbol(self, batch: bool = False, with_params: bool = False) -> str:
        return f"{self.prefix}_{self.name}{'_batch' * batch}{'_with' * with_params}"

    def parameters(self, batch: bool = False, with_params: bool = False) -> str:
        row = "*x, size_t n_rows" if batch else f"x[{self.prefix.upper()}_N_INPUTS]"
        return ", ".join(
            [
                *[f"const {self.prefix}_params *params"] * with_params,
                f"const {self.prefix}_input_t {row}",
                *(result.declaration(batch) for result in self.results),
                *["int8_t *status"] * batch,
            ]
        )

    def signature(self, batch: bool = False, with_params: bool = False) -> str:
        return f"int {self.symbol(batch, with_params)}({self.parameters(batch, with_params)})"


def class_names(plan: Plan) -> list[str]:
    classes = plan.model.classes_
    return [] if classes is None else [str(label) for label in classes.tolist()]


def describe(plan: Plan, name: str) -> dict[str, Any]:
    model, options, scaling = plan.model, plan.options, plan.program.input_scaling
    scales = [node for node in plan.program.nodes if isinstance(node, RowScale | IntegerRowScale)]
    classes = None
    if model.classes_ is not None:
        plain = (str, int, float)
        classes = [c if type(c) in (*plain, bool) else str(c) for c in model.classes_.tolist()]
    return {
        "name": name,
        "chain": model.describe(),
        "dtype": options.format.name,
        "target": options.target.name,
        "n_inputs": model.n_features_in_,
        "input_type": options.format.input.name,
        "input_names": model.feature_names_in_ and list(model.feature_names_in_),
        "input_scale": scaling.scale.tolist() if scaling and options.format.is_fixed else None,
        "input_offset": scaling and scaling.offset.tolist(),
        # What a reading beyond the range becomes: a rail, unless clipping it changes no answer.
        "input_ends": [-32767, 32766] if is_chosen_by_cuts(model, options) else [-32768, 32767],
        "inputs_used": _inputs_used(plan),
        "response_names": model.response_names_ and list(model.response_names_),
        "y_is_vector": model.y_is_vector_,
        "classes": classes,
        "class_type": None if model.classes_ is None else model.classes_.dtype.str,
        "limits": [limit if isfinite(limit) else None for limit in model.limits_],
        "flat_below": [float(node.floor) for node in scales],
        "functions": {
            name: {
                "scratch_bytes": plan.scratch_bytes(function),
                "outputs": [_describe_output(name, output) for output in function.outputs],
            }
            for name, function in plan.program.functions.items()
        },
    }


def _inputs_used(plan: Plan) -> list[int] | None:
    """None if the code reads them all."""
    selection = plan.program.selection
    return selection.columns.tolist() if isinstance(selection, Gather) else None


def _describe_output(function: str, output: Output) -> dict[str, Any]:
    helper = f"{output.name}{'_part' * (function == 'contributions')}_to_float"
    return {
        "name": output.name,
        "size": output.node.size,
        "type": output.node.dtype.name,
        "scale": output.scaling and output.scaling.scale.tolist(),
        "helper": output.scaling and helper,
    }
