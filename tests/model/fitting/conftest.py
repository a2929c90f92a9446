import pytest

from mvgen.data import blocks
from mvgen.model.fitting.stream import _Route


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "CELLS", 2**13)


@pytest.fixture
def blocks_read(monkeypatch):
    """The first row of each block that a pass has visited in this process."""
    first_rows, visit = [], _Route.visit

    def counted(route, work, surveys, block):
        first_rows.append(block.first_row)
        return visit(route, work, surveys, block)

    monkeypatch.setattr(_Route, "visit", counted)
    return first_rows
