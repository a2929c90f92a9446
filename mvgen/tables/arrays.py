"""MATLAB's and NumPy's files, including the DataSet objects of Eigenvector's PLS_Toolbox."""

import zipfile
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mvgen.data.blocks import is_mapped
from mvgen.data.text import tidy
from mvgen.errors import InputError
from mvgen.tables.mapped import MappedTable, is_large, row_runs, spooled
from mvgen.tables.table import ReadOptions, Table, choose_part, counted, header_names, number_text

_DAMAGE = (ValueError, TypeError, IndexError, EOFError, OSError, zlib.error, zipfile.BadZipFile)


def read_arrays(path: Path, part: str | None, options: ReadOptions) -> Table:
    arrays = mat_variables(path) if path.suffix.lower() == ".mat" else _numpy_arrays(path, options)
    if isinstance(arrays, np.ndarray):
        if part is not None:
            raise InputError(f"{path} holds one array, so it has no part {part!r}")
        return _table(str(path), arrays, options)
    # A lone matrix needs no naming, whatever notes and scalars lie beside it.
    tables = [n for n, a in arrays.items() if _is_dataset(a) or (_is_numeric(a) and a.size > 1)]
    name = choose_part(path, part, tables if tables and part is None else list(arrays), "variable")
    read = _dataset if _is_dataset(arrays[name]) else _table
    return read(f"{path}:{name}", arrays[name], options)


def _numpy_arrays(path: Path, options: ReadOptions) -> np.ndarray | dict[str, np.ndarray]:
    maps = options.on_disk and path.suffix.lower() == ".npy" and is_large(path.stat().st_size)
    with path.open("rb") as file:
        try:
            loaded = np.load(path, "r") if maps else np.load(file, allow_pickle=False)
            return loaded if isinstance(loaded, np.ndarray) else dict(loaded)
        except (*_DAMAGE, MemoryError):
            raise InputError(
                f"{path} is cut short, or is not a NumPy file of numbers or text "
                "(pickled objects are never loaded)"
            ) from None


def mat_variables(path: Path) -> dict[str, np.ndarray]:
    """Every variable, with the fields of structs as `name.field`."""
    from scipy.io.matlab import MatReadError, loadmat

    with path.open("rb") as file:
        try:
            loaded = loadmat(file)
        except NotImplementedError:
            raise InputError(
                f"{path} is in MATLAB's v7.3 format. Save it again with save(..., '-v7')"
            ) from None
        except (*_DAMAGE, MatReadError) as error:
            raise InputError(f"{path} is not a readable MATLAB file: {error}") from None
    return dict(_flattened({k: v for k, v in loaded.items() if not k.startswith("__")}))


def _flattened(variables: Mapping[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    for name, value in variables.items():
        if hasattr(value, "toarray"):
            yield name, value.toarray()
        elif type(value).__name__ == "MatlabOpaque":
            yield name, np.empty((2, 2), dtype=object)
        elif value.dtype.names and value.size == 1 and not _is_dataset(value):
            yield from _flattened({f"{name}.{f}": value[f].item() for f in value.dtype.names})
        else:
            yield name, value


def _is_dataset(value: np.ndarray) -> bool:
    return {"data", "label", "axisscale"} <= set(value.dtype.names or ()) and value.size == 1


def _is_numeric(array: np.ndarray) -> bool:
    return array.dtype.kind in "biuf"


def _strings(array: np.ndarray) -> list[str] | None:
    """The texts of a padded character matrix or a cell array, if that is what it is."""
    kinds = (getattr(cell, "dtype", array.dtype).kind for cell in array.flat)
    if array.dtype.kind == "O" and all(kind == "U" for kind in kinds):
        return [tidy("".join(cell.flat)) for cell in array.flat]
    return [tidy(text) for text in array.astype(str).flat] if array.dtype.kind in "US" else None


def _table(
    source: str, array: np.ndarray, options: ReadOptions, header: list[str] | None = None
) -> Table:
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(f"{source} has the shape {array.shape}, and is not a table")
    if array.dtype.names and array.ndim == 1:
        as_it_is = replace(options, transpose=False)
        return Table(source, as_it_is, pd.DataFrame(array), np.arange(1, len(array) + 1))
    if not _is_numeric(array):
        if (texts := _strings(array)) is None:
            raise InputError(
                f"{source} is not a matrix of real numbers or of text. "
                "From MATLAB, save a table with writetable, and strings with cellstr"
            )
        array = np.array(texts, dtype=object).reshape(array.shape)
    values = array.reshape(len(array), -1)
    values = values.T if options.transpose else values
    on_disk = is_mapped(array) and array.ndim == 2
    if on_disk and (options.missing or values.dtype not in (np.float32, np.float64)):
        values = spooled(options.blank_missing(block) for _, block in row_runs(values))
    elif not on_disk and _is_numeric(array):
        values = options.blank_missing(values if values.dtype == "f4" else values.astype(float))
    names = header_names(source, header or [""] * values.shape[1])
    frame, rows = pd.DataFrame(values, columns=names, copy=False), np.arange(1, len(values) + 1)
    facts = source, options, frame, rows, header is not None
    return MappedTable(*facts, matrix=values) if on_disk else Table(*facts)


def _dataset(source: str, dataset: np.ndarray, options: ReadOptions) -> Table:
    """Columns are named by their labels or their axis; rows' labels become the column `sample`."""
    fields = {name: dataset[name].item() for name in dataset.dtype.names or ()}
    data = fields["data"]
    if data.ndim != 2:
        raise InputError(f"{source} has the shape {data.shape}, and is not a table")
    down, across = (1, 0) if options.transpose else (0, 1)

    def first_set(field: str, mode: int) -> np.ndarray:
        sets = fields.get(field, np.empty(0))
        return sets[mode].flat[0] if len(sets) > mode and sets.dtype.kind == "O" else np.empty(0)

    def labels(mode: int) -> list[str] | None:
        texts = _strings(first_set("label", mode))
        return texts if texts and len(texts) == data.shape[mode] else None

    header, axis = labels(across), first_set("axisscale", across)
    if header is None and axis.size == data.shape[across]:
        header = [number_text(float(value)) for value in axis.flat]
    table = _table(source, data, options, header)

    def included(mode: int) -> np.ndarray:
        places, entry = np.arange(data.shape[mode]), first_set("include", mode)
        kept = places[np.isin(places + 1, entry)] if entry.size else places
        if not len(kept):
            raise InputError(f"{source} excludes all its data")
        if excluded := len(places) - len(kept):
            noun = "row" if mode == down else "column"
            table.notes.append(f"left out {counted(excluded, noun)} that the DataSet excludes")
        return kept

    frame = table.frame.iloc[:, included(across)]
    if (samples := labels(down)) and "sample" not in table.names:
        frame = pd.concat([pd.DataFrame({"sample": samples}), frame], axis=1)
    table = replace(table, frame=frame)
    if options.every_row:
        return table
    rows = included(down)
    return replace(table.take(rows), excluded=tuple(np.setdiff1d(range(len(frame)), rows).tolist()))
