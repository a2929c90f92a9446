"""One model's generated files, as text."""

import inspect
from collections.abc import Sequence
from functools import cached_property
from pprint import pformat
from typing import Any

import numpy as np

from mvgen.codegen import runtime, wrapper
from mvgen.codegen.interface import EntryPoint, class_names, describe
from mvgen.codegen.kernels import Kernels
from mvgen.codegen.selftest import self_test
from mvgen.codegen.tables import CTable, ParameterBlock
from mvgen.codegen.templating import render
from mvgen.codegen.text import folded
from mvgen.compiler.plan import Plan
from mvgen.data.axis import named_places

# Two models can have one shape. The name tells them apart where their columns have none.
_MEANING = ("name", "input_names", "input_offset", "response_names", "classes")


class Unit:
    def __init__(self, plan: Plan, name: str) -> None:
        self.plan, self.name = plan, name
        self.kernels = Kernels(plan, name)
        self.interface = describe(plan, name)
        self.context: dict[str, Any] = {
            "c": self.kernels,
            "plan": plan,
            "options": plan.options,
            "name": name,
            "PREFIX": name.upper(),
            "interface": self.interface,
            "class_names": class_names(plan),
            "entries": [EntryPoint(procedure, name) for procedure in plan.program.procedures],
        }
        # Rendering the entry points is what calls the kernels and their tables into being.
        self.entry_points = self.render("entry_points.c")
        self.params = self._parameter_block() if plan.options.updatable else None
        sizes = (table.values.nbytes for table in self.kernels.tables)
        self.interface["largest_table_bytes"] = max(sizes, default=0)
        self.interface["params"] = self.params and {
            "structure": self.params.structure,
            "layout": self.params.layout,
            "bytes": len(self.params.to_bytes()),
            "limits_offset": self.params.offset_of("limits"),
            "tree_capacity": plan.options.tree_capacity,
            "forms": list(plan.options.forms or ()),
        }

    def render(self, template: str, **more: Any) -> str:
        return render(template, **self.context, **more)

    def _parameter_block(self) -> ParameterBlock:
        nodes = self.plan.program.nodes
        structure = [(type(node).__name__, node.op, node.size, node.structure) for node in nodes]
        tables = [table for table in self.kernels.tables if table.is_parameter]
        meaning = [self.interface[key] for key in _MEANING]
        return ParameterBlock.of(tables, structure, meaning)

    @cached_property
    def source(self) -> str:
        model_tables = [table for table in self.kernels.tables if not table.is_parameter]
        rows, expectations = self_test(self.plan)
        test = self.render("selftest.c", test_rows=rows, expectations=expectations)
        test_tables = [t for t in self.kernels.tables if not (t.is_parameter or t in model_tables)]
        check = [self.render("params_check.c", params=self.params)] if self.params else []
        functions = "\n".join([*self.kernels.definitions, self.entry_points, *check])
        parts = {"functions": folded(functions), "selftest": folded(test)}
        # An index into a row of one element is never needed.
        tables = [table for table in model_tables if table.name in functions + test]
        context = {"params": self.params, "tables": tables, "test_tables": test_tables}
        code = " ".join([*map(self.kernels.specifiers, [*tables, *test_tables]), functions, test])
        helpers = runtime.definitions_for(code, self.plan.options)
        return self.render("model.c", helpers=helpers, **context, **parts)

    @cached_property
    def header(self) -> str:
        plan, entries = self.plan, self.context["entries"]
        sizes = {
            size: result.node.size
            for entry in entries
            for result in entry.procedure.results
            if (size := entry.parameter(result.output).size)
        }
        if labels := class_names(plan):
            sizes[f"{self.name.upper()}_N_CLASSES"] = len(labels)
        procedures = plan.program.procedures
        context = {
            "params": self.params,
            "sizes": sizes,
            "inputs": _abridged(plan.model.feature_names_in_),
            "batch_bytes": max(
                plan.batch_rows(p) * (plan.scratch_bytes(p) + 24) for p in procedures
            ),
        }
        return folded(self.render("model.h", constants=CTable.of, **context))

    def files(self, arduino: bool) -> dict[str, str]:
        name, row = self.name, self.plan.program.input.probes[0]
        files = {
            f"{name}.h": self.header,
            f"{name}.c": self.source,
            f"{name}.py": self.render(
                "wrapper.py",
                library=inspect.getsource(wrapper).partition('"""\n')[2].strip(),
                literal_interface=pformat(
                    self.interface, width=100, compact=True, sort_dicts=False
                ),
            ),
            f"{name}_example.c": self.render("example.c", row=row),
        }
        if arduino:
            library = f"arduino/{name}"
            files |= {
                f"{library}/library.properties": self.render("arduino/library.properties"),
                f"{library}/library.json": self.render("arduino/library.json"),
                f"{library}/src/{name}.h": self.header,
                f"{library}/src/{name}.c": self.source,
                f"{library}/examples/{name}_example/{name}_example.ino": self.render(
                    "arduino/sketch.ino", row=row
                ),
            }
        return files


def _abridged(names: Sequence[str] | None) -> Sequence[str] | None:
    """Names that count evenly, such as ch1 to ch100, need not all be listed."""
    if names and len(names) > 4 and (found := named_places(names)):
        return names if np.ptp(np.diff(found[0])) else [*names[:2], "...", names[-1]]
    return names
