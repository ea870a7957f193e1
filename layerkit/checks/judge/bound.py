"""The projected bound: from one sketch to a bound on each entry of its blobs, or to a fault.

Formula. By sketch.py, a dot-product test that passes with the error bound e gives output i the

    row bound  r_i = 2 e / |v_i|,

and one wrong entry (i, j) is then off by at most r_i / |u_j|. A blob's bound is

    slack * max r_i / (max|J| min|u|).

The slack is the largest ratio, over the tests that passed, of what was accepted to e. It is 1 with
no rtol from the user, unless a test passed only by rounding. With U = max|J| min|u|, the maximum is
over the rows with

    r_i <= min(max(16 median r, 2^-14 U), U / 4).

The other rows' entries are counted. If they are more than half, there is no bound. This is only the
first term of the stated resolution: narrow_format.py and values.py may raise it.

Two things loosen the row bounds, and each has a remedy.
- The noise of M outputs adds up to sqrt(M) times that of one. Testing them in k groups gains
  sqrt(k), for k more backward passes.
- An output that sums many kinks, as an L1 loss does, meets one at every step. The inputs near a
  kink are then frozen while the free ones are tested, and are tested apart, just beyond the kink
  (kinks.py). Each of the two sets gets row bounds of its own. The frozen inputs count as covered,
  though their bound holds beside x. If no gradient jumps, all inputs are tested beside x, and if
  that makes some row 16 times tighter, all count as near a kink.

Invariants. A test that fails bounds nothing. It gives a fault only if bisect.py confirms one, and
otherwise the blob is "unlocated", which can never pass.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..flat import Array, FlatBlob, largest, typical
from ..measure.dot_product import DotProductTest
from ..measure.stencil import Stencil
from ..observation import Observation
from ..run.function import gradient_of
from .bisect import locate, only
from .entries import Judge
from .faults import NotAdditive
from .kinks import KinkProbe
from .outcome import LOOSEST_BOUND, Coverage, Outcome
from .sketch import Sketch, random_test

TIGHT = 2**-14  # of a blob's largest entry: a tighter bound is not worth more calls
_LOOSE = 2**-7  # and a looser one than this is worth testing the outputs in groups
_MOST_GROUPS = 64  # which gain a factor of 8
_LEAST_GROUP = 64  # outputs
_OUTLIER = 16  # a row bound this many times the median is left out of the blob's bound
_CLEAR_GAIN = 16  # with no kink found, tests beside x count only if they are this much tighter


class Bounds(NamedTuple):
    outcome: Outcome  # the faults, and the coverage of each of the sketch's blobs
    is_blind: bool  # no step gave any derivative at all, and no test failed


def bound_entries(judge: Judge, sketch: Sketch) -> Bounds:
    """Turn a sketch into a bound for each of its blobs, with more tests where they are needed."""
    return _RowBounds(judge, sketch).run()


class _RowBounds:
    """Runs the tests of one sketch, and keeps what they have shown so far."""

    def __init__(self, judge: Judge, sketch: Sketch) -> None:
        self._judge, self._sketch = judge, sketch
        self._unit = max(map(sketch.unit, sketch.blobs))
        self._outcome = Outcome()
        self._slack = 1.0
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
            count = int(np.count_nonzero(frozen[blob.span]))
            self._outcome.coverage[blob.name] = self._coverage(blob, count, of_free, of_frozen)
        has_bound = min(of_free.min(), of_frozen.min()) < np.inf
        return Bounds(self._outcome, is_blind=not (has_bound or self._has_failed))

    @property
    def _has_failed(self) -> bool:
        return bool(self._outcome.faults) or self._is_unlocated

    def _coverage(self, blob: FlatBlob, frozen: int, of_free: Array, of_frozen: Array) -> Coverage:
        """Apply the formula to a blob with so many `frozen` inputs, given both sets' row bounds."""
        if self._has_failed:
            return Coverage(np.inf, np.inf, np.inf, is_unlocated=not self._outcome.faults)
        sketch, unit, free = self._sketch, self._sketch.unit(blob), blob.count - frozen
        sets = [(n, bounds) for n, bounds in ((free, of_free), (frozen, of_frozen)) if n]
        median = typical(of_free if free >= frozen else of_frozen)
        limit = min(max(_OUTLIER * median, TIGHT * unit), LOOSEST_BOUND * unit)
        left_out = sum(n * int(np.count_nonzero(bounds > limit)) for n, bounds in sets)
        if unit and 2 * left_out <= blob.count * len(of_free):
            worst = max(largest(bounds[bounds <= limit]) for _, bounds in sets) / unit
            return Coverage(
                resolution=self._slack * worst,
                noise_bound=worst,
                factor_bound=worst,
                largest_entry=sketch.largest_entry[blob.name],
                uncovered=left_out,
                kinks=frozen,
            )
        if sketch.dense.size <= sketch.dense.error_bound:
            return Coverage(is_invisible=True)
        return Coverage(np.inf, np.inf, np.inf, kinks=frozen)

    def _test(self, stencil: Stencil, test: DotProductTest) -> Array:
        """Give the row bounds of one test. If it fails, record why, and give infinite ones."""
        rtol = self._judge.gradients.user_rtol
        if test.excess(rtol) > 1:
            is_located = self._record_fault(stencil, test)
            if is_located or not self._is_rounding(test):
                self._is_unlocated = not is_located
                return np.full(len(test.top_diff), np.inf)
        if test.error_bound:
            accepted = max(test.error, test.allowed(rtol))
            self._slack = max(self._slack, accepted / test.error_bound)
        bounds, weights = np.full(len(test.top_diff), np.inf), np.abs(test.top_diff)
        np.divide(2 * test.error_bound, weights, out=bounds, where=weights > 0)
        return bounds

    def _test_in_groups(self, stencil: Stencil, test: DotProductTest) -> Array:
        """Do as `_test`, and tighten loose row bounds by testing every k-th output at a time."""
        bounds = self._test(stencil, test)
        if not (self._unit and stencil.noise):
            return bounds
        gain_needed = typical(bounds) / (_LOOSE * self._unit)
        groups = int(min(gain_needed**2, _MOST_GROUPS, len(bounds) / _LEAST_GROUP))
        if groups < 2:
            return bounds
        for k in range(groups):
            if self._has_failed:
                break
            rows = slice(k, None, groups)
            top_diff = only(test.top_diff, rows)
            gradient = gradient_of(stencil.function, top_diff)
            group_test = replace(test, top_diff=top_diff, gradient=gradient)
            bounds[rows] = self._test(stencil, group_test)[rows]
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
        if has_kinks:
            self._is_unlocated = False  # the tests below take the place of the one that failed
            if direction[~frozen].any():
                of_free = np.minimum(whole, test_inputs(stencil, ~frozen))
        else:  # forward may jump where its gradient does not, as at a label
            frozen = direction != 0

        beyond = np.full(len(whole), np.nan)  # the looser side's, of those that give a bound
        for side in probe.stencils_beyond(frozen):
            if not self._outcome.faults:
                bounds = test_inputs(side, frozen)
                np.fmax(beyond, bounds, out=beyond, where=bounds < np.inf)

        if has_kinks and not self._outcome.faults:
            if fault := probe.fault_at_the_kinks(judge):
                self._outcome.add(fault)
        if has_kinks or (beyond < whole / _CLEAR_GAIN).any():
            return frozen, of_free, np.fmin(whole, beyond)
        return np.zeros_like(frozen), whole, whole

    def _record_fault(self, stencil: Stencil, test: DotProductTest) -> bool:
        """Look for the fault behind a failed test. True if one is found."""
        is_beyond_kink = stencil.function is not self._sketch.stencil.function
        judge = self._judge.around(stencil.function) if is_beyond_kink else self._judge
        fault = locate(judge, stencil, test)
        if fault is None:
            return False
        if isinstance(fault, NotAdditive) and self._judge.backward_explains(test.error, test.size):
            return False
        self._outcome.add(fault)
        if is_beyond_kink:
            self._outcome.remarks.append(Observation("found-beside", fault.blob.name))
        return True

    def _is_rounding(self, test: DotProductTest) -> bool:
        """True if the format's rtol, or backward's own noise, explains a failed test."""
        if test.excess(self._judge.gradients.rtol) <= 1:
            return True
        return self._judge.backward_explains(test.error, test.size)
