"""Checking a layer that works only in place, by giving it a copy of its bottom to work on."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...blob import Blob
from ...layer import Blobs, Flags, Layer
from ...running.state import borrowed
from ...support.attempt import attempt
from ...support.recorder import Crash, recording
from ...support.wording import Vocabulary
from ...traits import Traits, traits_of
from ..case import Case
from .subject import Subject


def as_checked(layer: Layer, case: Case) -> Layer:
    """Give the layer itself, or its wrapper if `in_place` is asked for and it works only so."""
    return _OnACopy(layer) if case.options.in_place and works_only_in_place(layer, case) else layer


def advice_on_in_place(layer: Layer, case: Case) -> str:
    """Advise `in_place` if it was not asked for, and the layer works only so."""
    if case.options.in_place or not works_only_in_place(layer, case):
        return ""
    return (
        "It gives a top only with top[0] as bottom[0]. If that is meant, check it with "
        "in_place=True, or --in-place. If not, shape its top in reshape, and write it in forward."
    )


def works_only_in_place(layer: Layer, case: Case) -> bool:
    """Decide whether it gives a top in place, and otherwise raises or leaves its top alone."""
    if not (case.arrays and traits_of(layer).handles_blobs) or traits_of(layer).is_function:
        return False
    case = replace(case, options=replace(case.options, skip=()))
    with borrowed(layer), recording(alone=True) as recorder:
        subject = Subject(layer, case)
        if attempt(_gives_a_top, subject, False, caught=Crash) is True or recorder.errors:
            return False
        return attempt(_gives_a_top, subject, True, caught=Crash) is True


def _gives_a_top(subject: Subject, in_place: bool) -> bool:
    """Run forward, and say whether top[0] is there, and holds anything."""
    case = subject.case
    harness = subject.harness(case.dtype, case.devices[0], in_place=in_place)
    top = harness.top[0].data
    if not top.size or (in_place and top.shape != case.arrays[0].shape):
        return False
    # A top that nothing wrote is all zeros. Right ones may be too, but not on other inputs as well.
    return bool(top.any() or harness.evaluate([1 - 2 * harness.x]).any())


class _OnACopyTraits(Traits["_OnACopy"]):
    """Answers for the layer inside."""

    @property
    def _inner(self) -> Traits[Layer]:
        return traits_of(self.layer.inner)

    @property
    def name(self) -> str:
        return self._inner.name

    @property
    def remarks(self) -> Sequence[str]:
        return [*self._inner.remarks, f"{self.name} works only in place, and was checked only so."]

    @property
    def vocabulary(self) -> Vocabulary:
        return self._inner.vocabulary

    @property
    def no_gradient(self) -> Collection[str]:
        return self._inner.no_gradient

    @property
    def not_true_gradient(self) -> Collection[str]:
        return self._inner.not_true_gradient

    @property
    def backward_is_empty(self) -> bool:
        return self._inner.backward_is_empty

    def has_code_for(self, device: str) -> bool:
        return self._inner.has_code_for(device)

    def implied_tops(self, bottom: Blobs) -> int:
        return self._inner.implied_tops(bottom)

    def refusal(self, message: str) -> ValueError:
        return self._inner.refusal(message)


class _OnACopy(Layer):
    """Runs `inner` in place on a blob of its own, which stands for both bottom[0] and top[0]."""

    _traits = _OnACopyTraits

    def __init__(self, inner: Layer) -> None:
        self.inner, self.blobs = inner, list(inner.blobs)

    def layer_setup(self, bottom: Blobs, top: Blobs) -> None:
        self._both = Blob.from_array(bottom[0].data, bottom[0].dtype, bottom[0].device)
        self.inner.setup(self._shared(bottom), self._shared(top))
        self.blobs = list(self.inner.blobs)

    def reshape(self, bottom: Blobs, top: Blobs) -> None:
        top[0].reshape_like(bottom[0])
        if self._both.shape != bottom[0].shape:
            self._both.reshape_like(bottom[0])
            self.inner.reshape(self._shared(bottom), self._shared(top))

    def forward_cpu(self, bottom: Blobs, top: Blobs) -> None:
        self._both.data = bottom[0].data
        self.inner.forward(self._shared(bottom), self._shared(top))
        top[0].data = self._both.data

    def backward_cpu(self, top: Blobs, propagate_down: Flags, bottom: Blobs) -> None:
        self._both.diff = top[0].diff
        self.inner.param_propagate_down = list(self.param_propagate_down)
        self.inner.backward(self._shared(top), propagate_down, self._shared(bottom))
        if propagate_down[0]:
            bottom[0].diff = self._both.diff

    forward_gpu, backward_gpu = forward_cpu, backward_cpu  # the blobs decide what `inner` runs

    def reset(self) -> None:
        self.inner.reset()

    def _shared(self, blobs: Blobs) -> Blobs:
        return [self._both, *blobs[1:]]
