"""Caffe's GradientChecker, rule for rule."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import numpy as np

from ..blob import Array, Blob
from ..blob_rules import check_blobs, no_gradient
from ..errors import counted
from ..layer import Blobs, Layer
from ..net import Net
from ..options import checked
from ..wiring import Step
from . import arguments, caffe_rule
from .devices import watched_kernels
from .explain import explain
from .harness import Calls, Harness
from .nets import check_each_layer
from .preserve import preserved_blobs, with_inner_layers
from .randomness import preserved_randomness, reseed
from .report import Details, Report


@dataclass
class GradientChecker:
    """Holds backward against central differences, with Caffe's step, threshold and objective.

    An entry is a mismatch unless both values are finite and
    `|computed - estimated| <= threshold * max(|computed|, |estimated|, 1)`.
    Inputs with `kink - kink_range <= |value| <= kink + kink_range` are left out.

    `loss_weight` is the top diff that the checker sends into backward, and the factor on the top
    element whose differences it takes. It has nothing to do with the layer's own `loss_weight`.
    Caffe fixes it at 2, because at 1 a backward that ignores its top diff would pass.

    `check_bottom` is -1 for all bottoms, an index for one, and below -1 for none. Parameters are
    always checked. A check that fails raises `GradientError`, unless `raise_exception` is false.
    """

    stepsize: float
    threshold: float
    seed: int = 1701
    kink: float = 0.0
    kink_range: float = -1.0
    loss_weight: float = 2.0

    def __post_init__(self) -> None:
        self.stepsize = arguments.finite("stepsize", self.stepsize)
        if self.stepsize <= 0:
            raise ValueError(f"stepsize must be positive, not {self.stepsize}")
        self.threshold = arguments.non_negative("threshold", self.threshold)
        self.seed = arguments.checked_seed(self.seed)
        self.kink = arguments.finite("kink", self.kink)
        self.kink_range = arguments.finite("kink_range", self.kink_range)
        self.loss_weight = arguments.checked_loss_weight(self.loss_weight)

    def check_gradient_exhaustive(
        self,
        layer: Layer,
        bottom: Blobs,
        top: Blobs,
        check_bottom: int = -1,
        raise_exception: bool = True,
    ) -> Report:
        """Check every top element against every parameter and bottom element."""
        __tracebackhide__ = True
        return self._exhaustive(layer, bottom, top, check_bottom)._conclude(raise_exception)

    def check_gradient(
        self,
        layer: Layer,
        bottom: Blobs,
        top: Blobs,
        check_bottom: int = -1,
        raise_exception: bool = True,
    ) -> Report:
        """Check one objective, half the sum of squares of all tops. `loss_weight` plays no part."""
        __tracebackhide__ = True
        return self.check_gradient_single(layer, bottom, top, check_bottom, -1, -1, raise_exception)

    def check_gradient_eltwise(
        self,
        layer: Layer,
        bottom: Blobs,
        top: Blobs,
        check_bottom: int = -1,
        raise_exception: bool = True,
    ) -> Report:
        """Check a layer whose i-th output depends on i-th inputs alone: the rest must be zero."""
        __tracebackhide__ = True
        with self._harness(layer, bottom, top, check_bottom) as harness:
            _require_eltwise(harness)
            call = f"check_gradient_eltwise(layer, bottom, top, {check_bottom})"
            report = self._run(harness, self._every_element(harness), call, eltwise=True)
        return report._conclude(raise_exception)

    def check_gradient_single(
        self,
        layer: Layer,
        bottom: Blobs,
        top: Blobs,
        check_bottom: int,
        top_id: int,
        top_data_id: int,
        raise_exception: bool = True,
    ) -> Report:
        """Check element `top_data_id` of `top[top_id]`. A `top_id` of -1 is `check_gradient`."""
        __tracebackhide__ = True
        with self._harness(layer, bottom, top, check_bottom) as harness:
            if checked("top_id", int, top_id) < 0:
                objectives = caffe_rule.half_sum_of_squares(harness)
                call = f"check_gradient(layer, bottom, top, {check_bottom})"
            else:
                position = _top_position(harness, top_id, checked("top_data_id", int, top_data_id))
                objectives = caffe_rule.chosen_elements(
                    harness, range(position, position + 1), self.loss_weight
                )
                numbers = f"{check_bottom}, {top_id}, {top_data_id}"
                call = f"check_gradient_single(layer, bottom, top, {numbers})"
            report = self._run(harness, objectives, call)
        return report._conclude(raise_exception)

    def check_gradient_net(self, net: Net, raise_exception: bool = True) -> Report:
        """Check each layer exhaustively, at the activations that the net's present inputs give."""
        __tracebackhide__ = True

        def check_step(step: Step, arrays: list[Array], labels: list[str]) -> Report:
            model = step.top[0]
            bottom = [Blob.from_array(array, model.dtype, model.device) for array in arrays]
            top = [Blob() for _ in step.top] if bottom else step.top
            return self._exhaustive(step.layer, bottom, top, -1, labels)

        replay = f"{self._constructor()}.check_gradient_net(net)"
        return check_each_layer(net, check_step, self._method(), replay)._conclude(raise_exception)

    def _exhaustive(
        self, layer: Layer, bottom: Blobs, top: Blobs, check_bottom: int, skip: Collection[str] = ()
    ) -> Report:
        with self._harness(layer, bottom, top, check_bottom, skip) as harness:
            call = f"check_gradient_exhaustive(layer, bottom, top, {check_bottom})"
            return self._run(harness, self._every_element(harness), call)

    @contextmanager
    def _harness(
        self, layer: Layer, bottom: Blobs, top: Blobs, check_bottom: int, skip: Collection[str] = ()
    ) -> Iterator[Harness]:
        """Set the layer up on the caller's blobs, as Caffe does, and restore them afterwards."""
        self.__post_init__()  # the fields may have been assigned since
        arguments.require_layer(layer)
        check_blobs(layer, bottom, top)
        if not top:
            raise layer._refusal("nothing to check: a check needs at least one top")
        if len(set(bottom)) < len(bottom):
            raise layer._refusal("one Blob is given as two bottoms; each needs its own diff")
        if checked("check_bottom", int, check_bottom) >= len(bottom):
            raise layer._refusal(
                f"check_bottom is {check_bottom}, but it has {counted(len(bottom), 'bottom')}"
            )
        with ExitStack() as stack, np.errstate(all="ignore"):
            stack.enter_context(preserved_randomness(with_inner_layers(layer)))
            stack.enter_context(preserved_blobs([*bottom, *layer.blobs]))
            reseed(with_inner_layers(layer), self.seed)
            layer.setup(bottom, top)
            stack.enter_context(preserved_blobs([*top, *layer.blobs]))
            stack.callback(setattr, layer, "param_propagate_down", layer.param_propagate_down)
            bottoms = [i for i in range(len(bottom)) if check_bottom in (-1, i)]
            skip = [*skip, *no_gradient(layer)]
            harness = Harness(layer, bottom, top, bottoms, skip, self.seed, Calls())
            arguments.require_something_to_check(harness)
            yield harness

    def _every_element(self, harness: Harness) -> caffe_rule.Objectives:
        arguments.require_small_jacobian(harness)
        return caffe_rule.chosen_elements(harness, range(harness.outputs.size), self.loss_weight)

    def _columns_off_the_kink(self, harness: Harness) -> Array:
        size = np.abs(harness.x)
        on_kink = (self.kink - self.kink_range <= size) & (size <= self.kink + self.kink_range)
        if on_kink.all():
            raise harness.layer._refusal(
                "nothing to check: every input is within kink_range of kink"
            )
        return np.flatnonzero(~on_kink)

    def _run(
        self, harness: Harness, objectives: caffe_rule.Objectives, call: str, eltwise: bool = False
    ) -> Report:
        columns = self._columns_off_the_kink(harness)
        with watched_kernels() as findings:
            found, evidence = caffe_rule.mismatches(
                harness, objectives, columns, self.stepsize, self.threshold, eltwise
            )
        if found:
            evidence.sweep = caffe_rule.sweep_worst(
                harness, objectives, found, self.stepsize, self.threshold
            )
        checked_names = {port.name for port in (*harness.inputs, *harness.outputs)}
        skipped = {
            name: "no_gradient" if name in no_gradient(harness.layer) else "not asked for"
            for name in harness.blobs
            if name not in checked_names
        }
        if on_kink := harness.inputs.size - len(columns):
            skipped[counted(on_kink, "input")] = "kink_range"
        details = Details(
            layer=harness.layer._name,
            method=f"{self._method()}, {harness.dtype}",
            replay=f"{self._constructor()}.{call}",
            inputs=harness.inputs,
            outputs=harness.outputs,
            entries=len(columns) * len(objectives.labels),
            skipped=skipped,
            remarks=harness.layer._remarks,
            evidence=evidence,
        )
        calls = harness.calls.forward, harness.calls.backward
        if found:
            findings, remark = explain(harness, found, self.stepsize, self.seed, eltwise)
            details.remarks = [*details.remarks, remark]
        return Report("fail" if found else "pass", findings, found, len(found), *calls, details)

    def _method(self) -> str:
        settings = f"step {self.stepsize:g}, threshold {self.threshold:g}"
        return f"Caffe's rule, {settings}, loss_weight {self.loss_weight:g}"

    def _constructor(self) -> str:
        defaults = {**vars(GradientChecker), "stepsize": self.stepsize, "threshold": self.threshold}
        changed = (f", {name}={v!r}" for name, v in vars(self).items() if v != defaults.get(name))
        return f"lk.GradientChecker({self.stepsize!r}, {self.threshold!r}{''.join(changed)})"


def _top_position(harness: Harness, top_id: int, top_data_id: int) -> int:
    for port in harness.outputs:
        if port.id == top_id:
            if not 0 <= top_data_id < port.count:
                raise harness.layer._refusal(
                    f"top_data_id is {top_data_id}, but {port.name} has "
                    f"{counted(port.count, 'element')}"
                )
            return int(port.span.start + top_data_id)
    raise harness.layer._refusal(f"top_id is {top_id}, but it has no top[{top_id}] with a gradient")


def _require_eltwise(harness: Harness) -> None:
    if harness.layer.blobs:
        raise harness.layer._refusal("an eltwise check takes a layer without parameters")
    first = next(iter(harness.outputs))
    for port in (*harness.inputs, *harness.outputs):
        if port.count != first.count:
            raise harness.layer._refusal(
                f"{port.name} has {port.count} elements and {first.name} has {first.count}; "
                "an eltwise check needs equal counts"
            )
