from numba.core.caching import CacheImpl

from mvgen.linalg.jit import cached
from tests.support import ROOT


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])
    assert cached()(lambda x: x + 1)(2) == 3


def test_no_kernel_asks_for_a_cache_itself():
    asking = [p.name for p in (ROOT / "mvgen").rglob("*.py") if b"cache=True" in p.read_bytes()]
    assert asking == ["jit.py"]
