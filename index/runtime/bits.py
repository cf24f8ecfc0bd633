"""Counting bits in kernels."""

import numpy as np

from regionmatch.index.runtime.kernels import inline


@inline
def bit_count(word: np.uint64) -> int:
    """The number of bits set. The compiler turns this loop into one instruction."""
    count = 0
    while word:
        word &= word - np.uint64(1)
        count += 1
    return count
