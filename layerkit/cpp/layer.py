"""CppLayer: a C++ layer class as a Layer.

ChildLayer runs the passes. This adds what is particular to a class that the user has named: its
options, its blob counts, which gradients it has, and the emulator for a layer with no CPU code.
"""

from __future__ import annotations

import weakref
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from .. import layer_rules
from ..layer import BlobCount, Blobs, Flags, Layer
from ..support.options import Option, nested
from ..support.recorder import Recorder, recorders
from ..traits import Origin
from .child_layer import ChildLayer, ChildTraits
from .messages.fields import Fields, layer_fields, open_choices, unset_options
from .messages.schema import LAYER
from .process.child import NeedsGpu
from .process.instance import Instance, Placement, Stage, Table
from .program import Program
from .what_ran import what_ran


class _CppTraits(ChildTraits["CppLayer"]):
    @property
    def remarks(self) -> Sequence[str]:
        return [*super().remarks, *what_ran(self.layer._program)]

    @property
    def has_backward(self) -> bool:
        found = self.layer._program.layer_class
        return found.implements("Backward_gpu") or not found.refuses("Backward_cpu")

    @property
    def backward_is_empty(self) -> bool:
        found = self.layer._program.layer_class
        return not (found.implements("Backward_cpu") or found.implements("Backward_gpu"))

    def has_code_for(self, device: str) -> bool:
        return device == "cpu" or self.layer._program.layer_class.implements("Forward_gpu")

    @property
    def no_gradient(self) -> Collection[str]:
        return [*super().no_gradient, *self.layer._constants]

    @property
    def left_out(self) -> dict[str, str]:
        return super().left_out | dict(self.layer._constants)

    def open_choices(self) -> dict[str, list[Any]]:
        program = self.layer._program
        return open_choices(program.schema, program.blocks, self.layer._fields)

    @property
    def origin(self) -> Origin:
        found = self.layer._program.layer_class
        return Origin(found.type_name, found.code, found.main.path, found.tree.root)

    def unset_options(self) -> Sequence[Option]:
        program = self.layer._program
        return unset_options(program.schema, program.blocks, self.layer._fields)

    def with_options(self, options: Mapping[str, Any]) -> Layer:
        old, program = self.layer, self.layer._program
        fields = dict(old._fields)
        added = layer_fields(program.schema, program.blocks, self.name, nested(options.items()))
        for block, (values,) in added.items():
            fields[block] = [fields.get(block, [{}])[0] | values]
        new = CppLayer(program, fields, loss_weight=old.loss_weight, phase=old.phase)
        new._remarks = old._remarks
        return new

    def implied_tops(self, bottom: Blobs) -> int:
        return len(bottom) if self.layer._has_top_per_bottom else super().implied_tops(bottom)


class CppLayer(ChildLayer):
    """A layer of a `Program`, with `options` from Python or checked `_fields` from a prototxt."""

    _traits = _CppTraits
    _constants: Mapping[str, str] = {}  # the blobs that the C++ says have no gradient, and how

    def __init__(self, _program: Program, _fields: Fields | None = None, /, **options: Any) -> None:
        _program.build()  # first, or an option would be blamed for a missing header or message
        found = _program.layer_class
        self._program, self._name = _program, found.name
        super().__init__(
            **{key: options.pop(key) for key in ("loss_weight", "phase") if key in options}
        )
        fields = layer_fields(_program.schema, _program.blocks, found.name, options)
        self._fields = fields | (_fields or {})
        if _program.schema.messages[LAYER]["type"].type == "string":
            self._fields.setdefault("type", [found.type_name])
        # An object with no blobs is made only to be asked what the class declares.
        declared = _program.create(self._all_fields(0), Placement.of([], [])).declared
        self.num_bottoms, self.num_tops = _count(*declared.bottoms), _count(*declared.tops)
        self._has_top_per_bottom, self._is_loss = declared.has_top_per_bottom, declared.is_loss

    def _default_loss_weights(self, tops: int) -> list[float]:
        return [float(self._is_loss and i == 0) for i in range(tops)]

    def _all_fields(self, tops: int) -> Fields:
        """Give the whole LayerParameter, with the phase and loss weights as they are now."""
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
            # This is the first object of a check.
            if not (self in _loud or recorders()[-1].is_trial):
                _loud.add(self)
                instance.loud_stages = Stage.setup, Stage.forward, Stage.backward
            _latest_check[self] = recorders()[-1]
            instance.mirror = self._program.create(fields, at._replace(guards_in_front=True))
        try:
            table = instance.set_up(bottom, top, seed)
        except NeedsGpu as refusal:
            self._program.take_emulator(refusal)
            return self._start(bottom, top, seed)
        self._constants = self._blobs_without_gradient(instance, table)
        return instance, table

    def _blobs_without_gradient(self, instance: Instance, table: Table) -> dict[str, str]:
        """Name the bottoms that backward leaves alone, and the parameters with an lr_mult of 0."""
        found = {}
        for i, is_allowed in enumerate(instance.declared.allows_backward):
            # Many a loss inherits the refusal of AllowForceBackward, and yet has that gradient.
            if not is_allowed and not self._program.layer_class.may_write_diff(i):
                found[f"bottom[{i}]"] = "refused by AllowForceBackward, and backward writes no diff"
        frozen = (f"param[{i}]" for i, is_frozen in enumerate(table.is_frozen) if is_frozen)
        return found | dict.fromkeys(frozen, "its lr_mult is 0")

    def _run(self, stage: Stage, bottom: Blobs, top: Blobs, seed: int, flags: Flags = ()) -> None:
        """Run a pass. If CPU code turns out to need a GPU, repeat it with the emulator."""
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
_loud: weakref.WeakSet[CppLayer] = weakref.WeakSet()  # those whose prints a check has shown


def _count(exact: int, least: int, most: int) -> BlobCount:
    """Turn Caffe's three counts, each -1 if it is open, into a Layer's one."""
    if exact >= 0:
        return exact
    return max(least, 0), (most if most >= 0 else None)
