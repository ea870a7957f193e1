"""One C++ layer object in the child, and the way of blobs to it and back.

Blobs are listed as tops, parameters, bottoms, as in the runtime's exchange.cpp.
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
from .child import Child, Kind, Packet

Stage = IntEnum("Stage", "setup reshape forward backward", start=0)

_ON_DEMAND, _CHANGED = 1, 2
_SECONDS_PER_ELEMENT = 1e-4  # on top of the time limit: enough for a wide convolution
_EMULATOR_SLOWNESS = 30
_MOST_TABLES = 8
_MOST_MIRRORED = 6  # passes, for a layer that is never asked for a backward


class Table:
    """The child's blobs as a request left them, with views of their memory."""

    def __init__(self, packet: Packet, child: Child, dtype: np.dtype[Any]) -> None:
        values = iter(packet.values[1:])
        self.fell_back, self.params = islice(values, 2)
        self.facts: list[float] = np.frombuffer(packet.text).tolist()
        self.shapes: list[Shape] = []
        self.views: dict[int, Array] = {}  # by side: 2i is the data of blob i, and 2i + 1 its diff
        eager, self.changed = [], []
        for axes in values:
            self.shapes.append(shape := tuple(islice(values, axes)))
            for side in (2 * len(self.shapes) - 2, 2 * len(self.shapes) - 1):
                offset, flags = islice(values, 2)
                if math.prod(shape):
                    view = self.views[side] = np.ndarray(shape, dtype, child.arena, offset)
                    eager += [(*divmod(side, 2), view)] * (not flags & _ON_DEMAND)
                    self.changed += [(*divmod(side, 2), view)] * bool(flags & _CHANGED)
        # Blobs may share memory, and then a bottom's data and a top's diff must come last.
        self.eager = [*(s for s in eager if not s[1]), *(s for s in eager[::-1] if s[1])]
        self.elements = sum(map(math.prod, self.shapes))

    def copy_to(self, blobs: Blobs) -> None:
        if [blob.shape for blob in blobs] != self.shapes:
            for blob, shape in zip(blobs, self.shapes, strict=True):
                blob.reshape(shape)
        for i, is_diff, view in self.changed:
            (blobs[i].diff if is_diff else blobs[i].data)[...] = view


class Placement(NamedTuple):
    dtype: np.dtype[Any]
    device: str
    bottoms: int
    tops: Sequence[int]  # for each, the bottom that it is, or -1
    guards_in_front: bool = False

    @classmethod
    def of(cls, bottom: Blobs, top: Blobs) -> Placement:
        in_place = [bottom.index(blob) if blob in bottom else -1 for blob in top]
        return cls(*placement(bottom, top), len(bottom), in_place)


class Instance:
    """`facts` are those of `create` in exchange.cpp. A copy of one is None."""

    # A guard can touch only one end of a block. A mirror has its guards in front, and runs the
    # same passes up to the first backward, to trap what goes before the start of a blob.
    mirror: Instance | None = None
    loud_stages: Collection[Stage] = ()  # in a check, only the first pass of each of these prints

    def __init__(
        self, child: Child, number: int, name: str, at: Placement, facts: Sequence[int] = ()
    ) -> None:
        self.child, self.facts, self._number, self._dtype = child, facts, number, at.dtype
        self._places = [f"{name}'s {stage.name}" for stage in Stage]
        slowness = _EMULATOR_SLOWNESS if at.device == "cuda-emulated" else 1
        self._seconds_per_element = _SECONDS_PER_ELEMENT * slowness
        self._passes = 0
        self._table: Table | None = None
        self._tables: dict[Packet, Table] = {}  # passes repeat, and so do their answers
        weakref.finalize(self, child.dropped.append, number)

    @classmethod
    def create(cls, child: Child, maker: int, name: str, at: Placement, param: bytes) -> Instance:
        while child.dropped:
            child.ask(f"{name}'s destructor", (Kind.DROP, child.dropped.pop()))
        mode = at.dtype == np.float64, at.device != "cpu", at.guards_in_front
        request = (Kind.CREATE, maker, *mode, at.bottoms, *at.tops)
        _, number, *facts = child.ask(f"{name}'s constructor", request, param).values
        return cls(child, number, name, at, facts)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()

    def set_up(self, bottom: Blobs, top: Blobs, seed: int) -> Table:
        return self.run(Stage.setup, [*top, *bottom], seed, first=len(top))

    def shape(self, shapes: dict[int, Shape]) -> Table:
        """Reshape some blobs. With none, the table has all values as changed."""
        numbers = [n for i, shape in shapes.items() for n in (i, len(shape), *shape)]
        where = self._places[Stage.reshape]
        return self._read(self.child.ask(where, (Kind.SHAPE, self._number, *numbers)))

    def run(
        self, stage: Stage, blobs: Blobs, seed: int, flags: Flags = (), first: int = 0
    ) -> Table:
        """The blobs before `first` stay as they are in the child."""
        if mirror := self.mirror:
            self._passes += 1
            if stage == Stage.backward or self._passes == _MOST_MIRRORED:
                self.mirror = None
            mirror.run(stage, blobs, seed, flags, first)
        table, shapes = self._table, [blob.shape for blob in blobs]
        if table is None or table.shapes != shapes:
            table = self.shape(dict(islice(enumerate(shapes), first, None)))
        for i, is_diff, view in table.eager:
            view[...] = blobs[i].diff if is_diff else blobs[i].data

        def fetch(question: Packet) -> None:
            i, is_diff = divmod(side := question.values[1], 2)
            table.views[side][...] = blobs[i].diff if is_diff else blobs[i].data

        self._table = None  # a refusal may leave other blobs behind
        is_quiet = bool(recorders())
        if is_quiet and stage in self.loud_stages:
            is_quiet, self.loud_stages = False, {*self.loud_stages} - {stage}
        request = (Kind.RUN, self._number, stage, seed, is_quiet, *flags)
        seconds = table.elements * self._seconds_per_element
        return self._read(self.child.ask(self._places[stage], request, b"", fetch, seconds))

    def _read(self, packet: Packet) -> Table:
        self._table = self._tables.get(packet)
        if self._table is None:
            if len(self._tables) >= _MOST_TABLES:
                self._tables.clear()
            self._table = self._tables[packet] = Table(packet, self.child, self._dtype)
        return self._table
