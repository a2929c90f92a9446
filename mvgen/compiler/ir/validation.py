"""What must hold of a program after every pass."""

import numpy as np

from mvgen.compiler.ir.decisions import Decision
from mvgen.compiler.ir.node import Node
from mvgen.compiler.ir.pointwise import Input, Pointwise
from mvgen.compiler.ir.program import Program
from mvgen.errors import CompilerError

_RULES = ("evaluate", "largest", "carries", "cost", "workspace", "op")


def validate(program: Program) -> Program:
    """For integers this is also the proof that none overflows, whatever chose their formats."""
    for node in program.nodes:
        for rule in _RULES:
            _require(getattr(type(node), rule) is not getattr(Node, rule), node, f"lacks `{rule}`")
        if isinstance(node, Input):
            _require(node is program.input, node, "is a second input")
        if isinstance(node, Pointwise) and node.expression:
            sizes = {source.size for source in node.sources}
            _require(sizes <= {1, node.size}, node, "has sources of different lengths")
        if program.input.is_integer:
            _require(node.is_integer, node, "is not an integer")
            _require(np.isfinite(node.bound).all(), node, "has no bound")
        elif not (isinstance(node, Decision) and node.is_integer):
            _require(node.dtype == program.input.dtype, node, f"is in {node.dtype}")
    for result in program.results:
        node, output = result.node, result.output
        _require(result.error_scale.shape == (node.size,), node, "has changed its length")
        _require(output.size or node.size == 1, node, "is not a single number")
        _require(output.is_measured or node.dtype == np.int32, node, f"is no {output.kind}")
    return program


def _require(condition: object, node: Node, complaint: str) -> None:
    if not condition:
        raise CompilerError(f"{type(node).__name__}, for {node.label.noun}, {complaint}")
