"""Small programs, made by hand or lowered from a model."""

import numpy as np

from mvgen.compiler.ir.node import Label
from mvgen.compiler.ir.pointwise import Input
from mvgen.compiler.ir.program import Procedure, Program, Result
from mvgen.compiler.lowering.model import lower
from mvgen.compiler.options import Options
from mvgen.compiler.passes.fold import fold
from mvgen.model.functions import TRANSFORM

LABEL = Label("value", "a value")
FLOAT32 = Options.named()


def row_of(size, dtype=float):
    rows = np.random.default_rng(size).uniform(2, 20, (32, size)).astype(dtype)
    return Input((), Label("x", "the row"), rows, rows.mean(axis=0))


def program_of(row, node):
    result = Result(TRANSFORM.outputs[0], node, np.ones(node.size))
    return Program(row, (Procedure(TRANSFORM, (result,)),))


def folded(model, options=FLOAT32):
    return fold(lower(model, options))


def procedure(program, name):
    return next(each for each in program.procedures if each.function.name == name)


def main_node(program, name):
    return procedure(program, name).results[0].node


def of_type(kind, nodes):
    return [node for node in nodes if isinstance(node, kind)]
