"""A model's C interface as plain data, for the header, the manifest, the wrapper and `verify`."""

from collections.abc import Callable
from dataclasses import dataclass
from math import isfinite
from typing import Any

from mvgen.codegen.expressions import Expressions
from mvgen.codegen.text import Index
from mvgen.compiler.inputs import is_chosen_by_cuts
from mvgen.compiler.ir.integers import IntegerRowScale
from mvgen.compiler.ir.node import Node
from mvgen.compiler.ir.pointwise import Gather
from mvgen.compiler.ir.program import Procedure, Result
from mvgen.compiler.ir.reductions import RowScale
from mvgen.compiler.plan import Plan
from mvgen.model.functions import Kind, Output


@dataclass(frozen=True)
class Parameter:
    """One through which a function answers."""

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
    procedure: Procedure
    prefix: str

    @property
    def name(self) -> str:
        return self.procedure.function.name

    @property
    def struct(self) -> str | None:
        name = self.procedure.function.struct
        return name and f"{self.prefix}_{name}"

    @property
    def answers(self) -> list[Parameter]:
        if self.struct:
            return [Parameter("out", self.struct, None)]
        return [self.parameter(result.output) for result in self.procedure.results]

    def parameter(self, output: Output) -> Parameter:
        """Or, in a struct, the member."""
        size = output.size and f"{self.prefix.upper()}_N_{output.size.upper()}"
        type_ = f"{self.prefix}_output_t" if output.is_measured else "int32_t"
        return Parameter(output.name, type_, size)

    def place(self, output: Output) -> str:
        """The array, or the one number, that takes an output."""
        if self.struct:
            return f"out->{output.name}"
        return output.name if output.size else f"*{output.name}"

    def places(self, c: Expressions, rows: int = 1) -> Callable[[Node], str]:
        """Where each stored value is. A block of rows keeps a struct's members apart."""
        outputs = {result.node: result.output for result in self.procedure.results}

        def place(node: Node) -> str:
            if node not in outputs or (rows > 1 and self.struct):
                return c.name(node)
            if rows > 1:
                return outputs[node].name
            return self.place(outputs[node]) + "[0]" * bool(outputs[node].size and node.size == 1)

        return place

    def places_in_row(self, c: Expressions) -> Callable[[Node], str]:
        """The same for one row of a block."""
        place, row = self.places(c, rows=2), Index("row")
        return lambda node: f"{'' if c.is_scalar(node) else '&'}{place(node)}[{row * node.size}]"

    def symbol(self, batch: bool = False, with_params: bool = False) -> str:
        return f"{self.prefix}_{self.name}{'_batch' * batch}{'_with' * with_params}"

    def parameters(self, batch: bool = False, with_params: bool = False) -> str:
        row = "*x, size_t n_rows" if batch else f"x[{self.prefix.upper()}_N_INPUTS]"
        return ", ".join(
            [
                *[f"const {self.prefix}_params *params"] * with_params,
                f"const {self.prefix}_input_t {row}",
                *(answer.declaration(batch) for answer in self.answers),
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
        "batch_rows": options.target.batch_rows,
        "functions": {
            entry.name: {
                "scratch_bytes": plan.scratch_bytes(entry.procedure),
                "struct": entry.struct,
                "answer_types": [answer.type for answer in entry.answers],
                "outputs": [_describe_result(each, plan) for each in entry.procedure.results],
            }
            for entry in (EntryPoint(procedure, name) for procedure in plan.program.procedures)
        },
    }


def _inputs_used(plan: Plan) -> list[int] | None:
    """None if the code reads them all."""
    selection = plan.program.selection
    return selection.columns.tolist() if isinstance(selection, Gather) else None


def _describe_result(result: Result, plan: Plan) -> dict[str, Any]:
    output = result.output
    is_part = output.kind is Kind.STATISTIC and output.size is not None
    is_single = output.size is None or (output.size == "outputs" and plan.model.y_is_vector_)
    return {
        "name": output.name,
        "kind": output.kind.value,
        "size": result.node.size,
        "is_single": is_single,  # so that Python gives it without an axis
        "refusal": None if output.is_measured else output.refusal,
        "type": result.node.dtype.name,
        "scale": result.scaling and result.scaling.scale.tolist(),
        "helper": result.scaling and f"{output.name}{'_part' * is_part}_to_float",
    }
