"""chemotools' fitted transformers as steps, by class name, with its conventions kept."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mvgen.errors import InputError
from mvgen.importers.from_sklearn import floats, pls_regression, require_option, select, standardize
from mvgen.steps.base import Step
from mvgen.steps.channelwise import Absorbance
from mvgen.steps.filters import Detrend, SavGol
from mvgen.steps.scatter import MSC, SNV, Normalize

_TO_ABSORBANCE = {"transmittance": "absorbance", "reflectance": "pseudoabsorbance"}


def _msc(msc: Any) -> Step:
    if np.ptp(msc.weights_):
        raise InputError("the option weights is not supported, unless they are all equal")
    return MSC().with_arrays(msc.n_features_in_, reference_=floats(msc.reference_), floor_=0.0)


def _norm_scaler(scaler: Any) -> Step:
    require_option(scaler, "l_norm", 1, 2)
    return Normalize(f"l{scaler.l_norm}").with_arrays(scaler.n_features_in_, floor_=0.0)


def _polynomial_correction(correction: Any) -> Step:
    if sorted(correction.indices_) != list(range(correction.n_features_in_)):
        raise InputError("the option indices is not supported, unless it lists every channel")
    return Detrend(correction.order).with_arrays(correction.n_features_in_)


def _savgol(source: Any, order: int, deriv: int) -> Step:
    step = SavGol(source.window_length_, order, deriv, mode=source.mode)
    return step.with_arrays(source.n_features_in_)


def _smoother(source: Any) -> Step:
    require_option(source, "axis", 1, -1)
    return _savgol(source, source.polyorder_, 0)


def _mean_filter(source: Any) -> Step:
    require_option(source, "mode", "nearest", "mirror", "constant")
    return _savgol(source, 0, 0)


def _intensity_conversion(conversion: Any) -> Step:
    require_option(conversion, "input_unit", *_TO_ABSORBANCE)
    require_option(conversion, "output_unit", _TO_ABSORBANCE[conversion.input_unit])
    p = conversion.n_features_in_
    return Absorbance().with_arrays(p, reference_=np.ones(p), dark_=np.zeros(p))


def _subtract_reference(subtraction: Any) -> Step:
    require_option(subtraction, "scale_reference", False)
    return standardize(subtraction, subtraction.reference_, None)


def _pls_regression(pls: Any) -> Step:
    scale = pls.inner_.X_std if pls.scale else np.ones(pls.n_features_in_)
    return pls_regression(pls, pls.inner_.X_mean, scale, pls._y_1d)


TRANSFORMERS: dict[str, Callable[[Any], Step]] = {
    "StandardNormalVariate": lambda snv: SNV(ddof=0).with_arrays(snv.n_features_in_, floor_=0.0),
    "MultiplicativeScatterCorrection": _msc,
    "NormScaler": _norm_scaler,
    "PolynomialCorrection": _polynomial_correction,
    "SavitzkyGolay": lambda source: _savgol(source, source.polyorder_, source.deriv_),
    "SavitzkyGolayFilter": _smoother,
    "MeanFilter": _mean_filter,
    "IntensityConversion": _intensity_conversion,
    "SubtractReference": _subtract_reference,
    "ParetoScaler": lambda scaler: standardize(scaler, scaler.mean_, scaler.scale_),
    "PLSRegression": _pls_regression,
    **dict.fromkeys(("RangeCut", "IndexSelector", "VIPSelector", "SRSelector"), select),
}
