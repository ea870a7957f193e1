"""Which lines of a layer's own forward and backward a sweep's cases ran.

They are watched in passes of their own, after a case's check. So the check runs the layer's real
code at full speed, and a user's coverage tool or debugger sees all of it.
"""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np

from ...checks.case import Case
from ...checks.report.report import Finding
from ...checks.run.function import attempt
from ...checks.run.subject import Subject
from ...layer import Layer
from ...recorder import Crash, recording
from ...state import borrowed
from ...wording import counted, listed
from .own import Line, OwnFiles
from .python import PythonLines


class Reach:
    def __init__(self, example: Layer) -> None:
        self._python = PythonLines(OwnFiles(example))

    def follow(self, layer: Layer, case: Case) -> None:
        """Make the kinds of call that a check makes. What goes wrong in them, it has reported."""
        for device in case.devices:
            for in_place in {False, case.options.in_place}:
                with borrowed(layer), recording(alone=True):
                    attempt(self._passes, Subject(layer, case), device, in_place, caught=Crash)

    def _passes(self, subject: Subject, device: str, in_place: bool) -> None:
        def run() -> None:
            harness = subject.harness(subject.case.dtype, device, in_place=in_place)
            top_diff = np.cos(np.arange(harness.outputs.size))
            top_diff[1::3] = 0  # a backward may treat zeros apart, and each sign
            harness.backward(top_diff)
            for blob in harness.inputs:
                harness.forward()
                harness.backward(top_diff, without=blob)

        self._python.watch(run)

    @property
    def unreached(self) -> list[Line]:
        return sorted(self._python.lines - self._python.ran)

    @property
    def findings(self) -> Iterator[Finding]:
        if unreached := self.unreached:
            places = [
                f"{Path(path).name}:{_ranges([line for _, line in lines])}"
                for path, lines in groupby(unreached, key=lambda each: each[0])
            ]
            yield Finding(
                "unreached-code",
                "warning",
                None,
                f"No case ran {counted(len(unreached), 'line')} of forward and backward: "
                f"{listed(places)}. Give the options, sizes or inputs that lead there.",
            )

    @property
    def remarks(self) -> Iterator[str]:
        if lines := self._python.lines:
            ran = len(lines & self._python.ran)
            yield f"The cases ran {ran:,} of the {len(lines):,} lines of forward and backward."
        else:
            yield "No lines were counted: no case ran code that lies outside installed libraries."
        yield from self._python.remarks


def _ranges(numbers: list[int]) -> str:
    """'3,7-9'."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda x: x[1] - x[0]))
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
