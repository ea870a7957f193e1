"""Do two layers differ only because each draws its own random numbers?

Each side runs with several seeds. A top is random if it changes with the seed. Two random tops
come from the same draws if they change together, whatever their scale.
"""

import numpy as np

from ..flat import Array
from .pairing import Running

_DRAWS = 16  # a rare event shows in so many, and two coins agree in all of them once in 30,000
_TOGETHER = 0.99  # a correlation that so many independent draws all but never reach


def draw_differently(first: Running, second: Running, tops: list[int]) -> bool:
    """Decide whether each of these tops is random on both sides, and not from the same draws."""
    ours = _deviations(first, tops)
    if not all(each.any() for each in ours):
        return False
    return all(
        b.any() and abs(np.vdot(a, b)) < _TOGETHER * np.linalg.norm(a) * np.linalg.norm(b)
        for a, b in zip(ours, _deviations(second, tops), strict=True)
    )


def _deviations(running: Running, tops: list[int]) -> list[Array]:
    """Give for each top a row for each seed: how far it is from its mean over the seeds."""
    subject, harness, _ = running
    rows = []
    for draw in range(_DRAWS):
        subject.redraw(draw)
        blobs = subject.harness(harness.dtype, harness.device).top
        rows.append([np.nan_to_num(blobs[i].data.astype(float), posinf=0, neginf=0) for i in tops])
    changes = [np.array(each) - each[0] for each in zip(*rows, strict=True)]  # 0 if it repeats
    return [each - each.mean(axis=0) for each in changes]
