"""The static functions and tables of a source file. Templates see this as `c`."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.codegen.tables import Names, Table, narrowest
from mvgen.codegen.templating import render
from mvgen.codegen.text import Index, c_type, literal
from mvgen.compiler.ir.operations import (
    INT32_LIMIT,
    Constant,
    Elementwise,
    Gather,
    Guard,
    Input,
    Linear,
    Normalised,
    Trees,
)
from mvgen.compiler.ir.program import Node
from mvgen.compiler.plan import Plan
from mvgen.compiler.schedule import loops

_OPERATORS = {"add": "+", "subtract": "-", "multiply": "*"}
_KERNEL_NAMES = {"element": "{}_at", "row": "compute_{}", "block": "{}_block"}
_GUARD_NAMES = {"row": "{}_ok", "block": "{}_block_ok", "gaps": "{}_gap_status"}


@dataclass(frozen=True)
class Step:
    """One step of a sweep, as the loop's body sees it."""

    slot: int  # its place among the steps that are written out together
    number: Index
    first: Index  # its first element
    overlaps: bool = False


@dataclass(frozen=True)
class Kernel:
    name: str
    reads: list[Node]
    takes_params: bool


class Kernels:
    """Renders each function and table when it is first asked for, so that none goes unused."""

    def __init__(self, plan: Plan, prefix: str) -> None:
        self.plan, self.options, self.prefix = plan, plan.options, prefix
        self.definitions: list[str] = []
        self.vector_lanes: set[int] = set()
        self._kernels: dict[tuple[Node, str], Kernel] = {}
        self._tables: dict[Hashable, Table] = {}
        self._names = Names()
        # The entry points' parameters keep their names, whatever else would like them.
        self.name(plan.program.input)
        for function in plan.program.functions.values():
            for output in function.outputs:
                is_namesake = output.node.label == output.name
                self._names.of(output.node if is_namesake else output.name, output.name)
        self.loops = {
            name: partial(getattr(loops, name), options=plan.options)
            for name in ("dense_loop", "dense_sweep", "pair_lanes", "sweep_over", "tree_form")
        } | {"is_plain_arithmetic": loops.is_plain_arithmetic, "partial_sums": loops.partial_sums}

    @property
    def tables(self) -> list[Table]:
        return list(self._tables.values())

    def name(self, node: Node) -> str:
        return "" if isinstance(node, Guard) else self._names.of(node, node.label)

    def table(self, node: Node, suffix: str, values: NDArray, *, fitted: bool = True) -> Table:
        """`fitted` tables change with a refit, so updatable code takes them as parameters."""
        is_parameter = fitted and self.options.updatable
        key = (node, suffix) if is_parameter else (values.shape, values.dtype, values.tobytes())
        if key not in self._tables:
            name = self._names.of(key, f"{node.label}_{suffix}".rstrip("_"))
            in_flash = self.options.target.reads_flash and not is_parameter
            self._tables[key] = Table(name, values, is_parameter, in_flash)
        return self._tables[key]

    def indices(self, node: Node, suffix: str, values: ArrayLike, count: int) -> Table:
        return self.table(node, suffix, narrowest(values, count), fitted=isinstance(node, Trees))

    def number(self, value: float) -> str:
        """A literal that depends on the model's shape alone."""
        return literal(self.options.format.output.type(value))

    def fitted_number(self, node: Node, suffix: str, value: ArrayLike) -> str:
        values = np.array([value], node.dtype)
        return (
            self.table(node, suffix, values).at(0) if self.options.updatable else literal(values[0])
        )

    def sum_type(self, node: Node, lanes: int = 1) -> str:
        if node.is_integer:
            return "int64_t"
        return "real_t" if lanes == 1 else self.vector(lanes)

    def vector(self, lanes: int) -> str:
        self.vector_lanes.add(lanes)
        return f"vector{lanes}"

    def load(self, table: Table, *indices: object, lanes: int = 1) -> str:
        return table.at(*indices) if lanes == 1 else self._loaded(table.place(*indices), lanes)

    def _loaded(self, place: str, lanes: int) -> str:
        return place if lanes == 1 else f"{self.vector(lanes).upper()}({place})"

    def looped_steps(self, sweep: loops.Sweep) -> list[Step]:
        numbers = [Index("j", slot) for slot in range(sweep.unroll)]
        return [Step(slot, number, number * sweep.lanes) for slot, number in enumerate(numbers)]

    def last_steps(self, sweep: loops.Sweep) -> list[Step]:
        steps = []
        for slot, number in enumerate(range(sweep.looped_steps, sweep.steps)):
            first = min(number * sweep.lanes, sweep.size - sweep.lanes)
            steps.append(
                Step(slot, Index("", number), Index("", first), number >= sweep.whole_steps)
            )
        return steps

    def fresh_lanes(self, node: Node, sweep: loops.Sweep) -> Table:
        """1 for the lanes of an overlapping last step that no earlier step has met."""
        mask = sweep.in_steps(np.ones(sweep.size, node.source.dtype))[-1]
        return self.table(node, "last_lanes", mask, fitted=False)

    def at(self, node: Node, index: Index, lanes: int = 1) -> str:
        """An element as an operand; or with `lanes`, that many from there on."""
        text = self.bare(node, index, lanes)
        while isinstance(node, Gather) and not self.is_array(node):
            node = node.source
        has_operator = isinstance(node, Normalised) or getattr(node, "function", "") in _OPERATORS
        return f"({text})" if has_operator and not self.is_array(node) else text

    def bare(self, node: Node, index: Index, lanes: int = 1) -> str:
        """An element as a whole expression. A node of one element has it at every index."""
        if node.size == 1:
            index, lanes = Index(), 1
        if self.is_array(node):
            return self._loaded(f"{self.name(node)}[{index}]", lanes)
        return self.computed(node, index, lanes)

    def is_array(self, node: Node) -> bool:
        return node in self.plan.stored

    def computed(self, node: Node, index: Index, lanes: int = 1) -> str:
        """An element, worked out from the node's sources."""
        match node:
            case Constant(values=values):
                if node.size == 1 and not self.options.updatable:
                    return literal(values[0])
                return self.load(self.table(node, "", values), index, lanes=lanes)
            case Gather(columns=columns):
                if node.is_contiguous:
                    return self.bare(node.source, index + int(columns[0]), lanes)
                table = self.indices(node, "columns", columns, node.source.size)
                return self.bare(node.source, Index(table.at(index)))
            case Elementwise(function="log10"):
                return f"logarithm({self.bare(node.source, index)})"
            case Elementwise(function="log_ratio"):
                return f"log_ratio({', '.join(self.bare(each, index) for each in node.sources)})"
            case Elementwise():
                operands = (self.at(source, index, lanes) for source in node.sources)
                return f" {_OPERATORS[node.function]} ".join(operands)
            case Normalised():
                element, scale = self.at(node.source, index, lanes), self.name(node.scale)
                centred = f"({element} - {scale}[0])" if node.scale.centres else element
                return f"{centred} * {scale}[1]"
        return self.call(node, "element", index if index.variable else f"{index}u")

    def bias_is_small(self, node: Linear) -> bool:
        """A running sum may then start from it. A large one would cost every addition digits."""
        is_small = node.bias is not None and (abs(node.bias) <= node.probes.std(axis=0)).all()
        return bool(is_small) and not self.options.updatable

    def take_params(self, nodes: list[Node]) -> bool:
        return any(
            self._kernel(node, "row", 1).takes_params for node in nodes if not self.is_inlined(node)
        )

    def limit(self, limit: int) -> str:
        return "INT32_MAX" if limit == INT32_LIMIT else str(limit)

    def narrowed(self, wide: str, shift: int, limit: int | None = None) -> str:
        shifted = f"shifted({wide}, {shift}u)" if shift else f"({wide})"
        return (
            f"(int32_t){shifted}" if limit is None else f"clamped({shifted}, {self.limit(limit)})"
        )

    def has_block_form(self, node: Node) -> bool:
        """Whether the operation gains from taking the rows of a batch together."""
        if isinstance(node, Linear) and node.op == "dense":
            return loops.dense_loop(node, self.options).across_outputs
        if isinstance(node, Trees):
            return loops.tree_form(node, self.options) == "table"
        return isinstance(node, Guard) and self.is_array(node.source)

    def call(self, node: Node, form: str, last: object, arrays: Any = None, rows: int = 1) -> str:
        """A call of the node's kernel for an "element", a "row", or a "block" of rows.

        `last` is the element's index or the array to fill, and `arrays` gives the others' places.
        """
        kernel = self._kernel(node, form, rows)
        arguments = [*["params"] * kernel.takes_params, *map(arrays or self.name, kernel.reads)]
        if not isinstance(node, Guard):
            arguments.append(str(last))
        return f"{kernel.name}({', '.join(arguments)})"

    def _kernel(self, node: Node, form: str, rows: int) -> Kernel:
        key = node, f"{form} {rows}"
        if key not in self._kernels:
            if isinstance(node, Guard):
                wish = _GUARD_NAMES[form].format(node.label)
            else:
                wish = _KERNEL_NAMES[form].format(self.name(node))
            name = self._names.of(key, wish)
            comment, _, body = self.text(node, form, rows).partition("*/\n")
            kernel = Kernel(name, self.arrays_read_by(node), bool(re.search(r"\bparams\b", body)))
            context = {"kernel": kernel, "form": form, "comment": f"{comment}*/", "body": body}
            self.definitions.append(render("kernel.c", c=self, node=node, **context))
            self._kernels[key] = kernel
        return self._kernels[key]

    def text(self, node: Node, form: str = "row", rows: int = 1) -> str:
        """A kernel's comment and body."""
        context = {"c": self, "node": node, "rows": rows, "PREFIX": self.prefix.upper()}
        return render(f"kernels/{self._template(node, form)}.c", **context, **self.loops)

    def is_inlined(self, node: Node) -> bool:
        """A tree is so quick that a call would show, and so long that no compiler inlines it."""
        if not isinstance(node, Trees) or node.label != "class_index":
            return False
        return (
            loops.tree_form(node, self.options) == "branches"
            and not self.options.target.vector_bytes
        )

    def _template(self, node: Node, form: str) -> str:
        if form == "element":
            return f"{node.op}_element"
        if node.op == "dense" and self.options.target.vector_bytes:
            return "dense_across" if self.has_block_form(node) else "dense"
        if form in ("block", "gaps"):
            return f"{node.op}_{form}"
        if node.op == "filter" and self.options.target.vector_bytes:
            return "filter_vector"
        if isinstance(node, Trees):
            return f"trees_{loops.tree_form(node, self.options)}"
        return "store" if node.elementwise else node.op

    def arrays_read_by(self, node: Node) -> list[Node]:
        """The arrays that a node's kernel reads, itself or through nodes that have none."""
        found: dict[Node, None] = {}
        for source in node.sources:
            found |= dict.fromkeys(
                [source] if self.is_array(source) else self.arrays_read_by(source)
            )
        return sorted(found, key=lambda array: not isinstance(array, Input))

    def declaration(self, node: Node) -> str:
        return f"{c_type(node.dtype)} {self.name(node)}"
