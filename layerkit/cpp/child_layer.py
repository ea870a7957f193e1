"""ChildLayer: a Layer whose passes run in a C++ object. Its parameters live here, in Python."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .. import layer_rules
from ..blob import Blob
from ..layer import Blobs, Flags, Layer
from ..support.wording import Vocabulary, counted
from ..traits import Kind, Traits
from .process.instance import Instance, Stage, Table

_IN_CPP = Vocabulary(
    phrases={
        "clear-it-first": "first clear it with caffe_set",
        "multiply-by-the-top-diff": "Multiply the gradient by {top}->cpu_diff()",
        "parameter-flags": "param_propagate_down_",
        "forget-earlier-calls": "Overwrite tops and buffers in every forward. Draw random numbers "
        "from caffe_rng_*.",
        "generator": "caffe_rng_*",
        "reshape, not in layer_setup": "Reshape, not in LayerSetUp",
    }
)


class ChildTraits(Traits[Kind]):
    refuses_by_checks = True

    @property
    def vocabulary(self) -> Vocabulary:
        return _IN_CPP


class ChildLayer(Layer):
    """A Layer whose passes an `Instance` runs. A subclass says how to make one, in `_start`.

    Each `setup` makes a new object, as each Caffe net does, and a check may rewind to an old one.
    After a crash or a copy there is none, and the next forward sets one up with the same seed.
    """

    _traits: type[Traits[Any]] = ChildTraits
    _always_reshapes = False  # the C++ Forward calls Reshape itself
    _instance: Instance | None = None
    _setup_seed: int | None = None
    _own_weights: Sequence[float] = ()

    def _start(self, bottom: Blobs, top: Blobs, seed: int) -> tuple[Instance, Table]:
        """Make an object and set it up."""
        raise NotImplementedError

    def setup(self, bottom: Blobs, top: Blobs) -> None:
        """Set up as any layer does, and then take the loss weights that LayerSetUp has chosen."""
        super().setup(bottom, top)
        if self.loss_weight is None:  # then LayerSetUp chooses, which is too late for the above
            weights = dict(enumerate(self._own_weights))
            for i, blob in enumerate(top):
                if weights.get(i) or blob not in bottom:
                    blob._weigh(weights.get(i, 0))
            self._weighted_tops = [i for i, weight in weights.items() if weight]

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        self._setup_seed = self._seed()
        table = self._restart(bottom, top)
        dtype, device = layer_rules.placement(bottom, top)
        self.blobs = [Blob(dtype=dtype, device=device) for _ in range(table.params)]
        table.copy_to([*top, *self.blobs, *bottom])
        self._own_weights = table.loss_weights

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        # It draws nothing, so that a forward's draws do not depend on whether it came before.
        self._run(Stage.reshape, bottom, top, self._setup_seed or 0)

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._forward_seed = self._seed()
        self._run(Stage.forward, bottom, top, self._forward_seed)

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        flags = [*propagate_down, *self.param_propagate_down]
        self._run(Stage.backward, bottom, top, self._seed(), flags)

    forward_gpu, backward_gpu = forward_cpu, backward_cpu  # the object knows its device

    def _seed(self) -> int:
        return int(self.rng.bit_generator.random_raw()) % 2**32

    def _restart(self, bottom: Blobs, top: Blobs) -> Table:
        """Replace the object by a new one, which is set up for these blobs."""
        if self._setup_seed is None:
            raise self._refusal("call setup(bottom, top) first")
        self._instance, table = self._start(bottom, top, self._setup_seed)
        self._wiring, self._params = _wiring(bottom, top), table.params
        return table

    def _run(self, stage: Stage, bottom: Blobs, top: Blobs, seed: int, flags: Flags = ()) -> None:
        """Run a pass in the child, and bring back what it has changed."""
        is_alive = self._instance and self._instance.child.is_alive
        if not is_alive or self._wiring != _wiring(bottom, top):
            if stage == Stage.backward:
                raise self._refusal("backward needs a new forward after a copy or a crash")
            self._restart(bottom, top)
        assert self._instance
        if len(self.blobs) != self._params:
            has = counted(len(self.blobs), "parameter")
            raise self._refusal(f"it has {has}, but its code has made {self._params}")
        blobs = [*top, *self.blobs, *bottom]
        table = self._instance.run(stage, blobs, seed, flags)
        if table.params != self._params:
            raise self._refusal(f"its {stage.name} resizes blobs_, which only its setup may")
        table.copy_to(blobs)
        if table.fell_back:
            self._fall_back(stage.name)


def _wiring(bottom: Blobs, top: Blobs) -> tuple[object, ...]:
    """What an object is made for, and cannot change."""
    return len(bottom), len(top), len({*bottom, *top}), *layer_rules.placement(bottom, top)
