"""The inner loops of the cover searches. Chance comes from a generator of our own, so a seed
gives the same cover on any machine.

numba widens integer arithmetic to 64 bits. NumPy does not, so the calls of `int` are needed with
`NUMBA_DISABLE_JIT=1`.
"""

import numpy as np
from numpy.typing import NDArray

from detens_pgm.jit import inline_kernel, kernel

Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float64]

ONE = 1 << 40  # a row's tally is ONE times its chosen edges, plus the sum of their numbers
SCAN = 400  # the most chosen edges that one removal compares
FIRST_WEIGHT = 10  # of a row; the larger, the more gently a walk leaves its start


@inline_kernel
def _next(state: int) -> int:
    """Lehmer's generator; a wider one would overflow, which numba leaves undefined."""
    return state * 48271 % 2147483647


@inline_kernel
def _below(state: int, limit: int) -> int:
    return (state * limit) >> 31


@inline_kernel
def _add_to_row(starts: Ints, edges: Ints, row: int, score: Longs, amount: int) -> int:
    """Add to the score of every edge in a row; returns the work. Unsigned indices are faster."""
    for entry in range(starts[row], starts[row + 1]):
        score[np.uint32(edges[np.uint32(entry)])] += amount
    return int(starts[row + 1] - starts[row]) + 10


@inline_kernel
def _pick(
    edges: Ints,
    first: int,
    last: int,
    sign: int,
    score: Longs,
    prices: Floats,
    stamp: Longs,
    recent: int,
) -> int:
    """Return the place of the edge with the most `sign * score / price`, the oldest on a tie.

    An edge flipped since step `recent` is taken only if all were.
    """
    place, merit, age = first, -np.inf, 0
    for index in range(first, last):
        edge = np.uint32(edges[np.uint32(index)])
        value = sign * score[edge] / prices[edge] if stamp[edge] < recent else -1e300
        if value >= merit and (value > merit or stamp[edge] < age):
            place, merit, age = index, value, stamp[edge]
    return place


@inline_kernel
def _tally(rows: Ints, first: int, last: int, change: int, by_row: Longs) -> tuple[int, int]:
    """Count a flip into an edge's rows. Lists, with no branch, those it holds alone or with one."""
    tally, alone, paired = by_row[0], by_row[4], by_row[5]
    singles = pairs = 0
    for entry in range(first, last):
        row = np.uint32(rows[np.uint32(entry)])
        others = tally[row] + min(change, 0)
        tally[row] += change
        alone[np.uint32(singles)] = paired[np.uint32(pairs)] = row
        singles += others == 0
        pairs += (others >= ONE) & (others < 2 * ONE)
    return singles, pairs


@kernel
def walk(
    row_starts: Ints,
    row_edges: Ints,
    edge_starts: Ints,
    edge_rows: Ints,
    prices: Floats,
    start: Longs,
    by_row: Longs,
    by_edge: Longs,
    covers: Ints,
    work: int,
    state: int,
) -> tuple[int, int]:
    """Search by row weighting (after Gao et al., 2015) from the edges `start`, cover or not.

    Each step flips one edge: out while the total is no better than the best cover's, else into a
    random open row, and open rows gain weight. An edge's score is the weight that its flip would
    open or close. `by_row` (6 lines), `by_edge` (2) and `covers` (2) are zeroed work space. Goes
    on until it has a cover and `work` is spent; returns how many edges of `covers[1]` form the
    best, and the work left.
    """
    tally, weight, open_rows, place = by_row[0], by_row[1], by_row[2], by_row[3]
    score, stamp, chosen, best = by_edge[0], by_edge[1], covers[0], covers[1]
    opened = len(tally)
    for row in range(opened):
        weight[row], open_rows[row], place[row] = FIRST_WEIGHT, row, row
    for edge in range(len(prices)):
        score[edge] = FIRST_WEIGHT * (edge_starts[edge + 1] - edge_starts[edge])
    count, best_count, total, best_total, step = 0, 0, 0.0, np.inf, 0
    while True:
        step += 1
        state = _next(state)
        if opened == 0 and step > len(start):
            total = 0.0  # summed afresh, so that rounding never builds up
            for index in range(count):
                total += prices[chosen[index]]
            if total < best_total:
                best_count, best_total = count, total * (1 - 1e-12)
                for index in range(count):
                    best[index] = chosen[index]
            work -= count
        if work <= 0 and best_count > 0:
            return best_count, work
        sign = 1
        if step <= len(start):
            edge = start[step - 1]
        elif count > 0 and total >= best_total:
            sign, first = -1, _below(state, max(count - SCAN, 0) + 1)
            last, recent = min(first + SCAN, count), step - 1 - (state & 3)
            slot = _pick(chosen, first, last, sign, score, prices, stamp, recent)
            work -= 2 * (last - first)
            count -= 1
            edge, chosen[slot] = chosen[slot], chosen[count]
        else:
            for index in range(opened if best_count else 0):
                weight[open_rows[index]] += 1
                work -= _add_to_row(row_starts, row_edges, open_rows[index], score, 1)
            row, recent = open_rows[_below(state, opened)], step - 1 - (state & 7)
            first, last = row_starts[row], row_starts[row + 1]
            edge = row_edges[_pick(row_edges, first, last, sign, score, prices, stamp, recent)]
        if sign > 0:
            chosen[count] = edge
            count += 1
        total += sign * prices[edge]
        stamp[edge] = step
        own, first, last = score[edge], edge_starts[edge], edge_starts[edge + 1]
        singles, pairs = _tally(edge_rows, first, last, sign * (ONE + int(edge)), by_row)
        for index in range(pairs):
            row = by_row[5, index]
            other = (tally[row] & (ONE - 1)) - max(sign, 0) * edge
            score[other] -= sign * weight[row]
        for index in range(singles):
            row = by_row[4, index]
            work -= _add_to_row(row_starts, row_edges, row, score, -sign * weight[row])
            if sign > 0:
                opened -= 1
                moved = open_rows[opened]
                open_rows[place[row]], place[moved] = moved, place[row]
            else:
                open_rows[opened], place[row] = row, opened
                opened += 1
        score[edge] = own
        work -= 3 * int(last - first) + 60


@kernel
def prune(edge_starts: Ints, edge_rows: Ints, order: Longs, held: Longs) -> None:
    """Drop, in `order`, each edge that no row needs, by setting its entry to -1.

    `held` comes with the number of these edges in each row.
    """
    for index in range(len(order)):
        first, last = edge_starts[order[index]], edge_starts[order[index] + 1]
        entry = first
        while entry < last and held[edge_rows[entry]] > 1:
            entry += 1
        if entry == last:
            order[index] = -1
            for entry in range(first, last):
                held[edge_rows[entry]] -= 1


@kernel
def anneal(
    table: Floats,
    cells: Longs,
    starts: Longs,
    edges: Longs,
    strides: Longs,
    labels: Longs,
    thresholds: Floats,
    state: int,
) -> None:
    """Swap the labels of two random vertices, once a threshold, if the price rises by less.

    `table` holds the price of every ordered tuple of labels, and `cells` each edge's place in it.
    From `starts[v]` on, `edges` lists the edges of vertex v, and `strides` its stride in each.
    """
    for threshold in thresholds:
        state = _next(state)
        a = _below(state, len(labels))
        state = _next(state)
        b = _below(state, len(labels))
        shift, rise = labels[b] - labels[a], 0.0
        for direction in (1, -1):  # the second pass undoes the first
            for vertex, change in ((a, shift * direction), (b, -shift * direction)):
                for entry in range(np.uint32(starts[vertex]), np.uint32(starts[vertex + 1])):
                    edge = np.uint32(edges[np.uint32(entry)])
                    before = cells[edge]
                    cells[edge] = after = before + change * strides[np.uint32(entry)]
                    if direction > 0:
                        rise += table[np.uint32(after)] - table[np.uint32(before)]
            if direction > 0 and rise <= threshold:
                labels[a], labels[b] = labels[b], labels[a]
                break


@inline_kernel
def _ones(mask: int) -> int:
    count = 0
    while mask:  # compiles to one instruction
        mask &= mask - 1
        count += 1
    return count


@kernel
def open_sets(links: Longs, stack: Longs, found: NDArray[np.uint8], nodes: int) -> tuple[int, int]:
    """List in `found` the sets of its width that hold no triple, visiting at most `nodes` subsets.

    `links[a, b]` is the mask of the parts that form a triple with a and b, and `stack` is two
    lines of work space. Returns the count, or -1 if room or nodes ran out, and the nodes left.
    """
    parts, options, t = stack[0], stack[1], found.shape[1]
    options[0] = (1 << len(links)) - 1
    depth = count = 0
    while depth >= 0:
        if _ones(options[depth]) < t - depth:
            depth -= 1
            continue
        nodes -= 1
        if nodes < 0 or count == len(found):
            return -1, nodes
        rest = options[depth] & (options[depth] - 1)
        part = np.uint32(_ones((options[depth] ^ rest) - 1))
        parts[depth], options[depth] = part, rest
        if depth == t - 1:
            for slot in range(t):
                found[count, slot] = parts[slot]
            count += 1
            continue
        for slot in range(depth):
            rest &= ~links[part, np.uint32(parts[slot])]
        depth += 1
        options[depth] = rest
    return count, nodes
