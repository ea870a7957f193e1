"""One C++ layer object in the child, and the way of blobs to it and back.

Python's blobs hold the true values, and the child has blobs of its own in the arena. Both list
them as tops, parameters, bottoms. Blob i has two *sides*: 2i is its data, and 2i + 1 its diff.
A pass goes:

1. If Python's shapes differ from the child's, send SHAPE.
2. Copy each small side into the arena, and send RUN.
3. Copy a large side in only when the child asks for it with FETCH, as most passes use few of them.
4. The answer is a `Table` of the child's blobs. Copy back the sides that it marks as changed.

runtime/exchange.cpp is the other end.
"""

from __future__ import annotations

import math
import weakref
from collections.abc import Collection, Sequence
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ...blob import Array, Shape
from ...layer import Blobs, Flags
from ...layer_rules import placement
from ...support.recorder import recorders
from .child import Child, Packet, PacketKind

Stage = IntEnum("Stage", "setup reshape forward backward", start=0)

_ON_DEMAND, _CHANGED = 1, 2  # a side's flags in a table
_SECONDS_PER_ELEMENT = 1e-4  # on top of the time limit: enough for a wide convolution
_EMULATOR_SLOWNESS = 30  # the factor on that for kernels whose every access is checked
_MOST_TABLES = 8  # kept for an object: a check cycles through only a few kinds of answer
_MOST_MIRRORED = 6  # passes, for a layer that is never asked for a backward


class _Side(NamedTuple):
    blob: int
    is_diff: bool
    view: Array  # of the arena


class Table:
    """The child's blobs as a request left them, with views of their memory.

    Its packet has: whether a GPU pass fell back to the CPU, the number of parameters, and for each
    blob its number of axes, its shape, and each side's offset in the arena and flags.
    """

    def __init__(self, packet: Packet, child: Child, dtype: np.dtype[Any]) -> None:
        values = iter(packet.values[1:])
        self.fell_back, self.params = islice(values, 2)
        self.shapes: list[Shape] = []
        self.views: dict[int, Array] = {}  # by side
        self.changed: list[_Side] = []
        small: list[_Side] = []
        for blob, axes in enumerate(values):
            shape = tuple(islice(values, axes))
            self.shapes.append(shape)
            for is_diff in (False, True):
                offset, flags = islice(values, 2)
                if 0 in shape:
                    continue
                view = child.arena.view(offset, shape, dtype)
                self.views[2 * blob + is_diff] = view
                if not flags & _ON_DEMAND:
                    small.append(_Side(blob, is_diff, view))
                if flags & _CHANGED:
                    self.changed.append(_Side(blob, is_diff, view))
        # Blobs may share memory, and then a bottom's data and a top's diff must come last.
        self.small = [side for side in small if not side.is_diff]
        self.small += [side for side in reversed(small) if side.is_diff]
        self.elements = sum(map(math.prod, self.shapes))

        # Only after a setup: a number for each top and each parameter.
        settings: list[float] = np.frombuffer(packet.text).tolist()
        tops = max(len(settings) - self.params, 0)
        self.loss_weights, self.is_frozen = settings[:tops], settings[tops:]

    def copy_to(self, blobs: Blobs) -> None:
        """Give Python's blobs the child's shapes, and the values that it has changed."""
        if [blob.shape for blob in blobs] != self.shapes:
            for blob, shape in zip(blobs, self.shapes, strict=True):
                blob.reshape(shape)
        for i, is_diff, view in self.changed:
            (blobs[i].diff if is_diff else blobs[i].data)[...] = view


class Placement(NamedTuple):
    """What a C++ object is made for: a dtype, a device, and the wiring of its blobs."""

    dtype: np.dtype[Any]
    device: str
    bottoms: int
    tops: Sequence[int]  # for each, the bottom that it is, or -1
    guards_in_front: bool = False

    @classmethod
    def of(cls, bottom: Blobs, top: Blobs) -> Placement:
        in_place = [bottom.index(blob) if blob in bottom else -1 for blob in top]
        return cls(*placement(bottom, top), len(bottom), in_place)


class Declared(NamedTuple):
    """What a new object's virtual methods say of it. A count that it leaves open is -1."""

    bottoms: Sequence[int]  # the exact number, the least and the most
    tops: Sequence[int]
    has_top_per_bottom: bool  # EqualNumBottomTopBlobs
    is_loss: bool  # AutoTopBlobs
    allows_backward: Sequence[int]  # AllowForceBackward, for each bottom

    @classmethod
    def of(cls, numbers: Sequence[int]) -> Declared:
        return cls(numbers[:3], numbers[3:6], bool(numbers[6]), bool(numbers[7]), numbers[8:])


class Instance:
    """The child's object of this `number`. A copy or a pickle of it is None."""

    declared: Declared  # only of one that `create` has made
    # A guard page can touch only one end of a block. A mirror is a second object with its guards in
    # front. It runs the same passes up to the first backward, to trap what goes before a blob.
    mirror: Instance | None = None
    loud_stages: Collection[Stage] = ()  # in a check, only the first pass of each of these prints

    def __init__(self, child: Child, number: int, name: str, at: Placement) -> None:
        self.child, self._number, self._dtype = child, number, at.dtype
        self._places = [f"{name}'s {stage.name}" for stage in Stage]
        slowness = _EMULATOR_SLOWNESS if at.device == "cuda-emulated" else 1
        self._seconds_per_element = _SECONDS_PER_ELEMENT * slowness
        self._passes = 0
        self._table: Table | None = None
        self._tables: dict[Packet, Table] = {}  # passes repeat, and so do their answers
        weakref.finalize(self, child.dropped.append, number)

    @classmethod
    def create(cls, child: Child, maker: int, name: str, at: Placement, param: bytes) -> Instance:
        """Construct an object of the child's class number `maker`, from an encoded `param`."""
        while (
            child.dropped
        ):  # a finalizer may run in the middle of a request, so it only notes them
            child.ask(f"{name}'s destructor", (PacketKind.DROP, child.dropped.pop()))
        mode = at.dtype == np.float64, at.device != "cpu", at.guards_in_front
        request = (PacketKind.CREATE, maker, *mode, at.bottoms, *at.tops)
        _, number, *declared = child.ask(f"{name}'s constructor", request, param).values
        instance = cls(child, number, name, at)
        instance.declared = Declared.of(declared)
        return instance

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def set_up(self, bottom: Blobs, top: Blobs, seed: int) -> Table:
        """Run SetUp, which makes the parameters and shapes the tops."""
        return self.run(Stage.setup, [*top, *bottom], seed, first=len(top))

    def shape(self, shapes: dict[int, Shape]) -> Table:
        """Reshape the child's blobs of these numbers. With none, fetch all blobs as changed."""
        numbers = [n for i, shape in shapes.items() for n in (i, len(shape), *shape)]
        where = self._places[Stage.reshape]
        return self._read(self.child.ask(where, (PacketKind.SHAPE, self._number, *numbers)))

    def run(
        self, stage: Stage, blobs: Blobs, seed: int, flags: Flags = (), first: int = 0
    ) -> Table:
        """Run one pass. `flags` is propagate_down, of the bottoms and then of the parameters.

        The blobs before number `first` keep the shapes that they have in the child.
        """
        table, shapes = self._table, [blob.shape for blob in blobs]
        if table is None or table.shapes != shapes:
            table = self.shape(dict(islice(enumerate(shapes), first, None)))
        for i, is_diff, view in table.small:
            view[...] = blobs[i].diff if is_diff else blobs[i].data

        def fetch(question: Packet) -> None:
            side = question.values[1]
            i, is_diff = divmod(side, 2)
            table.views[side][...] = blobs[i].diff if is_diff else blobs[i].data

        self._table = None  # a refusal may leave other blobs behind
        request = (PacketKind.RUN, self._number, stage, seed, self._is_quiet(stage), *flags)
        seconds = table.elements * self._seconds_per_element
        result = self._read(self.child.ask(self._places[stage], request, b"", fetch, seconds))
        if self.mirror:  # second, since it is quiet
            mirror = self.mirror
            self._passes += 1
            if stage == Stage.backward or self._passes == _MOST_MIRRORED:
                self.mirror = None
            mirror.run(stage, blobs, seed, flags, first)
        return result

    def _is_quiet(self, stage: Stage) -> bool:
        """Whether this pass's prints are dropped, as those of a check's many passes are."""
        if not recorders():
            return False
        if stage in self.loud_stages:
            self.loud_stages = {*self.loud_stages} - {stage}
            return False
        return True

    def _read(self, packet: Packet) -> Table:
        """Take an answer as the present table."""
        self._table = self._tables.get(packet)
        if self._table is None:
            if len(self._tables) >= _MOST_TABLES:
                self._tables.clear()
            self._table = self._tables[packet] = Table(packet, self.child, self._dtype)
        return self._table
