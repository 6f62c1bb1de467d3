"""Operations on ragged arrays, which hold one segment of labels for each variable."""

import numpy as np

from detens_pgm.inference.arrays import Floats, Ints, compute_offsets


def list_segment_entries(starts: Ints, sizes: Ints) -> Ints:
    """Return the ranges from `starts[i]` of length `sizes[i]`, concatenated."""
    offsets = compute_offsets(sizes)
    return np.asarray(np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(sizes))


def compute_log_totals(scores: Floats, offsets: Ints) -> Floats:
    """Return the log of each segment's sum of exp(score)."""
    shifts = np.nan_to_num(np.maximum.reduceat(scores, offsets[:-1]), neginf=0.0)
    totals = np.add.reduceat(np.exp(scores - shifts.repeat(np.diff(offsets))), offsets[:-1])
    with np.errstate(divide="ignore"):
        return np.asarray(shifts + np.log(totals))


def compute_probabilities(scores: Floats, offsets: Ints) -> Floats:
    """Return exp(scores), normalised in each segment. Each must have a finite score."""
    max_scores = np.maximum.reduceat(scores, offsets[:-1])
    return normalize_segments(np.exp(scores - max_scores.repeat(np.diff(offsets))), offsets)


def normalize_segments(weights: Floats, offsets: Ints) -> Floats:
    """Return `weights` divided by the sum of their segment."""
    return np.asarray(weights / np.add.reduceat(weights, offsets[:-1]).repeat(np.diff(offsets)))


def find_segment_argmaxes(values: Floats, offsets: Ints) -> Ints:
    """Return the index, within each segment, of its first highest value."""
    max_values = np.maximum.reduceat(values, offsets[:-1]).repeat(np.diff(offsets))
    indices = np.flatnonzero(values == max_values)
    return np.asarray(indices[indices.searchsorted(offsets[:-1])] - offsets[:-1])
