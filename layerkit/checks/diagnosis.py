"""Naming the cause of wrong entries. A guess counts only if undoing it makes them right."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from ..blob import Array
from ..errors import counted
from .judge import Entries
from .numeric import Numeric
from .outcome import Cause
from .patterns import factor_meaning, where_in_blob
from .ports import Port, Ports, largest
from .rearrangements import rearrangements
from .ties import BadTie


def of_whole_blob(entries: Entries, others: Sequence[Entries], outputs: Ports) -> list[Cause]:
    causes = []
    broken = ~np.isfinite(entries.computed)
    if broken.any():
        causes.append(non_finite(entries.port, np.flatnonzero(broken.any(axis=0))))
    wrong = entries.wrong & ~broken.any(axis=0)
    if not wrong.any():
        return causes
    judged = np.broadcast_to(~broken.any(axis=0), wrong.shape)
    # Zero to within rounding: a product that should not be there may have cancelled.
    zero = np.abs(entries.computed) <= 2**-40 * np.abs(entries.estimated)
    missing = wrong & zero
    if (missing == wrong).all():
        return [*causes, _missing(entries, missing, outputs)]
    if scale := _wrong_scale(entries, wrong, judged, outputs):
        return [*causes, scale]
    if misplaced := _misplaced(entries, wrong, judged, others, outputs):
        return [*causes, misplaced]

    spurious = wrong & (entries.slopes.distance(np.zeros(1)) == 0)
    if missing.any() and not spurious.any():
        # Inputs or outputs that are left out whole are a cause of their own.
        left_out = missing & (zero.all(axis=0) | zero.all(axis=1, keepdims=True))
        if (left_out == missing).all():
            rest, judged = wrong & ~missing, judged & ~missing
            if scale := _wrong_scale(entries, rest, judged, outputs):
                return [*causes, _missing(entries, missing, outputs), scale]
        elif missing.sum() >= (wrong & ~missing).sum():
            also = " The entries that it does give lack a term too."
            return [*causes, _missing(entries, missing, outputs, also)]
    return [*causes, _wrong_gradient(entries, wrong, outputs)]


def non_finite(port: Port, offsets: Array) -> Cause:
    text = (
        f"is NaN or infinite at {counted(len(offsets), 'input')}, such as "
        f"{port.element(offsets[0])}, although forward is finite. Look for a division by zero, a "
        "log of zero or an overflow, even in a branch that is thrown away."
    )
    return Cause("non-finite", port, "", text)


def wrong_scale(port: Port, factor: float, error: float, outputs: Ports) -> Cause:
    meaning = factor_meaning(factor, error, port, outputs)
    text = f"is {factor:.6g} times the true one{': ' + meaning if meaning else ''}."
    return Cause("wrong-scale", port, f"{factor:.4g}", text)


def missing_gradient(port: Port, where: str, also: str = "") -> Cause:
    text = f"is zero, or never written, where the true one is not: {where}.{also}"
    return Cause("missing-gradient", port, where, text)


def misplaced_gradient(port: Port, how: str, key: str = "") -> Cause:
    text = f"has the right values in the wrong places{': ' + how if how else ''}."
    return Cause("misplaced-gradient", port, key or how, text)


def of_tie(tie: BadTie, inputs: Ports, outputs: Ports) -> Cause:
    names = ", ".join(map(inputs.element, tie.columns[:3])) + ", ..." * (len(tie.columns) > 3)
    text = (
        f"is wrong at a tie. When {names} move together, {outputs.element(tie.row)} has slope "
        f"{tie.estimated:.6g}, but their gradients add up to {tie.computed:.6g}. Give the gradient "
        "to one of the tied inputs, or share it among them: not to each in full, nor to none."
    )
    code = "missing-gradient" if tie.computed == 0 else "wrong-gradient"
    return Cause(code, inputs.locate(tie.columns[0])[0], "tie", text)


def failure(numeric: Numeric) -> str:
    """Why steps were unusable, and the way out."""
    reason = "forward is not finite there."
    for error in numeric.errors:
        lines = [str(error), *getattr(error, "__notes__", ())]
        reason = f"forward raises {type(error).__name__}: {' '.join(lines)}"
    return f"{reason} If these are labels or indices, pass them as integers, or skip them."


def _explains(entries: Entries, candidate: Array, wrong: Array, judged: Array) -> bool:
    slack = entries.tolerance + 2**-20 * np.abs(candidate)
    off = entries.slopes.distance(candidate) > slack
    # An entry that had a second chance may stay as far out as it was.
    excused = ~entries.wrong & (entries.slopes.distance(entries.computed) > entries.tolerance)
    return not (off & judged & (wrong | ~excused)).any() and bool(
        np.isfinite(candidate[judged]).all()
    )


def _wrong_scale(entries: Entries, wrong: Array, judged: Array, outputs: Ports) -> Cause | None:
    tops = [top for top in outputs if wrong[top.span].any()]
    rows = outputs.per_element(top in tops for top in outputs)[:, None] > 0
    slopes = entries.slopes
    used = judged & rows & (np.abs(slopes.middle) > slopes.bar * np.where(slopes.kink, 64, 1))
    used &= wrong | ~slopes.kink
    if not used.any():
        return None
    true, computed = slopes.middle[used], entries.computed[used]
    weights = (true / (slopes.bar[used] + entries.tolerance[used] + 2**-30 * np.abs(true))) ** 2
    factor = float(np.sum(weights * computed / true) / weights.sum())
    error = 1 / math.sqrt(weights.max())
    # A few wrong entries drag the fit along. The rest may show, together, that they are right.
    if (rest := ~wrong[used]).any() and not rest.all():
        theirs, ours = (
            np.average(computed[k] / true[k], weights=weights[k]) for k in (rest, ~rest)
        )
        if abs(theirs - 1) + weights[rest].sum() ** -0.5 < abs(ours - 1) / 2:
            return None
    # One number is always off by some factor, so that says nothing unless it is a telling one.
    if not factor or (used.sum() < 2 and not factor_meaning(factor, error, entries.port, outputs)):
        return None
    candidate = np.where(rows, entries.computed / factor, entries.computed)
    shrunk = np.clip(slopes.middle, *np.sort([candidate * (1 - error), candidate * (1 + error)], 0))
    candidate = np.where(np.isnan(shrunk), candidate, shrunk)
    if not _explains(entries, candidate, wrong, judged & (wrong | ~slopes.kink)):
        return None
    cause = wrong_scale(entries.port, factor, error, outputs)
    silent = all(top in tops or not entries.computed[top.span].any() for top in outputs)
    through = "" if silent else f" That holds for what comes from {tops[0].name}."
    return Cause(cause.code, cause.port, cause.key, cause.text + through)


def _misplaced(
    entries: Entries, wrong: Array, judged: Array, others: Sequence[Entries], outputs: Ports
) -> Cause | None:
    if entries.slopes.kink[wrong].all() and not (entries.computed == 0)[wrong].any():
        return None  # between the slopes of a kink, values from anywhere would fit
    for other in others:
        if other is not entries and other.computed.shape == entries.computed.shape:
            if other.wrong.any() and _explains(entries, other.computed, wrong, judged):
                pair = " and ".join(sorted((entries.port.name, other.port.name)))
                return misplaced_gradient(entries.port, f"those of {pair} are swapped")
    for how, candidate in _candidates(entries, outputs):
        if _explains(entries, candidate, wrong, judged):
            return misplaced_gradient(entries.port, how)
    computed, true = np.sort(entries.computed[wrong]), np.sort(entries.estimated[wrong])
    slack = (
        largest(entries.slopes.bar[wrong & ~entries.slopes.kink]) + entries.tolerance[wrong].max()
    )
    if (np.abs(computed - true) <= slack).all() and slack < largest(true) / 64:
        return misplaced_gradient(entries.port, "")
    return None


def _candidates(entries: Entries, outputs: Ports) -> Iterator[tuple[str, Array]]:
    computed = entries.computed
    # Moving values about keeps their sum of squares, which rules most gradients out cheaply.
    true = np.nan_to_num(entries.estimated)
    if not 0.5 < np.linalg.norm(np.nan_to_num(computed)) / np.linalg.norm(true) < 2:
        return
    for how, order in rearrangements(entries.port.shape):
        yield how, computed[:, order]
    for top in outputs:
        for how, order in rearrangements(top.shape):
            candidate = computed.copy()
            candidate[top.span] = computed[top.span][order]
            yield f"the diff of {top.name} is read {how}", candidate
    if computed.shape[0] == computed.shape[1]:
        yield "it is that of the transposed map, as with W in place of W.T", computed.T


def _missing(entries: Entries, missing: Array, outputs: Ports, also: str = "") -> Cause:
    return missing_gradient(entries.port, _where(entries, missing, outputs), also)


def _wrong_gradient(entries: Entries, wrong: Array, outputs: Ports) -> Cause:
    error = largest((entries.computed - entries.estimated)[wrong])
    size = largest(entries.estimated)
    extent = f"by up to {error / size:.2g} of its largest entry" if size else "since it should be 0"
    text = f"is wrong, {extent}: {_where(entries, wrong, outputs)}."
    return Cause("wrong-gradient", entries.port, "", text)


def _where(entries: Entries, marked: Array, outputs: Ports) -> str:
    """The pattern of the marked entries, among those that have a gradient."""
    live = marked | (np.abs(entries.slopes.middle) > entries.slopes.bar)
    if (marked == live).all():
        return "in the whole blob"
    if marked.shape[0] == marked.shape[1] > 1:
        diagonal = np.eye(len(marked), dtype=bool)
        if (marked == (live & ~diagonal)).all():
            return "off the diagonal, where an input affects other outputs than its own"
        if (marked == (live & diagonal)).all():
            return "on the diagonal"
    tops = [top for top in outputs if marked[top.span].any()]
    if len(outputs) > len(tops) == 1 and (marked[tops[0].span] == live[tops[0].span]).all():
        return f"in all that comes from {tops[0].name}"
    return where_in_blob(entries.port, marked.max(axis=0), live.max(axis=0))
