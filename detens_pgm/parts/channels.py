"""Grey pixels -> the feature channels that every part shares.

A cell is 4 pixels square. It holds eight directions of gradient and its brightness, each divided by
the contrast around it, and that contrast. There is no colour, so grey photos do as well as any.
"""

import math

import numpy as np
from numpy.typing import NDArray

from detens_pgm.jit import as_spans, span_kernel, subroutine, vectorize_loops

Bytes = NDArray[np.uint8]
CELL = 4
MARGIN = 8  # pixels at each edge of the input that only give context
CHANNELS = 10
OBJECT_PIXELS = 64  # the size at which objects are examined
OBJECT_CELLS = OBJECT_PIXELS // CELL

# Direction k's share of a gradient is max(0, min(a gx + b gy, c gx + d gy)), which interpolates
# linearly between neighbouring directions. Axes come first, then diagonals, then brightness.
_DIRECTIONS = np.array(
    [
        *[(1, 1, 1, -1), (-1, 1, -1, -1), (1, 1, -1, 1), (1, -1, -1, -1)],
        *[(1, 0, 0, 1), (-1, 0, 0, 1), (1, 0, 0, -1), (-1, 0, 0, -1)],
        (1, 0, 1, 0),
    ],
    np.int16,
)
_DIRECTION_COUNT = len(_DIRECTIONS)
# One product weights and adds the four 16-bit lanes of a word, leaving the sum in the top lane.
_RISING, _FALLING = 0x0001_0002_0003_0004, 0x0004_0003_0002_0001
_TOP_LANE = 48
_POOL_WEIGHT = 400  # (1 + 2 + 3 + 4 + 4 + 3 + 2 + 1) squared


def channels(grey: Bytes) -> Bytes:
    """Return (CHANNELS, rows, columns) for the cells that tile `grey` inside its margin."""
    rows, columns = (max(0, (side - 2 * MARGIN) // CELL) for side in grey.shape)
    out = np.empty((CHANNELS, rows, columns), np.uint8)
    if out.size:
        pooled = np.empty(len(_DIRECTIONS) * (rows + 2) * (columns + 2), np.float32)
        width = CELL * (columns + 3)
        lines = np.zeros((3 * CELL + len(_DIRECTIONS) + 1, width), np.int16)
        pixels, workspace = np.require(grey, np.uint8, ["C", "W"]).ravel(), lines.ravel()
        words = lines[-1].view(np.uint64)
        _pool_gradients(pixels, grey.shape[1], _DIRECTIONS.ravel(), workspace, words, pooled)
        energy = np.empty((rows + 4) * (columns + 2), np.float32)
        _normalise_cells(pooled, rows, columns, energy, out.ravel())
    return out


def crop_channels(crops: Bytes) -> Bytes:
    """Return (count, rows, columns, CHANNELS) for (count, height, width) crops."""
    count, height, width = crops.shape
    # Side by side they make long rows, which vectorise; the cells across each seam are dropped.
    strip = np.zeros((height, count * width + 2 * MARGIN), np.uint8)
    strip[:, : count * width] = crops.transpose(1, 0, 2).reshape(height, -1)
    cells = channels(strip).reshape(CHANNELS, -1, count, width // CELL)
    return cells[..., : -2 * MARGIN // CELL].transpose(2, 1, 3, 0)


@subroutine
def _get_share(gx: int, gy: int, a: int, b: int, c: int, d: int) -> np.int16:
    first, second = np.int16(a * gx + b * gy), np.int16(c * gx + d * gy)
    share = first if first < second else second
    return share if share > 0 else np.int16(0)


@span_kernel
def _pool_gradients(
    grey: Bytes,
    stride: int,
    directions: NDArray[np.int16],
    lines: NDArray[np.int16],
    words: NDArray[np.uint64],
    pooled: NDArray[np.float32],
) -> None:
    """Sum each direction under a triangle 8 pixels wide, working down in bands of 4 rows.

    `lines` has the band's rows of gx, gy and brightness, each direction's sum over the previous
    band, and the sum over both bands, of which `words` is a view.
    """
    vectorize_loops()
    grey, directions, lines, words, pooled = as_spans((grey, directions, lines, words, pooled))
    width, column_count = CELL * len(words), len(words) - 1
    row_count = len(pooled) // (_DIRECTION_COUNT * column_count)
    gy, total = lines[CELL * width :], lines[(3 * CELL + _DIRECTION_COUNT) * width :]
    for band in range(row_count + 1):
        for line in range(3 * CELL):
            plane, centre = line // CELL, (CELL * band + line % CELL + 2) * stride + 2
            step, weight = 1 if plane == 0 else stride if plane == 1 else 0, -(plane < 2)
            after, before, output = (
                grey[centre + step :],
                grey[centre - step :],
                lines[line * width :],
            )
            for x in range(width):
                output[x] = after[x] - (before[x] & weight)
        for k in range(_DIRECTION_COUNT):
            a, b = directions[4 * k], directions[4 * k + 1]
            c, d = directions[4 * k + 2], directions[4 * k + 3]
            gx, above = lines[2 * CELL * width if k == 8 else 0 :], lines[(3 * CELL + k) * width :]
            for x in range(width):
                p = _get_share(gx[x], gy[x], a, b, c, d)
                q = _get_share(gx[width + x], gy[width + x], a, b, c, d)
                r = _get_share(gx[2 * width + x], gy[2 * width + x], a, b, c, d)
                s = _get_share(gx[3 * width + x], gy[3 * width + x], a, b, c, d)
                total[x] = above[x] + 4 * p + 3 * q + 2 * r + s
                above[x] = p + 2 * q + 3 * r + 4 * s
            cells = pooled[(k * row_count + band - 1) * column_count if band else 0 :]
            for x in range(column_count if band else 0):
                left, right = words[x] * _RISING, words[x + 1] * _FALLING
                cells[x] = np.int32((left >> _TOP_LANE & 0xFFFF) + (right >> _TOP_LANE & 0xFFFF))


@span_kernel
def _normalise_cells(
    pooled: NDArray[np.float32], rows: int, columns: int, energy: NDArray[np.float32], out: Bytes
) -> None:
    """Divide by the mean gradient of the 3 x 3 cells around, and compress to bytes."""
    vectorize_loops()
    pooled, energy, out = as_spans((pooled, energy, out))
    f, stride, size = np.float32, columns + 2, (rows + 2) * (columns + 2)
    for i in range(size):
        axes = pooled[i] + pooled[size + i] + pooled[2 * size + i] + pooled[3 * size + i]
        slants = pooled[4 * size + i] + pooled[5 * size + i] + pooled[6 * size + i]
        energy[i] = axes + f(1.5) * (slants + pooled[7 * size + i])
    light, gain, mean = pooled[8 * size :], energy[size:], energy[size + stride :]
    for y in range(rows):
        top, centre = y * stride, (y + 1) * stride + 1
        for x in range(columns):
            total, bright = f(0), f(0)
            for dy in range(3):
                i = top + dy * stride + x
                total += energy[i] + energy[i + 1] + energy[i + 2]
                bright += light[i] + light[i + 1] + light[i + 2]
            mean[x] = bright / f(9)
            # The floor keeps noise in flat regions small, and is lower in the dark.
            gain[x] = f(1) / (total / f(9) + f(_POOL_WEIGHT) + f(0.002) * bright)
        for k in range(8):
            stretch = f(160**2 * (1.0 if k < 4 else 1.5))
            cells, line = pooled[k * size + centre :], out[(k * rows + y) * columns :]
            for x in range(columns):
                value = np.int32(math.sqrt(cells[x] * gain[x] * stretch))
                line[x] = value if value < 255 else np.int32(255)
        reliefs, contrasts = out[(8 * rows + y) * columns :], out[(9 * rows + y) * columns :]
        for x in range(columns):
            value = np.int32(f(128) + f(110) * (light[centre + x] - mean[x]) * gain[x])
            value = value if value < 255 else np.int32(255)
            reliefs[x] = value if value > 0 else np.int32(0)
            contrasts[x] = np.int32(f(255) / (f(1) + gain[x] * (f(0.15) * mean[x] + f(1200))))
