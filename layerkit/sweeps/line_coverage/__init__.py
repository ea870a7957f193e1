"""Which lines of a layer's own forward and backward a sweep's cases ran.

They are watched in passes of their own, after a case's check. So the check runs the layer's real
code at full speed, and a user's coverage tool or debugger sees all of it.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from ...checks import Case, Observation, Subject
from ...layer import Blobs, Layer
from ...running.state import borrowed
from ...support.attempt import Refusal, attempt
from ...support.recorder import Crash, Recorder, recording, tracer
from ...support.wording import counted, first_line, listed
from ..making import FATAL_ERRORS
from .native import TRACER, NativeLines
from .own import Line, OwnFiles
from .python import PythonLines


class LineCoverage:
    """The lines that ran, gathered over the cases. Python and native code are watched apart."""

    def __init__(self, example: Layer) -> None:
        own = OwnFiles(example)
        self._python, self._native = PythonLines(own), NativeLines(own)
        self._devices: set[str] = set()
        self._obstacle = ""  # to building native code that marks its lines

    def follow(self, layer: Layer, case: Case) -> None:
        """Make the kinds of call that a check makes. Errors are the check's to report."""
        self._devices.update(case.devices)
        for device in case.devices:
            for in_place in {False, case.options.in_place}:
                with self._borrowed_and_traced(layer):
                    ended = attempt(_passes, Subject(layer, case), device, in_place, caught=Crash)
                if isinstance(ended, Refusal) and isinstance(ended.error, FATAL_ERRORS):
                    self._obstacle = first_line(ended.error)

    @contextmanager
    def _borrowed_and_traced(self, layer: Layer) -> Iterator[None]:
        reshape = layer.reshape

        def unwatched(bottom: Blobs, top: Blobs) -> None:
            with self._python.paused():
                reshape(bottom, top)

        token, debugger = tracer.set(None if self._obstacle else TRACER), sys.gettrace()
        try:
            with borrowed(layer), recording(Recorder(around_pass=self._watching), alone=True):
                vars(layer)["reshape"] = unwatched  # a forward starts with it, but is not it
                yield
        finally:
            tracer.reset(token)
            if sys.gettrace() is None:  # coverage.py gives the hook back only to its own kind
                sys.settrace(debugger)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        with self._native.watching(), self._python.watching():
            yield

    @cached_property
    def _lines(self) -> dict[Line, bool]:
        """Each line that counts, and whether it ran. Ask only after the last case."""
        sides = self._python.counted(), self._native.counted()
        return {line: line in ran for lines, ran in sides for line in lines}

    @property
    def unreached(self) -> list[Line]:
        return sorted(line for line, has_run in self._lines.items() if not has_run)

    @property
    def findings(self) -> Iterator[Observation]:
        if unreached := self.unreached:
            places = [
                f"{Path(path).name}:{_ranges([line for _, line in lines])}"
                for path, lines in groupby(unreached, key=lambda each: each[0])
            ]
            yield Observation.saying(
                f"No case ran {counted(len(unreached), 'line')} of forward and backward: "
                f"{listed(places)}. Give the options, sizes or inputs that lead there."
            ).graded("warning", "unreached-code")

    @property
    def remarks(self) -> Iterator[str]:
        if self._lines:
            lines = counted(len(self._lines), "line")
            yield f"The cases ran {sum(self._lines.values()):,} of {lines} of forward and backward."
        elif self._devices:
            yield "No lines were counted: the code that ran is a library's, or in no file."
        yield from self._python.remarks
        if self._obstacle:
            yield f"The lines of C++ and kernels were not counted: {self._obstacle}."
        if "cuda" in self._devices and "cuda-emulated" not in self._devices:
            yield 'The lines of kernels are counted only on "cuda-emulated".'


def _passes(subject: Subject, device: str, in_place: bool) -> None:
    """Run a backward with every gradient asked for, and then one without each input's."""
    harness = subject.harness(subject.case.dtype, device, in_place=in_place)
    top_diff = np.cos(np.arange(harness.outputs.size))
    top_diff[1::3] = 0  # a backward may treat zeros apart, and each sign
    harness.backward(top_diff)
    for blob in harness.inputs:
        harness.forward()
        harness.backward(top_diff, without=[blob])


def _ranges(numbers: list[int]) -> str:
    """Write ascending numbers as in '3,7-9'."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda x: x[1] - x[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
