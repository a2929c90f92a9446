"""How much of the inputs' variance each component explains."""

import numpy as np

from mvgen.steps.latent import Latent


def explained(step: Latent) -> np.ndarray | None:
    """In percent; None if the step does not know."""
    shares = getattr(step, "pctvar_", None)
    return getattr(step, "explained_", None) if shares is None else 100 * shares[0]
