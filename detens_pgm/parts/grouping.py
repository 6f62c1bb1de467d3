"""Gather the cascades' hits: nearby ones into one, and different parts into likely poses."""

import math
from typing import NamedTuple

import numpy as np

from detens_pgm.ensemble.candidates import Flags, Floats, Integers, Points
from detens_pgm.ensemble.shape import Poses, fit_poses
from detens_pgm.jit import as_spans, span_kernel, subroutine

Hits = tuple[Integers, Points, Floats, Floats]  # part, place, the object's size, score
_ROLLS = np.exp(1j * np.radians([0, -12, 12, -24, 24]))
_POSITION_VARIANCE, _SIZE_SD, _ROLL_COST, _SIZE_PRIOR_WEIGHT = 0.06**2, 0.16, 4.0, 0.02
_REACH = 0.6  # how far apart two parts of one rolled object can put its centre, in object sizes


def leaders(kind: Integers, place: Points, size: Floats, score: Floats, radius: float) -> Integers:
    """Return, for each item, the best one of its kind and like size within `radius` sizes.

    Leaders are chosen best first, and lead themselves.
    """
    order = np.lexsort((place.real, kind))
    best_first = np.argsort(-score[order], kind="stable")
    leader = np.full(len(order), -1)
    _assign_leaders(kind[order], place[order], size[order], best_first, radius, leader)
    leader[order] = order[leader]
    return leader


def distinct(poses: Poses, score: Floats, radius: float) -> Integers:
    """Return the poses that no better one of like size lies within `radius` sizes of."""
    index = np.arange(len(score))
    leader = leaders(0 * index, poses.centre, np.abs(poses.axis), score, radius)
    return np.flatnonzero(leader == index)


def overshadowed(poses: Poses, support: Floats, unit: float) -> Flags:
    """Mark the weak poses inside a far stronger one: they are details of it, such as an eye."""
    marked = np.zeros(len(support), bool)
    for k in np.flatnonzero(support > 12 * unit):
        inside = np.abs(poses.centre - poses.centre[k]) < 0.45 * abs(poses.axis[k])
        marked |= inside & (support < support[k] / 3)
    return marked


def merged(part: Integers, place: Points, size: Floats, score: Floats) -> Hits:
    """Replace nearby hits of a part by their weighted mean, scored by log-sum-exp."""
    leader = leaders(part, place, size, score, 0.14)
    first = np.flatnonzero(leader == np.arange(len(leader)))
    first = first[np.argsort(part[first], kind="stable")]
    weight = np.exp(0.5 * (score - score[leader]))  # softer than the scores, to average more hits
    total, x, y, log_size = (
        np.bincount(leader, weight * column)[first]
        for column in (1.0, place.real, place.imag, np.log(size))
    )
    summed = score[first] + 2 * np.log(total)
    return part[first], np.asarray(x + 1j * y, complex) / total, np.exp(log_size / total), summed


def likely_poses(
    layout: Points, part: Integers, place: Points, size: Floats, score: Floats
) -> tuple[Poses, Floats]:
    """Return the nearly upright poses on which hits agree, and the summed score of each."""
    centre = place - size * layout[part]
    order = np.argsort(centre.real, kind="stable")
    hits = part[order], place[order], size[order], score[order], centre[order]
    part, position, size, score, _ = hits
    count, shape = len(part), (len(part), len(layout))
    votes = _Votes(
        np.zeros(count),
        np.zeros(count, np.int64),
        np.zeros(shape).ravel(),
        np.zeros(shape, np.int64).ravel(),
    )
    workspace = (
        np.zeros(count, bool),
        np.empty(count, np.int64),
        np.empty(len(_ROLLS) * len(layout)),
        np.empty(len(_ROLLS) * len(layout), np.int64),
    )
    _collect_votes(layout, _ROLLS, hits, np.argsort(-score, kind="stable"), workspace, votes)
    kept = np.flatnonzero(votes.support > 0)
    members, weights = votes.members.reshape(shape)[kept], np.sqrt(votes.gains.reshape(shape)[kept])
    # The hits' own size decides where they are too close together to tell the object's.
    prior_axes = _ROLLS[votes.rolls[kept]] * (weights * size[members]).sum(1) / weights.sum(1)
    return fit_poses(
        layout, position[members], weights, prior_axes, _SIZE_PRIOR_WEIGHT
    ), votes.support[kept]


class _Votes(NamedTuple):
    """By hit: the best pose that it proposes."""

    support: Floats
    rolls: Integers
    gains: Floats  # by hit and part; 0 for a part with no member
    members: Integers


@span_kernel
def _assign_leaders(
    kind: Integers,
    position: Points,
    size: Floats,
    best_first: Integers,
    radius: float,
    leader: Integers,
) -> None:
    kind, position, size, best_first, leader = as_spans((kind, position, size, best_first, leader))
    for rank in range(len(best_first)):
        i = best_first[rank]
        if leader[i] >= 0:
            continue
        reach = radius * size[i]
        for step in range(1, -2, -2):
            j = i
            while 0 <= j < len(kind) and kind[j] == kind[i]:
                gap = position[j] - position[i]
                if abs(gap.real) > reach:
                    break
                is_near = gap.real * gap.real + gap.imag * gap.imag <= reach * reach
                if is_near and leader[j] < 0 and 0.65 < size[j] / size[i] < 1 / 0.65:
                    leader[j] = i
                j += step


@span_kernel
def _collect_votes(
    layout: Points,
    rolls: Points,
    hits: tuple[Integers, Points, Floats, Floats, Points],
    best_first: Integers,
    workspace: tuple[Flags, Integers, Floats, Integers],
    votes: _Votes,
) -> None:
    """Let each unused hit, best first, recruit the best-fitting hit of every other part."""
    layout, rolls, best_first, votes = as_spans((layout, rolls, best_first, votes))
    (part, position, size, score, centre), (is_used, neighbours, gains, members) = as_spans(
        (hits, workspace)
    )
    for rank in range(len(best_first)):
        i = best_first[rank]
        if is_used[i]:
            continue
        for index in range(len(gains)):
            gains[index] = 0.0
        for index in range(_find_neighbours(part, size, centre, i, neighbours)):
            j = neighbours[index]
            span, size_error = (
                layout[part[j]] - layout[part[i]],
                math.log(size[j] / size[i]) / _SIZE_SD,
            )
            offset = (position[j] - position[i]) * (1 / math.sqrt(size[i] * size[j]))
            variance = _POSITION_VARIANCE + 0.012 * _get_squared_length(span)
            for roll in range(len(rolls)):
                gain, slot = score[j] - 0.25 * size_error * size_error, roll * len(layout) + part[j]
                gain -= 0.5 * _get_squared_length(offset - span * rolls[roll]) / variance
                if gain > gains[slot]:
                    gains[slot], members[slot] = gain, j
        for roll in range(len(rolls)):
            total, start = -_ROLL_COST * rolls[roll].imag * rolls[roll].imag, roll * len(layout)
            gains[start + part[i]], members[start + part[i]] = score[i], i
            for slot in range(start, start + len(layout)):
                total += gains[slot]
            if total > votes.support[i]:
                votes.support[i], votes.rolls[i] = total, roll
        for index in range(len(layout)):
            slot, output = votes.rolls[i] * len(layout) + index, i * len(layout) + index
            if gains[slot] > 0:
                votes.gains[output], votes.members[output] = gains[slot], members[slot]
                is_used[members[slot]] = True


@subroutine
def _get_squared_length(point: complex) -> float:
    return point.real * point.real + point.imag * point.imag


@subroutine
def _find_neighbours(
    part: Integers, size: Floats, centre: Points, i: int, neighbours: Integers
) -> int:
    """List the hits of other parts that imply nearly the same centre and size as hit `i`."""
    count, reach = 0, _REACH * size[i]
    for step in range(1, -2, -2):
        j = i + step
        while 0 <= j < len(part) and abs(centre[j].real - centre[i].real) < reach:
            if abs(centre[j].imag - centre[i].imag) < reach and 0.6 < size[j] / size[i] < 1.67:
                neighbours[count] = j
                count += part[j] != part[i]
            j += step
    return count
