"""Does the layer keep the rules at other sizes, and after they change with no new setup?

A net reshapes its layers when an input changes size, and does not set them up again. So the layer
is resized in that way, and compared with one that is set up at the new size. The check makes those
bottoms up, so they may be invalid: a problem counts only if the layer that is set up on them runs.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from ...support.attempt import Refusal, attempt
from ...support.recorder import Crash, recording, report_crash
from ..flat import Array, largest
from ..observation import Notes, Observation
from ..precision import FLOAT32
from ..run.harness import Harness
from ..run.subject import Subject
from .baseline import Baseline, differing, is_identical
from .buffers import probe_stale_diffs, stale_diffs
from .history import JUNK, unwritten_tops
from .resizing import Resize, growable_axes

Problem = Observation | Crash


@dataclass(frozen=True)
class _Resized:
    """What the layer did on other bottoms with no new setup. It is empty if reshape refused."""

    resize: Resize
    arrays: list[Array]  # the bottoms
    tops: Array | None = None
    gradient: Array | None = None  # less the old parameter diffs
    failure: Problem | None = None


@dataclass(frozen=True)
class _Round:
    """What some resizes showed."""

    problems: list[Problem]
    remarks: list[Observation]
    right: list[Resize]  # those that ran, and showed no problem


@dataclass(frozen=True)
class ShapeProbe:
    subject: Subject
    baseline: Baseline
    keeps_diff_rules: bool  # at the given size. If so, they are tested at other batch sizes too.

    def run(self) -> Notes:
        """Give the first problem that another size shows. A crash goes to the recorder."""
        arrays, main = self.subject.case.arrays, self.baseline.harness
        if not (arrays and arrays[0].ndim and arrays[0].size):
            return Notes()
        shape = arrays[0].shape
        # Other axes only grow, so that code with no bounds checks stays within its arrays. A
        # fault on a real GPU would end every later check, so there they stay as they are.
        groups = [] if main.device == "cuda" else growable_axes(arrays, bool(main.slots["param"]))
        grown = [{axis: shape[axis] + 1 for axis in axes} for axes in ((0,), *groups)]

        # As a rule, all can grow at once. If that is refused or wrong, each is tried alone.
        first = [Resize([{0: 1 if shape[0] > 1 else 2}]), Resize(grown)]
        quick = self._try(first)
        if quick.right == first:
            return Notes()
        self.subject.start_afresh()
        smaller = [{0: size} for size in dict.fromkeys((1, shape[0] - 1)) if 0 < size < shape[0]]
        with self.subject.seeding_all():  # other sizes may draw from other generators
            full = self._try([Resize([sizes]) for sizes in (*smaller, *grown)], quick.right)

        if crash := next((each for each in full.problems if isinstance(each, Crash)), None):
            report_crash(crash)
        seen = [each for each in full.problems[:1] if isinstance(each, Observation)]
        return Notes(seen, remarks=[*quick.remarks, *full.remarks])

    def _try(self, resizes: list[Resize], known: Collection[Resize] = ()) -> _Round:
        """Make the resizes one after another, and then compare each with a fresh layer.

        The first needs no comparison if it is `known` to be right.
        """
        harness, results = self.baseline.harness, []
        for resize in resizes:
            harness, result = self._resize(harness, resize)
            results.append(result)
        del harness  # and its blobs

        problems, remarks, right = [], [], []
        for result in results[1:] if resizes[0] in known else results:
            if result.failure is None and result.gradient is None:
                continue
            with recording(alone=True) as recorder:
                problem = attempt(self._compare_with_fresh, result, caught=Crash)
            if isinstance(problem, Refusal) or recorder.errors:  # the bottoms may be invalid
                if recorder.crashes and result.resize.is_batch:
                    size, place = result.resize.groups[0][0], recorder.crashes[0].place
                    remarks.append(Observation("crashes-at-batch", size=size, place=place))
                continue
            if problem:
                problems.append(self._in_context(problem, result.resize))
            else:
                right.append(result.resize)
        # A forward that raises gives no wrong number, and is only a warning, so it comes last.
        problems.sort(key=lambda each: isinstance(each, Observation) and not each.is_error)
        return _Round(problems, remarks, right)

    def _resize(self, last: Harness, resize: Resize) -> tuple[Harness, _Resized]:
        """Resize the layer as `last` left it. Also gives the harness from which to go on."""
        if last.pending_setup:
            last.gradient(self.baseline.top_diff)
        arrays = resize.applied_to(self.subject.case.arrays)
        result = _Resized(resize, arrays)
        with recording(alone=True) as recorder:
            harness = attempt(self.subject.resized, last, arrays, caught=Crash)
            if not isinstance(harness, Refusal):  # reshape is the place to refuse a size
                result = self._run_passes(harness, resize, arrays)
        if recorder.errors:
            result = replace(result, failure=recorder.errors[0])
        if isinstance(harness, Refusal) or result.failure:
            return self.baseline.harness, result
        return harness, result

    def _run_passes(self, harness: Harness, resize: Resize, arrays: list[Array]) -> _Resized:
        """Run forward and backward. At another batch size, start from old diffs and tops."""
        is_dirty = resize.is_batch and self.keeps_diff_rules
        stale = stale_diffs(self.baseline, harness.inputs) if is_dirty else None
        started = attempt(harness.start, stale, JUNK if is_dirty else 0, caught=Crash)
        if isinstance(started, Refusal):
            return _Resized(
                resize, arrays, failure=Observation("resized-forward-raises", refusal=started)
            )
        gradient = attempt(harness.backward, self._top_diff(harness), caught=Crash)
        if isinstance(gradient, Refusal):
            failure = Observation("resized-backward-raises", refusal=gradient)
            return _Resized(resize, arrays, failure=failure)
        for blob in harness.inputs:
            if stale is not None and blob.role == "param":
                gradient[blob.span] -= stale[blob.span]
        return _Resized(resize, arrays, harness.tops, gradient)

    def _compare_with_fresh(self, result: _Resized) -> Problem | None:
        main, is_batch = self.baseline.harness, result.resize.is_batch
        fresh = self.subject.harness(main.dtype, main.device, result.arrays)
        top_diff = self._top_diff(fresh)
        expected = fresh.backward(top_diff)
        if result.tops is None or result.gradient is None or result.failure:
            return result.failure
        if len(result.tops) != len(fresh.tops):
            return Observation("resized-shapes", main.slots["top"][0].name)
        if names := differing(fresh.outputs, fresh.tops, result.tops, FLOAT32):
            unwritten = unwritten_tops(fresh, fresh.forward(junk=JUNK)) if is_batch else None
            return unwritten or Observation("resized-tops", *names)
        if is_identical(expected, result.gradient):
            return None
        there = replace(self.baseline, harness=fresh, top_diff=top_diff, gradient=expected)
        return self._compare_gradients(there, result.gradient, is_batch)

    def _compare_gradients(self, fresh: Baseline, found: Array, is_batch: bool) -> Problem | None:
        inputs, expected = fresh.harness.inputs, fresh.gradient
        # A blob whose gradient cancels to nothing holds only rounding, which need not repeat.
        floor = FLOAT32.floor * max(largest(expected), *self.baseline.sizes.values())
        names = differing(inputs, expected, found, FLOAT32, floor)
        if not names:
            return None
        if is_batch and self.keeps_diff_rules:  # the old diffs may be why
            stale = probe_stale_diffs(fresh, stale_diffs(fresh, inputs))
            if stale.seen:
                return stale.seen[0]
            if stale.partly_written:
                return Observation("leaves-diff", *stale.partly_written)
            if not any(expected[inputs[name].span].any() for name in names):
                return None  # never written, at any size: that is a missing gradient
        return Observation("resized-gradient", *names)

    def _top_diff(self, harness: Harness) -> Array:
        return self.baseline.top_diff.take(np.arange(harness.outputs.size), mode="wrap")

    def _in_context(self, problem: Problem, resize: Resize) -> Problem:
        """Add the change of size that showed a problem."""
        first = self.subject.case.arrays[0]
        old, new = first.shape, resize.applied_to([first])[0].shape
        if isinstance(problem, Crash):
            problem.resized = old, new
            return problem
        if problem.code != "stale-shape":  # a fresh layer has it too, at that size
            return problem.followed_by(Observation("at-batch", size=new[0]))
        if resize.is_batch:
            return problem.preceded_by(Observation("after-batch", old=old[0], new=new[0]))
        name = self.baseline.harness.slots["bottom"][0].name
        return problem.preceded_by(Observation("after-shape", name, old=old, new=new))
