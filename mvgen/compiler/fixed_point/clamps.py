"""The clamp pass: drop each clamp that no input can reach, and its status with it."""

from dataclasses import replace

from mvgen.compiler.fixed_point.overflow import unclamped_bound
from mvgen.compiler.ir.operations import Rescale, SumSquares
from mvgen.compiler.ir.program import Node, Program


def drop_unreachable_clamps(program: Program) -> Program:
    def rule(node: Node) -> Node:
        if isinstance(node, Rescale | SumSquares) and node.limit is not None:
            return node if unclamped_bound(node).max() >= node.limit else replace(node, limit=None)
        return node

    return program.rewrite(rule)
