"""Holding one layer's tops and gradients against another's."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..blob import Array
from .analytic import Analytic
from .harness import flatten
from .noise import EPS32
from .numeric import Numeric, signed
from .patterns import where_in_blob
from .ports import Port, Ports, largest, listed
from .report import Finding, Mismatch, error, warning
from .subject import Subject

# The difference that two right layers may show: a share of the value, and of its blob's largest.
_TOLERANCE = {True: (2**-13, 2**-16), False: (2 * EPS32, 2**-36)}  # by whether it is float32
_MISMATCHES_PER_BLOB = 50


class Side:
    """One of the two layers. `names` translates its blob names into the report's."""

    def __init__(
        self, subject: Subject, device: str, names: Mapping[str, str] | None = None
    ) -> None:
        self.subject, self._names = subject, names or {}
        self.harness = harness = subject.harness(subject.inputs.dtype, device)
        self.skipped = {self._names.get(name, name): why for name, why in subject.skipped.items()}
        self.all_tops = Ports((f"top[{i}]", i, blob.shape) for i, blob in enumerate(harness.top))
        self.tops = {port.name: harness.top[port.id].data.astype(float) for port in self.all_tops}
        self.inputs = {self._names.get(port.name, port.name): port for port in harness.inputs}

    def gradients(self, top_diffs: Mapping[str, Array], factor: float = 1) -> dict[str, Array]:
        self.subject.suspend()  # the two sides may be one object
        top_diff = flatten([top_diffs.get(p.name, np.zeros(p.count)) for p in self.harness.outputs])
        gradient = self.harness.gradient(factor * top_diff) / factor
        return {name: gradient[port.span] for name, port in self.inputs.items()}

    @cached_property
    def numeric(self) -> Numeric:
        self.subject.suspend()
        return Numeric(self.harness)

    def noise(self, top: str) -> Array | float:
        ports = [port for port in self.harness.outputs if port.name == top and self.harness.x.size]
        return self.numeric.noise.level[ports[0].span] if ports else 0

    def rounds_to_float32(self) -> bool:
        if not (self.harness.x.size and self.harness.y.size):
            return False
        forward = bool(self.numeric.noise.rounds_to_float32)
        return forward or Analytic(self.numeric, None, None).rounds_to_float32


@dataclass
class Comparison:
    layer: Side
    reference: Side
    rtol: float | None
    findings: list[Finding] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    mismatches: list[Mismatch] = field(default_factory=list)
    mismatch_count: int = 0
    entries: int = 0
    compared: dict[str, tuple[Array, Array, Array]] = field(default_factory=dict)  # a, b, wrong

    def run(self, named_by: Side) -> None:
        skipped = self.layer.skipped | self.reference.skipped
        tops = [port for port in named_by.all_tops if named_by.skipped.get(port.name) != "skip"]
        if not any(port.count for port in tops):
            raise self.layer.subject.layer._refusal("nothing to compare: it has no top left")
        if self._same_shapes(tops):
            self._compare_tops(tops)
            if self.layer.harness.dtype == np.float64 and self._is_nearly_equal(tops):
                _ = self._rounds  # which warns, if rounding to float32 is why
            inputs = [port for port in named_by.harness.inputs if port.name not in skipped]
            differentiable = [port for port in tops if port.name not in skipped]
            if inputs and differentiable and not self.doubts:
                self._compare_gradients(inputs, differentiable)

    def _same_shapes(self, tops: list[Port]) -> bool:
        for port in tops:
            ours, theirs = self.layer.tops[port.name], self.reference.tops[port.name]
            if ours.shape != theirs.shape and not ours.size == theirs.size == 1:
                message = f"{port.name} has shape {ours.shape}, and the reference's {theirs.shape}."
                self.findings.append(error("forward-mismatch", port.name, message))
        return not self.findings

    def _is_nearly_equal(self, tops: list[Port]) -> bool:
        pairs = ((self.layer.tops[port.name], self.reference.tops[port.name]) for port in tops)
        return not self.findings and any(largest(a - b) > 2**-32 * largest(b) for a, b in pairs)

    def _compare_tops(self, tops: list[Port]) -> None:
        problems = {}
        for port in tops:
            ours, theirs = (
                self.layer.tops[port.name].ravel(),
                self.reference.tops[port.name].ravel(),
            )
            wrong = self._differ(ours, theirs)
            if wrong.any():  # a top that cancels to little is mostly noise
                wrong = self._differ(
                    ours,
                    theirs,
                    32 * (self.layer.noise(port.name) + self.reference.noise(port.name)),
                )
            self.compared[port.name] = ours, theirs, wrong
            if wrong.any():
                problems[port.name] = self._record(port, ours, theirs, wrong)
            elif not np.isfinite(theirs).all():
                self.doubts.append(f"{port.name} is not finite in both. Choose other inputs.")
            self.entries += port.count
        self._report("forward-mismatch", "", problems)

    def _compare_gradients(self, inputs: list[Port], tops: list[Port]) -> None:
        rng = np.random.default_rng([self.layer.subject.seed, 4])
        sides, problems, silent = (self.layer, self.reference), {}, []
        # A sign and its opposite, so that a scalar top sees both.
        drawn = {port.name: signed(rng, port.count) for port in tops}
        for top_diffs in (drawn, {name: -0.37 * values[::-1] for name, values in drawn.items()}):
            ours, theirs = (side.gradients(top_diffs) for side in sides)
            for port in inputs:
                a, b = ours[port.name], theirs[port.name]
                wrong = self._differ(a, b)
                if wrong.any() and largest(b) < 2**-12 * max(map(largest, theirs.values())):
                    # It may cancel to nothing but rounding, which another top diff rounds anew.
                    again = self.reference.gradients(top_diffs, 1 + 1.37 * 2**-14)[port.name]
                    wrong = self._differ(a, b, 16 * largest(again - b))
                if port.name not in problems:
                    self.compared[f"{port.name}.diff"] = a, b, wrong
                if wrong.any() and port.name not in problems:
                    problems[port.name] = self._record(port, a, b, wrong)
                silent += [port.name] * (top_diffs is drawn and not (a.any() or b.any()))
        self.entries += sum(port.count for port in inputs)
        self._report(
            "backward-mismatch", "the gradient of ", problems, self._at_one(problems, tops)
        )
        for name in silent:
            message = f"The gradient of {name} is zero in both, so these inputs do not test it."
            self.findings.append(warning("zero-gradient", name, message))
        if len(silent) == len(inputs):
            self.doubts.append("Every gradient is zero in both. Choose other inputs.")

    def _at_one(self, problems: Mapping[str, str], tops: list[Port]) -> str:
        if not problems:
            return ""
        ones = {port.name: np.ones(port.count) for port in tops}
        ours, theirs = self.layer.gradients(ones), self.reference.gradients(ones)
        if any(
            self._differ(ours[name], theirs[name]).any() or not theirs[name].any()
            for name in problems
        ):
            return ""
        return " With a top diff of 1 they agree, so one of them misuses it; check says which."

    def _differ(self, ours: Array, theirs: Array, slack: Array | float = 0) -> Array:
        def beyond(single: bool) -> Array:
            relative, floor = _TOLERANCE[single]
            allowed = (
                max(relative, self.rtol or 0) * np.abs(theirs) + floor * largest(theirs) + slack
            )
            near = (np.abs(ours - theirs) <= allowed) & np.isfinite(theirs)
            return np.asarray(~(near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))))

        wrong = beyond(self.layer.harness.dtype == np.float32)
        return beyond(True) if wrong.any() and not beyond(True).any() and self._rounds else wrong

    @cached_property
    def _rounds(self) -> bool:
        names = [
            s.subject.layer._name for s in (self.layer, self.reference) if s.rounds_to_float32()
        ]
        if names:
            message = (
                f"{listed(names)} rounds to float32 inside, so that is the precision compared."
            )
            self.findings.append(warning("low-precision", None, message))
        return bool(names)

    def _record(self, port: Port, ours: Array, theirs: Array, wrong: Array) -> str:
        """Keep the worst entries, and describe the difference."""
        errors = np.nan_to_num(np.where(wrong, np.abs(ours - theirs), -1), nan=np.inf)
        for k in np.argsort(-errors)[: min(_MISMATCHES_PER_BLOB, wrong.sum())].tolist():
            place = (port.id, k, -1, -1) if port.name.startswith("top") else (-1, -1, port.id, k)
            self.mismatches.append(
                Mismatch._make((*place, float(ours[k]), float(theirs[k]), np.nan, np.nan))
            )
        self.mismatch_count += int(wrong.sum())
        k = int(np.argmax(np.abs(theirs)))
        factor = ours[k] / theirs[k]
        if np.isfinite(factor) and factor and not self._differ(ours / factor, theirs).any():
            return f"is {factor:.6g} times the reference's"
        return f"differs from the reference's {where_in_blob(port, wrong, np.ones_like(wrong))}"

    def _report(
        self, code: str, subject: str, problems: Mapping[str, str], extra: str = ""
    ) -> None:
        if problems:
            text = "; ".join(f"{subject}{name} {problem}" for name, problem in problems.items())
            self.findings.insert(0, error(code, next(iter(problems)), f"{text}.{extra}"))
