"""Latent models that another library fitted."""

from mvgen.steps.base import Imported, LinearPredictor
from mvgen.steps.latent import Latent


class Projection(Imported, Latent):
    """Scores on given axes: a truncated SVD, or discriminant axes."""


class LatentRegression(Imported, Latent, LinearPredictor):
    """Scores and predictions, as from PLS by another algorithm and with its own scaling."""
