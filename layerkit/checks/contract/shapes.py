"""Does the layer keep the rules at other sizes, and after they change with no new setup?

The check makes these bottoms up, so they may be invalid. A problem counts only where a layer
that is set up on them runs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ...support.attempt import Refusal, attempt
from ...support.recorder import Crash, recording, report_crash
from ..flat import Array, largest
from ..observation import Observation
from ..precision import FLOAT32
from ..run.harness import Harness
from ..run.subject import Subject
from .baseline import Baseline, differing, is_identical
from .buffers import probe_stale_diffs, stale_diffs
from .history import JUNK, unwritten_tops

_STALE_SHAPES = {
    *("resized-shapes", "resized-tops", "resized-gradient"),
    *("resized-forward-raises", "resized-backward-raises"),
}


@dataclass
class _Trial:
    """Other bottoms, and what the layer did on them with no new setup."""

    changes: list[dict[int, int]]  # new sizes by axis, for groups of axes that go together
    tops: Array | None = None
    gradient: Array | None = None  # less the old parameter diffs
    failure: Observation | Crash | None = None

    @property
    def has_run(self) -> bool:
        return self.gradient is not None

    @property
    def is_batch(self) -> bool:
        """On other axes, a size that a layer takes for granted may have changed."""
        return [list(sizes) for sizes in self.changes] == [[0]]

    def bottoms(self, arrays: Sequence[Array]) -> list[Array]:
        """Drop or repeat slices, in every bottom that has the first one's sizes on the axes."""
        resized = list(arrays)
        for (i, array), sizes in product(enumerate(arrays), self.changes):
            if (shift := _alignment(array.shape, arrays[0].shape, tuple(sizes))) is not None:
                for axis, size in sizes.items():
                    resized[i] = resized[i].take(np.arange(size), axis + shift, mode="wrap")
        return resized


class ShapeProbe:
    def __init__(self, subject: Subject, baseline: Baseline, keeps_diff_rules: bool) -> None:
        self._subject, self._baseline, self._main = subject, baseline, baseline.harness
        self._arrays, self._keeps_diff_rules = subject.case.arrays, keeps_diff_rules
        self.remarks: list[Observation] = []

    def run(self) -> list[Observation]:
        if not (self._arrays and self._arrays[0].ndim and self._arrays[0].size):
            return []
        shape = self._arrays[0].shape
        # Other axes only grow, so that code with no bounds checks stays within its arrays. A
        # fault on a real GPU would end every later check, so there they stay as they are.
        channels = () if self._main.slots["param"] else (1,)
        groups = [tuple(range(2, len(shape))), channels] if len(shape) > 1 else []
        groups = [g for g in groups if g and self._main.device != "cuda" and not self._is_tied(g)]
        grown = [{axis: shape[axis] + 1 for axis in axes} for axes in ((0,), *groups)]
        lone = _Trial([{0: 1 if shape[0] > 1 else 2}])

        # As a rule, all can grow at once. If that is refused or wrong, each is tried alone.
        together = _Trial(grown)
        if not self._problems([lone, together]) and lone.has_run and together.has_run:
            return []
        # Other sizes may also draw from generators that the given ones left alone.
        for draws in self._subject.randomness:
            draws.seed_all()
        self._subject.suspend()
        smaller = [{0: size} for size in dict.fromkeys((1, shape[0] - 1)) if 0 < size < shape[0]]
        problems = self._problems([_Trial([each]) for each in (*smaller, *grown)])
        if crash := next((each for each in problems if isinstance(each, Crash)), None):
            report_crash(crash)
        return [seen for seen in problems[:1] if isinstance(seen, Observation)]

    def _problems(self, trials: list[_Trial]) -> list[Observation | Crash]:
        harness, problems = self._main, []
        for trial in trials:
            harness = self._resize(harness, trial)
        del harness
        for trial in (trial for trial in trials if trial.failure or trial.has_run):
            with recording(alone=True) as recorder:
                seen = attempt(self._compare, trial, caught=Crash)
            if isinstance(seen, Refusal) or recorder.has_crashed:
                trial.gradient = None
                for crash in recorder.crashes[:1] if trial.is_batch else ():
                    facts = {"size": trial.changes[0][0], "place": crash.place}
                    self.remarks.append(Observation("crashes-at-batch", **facts))
            elif seen:
                problems.append(self._described(seen, trial))
        # A forward that raises gives no wrong number, so it comes last.
        return sorted(
            problems, key=lambda seen: getattr(seen, "kind", "") == "resized-forward-raises"
        )

    def _is_tied(self, axes: tuple[int, ...]) -> bool:
        """Decide whether a bottom that cannot grow along may hold these axes, flattened."""
        first, *others = self._arrays
        area = first.shape[0] * math.prod(first.shape[axis] for axis in axes)
        fixed = (x for x in others if _alignment(x.shape, first.shape, axes) is None)
        return any(x.shape[:1] == first.shape[:1] and x.size % area == 0 for x in fixed)

    def _resize(self, last: Harness, trial: _Trial) -> Harness:
        """Run a trial, going on from `last`. Gives the harness from which the next can go on."""
        subject, arrays = self._subject, trial.bottoms(self._arrays)
        if last.resume:
            last.gradient(self._baseline.top_diff)
        stage = "reshape"

        def run() -> Harness:
            nonlocal stage
            bottom, top = subject.resize(last, arrays)
            stage, harness = "forward", subject.on_blobs(bottom, top, arrays)
            is_dirty = trial.is_batch and self._keeps_diff_rules
            stale = stale_diffs(self._baseline, harness.inputs) if is_dirty else None
            trial.tops = harness.start(stale, JUNK * is_dirty).tops
            stage = "backward"
            gradient = harness.backward(self._top_diff(harness))
            for blob in (blob for blob in harness.inputs if blob.role == "param"):
                gradient[blob.span] -= 0 if stale is None else stale[blob.span]
            trial.gradient = gradient
            return harness

        with recording(alone=True) as recorder:
            result = attempt(run, caught=Crash)
        if recorder.has_crashed:
            trial.failure = next(crash for crash in recorder.crashes if crash.fatal)
        elif not isinstance(result, Refusal):
            return result
        elif stage != "reshape":  # which is the place to refuse a size
            trial.failure = Observation(f"resized-{stage}-raises", refusal=result)
        return self._main

    def _compare(self, trial: _Trial) -> Observation | Crash | None:
        main = self._main
        fresh = self._subject.harness(main.dtype, main.device, trial.bottoms(self._arrays))
        top_diff = self._top_diff(fresh)
        expected = fresh.backward(top_diff)
        if trial.tops is None or trial.gradient is None or trial.failure:
            return trial.failure
        if len(trial.tops) != len(fresh.tops):
            return Observation("resized-shapes", main.slots["top"][0].name)
        if names := differing(fresh.outputs, fresh.tops, trial.tops, FLOAT32):
            unwritten = trial.is_batch and unwritten_tops(fresh, fresh.forward(junk=JUNK))
            return unwritten or Observation("resized-tops", *names)
        if is_identical(expected, trial.gradient):
            return None
        # A blob whose gradient cancels to nothing holds only rounding, which need not repeat.
        floor = FLOAT32.floor * max(largest(expected), *self._baseline.sizes.values())
        names = differing(fresh.inputs, expected, trial.gradient, FLOAT32, floor)
        if names and trial.is_batch and self._keeps_diff_rules:
            there = Baseline(fresh, top_diff, expected, self._baseline.rng, self._baseline.jitter)
            seen, partial = probe_stale_diffs(there, stale_diffs(there, fresh.inputs))
            if seen or partial:
                return seen[0] if seen else Observation("leaves-diff", *partial)
            if not any(expected[fresh.inputs[name].span].any() for name in names):
                return None  # never written, at any size: that is a missing gradient
        return Observation("resized-gradient", *names) if names else None

    def _top_diff(self, harness: Harness) -> Array:
        return self._baseline.top_diff.take(np.arange(harness.outputs.size), mode="wrap")

    def _described(self, seen: Observation | Crash, trial: _Trial) -> Observation | Crash:
        old, new = self._arrays[0].shape, trial.bottoms(self._arrays[:1])[0].shape
        kind, sizes = ("batch", (old[0], new[0])) if trial.is_batch else ("shape", (old, new))
        change = Observation(f"after-{kind}", self._main.slots["bottom"][0].name, sizes=sizes)
        if isinstance(seen, Crash):
            seen.resized = old, new
        elif seen.kind in _STALE_SHAPES:
            seen.facts["before"] = [change]
        else:
            seen.facts["also"] = [Observation("at-batch", size=new[0])]
        return seen


def _alignment(shape: Sequence[int], model: Sequence[int], axes: tuple[int, ...]) -> int | None:
    """Find the shift that puts `axes` of the model on equal sizes of `shape`, if there is one."""
    for shift in (0,) if axes[0] < 2 else (len(shape) - len(model), 0):
        places = [(axis + shift, model[axis]) for axis in axes]
        if all(min(axes[0], 1) <= at < len(shape) and shape[at] == size for at, size in places):
            return shift
    return None
