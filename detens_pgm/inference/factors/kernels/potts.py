"""The kernel of a Potts factor."""

import math

from detens_pgm.inference.arrays import Floats
from detens_pgm.inference.factors.kernels import KernelArguments
from detens_pgm.inference.semiring import combine_scores, reduce_scores
from detens_pgm.jit import indirect_kernel, subroutine, vectorize_loops


@subroutine
def _marginalize_side(factor: KernelArguments, source: Floats, start: int, stop: int) -> None:
    """Write the marginals from `start` to `stop`, given the other variable's scores `source`."""
    equal_score, unequal_score, temperature = factor.values[0], factor.values[1], factor.temperature
    incoming, marginals = factor.incoming[start:stop], factor.marginals[start:stop]
    shared_count = len(source) if len(source) < len(marginals) else len(marginals)
    if equal_score > unequal_score and (temperature == 0 or shared_count > 3):
        # Score every pair as unequal, and add what equal pairs get on top of that.
        total, excess = reduce_scores(source, temperature) + unequal_score, equal_score
        if temperature > 0:
            excess += temperature * math.log(-math.expm1((unequal_score - excess) / temperature))
        for label in range(shared_count):
            message = combine_scores(source[label] + excess, total, temperature)
            marginals[label] = incoming[label] + message
    else:
        prefix, suffix = -math.inf, reduce_scores(source[shared_count:], temperature)
        for label in range(shared_count - 1, -1, -1):
            marginals[label] = suffix
            suffix = combine_scores(suffix, source[label], temperature)
        for label in range(shared_count):
            others = combine_scores(prefix, marginals[label], temperature) + unequal_score
            message = combine_scores(source[label] + equal_score, others, temperature)
            marginals[label] = incoming[label] + message
            prefix = combine_scores(prefix, source[label], temperature)
        total = suffix + unequal_score
    for label in range(shared_count, len(marginals)):
        marginals[label] = incoming[label] + total


@indirect_kernel
def marginalize_potts(factor: KernelArguments) -> int:
    """`values` holds the score of equal labels, then that of unequal labels."""
    vectorize_loops()
    middle = factor.cardinalities[0]
    if factor.target_axis != 1:
        _marginalize_side(factor, factor.incoming[middle:], 0, middle)
    if factor.target_axis != 0:
        _marginalize_side(factor, factor.incoming[:middle], middle, len(factor.incoming))
    return 0
