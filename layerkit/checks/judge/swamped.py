"""Outputs so large that rounding hides what a blob does to them, as under a mask of -1e30.

The bound leaves their entries out where backward claims no gradient. That is right if the mask is
filled in. If it is added, or a normaliser is subtracted from it, the outputs do depend on the blob.
No step near x can show that, but a leap that outlasts their rounding can.

Formula. With y the largest such output, the blob leaps by eps^(3/4) |y|, and then twice as far. An
output depends on it if its change grows with the leap, and stays below sqrt(eps) |y|. A change that
does not grow is saturation, and a larger one means that the mask itself has moved.
"""

import numpy as np

from ...support.streams import Stream, signed
from ..flat import FlatBlob, largest
from ..observation import Observation
from ..run.function import Function
from .outcome import Outcome


def doubts_of_swamped_outputs(function: Function, outcome: Outcome) -> list[Observation]:
    """Withhold a pass from each blob whose bound leaves out outputs that depend on it."""
    if outcome.faults or outcome.doubts:
        return []
    incomplete = (name for name, seen in outcome.coverage.items() if seen.uncovered)
    names = [name for name in incomplete if _moves_swamped_outputs(function, function.inputs[name])]
    return [Observation("swamped", *names)] if names else []


def _moves_swamped_outputs(function: Function, blob: FlatBlob) -> bool:
    x, y, eps = function.x, function.y, function.precision.eps
    is_huge = eps * np.abs(y) > largest(x[blob.span])
    if not is_huge.any():
        return False
    direction = np.zeros(len(x))
    direction[blob.span] = signed(Stream.NEARBY_INPUTS.of(function.seed), blob.count)
    leap = eps**0.75 * largest(y[is_huge]) * direction
    points = [function.precision.rounded(x + each) for each in (leap, 2 * leap)]
    near, far = np.abs(function.evaluate(points) - y)
    return bool((is_huge & (near < far) & (far <= np.sqrt(eps) * np.abs(y))).any())
