"""Trying one guess: does the layer take it, and does it give the layer real work?

A trial runs forward and backward once, and then forward again with each bottom perturbed. It takes
no derivative and judges no gradient.
"""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache

import numpy as np

from ..blob import Array
from ..checks import Case, Options, Subject, as_checked, flatten
from ..cuda import CompileError, DeviceUnavailableError
from ..layer import Layer
from ..running.state import borrowed
from ..support.recorder import Crash, Recorder, recorders, recording
from ..support.streams import Stream, signed
from .guess import Fixed, Guess
from .objections import OVERRUNS, Kind, Trial, objection_to, time_limit
from .target import Target

_STEP = 1e-4  # seldom takes a value past a whole number, and still shows in float32
_LEAP = 3  # enough to win a maximum, or to pass a threshold
_UNWRITTEN = 0.8125  # put into the diffs before backward; exact in every format
_MOST_ELEMENTS = 100_000  # in the tops and parameters; more would make the check slow
_EDGES = (0, 1), (1, -1), (-1, 1)  # where log, sqrt and acos end, each with the way inwards
_STEEPER = 3  # from 0.1 to 0.001 off an edge, the slope of even x log x grows by more than this


class Trials:
    """Tries guesses on one target, each only once."""

    def __init__(self, target: Target, options: Options) -> None:
        self.target, self.options = target, options
        self.done: dict[Guess, Trial] = {}
        self._layer = cache(lambda options: target.make(dict(options)))

    def __call__(self, guess: Guess) -> Trial:
        if guess not in self.done:
            case = guess.case(self.options)
            try:
                with self._probe(guess, case) as probe:
                    self.done[guess] = probe.trial()
            except (CompileError, DeviceUnavailableError):
                raise  # no other inputs would help
            except Exception as error:
                self.done[guess] = objection_to(guess, error, Kind.REFUSED)
        return self.done[guess]

    def is_steep(self, guess: Guess) -> bool:
        """Whether forward's slope grows without bound towards 0, 1 or -1, as at a domain's edge."""
        with self._probe(guess, guess.case(self.options)) as probe:
            return any(probe.is_steep(i, *edge) for i in probe.floats for edge in _EDGES)

    @contextmanager
    def _probe(self, guess: Guess, case: Case) -> Iterator["_Probe"]:
        with (
            recording(Recorder(is_trial=True), alone=True),
            redirect_stdout(io.StringIO()),
            redirect_stderr(io.StringIO()),
            warnings.catch_warnings(action="ignore"),
            borrowed(layer := self._layer(guess.options)),
            time_limit(is_needed=self.target.origin.path is not None),
        ):
            yield _Probe(as_checked(layer, case), guess, case)


class _Probe:
    """Experiments on a borrowed layer. Each forward has a setup of its own, so no state tells."""

    def __init__(self, layer: Layer, guess: Guess, case: Case) -> None:
        self._layer, self._guess, self._case = layer, guess, case
        self._subject, self._rng = Subject(layer, case), Stream.TRIALS.of(case.options.seed)
        self.floats = [i for i in range(len(case.arrays)) if i not in case.integers]

    def trial(self) -> Trial:
        guess, subject = self._guess, self._subject
        harness = subject.first_harness(self._case.devices[0])
        if overruns := self._overruns():
            raise overruns[0]
        self._tops = flatten([blob.data for blob in harness.top])
        for role, blobs in (("top", harness.top), ("param", self._layer.blobs)):
            for i, blob in enumerate(blobs):
                if not 0 < blob.count <= _MOST_ELEMENTS:
                    return Trial(guess, Kind.MISSHAPEN, f"{role}[{i}] gets the shape {blob.shape}")
        if not np.isfinite(harness.tops).all():
            return Trial(guess, Kind.NOT_FINITE, "forward is not finite")
        if subject.traits.backward_is_empty or not harness.top:
            return Trial(guess)

        asked = [blob.number for blob in harness.inputs if blob.role == "bottom"]
        for blob in harness.top:
            blob.diff = signed(self._rng, blob.count).reshape(blob.shape)
        for blob in harness.bottom:
            if blob not in harness.top:
                blob.diff.fill(_UNWRITTEN)
        try:
            flags = [i in asked for i in range(len(harness.bottom))]
            self._layer.backward(harness.top, flags, harness.bottom)
        except Crash:
            pass  # if forward has work on these inputs, this is for the check to report
        except Exception as error:
            return objection_to(guess, error, Kind.BACKWARD)
        diffs = {i: harness.bottom[i].diff for i in asked}
        gets_gradient = [i for i in asked if not np.isin(diffs[i], (0, _UNWRITTEN)).all()]
        has_zeros = any(not each.all() for each in diffs.values())
        keeps_shape = [blob.shape for blob in harness.bottom] == [harness.top[0].shape]
        has_parameters = len(harness.inputs) > len(asked)
        is_loss = harness.top[0].count == 1
        trial = self._effects(asked, gets_gradient, has_parameters)  # which sets the layer up anew
        return trial._replace(is_loss=is_loss, keeps_shape=keeps_shape, has_zeros=has_zeros)

    @staticmethod
    def _overruns() -> list[Crash]:
        """List the bad accesses so far, after some of which native code runs on."""
        return [each for each in recorders()[-1].errors if each.code in OVERRUNS]

    def _effects(self, asked: list[int], gets_gradient: list[int], has_parameters: bool) -> Trial:
        """Find out what forward does with each bottom, and give the gravest objection."""
        guess, arrays = self._guess, self._case.arrays
        again = self._forward({})
        if again is None or _differ(again, self._tops):
            return Trial(guess)  # equal calls differ, so nothing can be learnt here
        objections = []
        smooth = [i for i in self.floats if self._is_smooth_in(i, arrays[i])]
        for i, pattern in enumerate(guess.bottoms):
            if isinstance(pattern, Fixed):
                continue
            if pattern.classes and self._may_have_gradient(i) and self._is_real(i):
                objections.append((Kind.NOT_LABELS, "forward uses bottom[{}] as real numbers", i))
            elif i in gets_gradient and i not in smooth:
                objections.append((Kind.FLAT, "forward is flat in bottom[{}]", i))
            elif i not in smooth and not self._reads(i, 0):
                objections.append((Kind.IDLE, "the values of bottom[{}] have no effect", i))
                guess = guess.skipping(f"bottom[{i}]") if i in asked else guess
            elif i in self.floats and i not in smooth:
                objections.append((Kind.LABELS, "forward uses bottom[{}] as whole numbers", i))
            elif np.array_equal(arrays[i].ravel(), self._tops):
                objections.append((Kind.IDENTITY, "forward only copies bottom[{}]", i))
            elif not self._reads(i, arrays[i].size * 3 // 4):
                objections.append((Kind.UNREAD, "the end of bottom[{}] has no effect", i))
        if not (has_parameters or gets_gradient or set(asked) & set(smooth)):
            objections.append((Kind.NO_WORK, "no bottom or parameter has a gradient to test", 0))
            guess = self._guess  # with nothing skipped
        kind, text, i = min(objections, default=(Kind.NONE, "", 0))
        silent = [k for k in asked if k in smooth and k not in gets_gradient]
        constant = [k for k in self.floats if k not in asked]
        outputs = hash((self._tops.tobytes(), *(blob.shape for blob in self._layer.blobs)))
        return Trial(
            guess, kind, text.format(i), bottom=i, silent=silent, constant=constant, outputs=outputs
        )

    def _may_have_gradient(self, i: int) -> bool:
        kept_out = *self._subject.traits.left_out, *self._case.options.skipped
        return f"bottom[{i}]" not in kept_out

    def _is_real(self, i: int) -> bool:
        """Whether forward takes values between the labels of bottom `i`, and varies with them."""
        return self._is_smooth_in(i, self._case.arrays[i] + 0.25)

    def _is_smooth_in(self, i: int, values: Array) -> bool:
        """Whether a small step changes the tops, both ways. One way might cross a jump."""
        middle = self._tops if values is self._case.arrays[i] else self._forward({i: values})
        step = _STEP * signed(self._rng, values.size).reshape(values.shape)
        sides = (self._forward({i: values + sign * step}) for sign in (1, -1))
        return middle is not None and all(_differ(side, middle) for side in sides)

    def _reads(self, i: int, start: int) -> bool:
        """Whether other values in bottom `i`, from this element on, change what forward does."""
        plain, pattern = self._case.arrays[i], self._guess.bottoms[i]
        if pattern.kind == "rois":
            others = [plain * (np.arange(5) == 0).reshape(plain.shape[1:])]  # the corner cell
        elif isinstance(pattern.classes, int):
            others = [(plain + 1) % pattern.classes, np.zeros_like(plain)]
        else:
            step = _LEAP * signed(self._rng, plain.size).reshape(plain.shape)
            others = [plain + step, plain - step]
        is_changed = (np.arange(plain.size) >= start).reshape(plain.shape)
        tops = (self._forward({i: np.where(is_changed, each, plain)}) for each in others)
        return any(each is None or _differ(each, self._tops) for each in tops)

    def is_steep(self, i: int, edge: float, inwards: float) -> bool:
        plain = self._case.arrays[i]
        is_near = (self._rng.random(plain.shape) < 0.5) | (plain.size == 1)

        def slope(distance: float) -> float:
            near, nearer = (
                self._forward({i: np.where(is_near, edge + inwards * each, plain)})
                for each in (distance, distance / 2)
            )
            if near is None or nearer is None or near.shape != nearer.shape:
                return np.nan
            return float(np.abs(near - nearer).max(initial=0)) / distance

        return slope(0.001) > _STEEPER * slope(0.1) > 0

    def _forward(self, changed: dict[int, Array]) -> Array | None:
        """Give the tops, end to end, with some bottoms changed. None if the layer refuses those."""
        arrays = [changed.get(i, array) for i, array in enumerate(self._case.arrays)]
        try:
            harness = self._subject.harness(self._case.dtype, self._case.devices[0], arrays)
        except Exception:
            return None
        return flatten([blob.data for blob in harness.top])


def _differ(tops: Array | None, others: Array) -> bool:
    return tops is not None and not np.array_equal(tops, others, equal_nan=True)
