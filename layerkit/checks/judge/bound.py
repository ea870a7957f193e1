"""The projected bound: from one sketch to a bound on each entry of its blobs, or to a fault.

Formula. By sketch.py, a dot-product test that passes with the error bound e gives output i the

    row bound  r_i = 2 e / |v_i|,

and one wrong entry (i, j) is then off by at most r_i / |u_j|. With U = max|J| min|u|, a blob's
bound is max r_i / U. Backward's noise is part of e. So is what rtol allows, if the test needs that,
which it gets only after bisection has led to an entry that is within rtol of itself.

Rows with r_i above both 16 times the median and 2^-14 U, or above U / 4, are counted and left out,
but only if a top diff on them alone gives the blob no gradient, as under a mask. This is the first
term of the stated resolution: narrow_format.py and values.py may raise it.

Two things loosen the row bounds, and each has a remedy.
- The noise of M outputs adds up to sqrt(M) times that of one. Testing them in k groups gains
  sqrt(k), for k more backward passes (groups.py).
- An output that sums many kinks, as an L1 loss does, meets one at every step. The inputs near a
  kink are then frozen while the free ones are tested, and are tested apart, just beyond the kink
  (kinks.py). Each of the two sets gets row bounds of its own. The frozen inputs count as covered,
  though their bound holds beside x. If no gradient jumps, yet some row is too loose for a pass, all
  inputs are tested beside x. If that makes it 16 times tighter, all count as near a kink.
  Where most inputs lead to a kink, as in a net's hidden layers, a bound of 2^-12 at x stands.

Invariants. A test that fails bounds nothing. It gives a fault only if bisect.py confirms one.
Otherwise it is repeated with other steps, and if it still fails the blob is "unlocated", which can
never pass.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...support.streams import signed
from ..flat import Array, FlatBlob, largest, typical
from ..measure.dot_product import OUTLIER, DotProductTest
from ..measure.stencil import Estimate, Stencil
from ..observation import Observation
from ..run.function import gradient_of
from .bisect import locate, only
from .entries import Judge
from .groups import AIM, groups_needed, split
from .kinks import KinkProbe
from .outcome import LOOSEST_BOUND, Coverage, Limit, Outcome
from .sketch import Sketch, random_test

TIGHT = 2**-14  # of a blob's largest entry: a tighter bound is not worth more calls
_NEARLY_TIGHT = 4 * TIGHT  # beyond a net's kinks lie as many more, and a bound there is no tighter
_LUCK = 16  # errors that rtol allows seldom cancel, in one test, to less than their size over this


class Bounds(NamedTuple):
    outcome: Outcome  # the faults, and the coverage of each of the sketch's blobs
    is_blind: bool  # no step gave any derivative at all, and no test failed


def bound_entries(judge: Judge, sketch: Sketch) -> Bounds:
    """Turn a sketch into a bound for each of its blobs, with more tests where they are needed."""
    return _RowBounds(judge, sketch).run()


def _passes_with_other_steps(stencil: Stencil, test: DotProductTest) -> bool:
    """Repeat a test with the tightest J u that any step gives.

    Several kinks among a stencil's nodes may cancel in its misfit, and one of thousands of outputs
    then has an error above its bound.
    """
    wanted = np.where(test.top_diff != 0, 0, np.inf)
    jvp = stencil.improve(test.direction, Estimate(*map(np.copy, test.jvp)), wanted)
    return replace(test, jvp=jvp).excess() <= 1


class _RowBounds:
    """Runs the tests of one sketch, and keeps what they have shown so far."""

    def __init__(self, judge: Judge, sketch: Sketch) -> None:
        self._judge, self._sketch = judge, sketch
        self._unit = max(map(sketch.unit, sketch.blobs))
        self._outcome = Outcome()
        self._limit: Limit = "differences"
        self._is_unlocated = False

    def run(self) -> Bounds:
        sketch = self._sketch
        whole = self._test_in_groups(sketch.stencil, sketch.dense)
        if sketch.wrong_row is not None and not self._outcome.faults:
            self._test_row(sketch.wrong_row)

        # A failed test may be due to a tie that passes for smooth, as a median of equals does.
        loose_rows = (whole > TIGHT * self._unit) & (sketch.is_rough | self._is_unlocated)
        if loose_rows.any() and not self._outcome.faults:
            wanted = np.where(loose_rows, sketch.wanted, np.inf)
            frozen, of_free, of_frozen = self._test_around_kinks(whole, wanted)
        else:
            frozen, of_free, of_frozen = np.zeros(self._judge.inputs.size, bool), whole, whole

        for blob in sketch.blobs:
            own = frozen[blob.span]
            self._outcome.coverage[blob.name] = self._coverage(blob, own, of_free, of_frozen)
        has_bound = min(of_free.min(), of_frozen.min()) < np.inf
        return Bounds(self._outcome, is_blind=not (has_bound or self._has_failed))

    @property
    def _has_failed(self) -> bool:
        return bool(self._outcome.faults) or self._is_unlocated

    def _coverage(
        self, blob: FlatBlob, frozen: Array, of_free: Array, of_frozen: Array
    ) -> Coverage:
        """Apply the formula to a blob with some `frozen` inputs, given both sets' row bounds."""
        if self._has_failed:
            return Coverage(np.inf, np.inf, np.inf, is_unlocated=not self._outcome.faults)
        sketch, unit, kinks = self._sketch, self._sketch.unit(blob), int(np.count_nonzero(frozen))
        median = typical(of_frozen if 2 * kinks > blob.count else of_free)
        limit = min(max(OUTLIER * median, TIGHT * unit), LOOSEST_BOUND * unit)
        worst, left_out = 0.0, 0
        for inputs, bounds in (~frozen, of_free), (frozen, of_frozen):
            if inputs.any():
                loose = bounds > limit
                if loose.any() and not loose.all():
                    loose = self._unclaimed(blob, inputs, loose, bounds > LOOSEST_BOUND * unit)
                else:
                    loose[:] = False
                worst = max(worst, float(bounds[~loose].max()))
                left_out += int(np.count_nonzero(inputs)) * int(np.count_nonzero(loose))
        bound = worst / unit if unit else np.inf
        if bound > LOOSEST_BOUND and sketch.dense.size <= sketch.dense.error_bound:
            if not (unit and min(of_free.min(), of_frozen.min()) <= LOOSEST_BOUND * unit):
                return Coverage(is_invisible=True)
        size = sketch.largest_entry[blob.name]
        return Coverage(bound, bound, bound, size, left_out, kinks, limit=self._limit)

    def _unclaimed(self, blob: FlatBlob, inputs: Array, *choices: Array) -> Array:
        """Give the first choice of rows that gives these `inputs` no gradient, or no rows."""
        least = TIGHT * self._sketch.largest_entry[blob.name]
        for rows in choices:
            if rows.any():
                top_diff = signed(self._judge.rng, len(rows)) * rows
                gradient = gradient_of(self._sketch.stencil.function, top_diff)
                if np.abs(gradient[blob.span][inputs]).max() <= least:
                    return rows
        return np.zeros_like(choices[0])

    def _test(self, stencil: Stencil, test: DotProductTest, is_part: bool = False) -> Array:
        """Give the row bounds of one test. If it fails, record why, and give infinite ones.

        A test that `is_part` of one that needed rtol is not bisected for needing it too.
        """
        floor, test = test.floor, self._judge.with_noise(test)
        if test.floor > floor:
            self._limit = "backward"
        allowed, rtol = test.error_bound, self._judge.gradients.rtol
        if test.excess() > 1:
            is_beyond_rtol = test.excess(rtol) > 1
            is_located = (is_beyond_rtol or not is_part) and self._record_fault(stencil, test)
            if is_located or (is_beyond_rtol and not _passes_with_other_steps(stencil, test)):
                self._is_unlocated = not is_located
                return np.full(len(test.top_diff), np.inf)
            if not is_beyond_rtol:
                allowed = min(test.allowed(rtol), _LUCK * test.error)
                self._limit = "rtol" if self._judge.gradients.user_rtol else "backward"
        bounds, weights = np.full(len(test.top_diff), np.inf), np.abs(test.top_diff)
        np.divide(2 * allowed, weights, out=bounds, where=weights > 0)
        return bounds

    def _test_in_groups(self, stencil: Stencil, test: DotProductTest) -> Array:
        """Do as `_test`, and tighten loose row bounds by testing a few of those rows at a time."""
        bounds = self._test(stencil, test)
        if self._has_failed or not self._unit:
            return bounds
        # No group helps an output whose own error bound is too loose. Many of those drown the rest.
        is_usable = 2 * test.jvp.error_bound <= LOOSEST_BOUND * self._unit
        if is_usable.any() and is_usable.mean() <= 1 / 2:
            jvp = test.jvp._replace(error_bound=np.where(is_usable, test.jvp.error_bound, np.inf))
            test = random_test(self._judge, stencil, test.direction, jvp)
            bounds = self._test(stencil, test)
        rows = np.flatnonzero(is_usable & (bounds > AIM * self._unit))
        if self._has_failed or not len(rows):
            return bounds
        count = groups_needed(largest(bounds[rows]) / self._unit, len(rows))
        for group in split(rows, count, self._judge.rng):
            top_diff = only(test.top_diff, group)
            gradient = gradient_of(stencil.function, top_diff)
            part = replace(test, top_diff=top_diff, gradient=gradient)
            bounds[group] = np.minimum(bounds[group], self._test(stencil, part, True)[group])
            if self._has_failed:
                return np.full(len(bounds), np.inf)
        return bounds

    def _test_row(self, row: int) -> None:
        """Repeat the sketch's one-hot test, which failed, so that its fault is looked for."""
        stencil, dense = self._sketch.stencil, self._sketch.dense
        top_diff = np.zeros(len(dense.top_diff))
        top_diff[row] = 1
        gradient = gradient_of(stencil.function, top_diff)
        test = DotProductTest(dense.direction, dense.jvp, top_diff, gradient, self._judge.floor)
        self._test(stencil, test)

    def _test_around_kinks(self, whole: Array, wanted: Array) -> tuple[Array, Array, Array]:
        """Test the free inputs at x, and the frozen ones beyond their kinks.

        Args:
            whole: the row bounds so far, which hold for all inputs.
            wanted: for each output, an error bound on its derivative that is enough.

        Returns:
            A mask of the frozen inputs, the row bounds for the free ones, and those for the frozen.
        """
        judge, stencil = self._judge, self._sketch.stencil
        direction = np.abs(self._sketch.dense.direction)  # so that equal inputs stay on one side

        def test_inputs(stencil: Stencil, inputs: Array) -> Array:
            u = np.where(inputs, direction, 0)
            jvp = stencil.search(u, wanted)
            return self._test_in_groups(stencil, random_test(judge, stencil, u, jvp))

        probe = KinkProbe(stencil, direction, top_diff=judge.rng.uniform(1, 2, len(whole)))
        frozen, has_kinks, of_free = probe.near_kink, probe.near_kink.any(), whole
        is_mostly_frozen = 2 * np.count_nonzero(frozen) > np.count_nonzero(direction)
        if is_mostly_frozen and whole.max() <= _NEARLY_TIGHT * self._unit:
            return np.zeros_like(frozen), whole, whole
        if has_kinks:
            self._is_unlocated = False  # the tests below take the place of the one that failed
            if direction[~frozen].any():
                of_free = np.minimum(whole, test_inputs(stencil, ~frozen))
        elif whole.max() <= LOOSEST_BOUND * self._unit:  # it is only curved
            return frozen, whole, whole
        else:  # forward may jump where its gradient does not, as at a label
            frozen = direction != 0

        beyond = np.full(len(whole), np.nan)  # the looser side's, of those that give a bound
        for side in probe.stencils_beyond(frozen):
            if not self._outcome.faults:
                bounds = test_inputs(side, frozen)
                np.fmax(beyond, bounds, out=beyond, where=bounds < np.inf)

        if has_kinks and not self._outcome.faults:
            negligible = TIGHT * min(self._sketch.largest_entry.values())
            if fault := probe.fault_at_the_kinks(judge, negligible):
                self._outcome.add(fault)
        is_mended = (whole > LOOSEST_BOUND * self._unit) & (beyond < whole / OUTLIER)
        if has_kinks or is_mended.any():
            return frozen, of_free, np.fmin(whole, beyond)
        return np.zeros_like(frozen), whole, whole

    def _record_fault(self, stencil: Stencil, test: DotProductTest) -> bool:
        """Look for the fault behind a failed test. True if one is found."""
        is_beyond_kink = stencil.function is not self._sketch.stencil.function
        judge = self._judge.around(stencil.function) if is_beyond_kink else self._judge
        fault = locate(judge, stencil, test)
        if fault is None:
            return False
        self._outcome.add(fault)
        if is_beyond_kink:
            self._outcome.remarks.append(Observation("found-beside", fault.blob.name))
        return True
