"""Binomial crossover, along the variables or along the axes on which an island's members spread."""

import numpy as np


def binomial(own: np.ndarray, mutants: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Each component is the mutant's where `taken` says so."""
    return np.where(taken, mutants, own)


def along_principal_axes(own: np.ndarray, mutants: np.ndarray, taken: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The same, in the eigenvectors of the members' covariance, which suits coupled variables (Guo and Yang 2015).

    Variables are measured in the `widths` of their ranges, so that their units do not matter.
    """
    centred = (own - own.mean(axis=1, keepdims=True)) / widths
    axes = np.linalg.eigh(centred.swapaxes(1, 2) @ centred).eigenvectors
    steps = ((mutants - own) / widths) @ axes
    return own + ((steps * taken) @ axes.swapaxes(1, 2)) * widths
