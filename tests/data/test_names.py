"""`Select` and the command line read a name or a range alike."""

import pytest

from mvgen import InputError
from mvgen.data.names import NameIndex, resolve_columns

NAMES = ("Temp in", "900.0", "902.0", "904.0", "a", "A", "x..y", "fat, %")


@pytest.mark.parametrize(
    ("item", "positions"),
    [
        ("temp_IN", [0]),
        ("902", [2]),
        ("900..904", [1, 2, 3]),
        ("904 .. A", [3, 4, 5]),
        ("x..y", [6]),
        ("A..x..y", [5, 6]),
        ("fat, %", [7]),
    ],
)
def test_names_and_ranges(item, positions):
    assert resolve_columns(item, len(NAMES), NAMES).tolist() == positions
    assert NameIndex(NAMES, "data.csv").select([item]) == [NAMES[at] for at in positions]


def test_a_wavelength_that_fits_two_columns_is_not_guessed():
    with pytest.raises(InputError, match="no column named '900'"):
        resolve_columns("900", 2, ("900.0", "900.00"))
