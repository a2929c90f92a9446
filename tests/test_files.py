"""What a write keeps of the file that it replaces."""

import stat

import numpy as np
import pytest

import mvgen
from mvgen.files import write_atomically

MODEL = mvgen.Linear.from_arrays(np.arange(3.0))


def test_a_link_and_a_mode_are_kept(tmp_path):
    file, link = tmp_path / "file.mvgen", tmp_path / "link.mvgen"
    file.touch(0o600)
    link.symlink_to(file.name)
    MODEL.save(link)
    assert link.is_symlink() and file.read_bytes() == MODEL.to_bytes()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_a_read_only_file_stops_every_write(tmp_path):
    free, locked = tmp_path / "free", tmp_path / "locked"
    write_atomically({free: b"old", locked: b"old"})
    locked.chmod(0o444)
    with pytest.raises(mvgen.InputError, match="locked is read-only"):
        write_atomically({free: b"new", locked: b"new"})
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old", b"old"]
