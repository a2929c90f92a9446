"""The functions that answer no row: the self-test, class names, params_check and float helpers."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from mvgen.codegen import wrapper
from mvgen.codegen.code import Refit
from mvgen.verification.host import Host, HostFailure
from mvgen.verification.reference import scaling_of
from mvgen.verification.report import Check
from mvgen.verification.trial import Run, Trial

_NO_ROW = np.empty((1, 1, 0), np.uint8)
_MOST_READINGS = 64  # rows
_EPSILON = float(np.finfo(np.float32).eps)


def check_accessories(host: Host, trial: Trial, refit: Refit | None, run: Run) -> None:
    try:
        run.note_selftest(int(host.call("selftest", _NO_ROW).returned[0]))
        if refit is not None:
            run.checks.append(_params_check(host, refit))
        if trial.interface["classes"] is not None:
            run.checks.append(_class_names(host, trial))
        if trial.limits.is_fixed:
            faults = [*_from_float(host, trial), *_to_float(host, trial)]
            advice = f"The float helpers are wrong: {', '.join(faults)}."
            run.checks.append(Check.counting("float helpers: wrong", len(faults), advice))
    except HostFailure as failure:
        run.fail("keeps its interface", f"A function that takes no row {failure}.")


def _params_check(host: Host, refit: Refit) -> Check:
    whole = np.frombuffer(refit.block.to_bytes(), np.uint8)
    ends = [end for first, count, _ in refit.block.parts for end in (first, first + count - 1)]
    damaged = [whole ^ (np.arange(len(whole)) == at) for at in (0, 4, *ends)]
    blocks = np.array([whole, np.frombuffer(refit.block.to_bytes("big"), np.uint8), *damaged])
    good, *bad = host.call("params_check", blocks[:, None]).returned
    bad.append(host.call("params_check of NULL", _NO_ROW).returned[0])
    wrong = (good != wrapper.OK) + sum(status != wrapper.BAD_PARAMS for status in bad)
    advice = "params_check does not tell a whole block from a damaged one."
    return Check.counting("params_check: wrong", wrong, advice)


def _class_names(host: Host, trial: Trial) -> Check:
    labels = [
        str(label).encode(errors="backslashreplace") for label in trial.model.classes_.tolist()
    ]
    indices = np.arange(-1, len(labels) + 1, dtype=np.int32)
    reply = host.call("class_name", indices[:, None, None], (host.label_bytes,))
    found = [
        None if is_null else text.tobytes().partition(b"\0")[0]
        for is_null, text in zip(reply.returned, reply.results[0], strict=True)
    ]
    wanted = [None, *(label.partition(b"\0")[0][: host.label_bytes] for label in labels), None]
    wrong = sum(a != b for a, b in zip(found, wanted, strict=True))
    return Check.counting("class_name: other names", wrong, "The class names are not the model's.")


def _from_float(host: Host, trial: Trial) -> Iterator[str]:
    scaling, width = scaling_of(trial.interface), trial.inputs.shape[1]
    first, last = np.arange(width)[trial.used][[0, -1]]
    typical = np.rint(scaling.to_counts(trial.model.profile_.mean)).clip(-30000, 30000)
    near_rails = 32766.25, 32766.75, -32767.25, -32767.75, 1e6, -1e6
    odd = [(each, 0.0) for each in (*near_rails, np.nan, np.inf, -np.inf, 7.25, 7.75, -7.25, -7.75)]
    odd += [pair for each in (np.nan, 1e6) for pair in ((0, each), (each, 1e6))]
    counts = np.tile(typical, (len(odd), 1))
    counts[:, [last, first]] = np.array(odd)[:, ::-1]
    with np.errstate(over="ignore"):
        readings = np.vstack([scaling.to_real(counts), trial.readings[:_MOST_READINGS]], dtype="f4")
    reply = host.call("from_float", readings[:, None], (2 * width,))
    found = np.frombuffer(reply.results[0].tobytes(), np.int16).reshape(readings.shape)
    found, exact = found[:, trial.used], scaling.to_counts(readings)[:, trial.used]
    is_number = np.isfinite(exact).all(axis=1)
    # Half a count, and what a float's own arithmetic and offsets add.
    error = np.abs(found - exact.clip(*trial.interface["input_ends"]))[is_number]
    if (error > 0.52 + 4 * _EPSILON * 32768).any():
        yield "the counts of from_float"
    status = np.where(wrapper.at_a_rail(found), wrapper.SATURATED, wrapper.OK)
    if (reply.returned != np.where(is_number, status, wrapper.NOT_FINITE)).any():
        yield "the status of from_float"


def _to_float(host: Host, trial: Trial) -> Iterator[str]:
    no_value = np.iinfo(np.int32).min
    for function in trial.interface["functions"].values():
        for output in function["outputs"]:
            if output["helper"] is None:
                continue
            values: NDArray = np.outer([1001, -3, 0], np.arange(output["size"]) + 1).astype("i4")
            values[-1] = no_value
            reply = host.call(output["helper"], values[:, None], (4 * output["size"],))
            found = np.frombuffer(reply.results[0].tobytes(), np.float32).reshape(values.shape)
            expected = np.where(values == no_value, np.nan, values * np.array(output["scale"]))
            if not np.allclose(found, expected, 4 * _EPSILON, 0, equal_nan=True):
                yield output["helper"]
