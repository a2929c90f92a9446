"""A program's values as C: their names, their tables, and an expression for each element."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mvgen.codegen.tables import CTable, Identifiers, narrowest
from mvgen.codegen.text import Index, literal, sentence
from mvgen.compiler.ir.integers import IntegerRowScale
from mvgen.compiler.ir.node import INT32_LIMIT, Node, fraction_bits
from mvgen.compiler.ir.pointwise import Constant, Gather, Pointwise
from mvgen.compiler.ir.reductions import GAIN, MEAN, Normalised, RowScale
from mvgen.compiler.plan import Plan
from mvgen.compiler.schedule.loops import Sweep

_ELEMENT_NAMES: dict[type, tuple[str, ...]] = {
    RowScale: ("ROW_MEAN", "ROW_GAIN"),
    IntegerRowScale: ("COUNTS_MINUS_SUM", "COUNTS_GAIN"),
}


@dataclass(frozen=True)
class Turn:
    """One step of a sweep, as the loop's body sees it."""

    slot: int  # its place among the steps that are written out together
    number: Index
    first: Index  # its first element
    overlaps: bool = False


class Expressions:
    """A table comes into being when it is first asked for, so that none goes unused."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.options, self.isa = plan, plan.options, plan.options.target.isa
        self.uses_vectors = False
        self.identifiers = Identifiers()
        self._tables: dict[Hashable, CTable] = {}
        # The entry points' parameters keep their names, whatever else would like them.
        self.name(plan.program.input)
        for result in plan.program.results:
            name = result.output.name
            self.identifiers.of(result.node if result.node.label.name == name else name, name)

    @property
    def tables(self) -> list[CTable]:
        return list(self._tables.values())

    def name(self, node: Node) -> str:
        return self.identifiers.of(node, node.label.name)

    def is_stored(self, node: Node) -> bool:
        return node in self.plan.stored

    def is_scalar(self, node: Node) -> bool:
        """Whether it is kept in a variable, and not an array."""
        return node.size == 1 and node is not self.plan.program.input

    def about(self, node: Node, how: str = "") -> str:
        """What a comment says of a value."""
        return sentence(node.label.noun, how, node.label.unit)

    def table(
        self,
        node: Node,
        role: str,
        values: NDArray,
        about: str,
        *,
        bits: int | None = None,
        fitted: bool = True,
        whole: bool = False,
    ) -> CTable:
        """`about` has {} for the node, and `bits` are those after the point of an integer.

        `fitted` tables change with a refit, so updatable code takes them as parameters. Unless it
        must be `whole`, a table of equal numbers is one number.
        """
        is_parameter = fitted and self.options.updatable
        table = CTable.of(values, whole or is_parameter)
        # Numbers that are equal by chance must not shape updatable code. A matrix is so by design.
        is_own = table.values.ndim < (2 if is_parameter else 1) or (
            is_parameter and role != "weights"
        )
        key = (node, role) if is_own else (is_parameter, table.fingerprint)
        if key not in self._tables:
            name = self.identifiers.of(key, f"{node.label.name}_{role}".rstrip("_"))
            unit = fraction_bits(bits) if bits is not None and node.is_integer else ""
            comment = sentence(about.format(node.label.noun), unit)
            in_flash = self.isa.reads_flash and not is_parameter and table.values.ndim > 0
            self._tables[key] = CTable(table.values, (), name, comment, is_parameter, in_flash)
        return replace(self._tables[key], axes=table.axes)

    def specifiers(self, table: CTable) -> str:
        """Its declaration, but for the storage class."""
        is_aligned = self.uses_vectors and table.type == "real_t" and table.values.ndim > 0
        return (
            f"{table.type} {table.declarator}{' PROGMEM' * table.in_flash}{' ALIGNED' * is_aligned}"
        )

    def indices(
        self, node: Node, role: str, values: ArrayLike, about: str, count: int, fitted: bool = False
    ) -> CTable:
        """Of so many things."""
        return self.table(node, role, narrowest(values, count), about, fitted=fitted, whole=True)

    def lookup(self, node: Node, role: str, values: NDArray, about: str, index: Index) -> str:
        """One of some indices: by arithmetic where they rise evenly, and otherwise from a table."""
        if not np.ptp(values):
            return f"{values[0]}u"
        places, last, rising = np.arange(len(values)), values.max(), values.astype(bool).argmax()
        stride = int(np.diff(values).max(initial=1))
        lead = int(stride * rising - values[rising])
        if np.array_equal(values, stride * places - lead):
            return str(index * stride + -lead)
        if lead >= 0 and np.array_equal(values, np.clip(stride * places - lead, 0, last)):
            return f"held({index * stride}, {lead}u, {last}u)"
        return self.indices(node, role, values, about, last + 1).at(index)

    def number(self, value: float) -> str:
        """A literal that depends on the model's shape alone."""
        return literal(self.options.format.output.type(value))

    def limit(self, limit: int) -> str:
        return "INT32_MAX" if limit == INT32_LIMIT else str(limit)

    def narrowed(self, wide: str, shift: int, limit: int | None = None) -> str:
        shifted = f"shifted({wide}, {shift}u)" if shift else wide
        if limit is not None:
            return f"clamped({shifted}, {self.limit(limit)})"
        return f"(int32_t){shifted}" if shift or wide.isidentifier() else f"(int32_t)({wide})"

    def real(self, lanes: int) -> str:
        """The type of so many floats."""
        self.uses_vectors |= lanes > 1
        return "real_t" if lanes == 1 else f"vector{lanes}"

    def load(self, table: CTable, *indices: object, lanes: int = 1) -> str:
        if lanes == 1 or not table.values.ndim:
            return table.at(*indices)
        return f"{self.real(lanes).upper()}({table.place(*indices)})"

    def turns(self, sweep: Sweep) -> tuple[list[Turn], list[Turn]]:
        """Those in the loop's body, and those that are left over."""
        inside = (Index("j", slot) for slot in range(sweep.unroll))
        after, last = range(sweep.looped_steps, sweep.steps), sweep.size - sweep.lanes
        return [Turn(number.offset, number, number * sweep.lanes) for number in inside], [
            Turn(slot, Index("", n), Index("", min(n * sweep.lanes, last)), n >= sweep.whole_steps)
            for slot, n in enumerate(after)
        ]

    def fresh_lanes(self, node: Node, sweep: Sweep) -> CTable:
        mask = sweep.in_steps(np.ones(sweep.size, node.source.dtype))[-1]
        about = "1 for the lanes of a last, overlapping vector that no earlier one has met"
        return self.table(node, "last_lanes", mask, about, fitted=False)

    def at(self, node: Node, index: Index, lanes: int = 1) -> str:
        """An element as an operand; or with `lanes`, that many from there on."""
        text = self.bare(node, index, lanes)
        while isinstance(node, Gather) and not self.is_stored(node):
            node = node.source
        has_operator = isinstance(node, Normalised) or _is_infix(node)
        return f"({text})" if has_operator and not self.is_stored(node) else text

    def bare(self, node: Node, index: Index, lanes: int = 1) -> str:
        """An element as a whole expression. A node of one element has it at every index."""
        if node.size == 1:
            index, lanes = Index(), 1
        if not self.is_stored(node):
            return self.computed(node, index, lanes)
        if self.is_scalar(node):
            return self.name(node)
        names = _ELEMENT_NAMES.get(type(node))
        place = f"{self.name(node)}[{names[index.offset] if names else index}]"
        return place if lanes == 1 else f"{self.real(lanes).upper()}({place})"

    def computed(self, node: Node, index: Index, lanes: int = 1) -> str:
        """An element, worked out from the node's sources."""
        match node:
            case Constant(values=values):
                about = sentence("{}", node.label.unit).rstrip(".")
                return self.load(self.table(node, "", values, about), index, lanes=lanes)
            case Gather(columns=columns) if node.is_contiguous:
                return self.bare(node.source, index + int(columns[0]), lanes)
            case Gather(columns=columns):
                table = self.indices(node, "columns", columns, "the places of {}", node.source.size)
                return self.bare(node.source, Index(table.at(index)))
            case Normalised():
                element = self.at(node.source, index, lanes)
                if node.scale.centres:
                    element = f"({element} - {self.bare(node.scale, Index('', MEAN))})"
                return f"{element} * {self.bare(node.scale, Index('', GAIN))}"
            case Pointwise(expression=str(expression)):
                operand = self.at if _is_infix(node) else self.bare
                return expression.format(*(operand(each, index, lanes) for each in node.sources))
        return self.element_call(node, index)

    def element_call(self, node: Node, index: Index) -> str:
        raise NotImplementedError


def _is_infix(node: Node) -> bool:
    return isinstance(node, Pointwise) and (node.expression or "").startswith("{}")
