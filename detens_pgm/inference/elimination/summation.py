"""Eliminate a variable at a positive temperature: log-sum-exp over a block's labels."""

from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.elimination.recursion import Block
from detens_pgm.inference.semiring import copy_scores
from detens_pgm.jit import indirect_kernel, subroutine, vectorize_loops
from detens_pgm.jit.elementary import compute_exp, compute_log

_LOWEST_SCORE = -1e300  # so that `-inf` minus a maximum of `-inf` stays `-inf`


@indirect_kernel
def sum_block(block: Block) -> int:
    """Write a block of the message."""
    vectorize_loops()
    cursor, totals = block.workspace.cursor, block.workspace.scratch[: block.size]
    temperature = block.workspace.temperatures[cursor.position]
    output = block.values[block.tree.tables[block.message].offset + cursor.entry :][: block.size]
    subtract_maxima(block.sums, output)
    exponentiate_rows(block.sums, temperature, totals)
    for index in range(block.size):
        total = totals[index] if totals[index] > 1 else 1.0  # It is 0 where the maximum is -inf.
        output[index] += temperature * compute_log(total)
    return 0


@subroutine
def subtract_maxima(rows: Floats, maxima: Floats) -> None:
    """Subtract from each column of `rows` its maximum, which is written to `maxima`."""
    vectorize_loops()
    size = len(maxima)
    copy_scores(rows[:size], maxima)
    for start in range(size, len(rows), size):
        row = rows[start:]
        for index in range(size):
            maxima[index] = row[index] if row[index] > maxima[index] else maxima[index]
    for start in range(0, len(rows), size):
        row = rows[start:]
        for index in range(size):
            row[index] -= maxima[index] if maxima[index] > _LOWEST_SCORE else _LOWEST_SCORE


@subroutine
def exponentiate_rows(rows: Floats, temperature: float, totals: Floats) -> None:
    """Replace scores <= 0 by `exp(score / temperature)`, and sum each column into `totals`."""
    vectorize_loops()
    scale = 1 / temperature
    for index in range(len(rows)):
        rows[index] = compute_exp(scale * rows[index])
    copy_scores(rows[: len(totals)], totals)
    for start in range(len(totals), len(rows), len(totals)):
        row = rows[start:]
        for index in range(len(totals)):
            totals[index] += row[index]
