"""The kernel of a substructure."""

import math

from detens_pgm.inference.factors.kernels import ENTAILED, KernelArguments
from detens_pgm.inference.factors.kernels.binary import merge_nonzero_labels, write_marginals
from detens_pgm.inference.factors.kernels.rows import accumulate_rows
from detens_pgm.inference.semiring import combine_scores
from detens_pgm.jit import indirect_kernel, vectorize_loops


@indirect_kernel
def marginalize_substructure(factor: KernelArguments) -> int:
    """Add the listed rows to the assignments in which some part is missing.

    Those come from prefix and suffix recurrences: "all" minus "all present" would cancel.
    """
    vectorize_loops()
    missing, present, workspace = merge_nonzero_labels(factor)
    arity, temperature = len(missing), factor.temperature
    total, incomplete, is_entailed = 0.0, -math.inf, False
    for axis in range(arity):
        workspace[2 * axis], workspace[2 * axis + 1] = total, incomplete
        incomplete = combine_scores(total + missing[axis], incomplete + present[axis], temperature)
        total += combine_scores(missing[axis], present[axis], temperature)
        is_entailed |= present[axis] == -math.inf
    # `complete` and `incomplete` now describe the suffix; each axis is replaced by its messages.
    complete, incomplete = 0.0, -math.inf
    for axis in range(arity - 1, -1, -1):
        total = combine_scores(complete, incomplete, temperature)
        zero, other, prefix_total = missing[axis], present[axis], workspace[2 * axis]
        missing[axis] = prefix_total + total
        prefix_incomplete = workspace[2 * axis + 1] + complete
        present[axis] = combine_scores(prefix_total + incomplete, prefix_incomplete, temperature)
        incomplete = combine_scores(zero + total, other + incomplete, temperature)
        complete += other
    write_marginals(factor, missing, present)
    return ENTAILED if is_entailed else accumulate_rows(factor)
