"""A layer as a `Function` of one flat vector, which is all that the numerics know of it.

`evaluate` and `pull_back` are the inner loop of every check. They avoid calls and copies that
plainer code would make, since for a small layer those would cost more than the layer does.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, TypeVar

import numpy as np

from ...support.attempt import Refusal, attempt
from ...support.recorder import is_far
from ..flat import ENTRIES_AT_ONCE, Array, FlatLayout, flatten, typical
from .function import OneAtATime, OneHot, Points, TopDiffs
from .ports import Place
from .quick_loops import Steps, one_hot_gradients, perturbed_tops
from .runner import Runner

_NEAR = 2  # first steps, so that one which was rounded up is still near
_MANY = 16  # passes, which repay the time that it takes to prepare a quick loop
_MOST_ENTRIES = 2**22  # which such a loop holds twice. Larger layers take too long to gain by it

T = TypeVar("T")


class Harness(Runner):
    """Runs a layer at many points, and for many top diffs.

    The harnesses of one check share one layer object. subject.py describes how they take turns.
    """

    refusal: Refusal | None = None

    @cached_property
    def x(self) -> Array:
        x = flatten([self.values[blob.name] for blob in self.inputs])
        if self.dtype == x.dtype and x.size > ENTRIES_AT_ONCE:  # keep one copy, not two
            self.values |= {blob.name: x[blob.span].reshape(blob.shape) for blob in self.inputs}
            if self.top:
                self.bind(self.bottom, self.top)
        return x

    @cached_property
    def y(self) -> Array:
        return self.tops.astype(np.float64, copy=False)

    def evaluate(self, points: Points) -> Array:
        """Give a row of outputs for each point, which is NaN if the layer raises there."""
        if isinstance(points, OneAtATime) and self._suits_quick_loops(len(points)):
            places, values = self.inputs.locate_all(points.columns), points.values.tolist()
            self._is_at_x = False
            found = attempt(perturbed_tops, self._ports, self._steps()[0], places, values)
            if not isinstance(found, Refusal):  # or else the usual loop finds which were refused
                self.calls.forward += len(points)
                return found.astype(np.float64, copy=False)
        tops = np.empty((len(points), self.outputs.size))
        todo = iter(range(len(tops)))
        # After a refusal, the loop goes on from the next point.
        while refusal := self.attempt_elsewhere(self._evaluate, points, todo, tops):
            if self.as_caffe:
                raise refusal.error
            self.refusal = refusal
        if self.infinite.size:  # one that has become finite has jumped, and has no derivative
            tops[:, self.infinite] = np.where(tops[:, self.infinite] == self._infinities, 0, np.nan)
        return tops

    def pull_back(self, top_diffs: TopDiffs, at: Array | None = None) -> Array:
        """Give a row of gradients for each top diff, at x or else `at` another point."""
        gradients = np.empty((len(top_diffs), self.inputs.size))
        if at is None:
            self._pull_back(top_diffs, at, gradients)
        elif refusal := self.attempt_elsewhere(self._pull_back, top_diffs, at, gradients):
            self.refusal, gradients[:] = refusal, np.nan
        return gradients

    def attempt_elsewhere(self, run: Callable[..., T], *arguments: object) -> T | Refusal:
        """Attempt passes on perturbed inputs. A kernel that overruns on far ones refuses them."""
        token = is_far.set(None if self.as_caffe else self._is_far)
        try:
            return attempt(run, *arguments)
        finally:
            is_far.reset(token)

    def _is_far(self) -> bool:
        """Say whether an input is now further from x than the first step of a difference."""
        now = flatten([blob.data for blob, _ in self._ports.inputs])
        size = np.fmax(np.abs(self.x), typical(self.x) or 1)
        return bool((np.abs(now - self.x) > _NEAR * self.precision.first_step * size).any())

    def _evaluate(self, points: Points, todo: Iterator[int], tops: Array) -> None:
        singles = points if isinstance(points, OneAtATime) else None
        places = self.inputs.locate_all(singles.columns) if singles else [None] * len(tops)
        values: Any = singles.values.tolist() if singles else points
        targets, forward, k = _by_blob(tops, self.outputs), self._passes()[0], 0
        try:
            for k in todo:
                if self.pending_setup:
                    self.pending_setup(self)
                self._run_forward(forward, places[k], values[k])
                for target, number in targets:
                    target[k] = self._ports.outputs[number][0].data
        except Exception as error:
            tops[k], moved = np.nan, "perturbed inputs"
            if singles:
                start, element = self.x[singles.columns[k]], self.inputs.element(singles.columns[k])
                moved = f"{element} moved from {start:.9g} to {values[k]:.9g}"
            self._explain(error, "forward", moved)
            raise

    def _pull_back(self, top_diffs: TopDiffs, at: Array | None, gradients: Array) -> None:
        one_hot = top_diffs if isinstance(top_diffs, OneHot) else None
        places = self.outputs.locate_all(one_hot.rows) if one_hot else []
        values: Any = [one_hot.weight] * len(gradients) if one_hot else top_diffs
        targets, (forward, backward) = _by_blob(gradients, self.inputs), self._passes()
        for k in range(len(gradients)):
            self._before_backward(forward, at)
            self._backward(backward, places[k] if one_hot else None, values[k])
            for target, number in targets:
                target[k] = self._ports.inputs[number][0].diff
            # The first row has set the flags, and has shown what backward draws.
            if not k and one_hot and at is None and self._suits_quick_loops(len(places)):
                gradients[1:] = self._quick_gradients(places[1:], one_hot.weight)
                return

    def _quick_gradients(self, places: list[Place], weight: float) -> Array:
        cleared = [*self.layer.blobs, *(() if self.as_caffe else self.bottom)], self.top
        self.calls.forward += len(places)
        self.calls.backward += len(places)
        return one_hot_gradients(self._ports, self._steps(), cleared, places, weight)

    def _suits_quick_loops(self, passes: int) -> bool:
        entries = passes * (self.inputs.size + self.outputs.size)
        if passes < _MANY or entries > _MOST_ENTRIES or self.infinite.size:
            return False
        # A framework's quick passes may reshape the tops.
        is_plain = self.traits.handles_blobs and self.handling.runs_backward
        return is_plain and self._passes() is self._quick

    def _steps(self) -> tuple[Steps, Steps]:
        """List the calls of one forward and of one backward."""
        (forward, backward), bottom, top = self._passes(), self.bottom, self.top
        return (
            [*self._forward_draws.rewinds, self.layer.reset, partial(forward, bottom, top)],
            [*self._backward_draws.rewinds, partial(backward, top, self._propagate_down, bottom)],
        )


def _by_blob(rows: Array, layout: FlatLayout) -> list[tuple[Array, int]]:
    """Give for each blob a view of its part of the rows, in its own shape, and its place."""
    return [(rows[:, b.span].reshape(len(rows), *b.shape), i) for i, b in enumerate(layout)]
