"""The pieces of runtime_c/, each on its own, against NumPy, SciPy and zlib."""

import ctypes
import math
import zlib

import numpy as np
import pytest
import scipy.linalg

from tests.models import WARNINGS, run
from tests.support import ROOT, tool

RUNTIME = ROOT / "runtime_c"
EXPORTS = """
#define MAP(f) void map_##f(real_t *v, size_t n) { while (n--) v[n] = f(v[n]); }
MAP(exponential) MAP(logarithm) MAP(inverse_root)
void map_below(real_t *v, const real_t *cut, size_t n) {
    while (n--) v[n] = is_below(v[n], cut[n]);
}
void call_solve(real_t *a, real_t *b, size_t n) { solve(a, b, n); }
void call_crc(const uint8_t *bytes, uint32_t *crc, size_t n) { *crc = crc32(0, bytes, n, 1); }
void map_shifted(int64_t *v, const uint8_t *bits, size_t n) {
    while (n--) v[n] = shifted(v[n], bits[n]);
}
void map_root(uint64_t *v, const uint8_t *exponent, size_t n) {
    while (n--) v[n] = (uint64_t)integer_inverse_root(v[n], exponent[n]);
}
void map_sum(uint64_t *a, const uint64_t *b, size_t n) {
    while (n--) a[n] = binary64_sum(a[n], b[n]);
}
void map_quotient(uint64_t *a, const uint32_t *b, size_t n) {
    while (n--) a[n] = binary64_quotient(a[n], b[n]);
}
void map_log_ratio(real_t *a, const real_t *b, size_t n) {
    while (n--) a[n] = log_ratio(a[n], b[n], a[n] - b[n]);
}
void call_split(const int32_t *terms, int64_t *total, size_t n) {
    sum_t sum = SUM_ZERO;
    while (n--) sum_add(&sum, terms[n]);
    *total = sum_total(&sum);
}
"""
PIECES = sorted(path.name for path in RUNTIME.glob("*.h") if not path.stem.startswith("float"))
HEADERS = sorted(f"isa/{path.name}" for path in RUNTIME.glob("isa/*.h"))


@pytest.fixture(scope="module", params=[np.float32, np.float64])
def runtime(request, tmp_path_factory):
    """Calls a function with its arrays and a length. It has the `dtype` of real_t."""
    folder = tmp_path_factory.mktemp("runtime")
    includes = "".join(f'#include "{name}"\n' for name in [*PIECES, "isa/scalar.h"])
    (folder / "all.c").write_text(includes + EXPORTS)
    flags = [
        "-O2",
        "-shared",
        "-fPIC",
        f"-I{RUNTIME}",
        *["-DREAL_IS_DOUBLE"] * (request.param is np.float64),
    ]
    run(tool("gcc"), *flags, folder / "all.c", "-o", folder / "all.so")
    library = ctypes.CDLL(folder / "all.so")

    def call(name, *arrays, n=None):
        pointers = (ctypes.c_void_p(array.ctypes.data) for array in arrays)
        getattr(library, name)(*pointers, ctypes.c_size_t(len(arrays[0]) if n is None else n))
        return arrays[0]

    call.dtype = request.param
    return call


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_each_piece_compiles_alone(tmp_path):
    for number, name in enumerate(PIECES + HEADERS):
        (tmp_path / f"{number}.c").write_text(f'#include "{name}"\n')
    sources = tmp_path.glob("*.c")
    run(tool("gcc"), "-std=c99", *WARNINGS, "-fsyntax-only", f"-I{RUNTIME}", *sources)


def test_elementary_functions(runtime, random):
    dtype, eps = runtime.dtype, np.finfo(runtime.dtype).eps
    positive = (10 ** random.uniform(-37, 38, 10**5)).astype(dtype)
    positive[:1000] = np.linspace(0.5, 2, 1000)
    negative = random.uniform(-79, 0, 10**5).astype(dtype)
    for name, values, exact in [
        ("inverse_root", positive, lambda v: v**-0.5),
        ("logarithm", positive, np.log10),
        ("exponential", negative, np.exp),
    ]:
        found = runtime(f"map_{name}", values.copy())
        np.testing.assert_allclose(found, exact(values.astype(float)), 4 * eps)
    odd = np.array([0, -1, np.inf, np.nan], dtype)
    np.testing.assert_equal(runtime("map_logarithm", odd), [np.inf] * 3 + [np.nan])
    assert runtime("map_exponential", np.array([0, -1e30, -np.inf], dtype)).tolist() == [1, 0, 0]


def test_is_below(runtime):
    info = np.finfo(runtime.dtype)
    sizes = np.array([0, info.smallest_subnormal, info.tiny, 1, 1 + info.eps, info.max], info.dtype)
    values, cuts = (grid.ravel() for grid in np.meshgrid(*[np.append(sizes, -sizes)] * 2))
    assert (runtime("map_below", values.copy(), cuts) == (values < cuts)).all()


@pytest.mark.parametrize("n", [1, 2, 3, 9, 30])
def test_solve(runtime, random, n):
    factor = random.standard_normal((2 * n, n))
    a, b = factor.T @ factor + np.eye(n), random.standard_normal(n)
    solution = b.astype(runtime.dtype)
    runtime("call_solve", a[np.tril_indices(n)].astype(runtime.dtype), solution, n=n)
    assert solution == pytest.approx(
        scipy.linalg.solve(a, b), abs=20 * np.finfo(runtime.dtype).eps.item()
    )


def test_integer_arithmetic(runtime, random):
    message, crc = np.frombuffer(random.bytes(999), np.uint8), np.zeros(1, np.uint32)
    runtime("call_crc", message, crc)
    assert crc[0] == zlib.crc32(message)

    values, bits = random.integers(-(2**62), 2**62, 2000), random.integers(1, 63, 2000, np.uint8)
    exact = [(v + (1 << b - 1)) >> b for v, b in zip(values.tolist(), bits.tolist(), strict=True)]
    assert runtime("map_shifted", values, bits).tolist() == exact

    squares = (2 ** random.uniform(0, 62.9, 2000)).astype(np.uint64)
    exponents = np.array([30 + int(math.log2(v) / 2) for v in squares.tolist()], np.uint8)
    exact = 2.0**exponents / np.sqrt(squares.astype(float))
    assert runtime("map_root", squares, exponents) == pytest.approx(exact, rel=1e-8)

    total = np.zeros(1, np.int64)
    for terms in (random.integers(-(2**31), 2**31, 65535), [2**31 - 1] * 65535, [-(2**31)] * 65535):
        runtime("call_split", np.array(terms, np.int32), total)
        assert total[0] == np.sum(terms)


def test_binary64_arithmetic_in_integers_is_the_processors(runtime):
    random = np.random.default_rng(0)
    a, b = random.random((2, 200_000)) * 2.0 ** random.integers(-70, 10, (2, 200_000))
    a[:50_000], b[:50_000] = random.integers(40, size=(2, 50_000)) / random.integers(1, 40, 50_000)
    assert (runtime("map_sum", a.copy(), b) == a + b).all()
    a, n = a[a > 0], random.integers(1, 5000, (a > 0).sum(), np.uint32)
    assert (runtime("map_quotient", a.copy(), n) == a / n).all()


def test_the_logarithm_of_a_ratio_near_one_keeps_its_digits(runtime):
    random = np.random.default_rng(0)
    b = random.uniform(1, 9, 1000).astype(runtime.dtype)
    a = (b * (1 + random.choice([-1, 1], 1000) * 10 ** random.uniform(-6, -0.6, 1000))).astype(
        b.dtype
    )
    exact = np.log1p((a.astype(np.longdouble) - b) / b) / np.log(np.longdouble(10))
    found = runtime("map_log_ratio", a, b)
    np.testing.assert_allclose(found, exact, rtol=4 * np.finfo(runtime.dtype).eps)
