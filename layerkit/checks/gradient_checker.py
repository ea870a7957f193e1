"""Caffe's GradientChecker, rule for rule."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from ..layer import Blobs, Layer, require_layer
from ..layer_rules import check_blobs
from ..net import Net
from ..net.wiring import Step
from ..running.layer_call import LayerCall
from ..running.seeding import Randomness, reseed
from ..running.state import preserved_blobs, preserved_randomness, with_inner_layers
from ..support.options import checked, finite, non_negative
from ..support.prints import few_prints
from ..support.recorder import Calls, Crash, recording
from ..support.wording import counted
from ..traits import traits_of
from .case import Case, checked_loss_weight, checked_seed
from .flat import Array
from .judge import caffe_rule
from .nets.check_net import check_each_layer
from .observation import recorded
from .report.details import Details, Mismatch, Tested
from .report.report import Report, build_report, conclude
from .run.harness import Harness
from .run.limits import require_small_jacobian, require_something_to_check
from .run.runner import slots_of
from .run.subject import Subject
from .step_at_fault import explain_mismatches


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
        self.stepsize = finite("stepsize", self.stepsize)
        if self.stepsize <= 0:
            raise ValueError(f"stepsize must be positive, not {self.stepsize}")
        self.threshold = non_negative("threshold", self.threshold)
        self.seed = checked_seed(self.seed)
        self.kink = finite("kink", self.kink)
        self.kink_range = finite("kink_range", self.kink_range)
        self.loss_weight = checked_loss_weight(self.loss_weight)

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
        return conclude(self._exhaustive(layer, bottom, top, check_bottom), raise_exception)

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
        report = self._exhaustive(layer, bottom, top, check_bottom, eltwise=True)
        return conclude(report, raise_exception)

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
        is_one = checked("top_id", int, top_id) >= 0
        call = f"check_gradient(layer, bottom, top, {check_bottom})"
        if is_one:
            numbers = f"{check_bottom}, {top_id}, {checked('top_data_id', int, top_data_id)}"
            call = f"check_gradient_single(layer, bottom, top, {numbers})"

        def objectives(harness: Harness) -> caffe_rule.Objectives:
            if not is_one:
                return caffe_rule.half_sum_of_squares(harness)
            row = _top_position(harness, top_id, top_data_id)
            return caffe_rule.chosen_elements(harness, range(row, row + 1), self.loss_weight)

        harness = self._harness(layer, bottom, top, check_bottom)
        return conclude(self._report(layer, harness, objectives, call), raise_exception)

    def check_gradient_net(self, net: Net, raise_exception: bool = True) -> Report:
        """Check each layer exhaustively, at the activations that the net's present inputs give."""
        __tracebackhide__ = True

        def check_step(step: Step, arrays: list[Array], labels: list[str]) -> Report:
            model = step.top[0]
            call = LayerCall(step.layer, arrays, model.dtype, model.device, len(step.top))
            return self._exhaustive(step.layer, call.bottom, call.top, -1, labels)

        replay = f"{self._constructor()}.check_gradient_net(net)"
        return conclude(check_each_layer(net, check_step, self._method(), replay), raise_exception)

    def _check_case(self, layer: Layer, case: Case) -> Report:
        """Check exhaustively, on the inputs, parameters and tops that `check` would choose."""
        subject = Subject(layer, case)
        harness = subject.harness(case.dtype, case.devices[0])
        for slot in (*harness.slots["param"], *harness.slots["bottom"]):
            harness.blob(slot).data = harness.values[slot.name]
        return self._exhaustive(layer, harness.bottom, harness.top, -1, subject.skipped)

    def _exhaustive(
        self,
        layer: Layer,
        bottom: Blobs,
        top: Blobs,
        check_bottom: int,
        skip: Collection[str] = (),
        eltwise: bool = False,
    ) -> Report:
        def objectives(harness: Harness) -> caffe_rule.Objectives:
            if eltwise:
                _require_eltwise(harness)
            require_small_jacobian(harness)
            rows = range(harness.outputs.size)
            return caffe_rule.chosen_elements(harness, rows, self.loss_weight)

        name = "eltwise" if eltwise else "exhaustive"
        call = f"check_gradient_{name}(layer, bottom, top, {check_bottom})"
        harness = self._harness(layer, bottom, top, check_bottom, skip)
        return self._report(layer, harness, objectives, call, eltwise)

    def _report(
        self,
        layer: Layer,
        set_up: AbstractContextManager[Harness],
        objectives: Callable[[Harness], caffe_rule.Objectives],
        call: str,
        eltwise: bool = False,
    ) -> Report:
        """Apply the rule. A crash in native code ends it, and is then the only finding."""
        require_layer(layer)
        details = Details(traits_of(layer).name, self._method(), f"{self._constructor()}.{call}")
        found: list[Mismatch] = []
        with recording() as recorder, suppress(Crash), set_up as harness:
            details, found = self._run(harness, objectives(harness), details, eltwise)
        if recorder.is_spoilt or not found:  # or else `check` has met the same, and reported it
            details, found = replace(details, observations=list(recorded(recorder))), []
        calls = [each.counts for each in recorder.calls[:1]]
        return build_report(details, calls, found, len(found))

    @contextmanager
    def _harness(
        self, layer: Layer, bottom: Blobs, top: Blobs, check_bottom: int, skip: Collection[str] = ()
    ) -> Iterator[Harness]:
        """Set the layer up on the caller's blobs, as Caffe does, and restore them afterwards."""
        self.__post_init__()  # the fields may have been assigned since
        check_blobs(layer, bottom, top)
        traits = traits_of(layer)
        if not top:
            raise traits.refusal("nothing to check: a check needs at least one top")
        if len(set(bottom)) < len(bottom):
            raise traits.refusal("one Blob is given as two bottoms; each needs its own diff")
        if checked("check_bottom", int, check_bottom) >= len(bottom):
            raise traits.refusal(
                f"check_bottom is {check_bottom}, but it has {counted(len(bottom), 'bottom')}"
            )
        with ExitStack() as stack, np.errstate(all="ignore"):
            stack.enter_context(preserved_randomness(with_inner_layers(layer)))
            stack.enter_context(few_prints())
            stack.enter_context(preserved_blobs([*bottom, *layer.blobs]))
            reseed(with_inner_layers(layer), self.seed)
            layer.setup(bottom, top)
            stack.enter_context(preserved_blobs([*top, *layer.blobs]))
            stack.callback(setattr, layer, "param_propagate_down", layer.param_propagate_down)
            bottoms = [i for i in range(len(bottom)) if check_bottom in (-1, i)]
            slots, left_out = slots_of(layer, bottom, top), traits.left_out
            every = chain(*slots.values())
            skip = [*skip, *(s.name for s in every if f"{s.role}[{s.number}]" in left_out)]
            values = [blob.data.copy() for blob in (*layer.blobs, *bottom)]
            shared = self.seed, Randomness.of(self.seed), Calls()
            harness = Harness(layer, bottom, top, slots, values, bottoms, skip, *shared).start()
            require_something_to_check(harness)
            yield harness

    def _columns_off_the_kink(self, harness: Harness) -> Array:
        size = np.abs(harness.x)
        on_kink = (self.kink - self.kink_range <= size) & (size <= self.kink + self.kink_range)
        if on_kink.all():
            raise harness.traits.refusal(
                "nothing to check: every input is within kink_range of kink"
            )
        return np.flatnonzero(~on_kink)

    def _run(
        self, harness: Harness, objectives: caffe_rule.Objectives, details: Details, eltwise: bool
    ) -> tuple[Details, list[Mismatch]]:
        """Find the mismatches and their cause, and add what was tested to `details`."""
        columns = self._columns_off_the_kink(harness)
        harness.as_caffe = True
        found, evidence = caffe_rule.mismatches(
            harness, objectives, columns, self.stepsize, self.threshold, eltwise
        )
        harness.as_caffe = False
        entries = len(columns) * len(objectives.labels)
        details = replace(
            details,
            method=f"{details.method}, {harness.precision.name}",
            remarks=list(harness.traits.remarks),
            skipped=_skipped(harness, on_kink=harness.inputs.size - len(columns)),
            tested=Tested(harness.inputs, harness.outputs, entries, evidence),
        )
        if found:
            evidence.curve = caffe_rule.worst_curve(
                harness, objectives, found, self.stepsize, self.threshold
            )
            causes, remark = explain_mismatches(harness, found, self.stepsize, eltwise)
            details = replace(details, observations=causes, remarks=[*details.remarks, remark])
        return details, found

    def _method(self) -> str:
        settings = f"step {self.stepsize:g}, threshold {self.threshold:g}"
        return f"Caffe's rule, {settings}, loss_weight {self.loss_weight:g}"

    def _constructor(self) -> str:
        defaults = {**vars(GradientChecker), "stepsize": self.stepsize, "threshold": self.threshold}
        changed = (f", {name}={v!r}" for name, v in vars(self).items() if v != defaults.get(name))
        return f"lk.GradientChecker({self.stepsize!r}, {self.threshold!r}{''.join(changed)})"


def _skipped(harness: Harness, on_kink: int) -> dict[str, str]:
    """Give the reason for each blob that was left out, and for the inputs within kink_range."""
    tested = {blob.name for blob in (*harness.inputs, *harness.outputs)}
    left_out = harness.traits.left_out
    skipped = {
        name: left_out.get(f"{role}[{i}]", "not asked for")
        for slots in harness.slots.values()
        for name, role, i in slots
        if name not in tested
    }
    if on_kink:
        skipped[counted(on_kink, "input")] = "kink_range"
    return skipped


def _top_position(harness: Harness, top_id: int, top_data_id: int) -> int:
    top, refusal = {top.id: top for top in harness.outputs}.get(top_id), harness.traits.refusal
    if top is None:
        raise refusal(f"top_id is {top_id}, but it has no top[{top_id}] with a gradient")
    if not 0 <= top_data_id < top.count:
        has = counted(top.count, "element")
        raise refusal(f"top_data_id is {top_data_id}, but {top.name} has {has}")
    return harness.outputs.position(top_id, top_data_id)


def _require_eltwise(harness: Harness) -> None:
    if harness.layer.blobs:
        raise harness.traits.refusal("an eltwise check takes a layer without parameters")
    first = next(iter(harness.outputs))
    for blob in (*harness.inputs, *harness.outputs):
        if blob.count != first.count:
            raise harness.traits.refusal(
                f"{blob.name} has {blob.count} elements and {first.name} has {first.count}; "
                "an eltwise check needs equal counts"
            )
