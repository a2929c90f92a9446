"""An output folder is the user's: only mvgen's own files in it ever change."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import mvgen
from mvgen.codegen import folder as folder_module
from tests.models import fitted, run
from tests.support import ROOT


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_regenerating_leaves_other_files_alone(tmp_path):
    own = {tmp_path / name: name.encode() for name in ("notes.txt", "README.md", "CMakeLists.txt")}
    for path, content in own.items():
        path.write_bytes(content)
    for kind in ("pls", "lda"):
        assert mvgen.verify(mvgen.generate(fitted(kind)[0], tmp_path, "m")).ok
    assert own.items() <= contents(tmp_path).items()


@pytest.mark.parametrize("name", ["m.c", "m.h", "m.py", "m.mvgen", "m.manifest.json"])
def test_a_strangers_file_is_never_replaced(tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(mvgen.InputError, match=name):
        mvgen.generate(fitted("tree")[0], tmp_path, "m")
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_an_edited_file_is_kept_aside(tmp_path):
    code = mvgen.generate(fitted("tree")[0], tmp_path, "m")
    for copy in ("m.c.edited", "m.c.edited1"):
        code.source.write_text(copy)
        with pytest.warns(mvgen.MvgenWarning, match=copy):
            mvgen.generate(fitted("tree")[0], tmp_path, "m")
        assert (tmp_path / copy).read_text() == copy
    assert mvgen.verify(tmp_path).ok


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_output_whole(tmp_path, monkeypatch, failure):
    mvgen.generate(fitted("tree")[0], tmp_path, "m")
    before, write_bytes = contents(tmp_path), Path.write_bytes

    def fail_late(path, content):
        write_bytes(path, content[:10])
        if "manifest" in path.name:
            raise failure

    monkeypatch.setattr(Path, "write_bytes", fail_late)
    with pytest.raises(type(failure)):
        mvgen.generate(fitted("lda")[0], tmp_path, "m")
    assert contents(tmp_path) == before


def test_two_models_share_a_folder(tmp_path):
    mvgen.generate(fitted("tree")[0], tmp_path, "first")
    mvgen.generate(fitted("lda")[0], tmp_path, "second")
    assert (tmp_path / "CMakeLists.txt").read_text().count("ALIAS") == 2
    with pytest.raises(mvgen.InputError, match="first, second"):
        mvgen.verify(tmp_path)
    assert mvgen.verify(tmp_path / "first.c").ok


def test_an_arduino_library_does_not_go_stale(tmp_path):
    mvgen.generate(fitted("tree")[0], tmp_path, "m", arduino=True)
    (notes := tmp_path / "arduino" / "m" / "notes.txt").write_text("mine")
    mvgen.generate(fitted("lda")[0], tmp_path, "m")
    assert list(contents(tmp_path / "arduino")) == [notes]


@pytest.mark.parametrize(
    "model, options, message",
    [
        (mvgen.PLS(2), {}, "not fitted"),
        ("tree", {"dtype": "int8"}, "'float32', 'float64', 'fixed'"),
        ("tree", {"target": "z80"}, "cortex-m4"),
        ("tree", {"dtype": "float64", "target": "avr"}, "32 bits"),
        ("tree", {"dtype": "fixed", "updatable": True}, "updatable"),
        ("tree", {"input_range": (0, 1)}, "fixed"),
        ("tree", {"dtype": "fixed", "input_range": (1, 0)}, "low below high"),
        ("tree", {"dtype": "fixed", "input_scale": [1, 2]}, "13 channels"),
        ("tree", {"dtype": "fixed", "input_offset": 1}, "needs input_scale"),
        ("preprocessing", {"dtype": "fixed"}, "Absorbance"),
        ("gaps", {"dtype": "fixed"}, "project"),
    ],
)
def test_refusals_name_their_cause_and_write_nothing(tmp_path, model, options, message):
    with pytest.raises(mvgen.InputError, match=message):
        mvgen.generate(fitted(model)[0] if isinstance(model, str) else model, tmp_path, **options)
    assert not contents(tmp_path)


def test_a_folder_without_code(tmp_path):
    with pytest.raises(mvgen.InputError, match="not generated code"):
        mvgen.verify(tmp_path)


def test_models_generated_at_once_are_all_in_the_shared_files(tmp_path, monkeypatch):
    write = folder_module.write_atomically
    monkeypatch.setattr(folder_module, "write_atomically", lambda f: (time.sleep(0.2), write(f)))
    model, names = fitted("tree")[0], ["a", "b", "c"]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda name: mvgen.generate(model, tmp_path, name), names))
    assert all(f"mvgen::{name} " in (tmp_path / "CMakeLists.txt").read_text() for name in names)
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("dtype", ["fixed", "float32"])
def test_the_same_bytes_whatever_the_blas_kernel(tmp_path, dtype):
    kinds = ["snv", "msc", "pls", "pca_tree"]
    for kind in kinds:
        fitted(kind)[0].save(tmp_path / f"{kind}.mvgen")
    script = f"""import mvgen, sys
for kind in {kinds}:
    mvgen.generate(mvgen.load(kind + ".mvgen"), sys.argv[1], kind, dtype="{dtype}")"""
    for core in ("Nehalem", "Haswell"):
        environment = os.environ | {"OPENBLAS_CORETYPE": core, "PYTHONPATH": str(ROOT)}
        run(sys.executable, "-c", script, core, cwd=tmp_path, env=environment)
    for path in (tmp_path / "Nehalem").iterdir():
        assert path.read_bytes() == (tmp_path / "Haswell" / path.name).read_bytes(), path.name
