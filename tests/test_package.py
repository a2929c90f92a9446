"""The package as users install it."""

import ast
import os
import subprocess
import sys
from graphlib import TopologicalSorter

import pytest

import mvgen
from tests.support import EXAMPLE_DATA, ROOT, unavailable


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_outside_the_checkout(source, tmp_path):
    if source == "wheel":
        python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=ROOT)
        (requirement,) = tmp_path.glob("*.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        unavailable("this is not a git checkout")
    site = tmp_path / "site"
    python("-m", "pip", "install", "--no-deps", "--no-build-isolation", "-t", site, requirement)

    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    assert python("-c", "import mvgen; print(mvgen.__file__)", **outside).startswith(str(site))
    build = "build", EXAMPLE_DATA / "tecator.csv", "--inputs", "ch1..ch100", "--response", "fat"
    options = "--steps", "pls(10)", "--out", "fat", "--on", "cortex-m4"
    assert "Verified" in python(site / "bin" / "mvgen", *build, *options, **outside)


def test_importing_loads_nothing_heavy():
    loaded = python("-c", "import sys, mvgen; print(*sys.modules)", cwd=ROOT).split()
    assert not {"numpy", "numba", "pandas", "jinja2"} & set(loaded)


def test_every_public_name_exists():
    assert all(getattr(mvgen, name) is not None for name in dir(mvgen))
    names = {}
    exec("from mvgen import *", names)
    assert (
        {"SNV", "Pipeline", "InputError", "__version__"}
        <= names.keys()
        <= {*dir(mvgen), "__builtins__"}
    )


def test_loading_a_model_and_predicting_need_no_numba(tmp_path):
    X = [[1, 2, 4], [2, 1, 3], [5, 3, 3], [0, 2, 1]]
    mvgen.Pipeline(mvgen.SNV(), mvgen.PLS(1)).fit(X, [1, 2, 3, 4]).save(tmp_path / "model")
    script = f"""
import sys, mvgen
mvgen.Pipeline(mvgen.SNV(), mvgen.Linear.from_arrays([1, 2, 3, 4])).predict({X})
print("scipy" in sys.modules)
mvgen.load(sys.argv[1]).predict({X})
print("numba" in sys.modules)"""
    assert python("-c", script, tmp_path / "model", cwd=ROOT).split() == ["False", "False"]


LAYERS = [
    {"errors", "files", "limits", "version"},
    {"linalg"},
    {"data"},
    {"solvers"},
    {"matlab", "steps"},
    {"model"},
    {"calibration", "importers"},
]


def import_graph():
    """Imports inside functions and for types count, as do the names given to `import_module`."""
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "mvgen").rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        text, names = path.read_text(encoding="utf-8"), set()
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                names |= {name if name in paths else node.module for name in inner}
            elif isinstance(node, ast.Constant) and "import_module" in text:
                names |= {node.value, f"mvgen.{node.value}"} - {"mvgen"}
        graph[module] = (names & paths.keys()) - {module}
    return graph


def folder_graph():
    graph = {}
    for module, imported in import_graph().items():
        own, *others = (name.partition(".")[2].partition(".")[0] for name in (module, *imported))
        graph.setdefault(own, set()).update(set(others) - {own})
    return graph


@pytest.mark.parametrize("graph", [import_graph, folder_graph])
def test_imports_have_no_cycle(graph):
    order = list(TopologicalSorter(graph()).static_order())  # which raises, and names a cycle
    assert len(order) > 10


def test_the_lower_layers_import_only_what_is_below_them():
    graph, below = folder_graph(), set()
    for layer in LAYERS:
        below |= layer
        assert all(graph[folder] <= below for folder in layer), {f: graph[f] for f in layer}


@pytest.mark.parametrize("path", sorted(ROOT.glob("benchmarks/*.py")), ids=lambda path: path.stem)
def test_benchmarks_import_only_what_exists(path):
    """They need peers that the tests lack, so they are read and not run."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module.startswith(("mvgen", "tests")):
            exec(ast.unparse(node), {})
