"""A gtest file: building it with the layers that it uses, and running its tests one by one.

The tests run in the child. One that calls GradientChecker sends CHECK_GRADIENT and waits, and
meanwhile Python checks the test's own layer object, through the same requests as for any layer.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from ..blob import Blob
from ..layer import Blobs
from ..native.lexer import without_template_arguments
from .building.compiling import Toolchain
from .building.linking import LibraryBuilder
from .building.prebuilt import gtest_object
from .building.preprocessing import Preprocessor
from .child_layer import ChildLayer
from .fork import Fork
from .process.child import Child, Packet, PacketKind, child_of
from .process.instance import Instance, Placement, Table
from .reading.finding import unless_a_flag

_EXTRA_SECONDS = 40  # on top of the time limit, since a test runs many passes
# The methods of lk.GradientChecker, by their numbers in test_gradient_check_util.hpp.
_METHODS = ("check_gradient_single", "check_gradient_exhaustive", "check_gradient_eltwise")


class Test(NamedTuple):
    number: int
    name: str  # such as "ReLULayerTest/0.TestForward"
    type: str  # of a typed test


@dataclass(frozen=True)
class GradientRequest:
    """A call of the C++ GradientChecker."""

    place: str
    settings: tuple[float, float, int, float, float]  # those of its constructor
    method: str  # of lk.GradientChecker
    layer: ChildLayer
    bottom: Blobs
    top: Blobs
    numbers: tuple[int, ...]  # the method's further arguments


class Suite:
    """The tests of the file that `fork` was opened at. It is built, and its child started, now."""

    def __init__(self, fork: Fork, device: str) -> None:
        source = fork.tree.file(fork.path)
        if "TEST" not in source.code:
            hint = unless_a_flag(source) or "; `layerkit check` takes a layer"
            raise ValueError(f"{fork.path} has no gtest tests{hint}")
        self._schema, self._device, self._root = fork.schema(), device, fork.tree.root
        builder = LibraryBuilder(Preprocessor(fork.tree), self._schema, source)
        self._library = builder.build(Toolchain.of(device), gtest_object())
        self._child = Child(self._library, self._schema, self._root)
        listing = self._child.ask(f"the start of {fork.path.name}", [PacketKind.LIST_TESTS]).texts[
            0
        ]
        self.tests = [Test(i, *line.split("\t")) for i, line in enumerate(listing.splitlines())]

    def run(
        self,
        test: Test,
        is_last: bool,
        fail: Callable[[str, str], None],
        check: Callable[[GradientRequest], None],
    ) -> None:
        """Run a test, which may be the last of its test case. It raises as `Child.ask` does.

        `fail` is given the place and text of each failure, and `check` each GradientChecker call.
        """
        if not self._child.is_alive:
            self._child = Child(self._library, self._schema, self._root)

        def listen(question: Packet) -> None:
            if question.kind == PacketKind.FAIL_TEST:
                fail(f"{question.texts[0]}:{question.values[1]}", question.texts[1])
            else:
                check(self._request(question))

        request = [PacketKind.RUN_TEST, test.number, is_last]
        self._child.ask(test.name, request, b"", listen, _EXTRA_SECONDS)

    def _request(self, question: Packet) -> GradientRequest:
        """Read a CHECK_GRADIENT packet, and copy the test's blobs into Python."""
        _, number, maker, is_double, on_gpu, method, *rest = question.values
        check_bottom, top_id, top_data_id, line, seed, bottoms, *tops = rest
        *texts, param = question.text.split(b"\0", 6)
        name, file, *settings = map(os.fsdecode, texts)
        dtype = np.dtype(np.float64 if is_double else np.float32)
        at = Placement(dtype, self._device if on_gpu else "cpu", bottoms, tops)
        name = without_template_arguments(name).rpartition("::")[2]
        live = Instance(self._child, number, name, at)

        bottom = [Blob(dtype=dtype, device=at.device) for _ in range(bottoms)]
        top = [bottom[i] if i >= 0 else Blob(dtype=dtype, device=at.device) for i in tops]
        table = live.shape({})
        table.copy_to([*top, *(Blob(dtype=dtype) for _ in range(table.params)), *bottom])
        # As it was written: a float's 0.01 has further digits.
        stepsize, threshold, kink, kink_range = (float(str(dtype.type(text))) for text in settings)
        return GradientRequest(
            f"{file}:{line}",
            (stepsize, threshold, seed, kink, kink_range),
            _METHODS[method],
            _LiveLayer(name, live, partial(self._another, name, maker, param)),
            bottom,
            top,
            (check_bottom, top_id, top_data_id) if method == 0 else (check_bottom,),
        )

    def _another(self, name: str, maker: int, param: bytes, at: Placement) -> Instance:
        """Make an object like the test's own.

        It is in another process, since a check goes further than the test does, and may crash.
        """
        if maker < 0:
            raise ValueError(f"no other {name} like the test's own can be made")
        child = child_of(self._library, self._schema, self._root)
        return Instance.create(child, maker, name, at, param)


class _LiveLayer(ChildLayer):
    """At its first setup the test's own object, which is set up already; then new ones like it."""

    def __init__(self, name: str, live: Instance, another: Callable[[Placement], Instance]) -> None:
        self._name, self._another = name, another
        self._unused = [live]  # changed in place, so that no rewind brings it back

    def _start(self, bottom: Blobs, top: Blobs, seed: int) -> tuple[Instance, Table]:
        if self._unused:
            live = self._unused.pop()
            return live, live.shape({})
        instance = self._another(Placement.of(bottom, top))
        return instance, instance.set_up(bottom, top, seed)
