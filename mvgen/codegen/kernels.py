"""The static functions of a source file, one for each operation. Templates see this as `c`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from mvgen.codegen.expressions import Expressions
from mvgen.codegen.templating import render
from mvgen.codegen.text import Index, c_type
from mvgen.compiler.ir.decisions import Guard, Rails, Trees
from mvgen.compiler.ir.linear import Banded, Linear, is_product
from mvgen.compiler.ir.node import Node
from mvgen.compiler.plan import Plan
from mvgen.compiler.schedule import loops

# A kernel gives one "element", a whole "row", or a "block" of rows.
_NAMES = {"element": "{}_at", "row": "compute_{}", "block": "compute_{}_block"}
_GUARD_NAMES = {"row": "{}_is_finite", "block": "{}_block_is_finite", "gaps": "status_of_{}"}
_ARRAY = "{type} {name}[]"
_LOOPS = ("dense_loop", "dense_sweep", "pair_lanes", "starts_at_bias", "stretches", "sweep_over")


@dataclass(frozen=True)
class Kernel:
    name: str
    reads: list[Node]
    takes_params: bool


class Kernels(Expressions):
    """Renders each function when it is first called, so that none goes unused."""

    def __init__(self, plan: Plan, prefix: str) -> None:
        super().__init__(plan)
        self.prefix = prefix
        self.definitions: list[str] = []
        self._kernels: dict[tuple[Node, str, int], Kernel] = {}
        self._context = {
            **{name: partial(getattr(loops, name), options=plan.options) for name in _LOOPS},
            "partial_sums": loops.partial_sums,
            "sum_kind": loops.sum_kind,
            "takes_vectors": loops.takes_vectors,
            "PREFIX": prefix.upper(),
            "c": self,
        }

    def element_call(self, node: Node, index: Index) -> str:
        if self.is_scalar(node):
            return self.call(node, "row")
        return self.call(node, "element", last=str(index) if index.variable else f"{index}u")

    def call(
        self,
        node: Node,
        form: str,
        place: Callable[[Node], str] | None = None,
        rows: int = 1,
        last: str | None = None,
    ) -> str:
        """`place` says where the stored values are, if not under their own names."""
        kernel, place = self._kernel(node, form, rows), place or self.name
        arguments = [*["params"] * kernel.takes_params, *map(place, kernel.reads)]
        if self._fills(node, form):
            last = "&" * (self.is_scalar(node) and form != "block") + place(node)
        return f"{kernel.name}({', '.join([*arguments, last] if last else arguments)})"

    def take_params(self, nodes: list[Node]) -> bool:
        called = (node for node in nodes if not self.is_inlined(node))
        return any(self._kernel(node, "row", 1).takes_params for node in called)

    def is_inlined(self, node: Node) -> bool:
        """Whether its text goes in the entry point. One test is plainer there than behind a call.

        And a tree is so quick that a call would show, and so long that no compiler inlines it.
        """
        if isinstance(node, Guard):
            return self.is_scalar(node.source) and self.is_stored(node.source)
        if not isinstance(node, Trees) or node.forest.values is not None:
            return False
        is_nested = loops.tree_form(node, self.options) == "branches"
        return is_nested and self.options.target.batch_rows == 1

    def has_block_form(self, node: Node) -> bool:
        """Whether the operation gains from taking the rows of a batch together."""
        if loops.is_swept(node, self.options):
            return loops.dense_loop(node, self.options).across_outputs
        if isinstance(node, Trees):
            return loops.tree_form(node, self.options) == "abreast" and self.is_stored(node.source)
        return isinstance(node, Guard) and self.is_stored(node.source)

    def stored_sources(self, node: Node) -> list[Node]:
        """What a node's kernel reads, itself or through nodes that are not stored."""
        found: dict[Node, None] = {}
        for source in node.sources:
            found |= dict.fromkeys(
                [source] if self.is_stored(source) else self.stored_sources(source)
            )
        return sorted(found, key=lambda each: each is not self.plan.program.input)

    def text(self, node: Node, form: str = "row", rows: int = 1, into: str | None = None) -> str:
        """A kernel's comment and body. A scalar is returned, unless it goes `into` a place."""

        def put(index: Index, value: str) -> str:
            if not self.is_scalar(node):
                return f"{self.name(node)}[{index}] = {value};"
            place = into if self.is_returned(node) else f"*{self.name(node)}"
            return f"{place} = {value};" if place else f"return {value};"

        index = Index() if self.is_scalar(node) else Index("index")
        context = {"node": node, "rows": rows, "put": put, "index": index, **self._context}
        return render(f"kernels/{self._template(node, form)}.c", **context)

    def _template(self, node: Node, form: str) -> str:
        if loops.is_swept(node, self.options):
            return "dense_across" if self.has_block_form(node) else "dense"
        if form in ("block", "gaps"):
            return f"{node.op}_{form}"
        if isinstance(node, Trees):
            is_nested = loops.tree_form(node, self.options) == "branches"
            return "trees_branches" if is_nested else "trees_table"
        if not node.elementwise:
            return node.op
        if form == "element" or self.is_scalar(node):
            return f"{node.op}_element"
        band = node.matrix if isinstance(node, Linear) else None
        slides = isinstance(band, Banded) and loops.stretches(band, self.options)
        return "banded_vector" if slides else "store"

    def is_returned(self, node: Node) -> bool:
        """A product writes even a single result itself, which then need not cross registers."""
        return self.is_scalar(node) and not is_product(node)

    def _fills(self, node: Node, form: str) -> bool:
        if isinstance(node, Guard) or form == "element":
            return False
        return form == "block" or not self.is_returned(node)

    def _kernel(self, node: Node, form: str, rows: int) -> Kernel:
        if (key := (node, form, rows)) not in self._kernels:
            if isinstance(node, Guard):
                name = self.identifiers.of(key, _GUARD_NAMES[form].format(node.label.name))
            else:
                name = self.identifiers.of(key, _NAMES[form].format(self.name(node)))
            comment, _, body = self.text(node, form, rows).partition("*/\n")
            kernel = Kernel(name, self.stored_sources(node), bool(re.search(r"\bparams\b", body)))
            signature = self._signature(kernel, node, form)
            context = {"comment": f"{comment}*/", "signature": signature, "body": body}
            self.definitions.append(render("kernel.c", form=form, **context))
            self._kernels[key] = kernel
        return self._kernels[key]

    def _signature(self, kernel: Kernel, node: Node, form: str) -> str:
        parameters = [f"const {self.prefix}_params *params"] * kernel.takes_params
        for each in kernel.reads:
            by_value = self.is_scalar(each) and form != "block"
            parameters.append(
                self.declaration(each, "{type} {name}" if by_value else f"const {_ARRAY}")
            )
        if isinstance(node, Guard):
            returns = "int" if form == "gaps" else "bool"
        elif self._fills(node, form):
            returns = "int" if node.has_status else "void"
            is_single = self.is_scalar(node) and form != "block"
            parameters.append(self.declaration(node, "{type} *{name}" if is_single else _ARRAY))
        else:
            returns = "inline " * (node.elementwise or isinstance(node, Rails)) + c_type(node.dtype)
            parameters += ["size_t index"] * (form == "element")
        return f"static {returns} {kernel.name}({', '.join(parameters) or 'void'})"

    def declaration(self, node: Node, shape: str = "{type} {name}") -> str:
        return shape.format(type=c_type(node.dtype), name=self.name(node))
