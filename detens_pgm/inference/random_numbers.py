"""Random numbers inside kernels. The state is an array of one integer, which NumPy seeds."""

import numpy as np

from detens_pgm.inference.arrays import Ints
from detens_pgm.jit import subroutine

# With this multiplier the period is about 2^62, and no product overflows a signed integer.
_MULTIPLIER, _LOW_BITS = 2083801278, 2**32 - 1


def create_random_state(generator: np.random.Generator) -> Ints:
    """Return the state for `draw_bits` and `draw_uniform`."""
    return generator.integers(1, 2**62, size=1)


@subroutine
def draw_bits(state: Ints) -> int:
    """Return 32 random bits, by multiply-with-carry (Marsaglia, 2003)."""
    state[0] = _MULTIPLIER * (state[0] & _LOW_BITS) + (state[0] >> 32)
    return int(state[0] & _LOW_BITS)


@subroutine
def draw_uniform(state: Ints) -> float:
    """Return a number strictly between 0 and 1."""
    return (draw_bits(state) + 0.5) / 2.0**32
