import itertools

import pytest

import mvgen


@pytest.fixture(autouse=True)
def _private_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MVGEN_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def generate(tmp_path):
    """`mvgen.generate` into a new folder, under the name "m" unless another is given."""
    numbers = itertools.count()

    def in_new_folder(model, name="m", **options):
        return mvgen.generate(model, tmp_path / f"code{next(numbers)}", name, **options)

    return in_new_folder
