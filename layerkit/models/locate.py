"""Finding the first layer whose top differs from a port's, or else the span that holds it.

The suspects are the layers whose bottoms all have a match and whose top has none. That is no
difference in itself, since the port may fuse the layer with the next ones, or hide its value. It
is one if the layer leads to an output with no matched top on the way. The difference then lies
somewhere on that way, and only evidence narrows it:

- a known mistake in the layer reproduces a value of the port;
- the port *rejoins* the net: with one of its values in place of a top, the layers that follow
  give the port's next value, so the difference is no later than that top;
- the port applies the layer's own kind of operator to the same bottom.

A suspect whose later tops do match is a difference that those layers hide, if a mistake reproduces
it or if the port has a value that is almost its top.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..blob import Array
from ..checks import Observation
from ..net.wiring import Step, Top
from ..support.attempt import Refusal, attempt
from .causes import cause_in, changed_bottom
from .forward import Forward
from .pool import layouts
from .side import only_copies
from .values import Value, agree, gaps

_AFFINE = ("BatchNorm", "Scale", "Bias", "Power")  # a port may fold these into the layer before
_NEAR = 2**-4  # a median relative error below this is no chance: the two are meant to be equal
_CLEAR_CHANGE = 2**6  # times the tolerance: a smaller change may fade in the layers that follow
_CANDIDATES = 8  # values of the port that are tried in a top's place
_LOOKAHEAD = 4  # layers that may be fused into the port's next value: Conv, BatchNorm, Scale, ReLU

# What torch, ONNX and Caffe call the operators that do one layer's work, and no other's.
_OPERATORS = {
    "BatchNorm": {"native_batch_norm", "batchnormalization", "batchnorm"},
    "Convolution": {"convolution", "conv"},
    "Deconvolution": {"convolution", "convtranspose", "deconvolution"},
    "InnerProduct": {"addmm", "mm", "gemm", "matmul", "innerproduct"},
    "LRN": {"lrn"},
    "Pooling": {"max_pool2d_with_indices", "avg_pool2d", "maxpool", "averagepool", "pooling"},
    "PReLU": {"_prelu_kernel", "prelu"},
}


@dataclass(frozen=True)
class TopDiffers:
    """Where a difference in forward lies."""

    span: list[Step]  # in running order: one layer, or those between which it cannot be told
    top: Top  # where it shows
    theirs: Value | None  # what the port has in that top's place
    cause: Observation | None = None  # the mistake, if one was reproduced
    fused: Collection[Step] = ()  # with a single layer: others that only their parameters clear
    is_left_out: bool = False  # the port goes on from the span's bottom
    changed_bottom: Value | None = None  # on which the span gives the port's value


def first_top(forward: Forward, excused: Collection[Step]) -> TopDiffers | None:
    """Find the first difference, if there is one outside the `excused` layers."""
    side = forward.side
    outputs = [top for top in side.outputs if side.step_of(top) not in excused]
    decisive = dict.fromkeys(forward.unmatched_below(outputs))
    for step in side.rig.steps:
        unmatched = [top for top in step.tops if not forward.matches[top]]
        if not unmatched or not all(forward.matches[top] for top in step.sources):
            continue
        chain = _fusable_chain(forward, step)
        end = unmatched[0] if len(chain) == 1 else chain[-1].tops[0]
        if forward.matches[end] or step.name in side.skips.layers or step in excused:
            continue
        if cause := cause_in(forward, chain):
            return TopDiffers([cause.step], end, cause.value, cause.seen)
        if step in decisive:
            found = _narrowed(forward, _span_from(forward, chain, list(decisive)))
            return _with_idle_before(forward, found)
        if near := _near(forward, step, end):
            return _narrowed(forward, TopDiffers(chain, end, near))
    if decisive:  # only a skipped layer's top is unmatched there, and all that follows it
        first = next(iter(decisive))
        return TopDiffers([first], first.tops[0], None)
    return None


def faded_before(forward: Forward, step: Step) -> TopDiffers | None:
    """Find a difference in forward that reaches a layer's bottoms, and fades before the outputs.

    It would make the gradients of that layer's parameters differ, through no fault of its own.
    """
    below = forward.unmatched_below(step.sources)
    if not below:
        return None
    found = _span_from(forward, _fusable_chain(forward, below[0]), below)
    return _narrowed(forward, found) if found.theirs and found.theirs.operator else None


def _fusable_chain(forward: Forward, step: Step) -> list[Step]:
    """List `step` and the affine layers right after it, as far as the first matched top."""
    chain = [step]
    while len(step.tops) == 1 and not forward.matches[step.tops[0]]:
        reader = forward.side.readers.get(step.tops[0])
        if not (reader and reader.kind in _AFFINE and len(reader.sources) == 1):
            break
        step = reader
        chain.append(step)
    return chain


def _span_from(forward: Forward, chain: list[Step], decisive: list[Step]) -> TopDiffers:
    """Follow the unmatched tops from a suspect, as far as the first evidence."""
    first, following = chain[0], forward.following(chain[0])
    bottoms = [forward.matches[top][0].value for top in first.sources]
    by_operator = _by_operator(forward, chain, following)
    reached: list[Top] = []
    for step in _descendants(first, decisive):
        tops = [top for top in step.tops if not forward.matches[top]]
        reached += tops
        candidates = [*following, *bottoms] if step in chain else following
        for top in tops:
            if value := _rejoining(forward, top, candidates):
                span = forward.unmatched_below([top])
                return TopDiffers(span, top, value, is_left_out=value in bottoms)
        if by_operator and step is by_operator.span[-1]:
            return by_operator
    ends = [top for top in reached if top not in forward.side.readers] or reached[-1:]
    theirs = next(_alike(forward.tops[ends[0]], forward.extra_outputs), None)
    return TopDiffers(forward.unmatched_below(ends), ends[0], theirs)


def _descendants(first: Step, steps: list[Step]) -> Iterator[Step]:
    """Give `first`, and those of `steps` that depend on it."""
    tops: set[Top] = set()
    for step in steps:
        if step is first or tops.intersection(step.sources):
            tops.update(step.tops)
            yield step


def _alike(ours: Array, values: Collection[Value]) -> Iterator[Value]:
    """Give the values with as many elements as a top, or with its axes, batch size and channels."""
    for value in values:
        theirs = value.array
        if theirs.size == ours.size or (theirs.ndim, theirs.shape[:2]) == (
            ours.ndim,
            ours.shape[:2],
        ):
            yield value


def _rejoining(forward: Forward, top: Top, values: list[Value]) -> Value | None:
    """Find a value from which the port goes on as the net does from `top`."""
    ours = forward.tops[top]
    candidates = list(_alike(ours, values))
    for value in dict.fromkeys([*candidates[:_CANDIDATES], *candidates[-_CANDIDATES:]]):
        if any(_goes_on(forward, top, array, value) for array in layouts(value, ours)):
            return value
    return None


def _goes_on(forward: Forward, top: Top, array: Array, value: Value) -> bool:
    """Run the layers after `top` on the port's `value`, and say whether the port has a result.

    A layer that does nothing to it, as ReLU does after ReLU, shows nothing: the value may as well
    be that layer's own top. A mere copy is passed over, unless the port could hide work there.
    """
    side, given, computed = forward.side, {top: array}, 0
    while top in side.readers and computed < _LOOKAHEAD:
        step = side.readers[top]
        bottoms = [given[it] if it in given else forward.as_read(it) for it in step.sources]
        tops = attempt(side.rig.run_alone, step, bottoms)
        if isinstance(tops, Refusal) or not step.tops:
            return False
        top, result = step.tops[0], tops["top[0]"]
        given |= dict(zip(step.tops, tops.values(), strict=True))
        if step.automatic or (only_copies(step) and value.operator):
            continue
        little = _CLEAR_CHANGE * forward.allowed_for(top, array)
        if result.size == array.size and agree(result, array, little):
            return False
        if result.size > 1 and np.ptp(result) == 0:  # it has lost what it was given
            return False
        if forward.equal_to_changed(top, result):
            return True
        computed += 1
    outputs = (output.array for output in forward.recording.outputs)
    return not computed and any(y.size == array.size and agree(y, array, 0) for y in outputs)


def _by_operator(forward: Forward, chain: list[Step], values: list[Value]) -> TopDiffers | None:
    """Find the port's own operator for the chain's first layer. It may have folded the rest in."""

    def applied(step: Step, bottoms: Collection[Value]) -> Value | None:
        own = [it for it in values if it.operator in _OPERATORS.get(step.kind, ())]
        reading = [it for it in own if any(read in bottoms for read in it.reads)]
        return next(_alike(forward.tops[step.tops[0]], reading), None)

    first = chain[0]
    value = applied(first, {match.value for top in first.sources for match in forward.matches[top]})
    if value is None:
        return None
    if len(chain) > 1 and applied(chain[1], [value]):
        chain = [first]
    return TopDiffers(chain, chain[-1].tops[0], value)


def _near(forward: Forward, step: Step, top: Top) -> Value | None:
    """Find the unclaimed value of the port that is nearest to this top, if one is near at all."""
    ours = forward.tops[top].ravel()
    live = np.flatnonzero(ours)
    alike = (it for it in forward.following(step) if it.array.shape == forward.tops[top].shape)
    errors = {
        value: np.median(gaps(ours[live], value.array.ravel()[live]) / np.abs(ours[live]))
        for value in islice(alike, _CANDIDATES)
        if live.size and forward.is_before_next_match(value, top)
    }
    near = (value for value in errors if errors[value] < _NEAR)
    return min(near, key=errors.__getitem__, default=None)


def _narrowed(forward: Forward, found: TopDiffers) -> TopDiffers:
    """Drop the automatic splits from a span, and in a fused chain the layers that are cleared.

    A port seldom has a value between BatchNorm and Scale, so only the parameters can tell.
    """
    span = [step for step in found.span if not step.automatic] or found.span
    found = replace(found, span=span)
    if span != _fusable_chain(forward, span[0])[: len(span)] or found.is_left_out:
        return found
    if found.theirs and (bottom := changed_bottom(forward, span, found.theirs)):
        return replace(found, span=span[:1], changed_bottom=bottom)
    lacking = [step for step in span if not _is_held(forward, step)]
    if len(lacking) == 1:
        return replace(found, span=lacking, fused=[step for step in span if step not in lacking])
    return found


def _with_idle_before(forward: Forward, found: TopDiffers) -> TopDiffers:
    """Add to a hidden span the layers just before it that do nothing in the net.

    Their tops match only because their bottoms do. The port may do something there, unseen.
    """
    if found.changed_bottom or found.is_left_out or (found.theirs and found.theirs.operator):
        return found
    side, span = forward.side, set(found.span)
    waiting = [top for step in span for top in step.sources]
    while waiting:
        step = side.step_of(waiting.pop())
        if step not in span and (only_copies(step) or forward.is_idle(step)):
            span.add(step)
            waiting += step.sources
    steps = [step for step in span if step in found.span or not step.automatic]
    return replace(found, span=sorted(steps, key=side.numbers.__getitem__))


def _is_held(forward: Forward, step: Step) -> bool:
    """Say whether a layer has parameters, and the port holds them all."""
    arrays = [blob.data for blob in step.layer.blobs]
    if step.kind == "BatchNorm":
        *sums, factor = arrays
        return all(forward.stored(x) or forward.stored(x / factor) for x in sums)
    return bool(arrays) and all(map(forward.stored, arrays))
