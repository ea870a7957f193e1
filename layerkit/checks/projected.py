"""Projected mode: a few random projections of a Jacobian that is too large to visit."""

from collections.abc import Iterator

import numpy as np

from ..blob import Array
from . import diagnosis
from .inputs import looks_like_labels
from .judge import Judge
from .ladder import Slopes
from .locate import Locator
from .outcome import Outcome
from .ports import Port, largest
from .projection import Projection, Projector
from .ties import NEAR_TIE

_GOOD_ENOUGH = 2**-12  # of a blob's largest gradient
_KINK_RADII = (2**-8, 2**-14)


def check_projected(judge: Judge, settled: list[str]) -> Outcome:
    """Check every blob whose values no probe has already `settled`."""
    outcome = Outcome()
    projector = Projector(judge)
    locator = Locator(projector, outcome)
    ports = [port for port in judge.inputs if port.count and port.name not in settled]
    free = np.zeros(judge.inputs.size, bool)
    for k, port in enumerate(ports):
        direction, slopes = _first_move(port, projector)
        if k == 0 and len(ports) > 1 and _is_crowded(port, slopes):
            if (unmoved := _all_around_kinks(ports, projector, locator, outcome)) is not None:
                free = unmoved
                break
        free[port.span] = _check_blob(port, direction, slopes, projector, locator, outcome)
        free[port.span] &= not outcome.is_faulty(port)
    if free.any():
        direction = _keeping_ties(projector) * free
        slopes = projector.slopes(direction, rungs_down=2)
        if not slopes.kink.all():
            locator.examine(projector.levelled(direction, slopes), keeps_ties=True)
    return outcome


def _first_move(port: Port, projector: Projector) -> tuple[Array, Slopes]:
    direction = projector.random_direction(port)
    slopes = projector.slopes(direction, rungs_down=0)
    if np.isnan(slopes.bar).any():  # the layer's domain may end at zero
        direction = projector.random_direction(port, proportional=True)
        slopes = projector.slopes(direction, rungs_down=0)
    if np.isinf(slopes.bar).any() and looks_like_labels(projector.numeric.x[port.span]):
        slopes = projector.numeric.along(direction, rungs_down=0)  # which steps over jumps
    return direction, slopes


def _is_crowded(port: Port, slopes: Slopes) -> bool:
    """Whether a few outputs each sum over many kinks, as a loss does."""
    return bool(slopes.kink.mean() > 0.01 and len(slopes.kink) < port.count / 4)


def _all_around_kinks(
    ports: list[Port], projector: Projector, locator: Locator, outcome: Outcome
) -> Array | None:
    """Save calls by passing all blobs in one move, if that finds nothing and sees each sharply."""
    direction = np.sum([projector.random_direction(port) for port in ports], axis=0)
    projections = list(_around_kinks(direction, projector))
    if not projections or not all(projection.excess() <= 1 for projection in projections):
        return None
    first = projections[0]
    if not all(
        first.direction[p.span].any() and _resolution(first, p) <= _GOOD_ENOUGH for p in ports
    ):
        return None
    free = np.zeros(len(direction), bool)
    for port in ports:
        free[port.span] = _record_around_kinks(port, projections, projector, locator, outcome)
    return free


def _record_around_kinks(
    port: Port,
    projections: list[Projection],
    projector: Projector,
    locator: Locator,
    outcome: Outcome,
) -> Array:
    """Returns the elements that never moved, and those that they may be tied with."""
    _record(port, projections, locator, outcome)
    if held := int(np.count_nonzero(projections[0].direction[port.span] == 0)):
        outcome.kinks[port.name] = held
    moved = np.any([projection.direction[port.span] for projection in projections], axis=0)
    x = projector.numeric.x[port.span]
    return np.asarray(np.isin(x, x[~moved]))


def _check_blob(
    port: Port,
    direction: Array,
    slopes: Slopes,
    projector: Projector,
    locator: Locator,
    outcome: Outcome,
) -> Array | bool:
    """Returns the elements that may go on to move together, in the test of ties."""
    if _is_crowded(port, slopes) and (projections := list(_around_kinks(direction, projector))):
        return _record_around_kinks(port, projections, projector, locator, outcome)
    if np.isfinite(slopes.bar).mean() < 0.99:
        slopes = projector.slopes(direction, step=projector.numeric.step / 32)
    if _is_all_ties(slopes) and _along_ties(port, direction, slopes, projector, locator, outcome):
        return False
    if slopes.kink.all():
        reason = "every output has a kink there. Try other inputs."
        if np.isnan(slopes.bar).all():
            reason = diagnosis.failure(projector.numeric)
        outcome.doubts.append(f"No slope along {port.name} could be measured: {reason}")
        return False

    projection = _sharpened(
        projector.project(direction, slopes, projector.weights(slopes)), port, projector
    )
    _record(port, [projection], locator, outcome)
    slopes = projection.slopes
    if slopes.kink.any():
        outcome.kinks["the tops"] = max(outcome.kinks.get("the tops", 0), int(slopes.kink.sum()))
        on_kinks = slopes.kink & np.isfinite(slopes.bar)
        if on_kinks.any() and not outcome.is_faulty(port):
            locator.examine(projector.project(direction, slopes, on_kinks.astype(float)))
    return True


def _is_all_ties(slopes: Slopes) -> bool:
    """Whether most outputs are on kinks, and the others too near one for a slope."""
    if slopes.kink.mean() <= 0.5 or not np.isfinite(slopes.bar).any():
        return False
    rest = slopes[~slopes.kink & (slopes.middle != 0)]
    return bool(2 * np.count_nonzero(rest.bar <= np.abs(rest.middle) / 32) <= len(rest.bar))


def _along_ties(
    port: Port,
    direction: Array,
    slopes: Slopes,
    projector: Projector,
    locator: Locator,
    outcome: Outcome,
) -> bool:
    """Check a blob by a move that keeps its ties. Returns whether that got past the kinks."""
    keeping = _keeping_ties(projector) * (direction != 0)
    smooth = projector.slopes(keeping, rungs_down=2)
    locator.examine(projector.project(direction, slopes, 1.0 * np.isfinite(slopes.bar)))
    if (smooth.kink | (smooth.middle == 0)).all():
        return False
    outcome.kinks["the tops"] = int(slopes.kink.sum())
    # Ties stand in the way of pooling, so the signs are chosen here to make the slopes add up.
    top_diff = np.copysign(projector.weights(smooth), np.nan_to_num(smooth.middle))
    projection = projector.project(keeping, smooth, top_diff)
    _record(port, [projection], locator, outcome, keeps_ties=True)
    return True


def _sharpened(projection: Projection, port: Port, projector: Projector) -> Projection:
    """The same projection with larger steps, if noise is what limits it."""
    shortfall = _resolution(projection, port) / _GOOD_ENOUGH
    if shortfall <= 1 or projection.excess() > 1:
        return projection
    bars = projection.slopes.bar[~projection.slopes.kink]
    slopes = projector.slopes(projection.direction, float(np.median(bars)) / shortfall)
    if slopes.kink.all():
        return projection
    return projector.project(projection.direction, slopes, projector.weights(slopes))


def _record(
    port: Port,
    projections: list[Projection],
    locator: Locator,
    outcome: Outcome,
    keeps_ties: bool = False,
) -> None:
    """The first projection covers the blob. Any others cover elements near kinks."""
    for projection in projections:
        if not outcome.is_faulty(port):
            locator.examine(projection, keeps_ties)
    first = projections[0]
    if max(abs(first.estimated), first.size) <= first.bar:
        outcome.invisible.append(port)
    else:
        outcome.resolution[port.name] = _resolution(first, port)
        outcome.spread[port.name] = first.bar / abs(first.computed) if first.computed else np.inf


def _resolution(projection: Projection, port: Port) -> float:
    """The error in one entry that would show, relative to the largest of the blob's gradient."""
    moves = np.abs(projection.direction[port.span])
    smallest_effect = largest(projection.gradient[port.span]) * moves[moves > 0].min()
    return float(projection.bar / smallest_effect) if smallest_effect else np.inf


def _around_kinks(direction: Array, projector: Projector) -> Iterator[Projection]:
    """For an output that sums over many kinks: hold still the inputs that are near one.

    They are the inputs whose gradient jumps within the move. They get a shorter move of their own.
    """
    top_diff = projector.rng.uniform(1, 2, len(projector.numeric.y))
    here = projector.judge.analytic.gradient(top_diff)
    for radius in _KINK_RADII:
        jumps = projector.jumps(radius * direction, top_diff, here)
        calm, direction = direction * ~jumps, direction * jumps
        if not calm.any():
            return
        slopes = projector.slopes(calm, step=radius / 16, rungs_down=8)
        if slopes.kink.any():
            return
        yield projector.project(calm, slopes, top_diff, here)
        if not direction.any():
            return


def _keeping_ties(projector: Projector) -> Array:
    """A direction that depends on each input's value alone, so that ties and near ties stay.

    It is in proportion to the value, so it also reaches inputs close to zero without crossing it.
    """
    numeric = projector.numeric
    odd = np.uint64(projector.rng.integers(2**63) * 2 + 1)
    fraction, exponent = np.frexp(numeric.x + 0.0)
    bits = np.ldexp(np.round(fraction * 2 / NEAR_TIE), exponent).view(np.uint64)
    hashed = (((bits ^ (bits >> np.uint64(29))) * odd) >> np.uint64(40)) / 2**23 - 1
    moves = (hashed + np.copysign(1, hashed)) * np.abs(np.nan_to_num(numeric.x, posinf=0, neginf=0))
    return np.asarray(np.where(numeric.x == 0, numeric.typical.min(), moves))
