"""Data that the tests of the model layer share."""

from functools import cache

import numpy as np

from tests.support import dataset


@cache
def tecator():
    """The spectra as a data frame, and the fat content."""
    table = dataset("tecator")
    return table.loc[:, "ch1":], table["fat"]


@cache
def wine():
    table = dataset("wine")
    return table.drop(columns="cultivar"), table["cultivar"]


def correlated(n, p, rank=3, noise=0.05, seed=0):
    """Low rank plus noise and an offset."""
    random = np.random.default_rng(seed)
    signal = random.normal(size=(n, rank)) @ random.normal(size=(rank, p))
    return signal + noise * random.normal(size=(n, p)) + random.normal(0, 5, p)
