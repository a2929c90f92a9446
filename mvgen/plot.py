"""Plots of models and of the results of `pca`, `ppca` and `plsregress`.

Each draws on `ax`, or on a new figure, and returns the Matplotlib axes.
"""

# ruff: noqa: F401

from mvgen.reporting.components import biplot, loadings, scores, scree
from mvgen.reporting.monitoring import contributions, q_chart, t2_chart
from mvgen.reporting.regression import cv_curve, pls_variance, predicted, residuals, vip

__all__ = [name for name in dir() if not name.startswith("_")]
