"""Whether Markov chains have converged: compare the means of their halves (Gelman et al., 2013)."""

from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from detens_pgm.inference.arrays import Floats

MAX_R_HAT = 1.05
_MIN_SEQUENCE_LENGTH = 16


@dataclass(frozen=True)
class SamplingDiagnostics:
    """How samples were drawn, and how far they can be trusted.

    Attributes
    ----------
    is_exact
        Whether they are independent and have exactly the model's distribution.
    r_hat
        The largest split R-hat of any label's indicator. It falls to 1 as the chains come to agree,
        and is infinite if they are stuck on different labels.
    effective_sample_size
        About how many independent samples would estimate the marginals as well.
    has_converged
        Whether `r_hat` is at most 1.05. That is evidence, and no proof: all chains may miss a mode.
    """

    is_exact: bool
    r_hat: float
    effective_sample_size: float
    has_converged: bool


def diagnose_sequences(frequencies: Floats, length: int) -> SamplingDiagnostics:
    """`frequencies` has a row for each sequence of `length` samples, and a column a label."""
    between = frequencies.var(axis=0, ddof=1)
    within = (frequencies * (1 - frequencies)).mean(axis=0)
    is_varying, sample_count = between > 1e-20, len(frequencies) * length
    if not is_varying.any():
        return SamplingDiagnostics(False, 1.0, sample_count, length >= _MIN_SEQUENCE_LENGTH)
    with np.errstate(divide="ignore"):
        ratios = between[is_varying] / np.maximum(within[is_varying], 0.0)
    r_hat = max(sqrt((1 - 1 / length) * (1 + ratios.max())), 1.0) if length > 1 else inf
    effective_size = len(frequencies) * float((within + between).sum() / between.sum())
    has_converged = r_hat <= MAX_R_HAT and length >= _MIN_SEQUENCE_LENGTH
    return SamplingDiagnostics(False, r_hat, min(effective_size, sample_count), has_converged)
