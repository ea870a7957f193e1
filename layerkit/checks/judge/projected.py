"""Projected mode: dot-product tests of a Jacobian that is too large to measure entry by entry.

One sketch perturbs all blobs. Each blob that it does not bound tightly gets a sketch of its own.
bound.py turns a sketch into a bound or a fault. All this is done on the float64 reference, if there
is one, and narrow_format.py then holds the narrow backward against that.

Measuring the noise costs more calls than a sketch. So the first sketch assumes the least noise that
the format allows, and is taken again with the measured noise if anything speaks against that.

Invariants. No entry is called wrong on assumed noise: the step search always has it measured. Blobs
with kinks are judged together before they pass, since at a tie between two, as in max(a, b), each
may be right alone and their sum wrong.
"""

from collections.abc import Sequence

from ..flat import Array, FlatBlob
from ..measure.noise import format_of
from ..measure.stencil import Stencil
from ..observation import Observation
from ..precision import REROUNDING
from ..run.function import Function
from .bound import TIGHT, Bounds, bound_entries
from .entries import Judge
from .narrow_format import compare_with_reference
from .outcome import Coverage, Outcome
from .sketch import Sketch, take_sketch

_MOSTLY = 0.5  # if more of the outputs than this are rough, noise is a likelier cause than kinks


def check_projected(judge: Judge, blobs: Sequence[FlatBlob]) -> Outcome:
    """Bound the error in every entry of `blobs`, or find a wrong one in each."""
    if _rounds_its_outputs(judge.gradients.widest):
        judge.differences.measure_noise()
    outcome = _check_together(judge, blobs) if len(blobs) > 1 else Outcome()
    were_judged_together = bool(outcome.coverage)
    for blob in blobs:
        if not (outcome.is_faulty(blob) or _is_tight(outcome.coverage[blob.name])):
            outcome.extend(_check_together(judge, [blob]))
    if len(outcome.kinks) > 1 and not (were_judged_together or outcome.faults):
        for fault in bound_entries(judge, _sketch(judge, blobs)).outcome.faults:
            outcome.add(fault)
    if judge.reference_gap:
        sound = {b.name: outcome.coverage[b.name] for b in blobs if not outcome.is_faulty(b)}
        outcome.extend(compare_with_reference(judge, judge.reference_gap, sound))
    return outcome


def _rounds_its_outputs(function: Function) -> bool:
    """True if the outputs are numbers of a narrower format, even for inputs that are not."""

    def look_rounded(outputs: Array) -> bool:
        return format_of([outputs], function.precision) is not function.precision

    if not look_rounded(function.y):
        return False
    return look_rounded(function.evaluate([REROUNDING * function.x])[0])


def _is_tight(coverage: Coverage) -> bool:
    return coverage.resolution is not None and coverage.noise_bound <= TIGHT


def _check_together(judge: Judge, blobs: Sequence[FlatBlob]) -> Outcome:
    """Sketch some blobs along one direction, and give what that shows of each."""
    bounds = None
    if judge.differences.known_noise is None:
        bounds = _bounds_with_assumed_noise(judge, blobs)
    if bounds is None:
        judge.differences.measure_noise()
        sketch = _sketch(judge, blobs)
        if len(blobs) > 1 and sketch.dense.excess() > 1:
            return Outcome()  # their own sketches will tell which of them is wrong
        bounds = bound_entries(judge, sketch)
    if len(blobs) == 1 and bounds.is_blind:
        name, refusal = blobs[0].name, judge.gradients.widest.refusal
        doubt = Observation("no-usable-direction", name, failure=refusal)
        return Outcome(doubts=[doubt], coverage={name: Coverage()})
    return bounds.outcome


def _bounds_with_assumed_noise(judge: Judge, blobs: Sequence[FlatBlob]) -> Bounds | None:
    """Sketch with the least noise that the format allows. None if that result cannot be trusted."""

    def is_noisier() -> bool:
        return judge.differences.measure_noise().due_to != "stored"

    sketch = _sketch(judge, blobs)
    if not sketch.agrees or (sketch.may_be_quantised() and is_noisier()):
        return None
    bounds = bound_entries(judge, sketch)
    if bounds.outcome.faults:
        return bounds
    if bounds.outcome.is_unlocated:
        return None
    is_loose = not any(map(_is_tight, bounds.outcome.coverage.values()))
    if is_loose and sketch.is_rough.mean() > _MOSTLY and is_noisier():
        return None
    return bounds


def _sketch(judge: Judge, blobs: Sequence[FlatBlob]) -> Sketch:
    """Sketch along a random direction, with the noise as far as it is known."""
    differences = judge.differences
    stencil = Stencil(judge.gradients.widest, differences.known_noise)
    direction = differences.random_direction(judge.rng, blobs)
    sketch = take_sketch(judge, stencil, blobs, direction, TIGHT)
    if sketch.is_refused:  # the layer's domain may end at zero
        direction = differences.random_direction(judge.rng, blobs, proportional=True)
        sketch = take_sketch(judge, stencil, blobs, direction, TIGHT)
    return sketch
