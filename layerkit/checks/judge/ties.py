"""Judging inputs that tie, as in a maximum of equal values, where there is no one derivative.

Idea. A gradient is acceptable there if it lies in the Clarke subdifferential: the convex hull of
the gradients that the function has arbitrarily close by. That set is not computed. What is tested
is a necessary condition, for one output and one direction u at a time:

    <gradient, u> lies between the least and the greatest derivative along u at points nearby.

The two one-sided derivatives at the tie lie in that range, but need not span it. The median of
three equal inputs does not change with any one of them, yet one must get the gradient. So before a
value is refused, the tie is broken in up to 50 ways, and the derivative is measured at each.

Single inputs are not enough either. For max(a, b) at a = b, each entry may be anything in [0, 1],
but the two must add up to 1. So tied inputs are also perturbed together.

Limits. The choice of directions is a heuristic, and a wrong gradient may pass them all. The points
are a sample, so a right gradient can fail at a tie of dozens of inputs.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...support.streams import Stream, signed
from ..flat import Array, FlatBlob
from ..intervals import Intervals
from ..measure.differences import Differences
from ..measure.gradients import Gradients
from ..precision import FLOAT32
from ..run.function import gradient_of

_RANDOM_NUDGES = 5  # in the search for ties: each changes the gradient of most tied inputs
_NEGLIGIBLE = 2**-16  # of the largest term, in sums that may round to float32
_FURTHER = 4  # times a nudge: where the gradient is looked at again
_STAYS = 1 / 64  # of its jump: beyond a tie, the gradient changes by less on the way there

_RANDOM_BREAKS = 48  # makes each of nine tied inputs their median, all but 3 times in 1000
_STEPS_IN_A_BREAK = 256  # so that no step of a difference reaches back to the tie
_SHORTENINGS = 2  # of that step: it is cheaper to break the tie in another way
_CURVATURE = 64  # a smooth derivative changes by at most this many times the relative perturbation
_ROUGHLY = 1 / 8  # a derivative that is known no better says nothing of a tie

_LEANING = 0.5  # of an interval's radius: a value further from the middle has taken a side
_CACHED = 2**20  # numbers that are kept of joint perturbations, for outputs that share a tie


@dataclass(frozen=True)
class BadTie:
    """Tied inputs whose gradients are each plausible, but wrong together."""

    blob: FlatBlob
    row: int  # the output
    columns: Array  # the inputs
    computed: float  # <gradient, u>, for a joint perturbation with max|u| = 1
    estimated: float  # the nearest acceptable value


class Ties:
    """Finds one function's ties, and judges gradients at them."""

    def __init__(self, differences: Differences, gradients: Gradients) -> None:
        self._differences, self._gradients = differences, gradients
        self._measured: dict[bytes, Intervals] = {}

    @cached_property
    def tied(self) -> Array:
        """Marks the inputs whose gradient jumps when all inputs are nudged, and then stays.

        A gradient that is only steep goes on changing with a longer nudge. A jump within backward's
        noise, as far as that has been measured, does not count.
        """
        function, x = self._gradients.widest, self._differences.x
        top_diff = signed(self._differences.rng(Stream.FINDING_TIES), function.outputs.size)
        here = gradient_of(function, top_diff)
        tied = np.zeros(len(here), bool)
        sizes = function.inputs.largest(here)
        least = np.fmax(sizes * _NEGLIGIBLE, self._gradients.noise.allowance(slice(None), sizes))
        for nudged in self._broken(self._differences.precision.tie_nudge, _RANDOM_NUDGES):
            near = gradient_of(function, top_diff, nudged)
            jump = np.abs(near - here)
            if (jump > least).any():
                further = gradient_of(function, top_diff, x + _FURTHER * (nudged - x))
                tied |= (jump > least) & (np.abs(further - near) < jump * _STAYS)
        return tied

    def occurs_nearby(
        self, direction: Array, rows: Array, values: Array, tolerance: Array, at_tie: Intervals
    ) -> Array:
        """Mark the `values` that lie within the range of derivatives where the ties are broken.

        Args:
            direction: u.
            rows: the outputs. The other arrays have one element for each.
            values: backward's <gradient, u>.
            tolerance: how far outside the range a value may lie.
            at_tie: the derivatives along u at x itself, with which the range begins.
        """
        size = self._differences.precision.tie_break
        step = size / _STEPS_IN_A_BREAK
        low, high = at_tie.low, at_tie.high
        inside = np.zeros(len(rows), bool)
        for x in self._broken(size, _RANDOM_BREAKS):
            there = self._differences.along(
                direction, step=step, around=x, shortenings=_SHORTENINGS, rows=rows
            )
            usable = there.radius < np.maximum(np.abs(values), np.abs(there.middle)) * _ROUGHLY
            usable |= (there.middle == 0) & ~there.kink
            # Curvature alone changes a derivative by this much, on the way from x.
            drift = np.abs(there.middle) * min(size * _CURVATURE, _ROUGHLY)
            # One that was seen at the tie itself is known better there, and widens nothing.
            is_new = usable & ~(at_tie.distance(there.middle) <= drift + there.radius)
            low = np.fmin(low, np.where(is_new, there.low - drift, np.nan))
            high = np.fmax(high, np.where(is_new, there.high + drift, np.nan))
            inside = (low - tolerance <= values) & (values <= high + tolerance)
            if inside.all():
                break
        return inside

    def check_together(self, row: int, computed: Array, numerical: Intervals) -> BadTie | None:
        """Test one row of J along joint perturbations of the inputs on which it has a kink."""
        for columns, weights in self._joint_perturbations(computed, numerical):
            length = np.min(self._differences.scale[columns] / np.abs(weights))
            direction = np.zeros(len(computed))
            direction[columns] = weights * length
            if tie := self.check_along(row, computed, columns, direction):
                return tie
        return None

    def check_along(
        self, row: int, computed: Array, columns: Array, direction: Array
    ) -> BadTie | None:
        """Test backward's row `computed` along one direction, which perturbs only `columns`."""
        at_tie = self._derivatives_along(direction)[[row]]
        terms = computed[columns] * direction[columns]
        value = terms.sum(keepdims=True)
        tolerance = max(self._gradients.rtol, _NEGLIGIBLE) * np.abs(terms).sum(keepdims=True)
        if at_tie.distance(value)[0] <= tolerance[0]:
            return None
        if self.occurs_nearby(direction, np.array([row]), value, tolerance, at_tie)[0]:
            return None
        if np.count_nonzero(terms) > 1:  # name only the inputs that claim a share
            columns = columns[terms != 0]
        unit, nearest = np.abs(direction).max(), np.clip(value, at_tie.low, at_tie.high)
        blob, _ = self._differences.inputs.locate(columns[0])
        return BadTie(blob, row, columns, value[0] / unit, nearest[0] / unit)

    def _derivatives_along(self, direction: Array) -> Intervals:
        key = direction.tobytes()
        if key not in self._measured:
            if len(self._measured) * (len(direction) + len(self._differences.y)) > _CACHED:
                self._measured.clear()
            self._measured[key] = self._differences.along(direction)
        return self._measured[key]

    def _joint_perturbations(
        self, computed: Array, numerical: Intervals
    ) -> Iterator[tuple[Array, Array]]:
        """Propose sets of inputs to perturb together, each with the inputs' relative weights."""
        radius, differences = numerical.radius, self._differences
        columns = np.flatnonzero(numerical.kink & np.isfinite(radius) & (radius > 0))
        columns = columns[radius[columns] > FLOAT32.floor * radius[columns].max(initial=0)]
        for group in _equal_groups(columns, differences.x, differences.precision.first_step):
            yield group, np.ones(len(group))
        # Derived values tie too, such as two distances. Perturb each input towards the end of its
        # interval that backward took. If all claim the whole gradient, or none, that shows most.
        lean = (computed[columns] - numerical.middle[columns]) / radius[columns]
        leans = np.abs(lean) > _LEANING
        if np.count_nonzero(leans) > 1:
            yield columns[leans], np.sign(lean[leans]) / radius[columns[leans]]

    def _broken(self, size: float, random: int) -> Iterator[Array]:
        """Give x with its ties broken: in index order, against it, and in `random` random ways.

        No input changes by more than `size` times its scale.
        """
        differences = self._differences
        count = len(differences.x)

        def nudged(pattern: Array) -> Array:
            x = differences.x + size * differences.scale * pattern
            return differences.function.precision.rounded(x)

        ramp, rng = np.linspace(-1, 1, count), differences.rng(Stream.BREAKING_TIES)
        yield nudged(ramp)
        yield nudged(-ramp)
        for _ in range(random):
            yield nudged(rng.uniform(-1, 1, count))


def _equal_groups(columns: Array, x: Array, closeness: float) -> Iterator[Array]:
    """Group the inputs that are equal, and then those so close that steps cannot part them."""
    columns = columns[np.argsort(x[columns], kind="stable")]
    values = x[columns]
    gaps = np.diff(values)
    for group in np.split(columns, 1 + np.flatnonzero(gaps)):
        if len(group) > 1:
            yield group
    for group in np.split(columns, 1 + np.flatnonzero(gaps > closeness * np.abs(values[1:]))):
        if len(group) > 1 and x[group[0]] != x[group[-1]]:
            yield np.sort(group)
