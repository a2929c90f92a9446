"""The guard pass: drop each check for NaN and infinity that a later check implies.

Arithmetic carries NaN and infinity along, so checking one prediction covers every channel that
went into it. And what follows from a normalised row needs no check, as it cannot overflow.
"""

from dataclasses import replace

import numpy as np

from mvgen.compiler.ir.decisions import Guard
from mvgen.compiler.ir.program import Procedure, Program

_FAR_FROM_OVERFLOW = 1e30


def drop_implied_guards(program: Program, updatable: bool) -> Program:
    return replace(program, procedures=tuple(_trimmed(p, updatable) for p in program.procedures))


def _trimmed(procedure: Procedure, updatable: bool) -> Procedure:
    """Updatable code may get any weights, but no compiler can skip a product with their zeros."""
    guards = {
        guard.source: guard
        for guard in procedure.guards
        if isinstance(guard, Guard) and (updatable or guard.source.bound.max() > _FAR_FROM_OVERFLOW)
    }
    checked = {node: np.zeros(node.size, bool) for node in procedure.nodes}
    needed = []
    for node in reversed(checked):
        if node in guards and not checked[node].all():
            needed.append(guards[node])
            checked[node][:] = not guards[node].allows_nan
        for source, reached in node.carries(checked[node], through_zeros=updatable):
            checked[source] |= reached
    return replace(procedure, guards=tuple(reversed(needed)))
