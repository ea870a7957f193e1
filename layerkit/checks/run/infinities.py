"""Telling outputs that are infinite on purpose, as under a mask, from a pole or an overflow.

Any finite function of such an output is flat in it, so in training its top diff is 0. A harness
that hides it sends in just that, and so tests all that can reach a gradient.
"""

import numpy as np

from ...support.streams import Stream, signed
from .harness import Harness

_SMALLER = 2.0**-16  # at inputs this much smaller, nothing overflows


def stay_infinite(harness: Harness) -> bool:
    """Decide whether some outputs are finite, and all others infinite wherever the inputs go.

    At a pole, such as log(0), they change to one side. An overflow ends when the inputs shrink.
    """
    y, x = harness.y, harness.x
    infinite = np.isinf(y)
    if np.isnan(y).any() or infinite.all():
        return False
    sizes = np.where(np.isfinite(x) & (x != 0), np.abs(x), 1)
    # So short a step leaves a mask alone that depends on the values, as that of the largest k does.
    step = np.sqrt(harness.precision.eps) * sizes * signed(Stream.CONTRACT.of(harness.seed), x.size)
    above, below, smaller = harness.evaluate([x + step, x - step, x * _SMALLER])[:, infinite]
    stays = (above == y[infinite]) & (below == y[infinite])
    return bool(stays.all() and not np.isfinite(smaller).any())
