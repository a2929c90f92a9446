"""Builds generated C and calls it through cffi.

Each generated NAME.py holds a copy of this module, so it imports nothing from mvgen.
"""

import hashlib
import importlib.util
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import _cffi_backend
import cffi
import numpy as np

STATUSES = ("BAD_PARAMS", "TOO_FEW", "FLAT", "NOT_FINITE", "OK", "IMPUTED", "SATURATED")
BAD_PARAMS, TOO_FEW, FLAT, NOT_FINITE, OK, IMPUTED, SATURATED = range(-4, 3)
_CONVERTED_BYTES = 1 << 18  # rows of another type or layout are converted this much at a time


class BuildError(RuntimeError):
    """There is no C compiler, or it failed."""


class CompileError(BuildError):
    """The compiler ran, and rejected the code."""


class Diagnosis(NamedTuple):
    t2: Any
    q: Any
    t2_limit: float
    q_limit: float
    outlier: Any


class Contributions(NamedTuple):
    t2: Any
    q: Any


def find_compiler() -> list[str]:
    """$CC, else the system's compiler, else ziglang's."""
    if command := shlex.split(os.environ.get("CC", ""), posix=os.name == "posix"):
        if shutil.which(command[0]) is None:
            raise BuildError(f"CC is set to {command[0]!r}, but there is no such C compiler")
        return command
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return [name]
    if importlib.util.find_spec("ziglang"):
        return [sys.executable, "-P", "-m", "ziglang", "cc"]
    raise BuildError(
        "no C compiler was found: run `pip install ziglang`, install GCC or Clang, or set CC"
    )


def compiler_command(native: bool) -> list[str]:
    """The compiler and its flags. Those in $CC win."""
    command = find_compiler()
    arch = "-march=native" if platform.machine() in ("x86_64", "AMD64") else "-mcpu=native"
    defaults = {("-O",): "-O3", ("-march", "-mcpu"): arch} if native else {("-O",): "-O2"}
    return command + [
        flag for kind, flag in defaults.items() if not any(w.startswith(kind) for w in command)
    ]


def run_compiler(command: list[str], source: Path, target: Path) -> None:
    arguments = [*command, str(source.absolute()), "-o", str(target)]
    done = subprocess.run(arguments, capture_output=True, text=True, errors="replace")
    if done.returncode or not target.exists():
        complaint = "\n".join(done.stderr.splitlines()[:20])
        raise CompileError(f"{command[0]} could not compile {source.name}:\n{complaint}")


def build(name: str, texts: tuple[bytes, bytes], folder: Path, native: bool) -> Path:
    """A shared library of this source and header, in the folder.

    It is named after all that goes into it, since dlopen never reloads a known path; and after its
    own bytes, since loading a damaged one would kill the process.
    """
    command = [*compiler_command(native), "-shared", "-fPIC"]
    key = digest(repr([command, platform.node(), platform.machine()]).encode() + b"".join(texts))
    suffix = ".dll" if os.name == "nt" else ".so"
    for library in folder.glob(f"{key}-*{suffix}"):
        if library.stem == f"{key}-{digest(library.read_bytes())}":
            return library
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        source, draft = Path(scratch, f"{name}.c"), Path(scratch, f"{name}{suffix}")
        source.write_bytes(texts[0])
        source.with_suffix(".h").write_bytes(texts[1])
        run_compiler(command, source, draft)
        return draft.replace(folder / f"{key}-{digest(draft.read_bytes())}{suffix}")


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_texts(source: Path) -> tuple[bytes, bytes]:
    return source.read_bytes(), source.with_suffix(".h").read_bytes()


class Library:
    """A compiled model: predict, predict_proba, transform, diagnose and contributions, as it has.

    They take an array, a data frame or one row, in real units. A row without an answer gives NaN,
    or the label None. `run` also gives each row's status.
    """

    input_error: type[ValueError] = ValueError

    def __init__(
        self, interface: dict[str, Any], texts: tuple[bytes, bytes], cache: Path | None = None
    ) -> None:
        """`texts` are the source and the header."""
        self.interface, self._texts, self._cache = interface, texts, cache
        self.functions = tuple(interface["functions"])
        self.classes_ = interface["classes"] and np.array(
            interface["classes"], interface["class_type"]
        )
        self._dtype = np.dtype(interface["input_type"])
        self._block: tuple[Any, ...] = ()
        self._ffi = cffi.FFI()
        self._ffi.cdef(self._declarations())
        with tempfile.TemporaryDirectory(prefix="mvgen-", ignore_cleanup_errors=True) as scratch:
            name, native = interface["name"], interface["target"] == "native"
            try:
                path = build(name, texts, cache or Path(scratch), native)
            except OSError:  # a cache only saves time
                path = build(name, texts, Path(scratch), native)
            self._library = self._ffi.dlopen(str(path))
        self._bind()

    def __getstate__(self) -> tuple[Any, ...]:
        """A copy builds the C again, so it also works on another computer."""
        blocks = [bytes(self._ffi.buffer(block)) for block in self._block]
        return (self.interface, self._texts, self._cache), blocks

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Library.__init__(self, *state[0])
        self._block = tuple(map(self._aligned, state[1]))
        self._bind()

    def _declarations(self) -> str:
        name = self.interface["name"]
        lines = [
            f"int {name}_selftest(void);",
            f"const char *{name}_class_name(int32_t);",
            f"int {name}_params_check(char *);",
        ]
        for function in self.functions:
            results = ", ".join(["char *"] * len(result_types(self.interface, function)))
            for suffix, params in (("", ""), ("_with", "char *, ")):
                lines.append(f"int {name}_{function}{suffix}({params}char *, {results});")
                batch = f"{params}char *, size_t, {results}, char *"
                lines.append(f"int {name}_{function}_batch{suffix}({batch});")
        return "\n".join(lines)

    def _symbol(self, function: str) -> Any:
        return getattr(self._library, f"{self.interface['name']}_{function}")

    def _bind(self) -> None:
        for function in self.functions:
            setattr(self, function, self._method(function))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"this model has no {name}")

    def selftest(self) -> int:
        """0 if the code gives the answers that were stored in it."""
        return self._symbol("selftest")()

    def class_name(self, index: int) -> str | None:
        text = self._symbol("class_name")(index)
        return self._ffi.string(text).decode(errors="replace") if text else None

    def params_check(self, block: bytes) -> int:
        """0 if the parameter block is whole and made for this code, and otherwise negative."""
        if self.interface["params"] is None:
            raise self.input_error("this code takes no parameters: generate it with updatable=True")
        if len(block) != self.interface["params"]["bytes"]:
            return BAD_PARAMS
        return self._symbol("params_check")(self._aligned(block))

    def with_params(self, block: bytes) -> "Library":
        """The same code, answering from another parameter block."""
        if self.params_check(block) != 0:
            raise self.input_error("the parameter block is corrupt, or was made for another model")
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), _block=(self._aligned(block),))
        if (offset := self.interface["params"]["limits_offset"]) is not None:
            limits = np.frombuffer(block, self._dtype, 2, offset)
            twin.interface = self.interface | {"limits": limits.tolist()}
        twin._bind()
        return twin

    def _aligned(self, block: bytes) -> Any:
        return self._ffi.from_buffer(np.frombuffer(block, np.uint64).copy())

    def _allocate(self, function: str, n_rows: int) -> tuple[Any, list[Any]]:
        return np.empty(n_rows, np.int8), [
            np.empty(n_rows, t) for t in result_types(self.interface, function)
        ]

    def _run_batch(self, function: str, rows: Any, results: list[Any], status: Any) -> int:
        call, buffer = (
            self._symbol(f"{function}_batch" + "_with" * len(self._block)),
            self._ffi.from_buffer,
        )
        return call(*self._block, buffer(rows), len(rows), *map(buffer, results), buffer(status))

    def run(self, function: str, X: Any) -> tuple[Any, list[Any]]:
        """Each row's status, and a matrix in real units for each of the function's outputs."""
        if function not in self.functions:
            raise self.input_error(f"this model has {', '.join(self.functions)}, but no {function}")
        return self._run(function, self._matrix(X)[0])

    def _run(self, function: str, X: np.ndarray) -> tuple[Any, list[Any]]:
        status, results = self._allocate(function, len(X))
        is_fixed = self.interface["input_scale"] is not None
        as_read = self.interface["input_offset"] is None
        if X.dtype == self._dtype and X.flags.c_contiguous and X.flags.aligned and as_read:
            self._run_batch(function, X, results, status)
            return status, split_results(results)
        count = max(16, _CONVERTED_BYTES // (X.shape[1] * self._dtype.itemsize) // 16 * 16)
        for start in range(0, len(X), count):
            part = slice(start, start + count)
            rows, own_status = to_inputs(self.interface, X[part])
            self._run_batch(function, rows, [result[part] for result in results], status[part])
            if is_fixed:
                status[part][own_status < 0] = NOT_FINITE
        if is_fixed:
            return status, to_real(self.interface, function, status, split_results(results))
        return status, split_results(results)

    def _matrix(self, X: Any) -> tuple[np.ndarray, bool]:
        """Rows with the columns in the model's order, and whether X was a single row."""
        names, width = self.interface["input_names"], self.interface["n_inputs"]
        rows = self._by_name(X, names) if names else self._numbers(X)
        single = rows.ndim == 1 and width > 1
        if rows.ndim == 1:
            rows = rows[None] if single else rows[:, None]
        if rows.ndim != 2 or rows.shape[1] != width:
            raise self.input_error(f"X must have {width} columns, but its shape is {np.shape(X)}")
        return rows, single

    def _by_name(self, X: Any, names: list[str]) -> np.ndarray:
        """The named columns of a frame, of one of its rows, or of a list of such rows."""
        if isinstance(X, list | tuple) and any(hasattr(row, "iloc") for row in X):
            return self._numbers([self._by_name(row, names) for row in X])
        if isinstance(X, list) and X and set(names) <= set(getattr(X[0], "_fields", ())):
            return self._numbers([[getattr(row, name) for name in names] for row in X])
        if hasattr(X, "column_names"):  # an Arrow table
            X = X.to_pandas()
        labels = getattr(X, "columns", X.index if hasattr(X, "iloc") and len(names) > 1 else None)
        given = [] if labels is None else list(map(str, labels))
        place = {label: column for column, label in enumerate(given)}
        columns = [place[name] for name in names if name in place]
        if len(columns) < len(names):
            # The labels 0, 1, 2... are those of a frame that was given none.
            labelled_since = (
                _are_numbered(names) and "0" not in place and columns == sorted(columns)
            )
            if _are_numbered(given) or labelled_since:
                return self._numbers(X)
            lacking = [name for name in names if name not in place]
            raise self.input_error(f"X lacks the columns {', '.join(map(repr, lacking[:5]))}")
        if len(place) < len(given) and (twice := [name for name in names if given.count(name) > 1]):
            raise self.input_error(f"X has more than one column named {twice[0]!r}")
        is_row = getattr(X, "ndim", 2) == 1
        return self._numbers(X.iloc[columns] if is_row else getattr(X, "iloc", X)[:, columns])

    def _numbers(self, X: Any) -> np.ndarray:
        """With NaN for whatever marks a missing value."""
        try:
            rows = X.astype(float).filled(np.nan) if hasattr(X, "filled") else np.asarray(X)
            if rows.dtype.kind == "O":
                rows = (
                    X.to_numpy(float, na_value=np.nan) if hasattr(X, "iloc") else rows.astype(float)
                )
        except (TypeError, ValueError) as error:
            raise self.input_error(f"X must be a matrix of numbers: {error}") from None
        if rows.dtype.kind not in "fiub":
            raise self.input_error(f"X must hold real numbers, not {rows.dtype}")
        return rows

    def _method(self, function: str) -> Callable[[Any], Any]:
        described = self.interface["functions"][function]["outputs"]
        kinds = [output["kind"] for output in described]

        def method(X: Any) -> Any:
            rows, single = self._matrix(X)
            status, outputs = self._run(function, rows)
            if self.interface["input_scale"] is not None and (status == SATURATED).any():
                message = f"{(status == SATURATED).sum()} rows saturated the integer formats"
                warnings.warn(f"{message}; run() gives each row's status", stacklevel=2)
                if "statistic" not in kinds:  # nothing else would mark them
                    status = np.where(status == SATURATED, NOT_FINITE, status)
                    outputs = _refused(described, status, outputs)
            answers = []
            for output, values in zip(described, outputs, strict=True):
                values = values[:, 0] if output["is_single"] else values
                if output["kind"] == "label":
                    values = _labels(self.classes_, values, status)
                answers.append(values[0] if single else values)
            if "flags" in kinds:
                return Diagnosis(answers[0], answers[1], *self.limits_, answers[2] != 0)
            return Contributions(*answers) if answers[1:] else answers[0]

        as_read = self.interface["input_offset"] is None
        is_plain = as_read and not self._block and self.interface["n_inputs"] > 1
        return self._with_shortcut(function, method) if is_plain else method

    @property
    def limits_(self) -> tuple[float, float]:
        t2, q = (np.inf if limit is None else limit for limit in self.interface["limits"])
        return t2, q

    def _with_shortcut(self, function: str, method: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """For one row, the call itself is most of the time, so all else is looked up beforehand."""
        if len(result_types(self.interface, function)) > 1:
            return method
        output, *others = self.interface["functions"][function]["outputs"]
        dtype, width, size = self._dtype, self.interface["n_inputs"], output["size"]
        is_scalar = output["is_single"] and not others
        result_type = np.dtype(output["type"])
        shapes = {(width,): (size,), (1, width): (1,) if is_scalar else (1, size)}
        finish: Callable[[Any, bool], Any] | None = None
        if [each["kind"] for each in others] == ["statistic", "flags"]:
            # The struct is two numbers, and a flag in the place of a third.
            shapes, limits = dict.fromkeys(shapes, (3,)), self.limits_
            flags = np.array([False]), np.array([True])

            def finish(result: Any, flat: bool) -> Diagnosis:
                flag = flags[result.view(np.int32).item(dtype.itemsize // 2)]
                if flat:
                    return Diagnosis(result[0], result[1], *limits, flag[0])
                return Diagnosis(result[:1], result[1:2], *limits, flag.copy())

        elif others:
            return method
        elif output["kind"] == "label":
            labels = list(self.classes_[:, None])

            def finish(result: Any, flat: bool) -> Any:
                return labels[result.item()][0] if flat else labels[result.item()].copy()

        call, empty, ndarray = self._symbol(function), np.empty, np.ndarray
        # FFI.from_buffer is this, behind a layer of Python that takes as long as the model does.
        buffer, bytes_type = _cffi_backend.from_buffer, self._ffi.typeof("char[]")

        def shortcut(X: Any) -> Any:
            if type(X) is not ndarray or (shape := shapes.get(X.shape)) is None:
                return method(X)
            if X.dtype is not dtype:
                if X.dtype.kind != "f":
                    return method(X)
                X = X.astype(dtype)
            result = empty(shape, result_type)
            if call(X.tobytes(), buffer(bytes_type, result, False)) < 0:
                return method(X)
            if finish is not None:
                return finish(result, X.ndim == 1)
            return result[0] if is_scalar and X.ndim == 1 else result

        return shortcut


def _are_numbered(labels: list[str]) -> bool:
    return all(label == str(column) for column, label in enumerate(labels))


def at_a_rail(counts: np.ndarray) -> np.ndarray:
    """The rows with a count at an end of the 16-bit range."""
    return np.asarray(np.isin(counts, (-32768, 32767)).any(axis=1))


def to_inputs(interface: dict[str, Any], X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Real values in the code's input type, and the status that the conversion itself earns."""
    with np.errstate(over="ignore", invalid="ignore"):
        if interface["input_offset"] is not None:
            X = X - np.array(interface["input_offset"])
        if interface["input_scale"] is None:
            return np.array(X, interface["input_type"], order="C"), np.zeros(len(X), np.int8)
        counts = np.rint(X / interface["input_scale"])
    rows = np.clip(np.nan_to_num(counts), *interface["input_ends"])
    used = interface["inputs_used"] or slice(None)
    status = np.where(at_a_rail(rows[:, used]), SATURATED, OK)
    status[~np.isfinite(X[:, used]).all(axis=1)] = NOT_FINITE
    return rows.astype(np.int16, order="C"), status


def to_real(interface: dict[str, Any], function: str, status: Any, outputs: list[Any]) -> list[Any]:
    """Integer outputs in real units, with NaN, class -1 or an alarm for the refused rows."""
    described = interface["functions"][function]["outputs"]
    pairs = zip(described, outputs, strict=True)
    real = [values * np.array(each["scale"]) if each["scale"] else values for each, values in pairs]
    return _refused(described, status, real)


def _refused(described: list[dict[str, Any]], status: Any, outputs: list[Any]) -> list[Any]:
    blanks = (np.nan if output["refusal"] is None else output["refusal"] for output in described)
    return [np.where(status[:, None] < 0, *pair) for pair in zip(blanks, outputs, strict=True)]


def result_types(interface: dict[str, Any], function: str) -> list[np.dtype]:
    """What one row fills, for each pointer that the C function takes."""
    about = interface["functions"][function]
    types = [(output["name"], output["type"], (output["size"],)) for output in about["outputs"]]
    return [np.dtype(types, align=True)] if about["struct"] else [np.dtype(t[1:]) for t in types]


def split_results(results: list[Any]) -> list[Any]:
    """A matrix for each output, be it a parameter or a member of a struct."""
    fields = results[0].dtype.names
    return results if fields is None else [results[0][field] for field in fields]


def _labels(classes: np.ndarray, indices: np.ndarray, status: np.ndarray) -> np.ndarray:
    labels = classes.take(indices)
    if len(status) and status.min() < 0:
        labels = labels.astype(object)
        labels[status < 0] = None
    return labels
