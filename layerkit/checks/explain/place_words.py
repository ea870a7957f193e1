"""Putting a confirmed place into words."""

import math

import numpy as np

from ..flat import FlatBlob
from ..observation import Observation
from .features import Feature
from .fitting import roundest
from .places import BY_VALUE, Place, Test, hull_of, is_narrow
from .table import Table


def _without_quiet(test: Test, table: Table) -> Test:
    """Close an open range of values where the inputs beyond it have no gradient, rightly."""
    if test.feature.is_output or test.is_negated or test.feature.kind not in BY_VALUE:
        return test
    wrong, quiet = test.feature.on(table)[table.wrong], test.feature.at(table.quiet)
    if ((wrong.min() <= quiet) & (quiet <= wrong.max())).any():
        return test
    return hull_of(test.feature, wrong, np.r_[quiet, test.below, test.above])


def describe(place: Place, table: Table) -> Observation:
    first, *others = (describe_test(_without_quiet(test, table)) for test in place.tests)
    return Observation("both-places", one=first, other=others[0]) if others else first


def describe_test(test: Test) -> Observation:
    feature, name = test.feature, test.feature.name
    if feature.kind in BY_VALUE and test.low < test.high:
        return _by_value(test)
    if feature.kind in (*BY_VALUE, "label"):
        return Observation("unequal" if test.is_negated else "equal", name, value=test.low)
    low, high = int(test.low), int(test.high)
    if feature.kind == "at-label":
        return Observation("at-label" if low != test.is_negated else "off-label", name)
    if feature.kind == "border":
        where = Observation(f"at-{feature.side}", depth=high + 1)
        if high:
            where = Observation("deep", where=where, depth=high + 1)
    elif feature.kind == "phase":
        where = Observation("at-phase", axis=feature.axis, stride=feature.stride, index=low)
    else:
        where = _by_index(feature, low, high)
    if test.is_negated:
        where = Observation("except", where=where)
    return Observation("for-outputs", name, where=where) if feature.is_output else where


def _by_index(feature: Feature, low: int, high: int) -> Observation:
    if feature.kind == "offset":
        if low == high:
            return one_element(feature.of, low)
        kind = "at-last-elements" if high == feature.of.count - 1 else "at-elements"
        ends = {"first": feature.of.element(low), "last": feature.of.element(high)}
        return Observation(kind, count=high - low + 1, **ends)
    is_last = high == feature.of.shape[feature.axis] - 1
    if low == high:
        return Observation("at-last-index" if is_last else "at-index", index=low, axis=feature.axis)
    kind = "at-last-indices" if is_last else "at-indices"
    return Observation(kind, low=low, high=high, count=high - low + 1, axis=feature.axis)


def _by_value(test: Test) -> Observation:
    edges = [_threshold(*edge) for edge in test.edges]
    if len(edges) == 2:
        kind = "outside-range" if test.is_negated else "within-range"
    else:
        kind = "above" if test.below > -np.inf else "below"
    where = Observation(kind, test.feature.name, low=edges[0], high=edges[-1])
    gaps = [
        Observation("edge", low=low, high=high)
        for (low, high), edge in zip(test.edges, edges, strict=True)
        if edge.kind == "threshold" and not is_narrow(low, high)
    ]
    return Observation("with-edges", where=where, clauses=gaps) if gaps else where


def _threshold(low: float, high: float) -> Observation:
    """Give the roundest number in a bracket, or the bracket if it holds several whole numbers."""
    if is_narrow(low, high) or math.ceil(low) > high:
        return Observation("threshold", value=roundest(low, high))
    if math.ceil(low) + 1 > high:
        return Observation("threshold", value=math.ceil(low))
    return Observation("some-threshold", low=low, high=high)


def one_element(blob: FlatBlob, offset: int) -> Observation:
    kind = "at-element"
    if blob.count > 1 and offset == 0:
        kind = "at-first-element"
    elif blob.count > 1 and offset == blob.count - 1:
        kind = "at-last-element"
    return Observation(kind, element=blob.element(offset))
