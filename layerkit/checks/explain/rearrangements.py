"""Finding the transposition, flip, shift or swap that would put a gradient's values right."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, permutations

import numpy as np

from ..flat import Array, Shape, largest
from ..judge.faults import Fault, WrongEntries
from ..observation import Observation

_MOST_AXES = 4  # to permute or flip at once: more would be too many guesses to mean much
_DISTINCT_VALUES = 16  # sorting must bring the values this many times nearer the true ones


def mending_rearrangement(fault: WrongEntries, faults: Sequence[Fault]) -> Observation | None:
    """Give the plainest rearrangement whose undoing mends `fault`, which is one of `faults`."""
    for other in faults:
        if isinstance(other, WrongEntries) and _are_swapped(fault, other):
            return Observation("swapped", *sorted((fault.blob.name, other.blob.name)))
    if not fault.could_be_rearranged:
        return None
    gradients = fault.gradients
    for how, order in _rearrangements(fault.blob.shape):
        if fault.fits(gradients[:, order]):
            return how
    for top in fault.outputs:
        for how, order in _rearrangements(top.shape):
            if fault.fits_top_diff(top, order):
                return Observation("misread-top-diff", top.name, how=how)
    if len(gradients) == fault.blob.count > 1 and fault.fits(gradients.T):
        return Observation("transposed-map")
    return None


def is_permutation(fault: WrongEntries) -> bool:
    """Decide whether the wrong entries hold the true values in some other order."""
    entries, wrong = fault.entries, fault.wrong
    computed, true = np.sort(entries.computed[wrong]), np.sort(entries.estimated[wrong])
    slack = largest(entries.numerical.radius[wrong & ~entries.numerical.kink])
    slack += entries.tolerance[wrong].max()
    error = largest((entries.computed - entries.estimated)[wrong])
    return bool((np.abs(computed - true) <= slack).all() and slack < error / _DISTINCT_VALUES)


def _are_swapped(one: WrongEntries, other: WrongEntries) -> bool:
    if other is one or other.blob.count != one.blob.count:
        return False
    return one.fits(one.gradients_of(other)) and other.fits(other.gradients_of(one))


def _rearrangements(shape: Shape) -> Iterator[tuple[Observation, Array]]:
    """List the usual misplacements, each with the order of flat positions that would undo it."""
    positions = np.arange(math.prod(shape)).reshape(shape)
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    if len(axes) <= _MOST_AXES:
        for order in list(permutations(range(len(axes))))[1:]:
            how = Observation("transposed", axes=[a for k, a in enumerate(axes) if order[k] != k])
            transposed = positions.squeeze().transpose(order).ravel()
            yield how, transposed
            yield how, np.argsort(transposed)
    for count in range(1, min(len(axes), _MOST_AXES) + 1):
        for flipped in combinations(axes, count):
            how = Observation("flipped" if count == 1 else "flipped-on-axes", axes=flipped)
            yield how, np.flip(positions, flipped).ravel()
    for shift in (1, -1):
        for axis in axes:
            yield Observation("shifted", axis=axis), np.roll(positions, shift, axis).ravel()
        yield Observation("shifted-flat"), np.roll(positions.ravel(), shift)
