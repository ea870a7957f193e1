"""Projected mode: a few random projections of a Jacobian that is too large to visit."""

from collections.abc import Iterator

import numpy as np

from ..flat import Array, FlatBlob, largest, looks_like_labels
from ..measure.projection import Projection
from ..observation import Observation
from ..slopes import Slopes
from .bisect import Locator
from .entries import Judge
from .outcome import Outcome
from .ties import NEAR_TIE

_SHARP = 2**-12  # of a blob's largest gradient
_KINK_RADII = (2**-8, 2**-14)  # within which inputs are held still, in turn
_FEW = 0.01  # the share of outputs that may meet a kink by chance
_CLEAR_OF_A_TIE = 32  # a slope that is known to one part in this many has room for its steps


class ProjectedCheck:
    def __init__(self, judge: Judge) -> None:
        self.judge, self.differences, self.projector = judge, judge.differences, judge.projector()
        self.outcome = Outcome()
        self.locator = Locator(judge, self.projector, self.outcome)

    def run(self, settled: list[str]) -> Outcome:
        """Check every blob whose values no probe has already `settled`."""
        blobs = [blob for blob in self.judge.inputs if blob.count and blob.name not in settled]
        free = np.zeros(self.judge.inputs.size, bool)
        for k, blob in enumerate(blobs):
            direction, slopes = self._first_move(blob)
            if k == 0 and len(blobs) > 1 and _is_crowded(blob, slopes):
                if (unmoved := self._all_around_kinks(blobs)) is not None:
                    free = unmoved
                    break
            free[blob.span] = self._check_blob(blob, direction, slopes)
            free[blob.span] &= not self.outcome.is_faulty(blob)
        if free.any():
            direction = self._keeping_ties() * free
            slopes = self.projector.slopes(direction, shrinks=2)
            if not slopes.kink.all():
                self.locator.examine(self.projector.levelled(direction, slopes), keeps_ties=True)
        return self.outcome

    def _first_move(self, blob: FlatBlob) -> tuple[Array, Slopes]:
        direction = self.projector.random_direction(blob)
        slopes = self.projector.slopes(direction, shrinks=0)
        if np.isnan(slopes.bar).any():  # the layer's domain may end at zero
            direction = self.projector.random_direction(blob, proportional=True)
            slopes = self.projector.slopes(direction, shrinks=0)
        if np.isinf(slopes.bar).any() and looks_like_labels(self.differences.x[blob.span]):
            slopes = self.differences.along(direction, shrinks=0)  # which steps over jumps
        return direction, slopes

    def _all_around_kinks(self, blobs: list[FlatBlob]) -> Array | None:
        """Save calls by passing all blobs in one move, if that is right and sharp for each."""
        direction = np.sum([self.projector.random_direction(blob) for blob in blobs], axis=0)
        projections = list(self._around_kinks(direction))
        if not projections or not all(projection.excess() <= 1 for projection in projections):
            return None
        first = projections[0]
        sharp = (first.direction[b.span].any() and _resolution(first, b) <= _SHARP for b in blobs)
        if not all(sharp):
            return None
        free = np.zeros(len(direction), bool)
        for blob in blobs:
            free[blob.span] = self._record_around_kinks(blob, projections)
        return free

    def _record_around_kinks(self, blob: FlatBlob, projections: list[Projection]) -> Array:
        """Returns the elements that never moved, and those that they may be tied with."""
        self._record(blob, projections)
        if held := int(np.count_nonzero(projections[0].direction[blob.span] == 0)):
            self.outcome.coverage[blob.name].kinks = held
        moved = np.any([projection.direction[blob.span] for projection in projections], axis=0)
        x = self.differences.x[blob.span]
        return np.asarray(np.isin(x, x[~moved]))

    def _check_blob(self, blob: FlatBlob, direction: Array, slopes: Slopes) -> Array | bool:
        """Returns the elements that may go on to move together, in the test of ties."""
        if _is_crowded(blob, slopes) and (projections := list(self._around_kinks(direction))):
            return self._record_around_kinks(blob, projections)
        if np.isfinite(slopes.bar).mean() < 1 - _FEW:
            step = self.differences.precision.first_step / _CLEAR_OF_A_TIE
            slopes = self.projector.slopes(direction, step=step)
        if _is_all_ties(slopes) and self._along_ties(blob, direction, slopes):
            return False
        if slopes.kink.all():
            kind = "no-usable-slope" if np.isnan(slopes.bar).all() else "all-kinks"
            refusal = self.differences.function.refusal
            self.outcome.doubts.append(Observation(kind, blob.name, failure=refusal))
            return False

        weights = self.projector.weights(slopes)
        projection = self._sharpened(self.projector.project(direction, slopes, weights), blob)
        self._record(blob, [projection])
        slopes = projection.slopes
        if slopes.kink.any():
            self.outcome.kinked_outputs = max(self.outcome.kinked_outputs, int(slopes.kink.sum()))
            on_kinks = slopes.kink & np.isfinite(slopes.bar)
            if on_kinks.any() and not self.outcome.is_faulty(blob):
                self.locator.examine(self.projector.project(direction, slopes, 1.0 * on_kinks))
        return True

    def _along_ties(self, blob: FlatBlob, direction: Array, slopes: Slopes) -> bool:
        """Check a blob by a move that keeps its ties. Returns whether that got past the kinks."""
        keeping = self._keeping_ties() * (direction != 0)
        smooth = self.projector.slopes(keeping, shrinks=2)
        measured = 1.0 * np.isfinite(slopes.bar)
        self.locator.examine(self.projector.project(direction, slopes, measured))
        if (smooth.kink | (smooth.middle == 0)).all():
            return False
        self.outcome.kinked_outputs = int(slopes.kink.sum())
        # Ties stand in the way of pooling, so the signs are chosen here to make the slopes add up.
        top_diff = np.copysign(self.projector.weights(smooth), np.nan_to_num(smooth.middle))
        projection = self.projector.project(keeping, smooth, top_diff)
        self._record(blob, [projection], keeps_ties=True)
        return True

    def _sharpened(self, projection: Projection, blob: FlatBlob) -> Projection:
        """The same projection with larger steps, if noise is what limits it."""
        shortfall = _resolution(projection, blob) / _SHARP
        if shortfall <= 1 or projection.excess() > 1:
            return projection
        bars = projection.slopes.bar[~projection.slopes.kink]
        slopes = self.projector.slopes(projection.direction, float(np.median(bars)) / shortfall)
        if slopes.kink.all():
            return projection
        return self.projector.project(projection.direction, slopes, self.projector.weights(slopes))

    def _record(
        self, blob: FlatBlob, projections: list[Projection], keeps_ties: bool = False
    ) -> None:
        """The first projection covers the blob. Any others cover elements near kinks."""
        for projection in projections:
            if not self.outcome.is_faulty(blob):
                self.locator.examine(projection, keeps_ties)
        first, seen = projections[0], self.outcome.coverage[blob.name]
        if max(abs(first.estimated), first.size) <= first.bar:
            seen.is_invisible = True
        else:
            seen.resolution = _resolution(first, blob)
            seen.spread = first.bar / abs(first.computed) if first.computed else np.inf

    def _around_kinks(self, direction: Array) -> Iterator[Projection]:
        """For an output that sums over many kinks, hold still the inputs near one.

        Those are the inputs whose gradient jumps within the move. They then get a shorter one.
        """
        top_diff = self.projector.rng.uniform(1, 2, len(self.differences.y))
        here = self.judge.gradients.of(top_diff)
        for radius in _KINK_RADII:
            jumps = self.projector.jumps(radius * direction, top_diff, here)
            calm, direction = direction * ~jumps, direction * jumps
            if not calm.any():
                return
            slopes = self.projector.slopes(calm, step=radius / 16, shrinks=8)
            if slopes.kink.any():
                return
            yield self.projector.project(calm, slopes, top_diff, here)
            if not direction.any():
                return

    def _keeping_ties(self) -> Array:
        """Draw a move that depends on each input's value alone, so that ties stay.

        It is in proportion to the value, so it reaches inputs near zero without crossing it.
        """
        differences = self.differences
        odd = np.uint64(self.projector.rng.integers(2**63) * 2 + 1)
        fraction, exponent = np.frexp(differences.x + 0.0)
        bits = np.ldexp(np.round(fraction * 2 / NEAR_TIE), exponent).view(np.uint64)
        hashed = (((bits ^ (bits >> np.uint64(29))) * odd) >> np.uint64(40)) / 2**23 - 1
        moves = (hashed + np.copysign(1, hashed)) * differences.scale
        return np.asarray(np.where(differences.x == 0, differences.typical.min(), moves))


def _is_crowded(blob: FlatBlob, slopes: Slopes) -> bool:
    """Whether a few outputs each sum over many kinks, as a loss does."""
    return bool(slopes.kink.mean() > _FEW and len(slopes.kink) < blob.count / 4)


def _is_all_ties(slopes: Slopes) -> bool:
    """Whether most outputs are on kinks, and the others too near one for a slope."""
    if slopes.kink.mean() <= 0.5 or not np.isfinite(slopes.bar).any():
        return False
    rest = slopes[~slopes.kink & (slopes.middle != 0)]
    clear = rest.bar <= np.abs(rest.middle) / _CLEAR_OF_A_TIE
    return bool(2 * clear.sum() <= len(clear))


def _resolution(projection: Projection, blob: FlatBlob) -> float:
    """The error in one entry that would show, relative to the largest of the blob's gradient."""
    moves = np.abs(projection.direction[blob.span])
    smallest_effect = largest(projection.gradient[blob.span]) * moves[moves > 0].min()
    return float(projection.bar / smallest_effect) if smallest_effect else np.inf
