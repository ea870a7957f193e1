"""CppLayer: a C++ layer class as a Layer."""

from __future__ import annotations

import weakref
from collections.abc import Collection, Sequence
from typing import Any

from .. import layer_rules
from ..layer import BlobCount, Blobs, Flags
from ..support.recorder import Recorder, recorders
from ..support.wording import listed
from .child_layer import ChildLayer, ChildTraits
from .messages.fields import Fields, layer_fields, open_choices
from .messages.schema import LAYER
from .process.child import NeedsGpu
from .process.instance import Instance, Placement, Stage, Table
from .program import Program


class _CppTraits(ChildTraits["CppLayer"]):
    @property
    def remarks(self) -> Sequence[str]:
        if passes := self.layer._program.layer_class.gpu_only_passes:
            own = f"{self.name} has no CPU {listed(passes)}, so the emulator stands in for cpu."
        elif self.layer._program.cpu_needs_emulator:
            own = f"{self.name}'s CPU code also uses a GPU, for which the emulator stands in."
        else:
            return super().remarks
        return [*super().remarks, own]

    @property
    def has_backward(self) -> bool:
        found = self.layer._program.layer_class
        return found.implements("Backward_gpu") or not found.refuses("Backward_cpu")

    def has_code_for(self, device: str) -> bool:
        return device == "cpu" or self.layer._program.layer_class.implements("Forward_gpu")

    @property
    def no_gradient(self) -> Collection[str]:
        return [*super().no_gradient, *self.layer._constants]

    def open_choices(self) -> dict[str, list[Any]]:
        program = self.layer._program
        return open_choices(program.schema, program.blocks, self.layer._fields)

    def implied_tops(self, bottom: Blobs) -> int:
        return len(bottom) if self.layer._has_top_per_bottom else super().implied_tops(bottom)


class CppLayer(ChildLayer):
    """`_fields` are those of a prototxt, which are checked already."""

    _traits = _CppTraits
    _constants: Sequence[str] = ()  # the blobs that the C++ says have no gradient

    def __init__(self, _program: Program, _fields: Fields | None = None, /, **options: Any) -> None:
        found = _program.layer_class
        self._program, self._name = _program, found.name
        super().__init__(
            **{key: options.pop(key) for key in ("loss_weight", "phase") if key in options}
        )
        fields = layer_fields(_program.schema, _program.blocks, found.name, options)
        self._fields = fields | (_fields or {})
        if _program.schema.messages[LAYER]["type"].type == "string":
            self._fields.setdefault("type", [found.type_name])
        facts = _program.create(self._all_fields(0), Placement.of([], [])).facts
        self.num_bottoms, self.num_tops = _count(*facts[:3]), _count(*facts[3:6])
        self._has_top_per_bottom, self._is_loss = facts[6:8]

    def _default_loss_weights(self, tops: int) -> list[float]:
        return [float(self._is_loss and i == 0) for i in range(tops)]

    def _all_fields(self, tops: int) -> Fields:
        fields: Fields = {"phase": [self._program.schema.enums["Phase"][self.phase]]}
        if tops and self.loss_weight is not None:
            fields["loss_weight"] = layer_rules.loss_weights(self, tops)
        return self._fields | fields

    def _start(self, bottom: Blobs, top: Blobs, seed: int) -> tuple[Instance, Table]:
        at, found = Placement.of(bottom, top), self._program.layer_class
        if at.device == "cpu" and found.gpu_only_passes:
            at = at._replace(device="cuda-emulated")
        fields = self._all_fields(len(top))
        instance = self._program.create(fields, at)
        if recorders() and all(_latest_check.get(self) is not each for each in recorders()):
            if self not in _latest_check:
                instance.loud_stages = Stage.setup, Stage.forward, Stage.backward
            _latest_check[self] = recorders()[-1]
            instance.mirror = self._program.create(fields, at._replace(guards_in_front=True))
        try:
            table = instance.set_up(bottom, top, seed)
        except NeedsGpu as refusal:
            self._program.take_emulator(refusal)
            return self._start(bottom, top, seed)
        # Many a loss inherits the refusal of AllowForceBackward, and yet computes that gradient.
        refused = (i for i, allowed in enumerate(instance.facts[8:]) if not allowed)
        self._constants = [
            *(f"bottom[{i}]" for i in refused if not found.may_write_diff(i)),
            *(f"param[{i}]" for i, is_frozen in enumerate(table.facts[len(top) :]) if is_frozen),
        ]
        return instance, table

    def _run(self, stage: Stage, bottom: Blobs, top: Blobs, seed: int, flags: Flags = ()) -> None:
        try:
            super()._run(stage, bottom, top, seed, flags)
        except NeedsGpu as refusal:
            self._program.take_emulator(refusal)
            self._instance = None
            if stage == Stage.backward:
                super()._run(Stage.forward, bottom, top, self._forward_seed)
            super()._run(stage, bottom, top, seed, flags)


# Only the first object of a check has a mirror. This is kept here, so that no rewind forgets it.
_latest_check: weakref.WeakKeyDictionary[CppLayer, Recorder] = weakref.WeakKeyDictionary()


def _count(exact: int, least: int, most: int) -> BlobCount:
    return exact if exact >= 0 else (max(least, 0), most if most >= 0 else None)
