"""Soft cascades of boosted depth-2 trees, one for each part, scanned over shared channels."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detens_pgm.ensemble.candidates import Integers
from detens_pgm.jit import as_spans, span_kernel, subroutine, vectorize_loops
from detens_pgm.parts.channels import CHANNELS, Bytes

LEAF_UNIT = 64  # leaves are bytes; this many make one unit of log-odds
MAX_WINDOW = 32
_BLOCK = 2048  # windows scored at once: their sums and cells stay in the first-level cache


@dataclass(frozen=True, eq=False)
class Cascades:
    """Trees for `parts` square windows. Node 0 sends a window to node 1, or if above to node 2."""

    windows: Integers  # (parts,): sides in cells
    features: Bytes  # (parts, trees, 3, 3): each node's channel, row and column
    splits: Bytes  # (parts, trees, 3)
    leaves: NDArray[np.int8]  # (parts, trees, 4)
    stages: Integers  # (stages,): trees summed by the end of each
    cutoffs: Integers  # (parts, stages): a window with a lower sum is rejected

    def __post_init__(self) -> None:
        # The kernel trusts all of this, and a model file could hold anything.
        parts, trees = len(self.windows), int(self.stages.max(initial=0))
        expected: list[tuple[NDArray[Any], type, tuple[int, ...]]] = [
            (self.windows, np.int64, (parts,)),
            (self.features, np.uint8, (parts, trees, 3, 3)),
            (self.splits, np.uint8, (parts, trees, 3)),
            (self.leaves, np.int8, (parts, trees, 4)),
            (self.stages, np.int64, (max(1, self.stages.size),)),
            (self.cutoffs, np.int64, (parts, self.stages.size)),
        ]
        if any(array.dtype != kind or array.shape != shape for array, kind, shape in expected):
            raise ValueError("the cascades' arrays do not fit together")
        if (np.diff(self.stages, prepend=0) <= 0).any() or self.stages[0] > 255:
            raise ValueError("the cascades' stages are out of order")
        reach = self.features[..., 1:].max((1, 2, 3))
        outside = (reach >= self.windows) | (self.windows > MAX_WINDOW)
        if outside.any() or (self.features[..., 0] >= CHANNELS).any():
            raise ValueError("a cascade reads outside its window")

    def scan(self, cells: Bytes) -> Integers:
        """Return rows of part, top row, left column and sum, for the windows that pass."""
        _, rows, columns = cells.shape
        arrays = self.windows, self.features, self.splits, self.leaves, self.stages, self.cutoffs
        model = _FlatCascades._make(array.ravel() for array in arrays)
        workspace = _Workspace(
            np.empty(self.splits[0].size, np.int64),
            np.zeros(_BLOCK, np.int16),
            np.zeros(_BLOCK, np.uint8),
        )
        hits = np.empty((256 + cells[0].size // 8, 4), np.int64)
        while (
            count := _scan_windows(cells.ravel(), rows, columns, model, workspace, hits.ravel())
        ) > len(hits):
            hits = np.empty((count, 4), np.int64)
        return hits[:count]


class _FlatCascades(NamedTuple):
    windows: Integers
    features: Bytes
    splits: Bytes
    leaves: NDArray[np.int8]
    stages: Integers
    cutoffs: Integers


class _Workspace(NamedTuple):
    offsets: Integers  # by tree and node of the current part: the cell, from a window's corner
    sums: NDArray[np.int16]  # by window of the block
    byte_sums: Bytes  # 0 between blocks


@span_kernel
def _scan_windows(
    cells: Bytes,
    rows: int,
    columns: int,
    model: _FlatCascades,
    workspace: _Workspace,
    hits: Integers,
) -> int:
    """Count the windows that pass, and list as many as fit in `hits`."""
    cells, model, workspace, hits = as_spans((cells, model, workspace, hits))
    offsets, stages, hit_count = workspace.offsets, model.stages, 0
    for part in range(len(model.windows)):
        side, nodes = model.windows[part], model.features[3 * part * len(offsets) :]
        splits, cutoffs = model.splits[part * len(offsets) :], model.cutoffs[part * len(stages) :]
        leaves = model.leaves[4 * part * stages[len(stages) - 1] :]
        for n in range(len(offsets)):
            offsets[n] = (nodes[3 * n] * rows + nodes[3 * n + 1]) * columns + nodes[3 * n + 2]
        # Rows are scanned as one line; windows that wrap round its end are dropped afterwards.
        end = (rows - side + 1) * columns - side + 1 if columns >= side else 0
        for start in range(0, end, _BLOCK):
            sums = workspace.sums[: end - start]
            _sum_first_stage(cells[start:], workspace, splits, leaves[: 4 * stages[0]], sums)
            i = _find_passing_window(sums, 0, cutoffs[0])
            while i < len(sums):
                total, stage, window = sums[i], 0, cells[start + i :]
                while total >= cutoffs[stage] and stage + 1 < len(stages):
                    for k in range(stages[stage], stages[stage + 1]):
                        # Shifts, not comparisons, which could compile to mispredicted branches.
                        is_above = splits[3 * k] - window[offsets[3 * k]] >> 8 & 1
                        child = 3 * k + 1 + is_above
                        is_beyond = splits[child] - window[offsets[child]] >> 8 & 1
                        total += leaves[4 * k + 2 * is_above + is_beyond]
                    stage += 1
                if total >= cutoffs[stage] and (start + i) % columns + side <= columns:
                    if 4 * hit_count < len(hits):
                        hit = hits[4 * hit_count :]
                        hit[0], hit[1], hit[3] = part, (start + i) // columns, total
                        hit[2] = start + i - hit[1] * columns
                    hit_count += 1
                i = _find_passing_window(sums, i + 1, cutoffs[0])
    return hit_count


@subroutine
def _find_passing_window(sums: NDArray[np.int16], i: int, cutoff: int) -> int:
    """Return the first window from `i` on that reaches `cutoff`; test four at a time."""
    while i + 4 <= len(sums) and (
        (sums[i] - cutoff)
        & (sums[i + 1] - cutoff)
        & (sums[i + 2] - cutoff)
        & (sums[i + 3] - cutoff)
        < 0
    ):
        i += 4
    while i < len(sums) and sums[i] < cutoff:
        i += 1
    return i


@subroutine
def _sum_first_stage(
    cells: Bytes,
    workspace: _Workspace,
    splits: Bytes,
    leaves: NDArray[np.int8],
    sums: NDArray[np.int16],
) -> None:
    """Sum trees over a run of windows. Reading all three nodes lets the inner loop vectorise.

    A vector holds twice as many bytes as sums, so trees add to `byte_sums` until it could wrap.
    """
    vectorize_loops()
    offsets, byte_sums, tree = workspace.offsets, workspace.byte_sums, 0
    for i in range(len(sums)):
        sums[i] = 0
    while 4 * tree < len(leaves):
        headroom, base = 255, 0
        while 4 * tree < len(leaves):
            a, b, c, d = (
                leaves[4 * tree],
                leaves[4 * tree + 1],
                leaves[4 * tree + 2],
                leaves[4 * tree + 3],
            )
            lowest, highest = a, a
            for index in range(4 * tree + 1, 4 * tree + 4):
                lowest = leaves[index] if leaves[index] < lowest else lowest
                highest = leaves[index] if leaves[index] > highest else highest
            headroom -= highest - lowest
            if headroom < 0:
                break
            node = 3 * tree
            roots, lefts, rights = (
                cells[offsets[node] :],
                cells[offsets[node + 1] :],
                cells[offsets[node + 2] :],
            )
            root_split, left_split, right_split = splits[node], splits[node + 1], splits[node + 2]
            for i in range(len(sums)):
                low = b if lefts[i] > left_split else a
                high = d if rights[i] > right_split else c
                byte_sums[i] += high if roots[i] > root_split else low
            base, tree = base + lowest, tree + 1
        for i in range(len(sums)):
            sums[i] += (byte_sums[i] - base & 255) + base
            byte_sums[i] = 0
