"""Naming the cause of wrong values, and giving it its code.

Two mends of a whole blob are tried first: dividing it by a factor, and moving its values. Either is
accepted only if the mended gradient lies within the error bounds of the numerical one. Any other
fault gets an account of where it lies and what is wrong there.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...support.wording import Vocabulary
from ..flat import Array, FlatBlob, FlatLayout
from ..judge.against_reference import Compared
from ..judge.entries import Judge
from ..judge.faults import (
    SLIGHT,
    Factor,
    Fault,
    LocatedEntry,
    NonFinite,
    NotAdditive,
    WrongEntries,
    WrongInSum,
    is_slight,
)
from ..judge.ties import BadTie
from ..observation import Observation
from ..report.evidence import Spread
from . import misplacement
from .account import Account, account_for
from .factors import meaning_of
from .hypotheses import eps_is_mishandled, keeps_one_output
from .lab import CALLS, Budget, Lab
from .rearrangements import is_permutation, mending_rearrangement
from .table import Scene, Table

_AGAINST_A_REFERENCE = Vocabulary({"the true one": "the reference's"})
_CALLS_AT_ONE = 200  # of the budget, for the blobs whose top diff is misused


@dataclass(frozen=True)
class Cause:
    """Why one blob's gradient is wrong. Blobs with the same code and key share a finding."""

    code: str
    blob: FlatBlob
    how: Observation  # goes on from "The gradient of bottom[0] "
    key: Hashable = None
    advice: tuple[Observation, ...] = ()  # said once, for all the blobs


class Explained(NamedTuple):
    findings: Sequence[Observation] = ()
    spread: Spread | None = None  # of the first blob that has one


class Explainer:
    """Explains the faults that one judge found.

    values: gives every bottom and parameter by name. It is called only for a fault.
    is_thorough: if not, no experiment is run, and only factors and misplacements are named.
    """

    def __init__(
        self, judge: Judge, values: Callable[[], Mapping[str, Array]], is_thorough: bool
    ) -> None:
        self._judge, self._values, self._is_thorough = judge, values, is_thorough
        self._calls = CALLS
        self._spreads: list[Spread] = []

    def explain(self, faults: Sequence[Fault], vocabulary: Vocabulary) -> Explained:
        """Give one finding for one cause, however many blobs it spoils.

        A phrase of the layer's `vocabulary` named "advice-on-" and the code ends the finding.
        """
        groups: dict[tuple[str, Hashable], list[Cause]] = {}
        for done, fault in enumerate(faults):
            budget = Budget(share := self._calls // (len(faults) - done))
            for cause in self._diagnose(fault, faults, budget):
                groups.setdefault((cause.code, cause.key), []).append(cause)
            self._calls -= share - budget.calls
        findings = [_finding(causes, vocabulary) for causes in groups.values()]
        return Explained(findings, next(iter(self._spreads), None))

    def at_a_top_diff_of_one(self, verdict: Observation) -> Observation:
        """Add a cause to the verdict that a blob is wrong even with a top diff of ones."""
        if verdict.kind != "wrong-at-one" or not self._is_thorough:
            return verdict
        scene, budget = self._scene(self._judge.inputs[verdict.blobs[0]]), Budget(_CALLS_AT_ONE)
        self._calls -= _CALLS_AT_ONE
        if scene.outputs.size > 1:  # the one row is no output's
            scene = replace(scene, outputs=FlatLayout())
        lab = Lab(self._judge, scene, budget, is_summed=True)
        table = lab.first_sample()
        if not table.wrong.any():
            return verdict
        account = account_for(table, lab)
        self._spreads.append(account.spread)
        return Observation("explained-at-one", *verdict.blobs, how=account.how)

    def _scene(self, blob: FlatBlob) -> Scene:
        return Scene(blob, self._values(), self._judge.outputs, self._judge.differences.y)

    def _diagnose(self, fault: Fault, faults: Sequence[Fault], budget: Budget) -> list[Cause]:
        blob, scene = fault.blob, self._scene(fault.blob)
        if isinstance(fault, NonFinite):
            element = blob.element(fault.offsets[0])
            how = Observation("not-a-number", inputs=len(fault.offsets), element=element)
            return [Cause("non-finite", blob, how)]
        if isinstance(fault, BadTie):
            return [_bad_tie(fault, self._judge.inputs, self._judge.outputs)]
        if isinstance(fault, NotAdditive):
            return [Cause("nonlinear-in-top-diff", blob, Observation("not-additive"))]
        if isinstance(fault, WrongInSum):
            if fault.is_repeatable:
                return [_wrong_scale(scene, fault.factor)]
            how = Observation("wrong-in-sum", error=fault.factor.value - 1)
            return [Cause("wrong-gradient", blob, how)]
        lab = Lab(self._judge, scene, budget) if self._is_thorough else None
        return self._of_entries(fault, faults, scene, lab)

    def _of_entries(
        self, fault: WrongEntries, faults: Sequence[Fault], scene: Scene, lab: Lab | None
    ) -> list[Cause]:
        table = _table_of(fault, scene, lab)
        if table is None:
            return _scaled(fault, scene) or _misplaced(fault, faults) or [_one_entry(fault)]
        if causes := _scaled(fault, scene, table) or _misplaced(fault, faults):
            self._spreads.append(Account(table, causes[0].how).spread)
            # Where terms cancel, as in a normalised row of two, an eps is all that is left.
            if causes[0].code == "wrong-scale" and eps_is_mishandled(table[table.wrong], lab):
                how = Observation("scaled-by-eps", scene.blob.name)
                return [replace(causes[0], how=how)]
            return causes
        missing = fault.wrong & fault.zero
        in_zero_lines = fault.zero.all(axis=0) | fault.zero.all(axis=1, keepdims=True)
        if missing.any() and not (missing & ~in_zero_lines).any() and not table.is_sample:
            # Whole inputs or outputs are left out. The others may have a factor of their own.
            if (fault.wrong & ~missing).any() and (rest := _scaled(fault.without(missing), scene)):
                zeros = replace(table, wrong=table.wrong & table.is_zero)
                others = table.wrong & ~table.is_zero
                zeros = replace(zeros, computed=np.where(others, table.true, table.computed))
                return [self._accounted(fault, zeros, None), *rest]
        return [self._accounted(fault, table, lab)]

    def _accounted(self, fault: WrongEntries, table: Table, lab: Lab | None) -> Cause:
        account = account_for(table, lab, self._is_thorough)
        self._spreads.append(account.spread)
        table, wrong = account.table, account.table[account.table.wrong]
        if wrong.is_zero.all():
            account = account._replace(what=Observation("is-zero"))
        advice = [Observation("from-a-sample")] if table.is_sample else []
        if wrong.is_zero.all() and keeps_one_output(table):
            advice.insert(0, Observation("one-output-kept"))
        if _is_missing(wrong):
            return Cause("missing-gradient", fault.blob, account.how, account.where, tuple(advice))
        is_small = (np.abs(wrong.error) - wrong.slack <= SLIGHT * np.abs(wrong.computed)).all()
        if is_slight(fault) and is_small and account.what is None:
            advice.append(Observation("slight"))
        is_moved = account.what and account.what.kind in misplacement.KINDS
        code = "misplaced-gradient" if is_moved else "wrong-gradient"
        return Cause(code, fault.blob, account.how, advice=tuple(advice))


def names_a_cause(finding: Observation) -> bool:
    """Say whether a finding tells what is wrong with some values, beyond a factor on them all."""
    kinds = "wrong-there", "wrong-throughout", "forward-is-flat", "missing"
    hows = (part.facts.get("how") for part in (finding, *finding.after))
    return any(how and how.kind in kinds for how in hows)


def explain_differences(
    compared: Sequence[Compared], agree_at_one: bool, values: Mapping[str, Array]
) -> list[Observation]:
    """Give one finding for the gradients that differ from a reference's, and one for the tops."""
    differing = [each for each in compared if each.wrong.any()]
    gradients = [each for each in differing if each.blob.role != "top"]
    tops = [each for each in differing if each.blob.role == "top"]
    findings = []
    if gradients:
        clauses = [_difference("gradient-is", each, values) for each in gradients]
        finding = Observation("gradients-differ", gradients[0].blob.name, clauses=clauses)
        if agree_at_one:
            finding = finding.followed_by(Observation("agree-at-one"))
        findings.append(finding)
    if tops:
        clauses = [_difference("top-is", each, values) for each in tops]
        findings.append(Observation("tops-differ", tops[0].blob.name, clauses=clauses))
    return findings


def _difference(kind: str, compared: Compared, values: Mapping[str, Array]) -> Observation:
    blob, ours, theirs, wrong = compared.blob, compared.ours, compared.theirs, compared.wrong
    if compared.factor:
        how = Observation("times-the-reference", factor=compared.factor)
        return Observation(kind, blob.name, how=how)
    scene = Scene(
        blob, {blob.name: theirs.reshape(blob.shape), **values}, FlatLayout(), np.zeros(0)
    )
    is_finite = np.isfinite(ours + theirs)[wrong].all()
    if not is_finite:  # only the place can be told
        ours, theirs = np.where(wrong, 0, ours), np.where(wrong, 1, theirs)
    slack = np.nan_to_num(compared.slack)
    grids = (np.atleast_2d(each) for each in (ours, theirs, slack, slack, wrong))
    with np.errstate(all="ignore"):
        table = Table.of_grid(scene, np.zeros(1, int), np.arange(blob.count), *grids)
        account = account_for(table, None)
    how = Observation("unlike-the-reference", where=account.where)
    if account.what and is_finite:
        how = Observation("unlike-there", where=account.where, what=account.what)
    return Observation(kind, blob.name, how=how.worded_in(_AGAINST_A_REFERENCE))


def _finding(causes: list[Cause], vocabulary: Vocabulary) -> Observation:
    first, *others = causes
    additions = []
    if alike := [cause.blob.name for cause in others if cause.how == first.how]:
        additions.append(Observation("same-holds", *alike))
    for cause in others:
        if cause.how != first.how:
            additions.append(Observation("that-of", cause.blob.name, how=cause.how))
    additions += dict.fromkeys(advice for cause in causes for advice in cause.advice)
    if f"advice-on-{first.code}" in vocabulary.phrases:
        additions.append(Observation(f"advice-on-{first.code}"))
    names = (cause.blob.name for cause in causes)
    return Observation(first.code, *names, how=first.how).followed_by(*additions)


def _table_of(fault: WrongEntries, scene: Scene, lab: Lab | None) -> Table | None:
    """Give all of a fault's entries, or a sample around the one. None if no wrong one is in it."""
    entries, numerical = fault.entries, fault.entries.numerical
    columns = entries.columns - fault.blob.span.start
    if not isinstance(fault, LocatedEntry):
        # At a kink, any value between the two slopes is true.
        slack = np.where(fault.judged, numerical.radius + entries.tolerance, np.nan)
        grids = entries.computed, numerical.middle, numerical.radius, slack, fault.wrong
        table = Table.of_grid(scene, entries.rows, columns, *grids)
    elif lab:
        table = lab.first_sample(int(entries.rows[0]), int(columns[0]))
    else:
        return None
    return table if table.wrong.any() else None


def _bad_tie(tie: BadTie, inputs: FlatLayout, outputs: FlatLayout) -> Cause:
    how = Observation(
        "wrong-at-tie",
        tied=[inputs.element(column) for column in tie.columns],
        output=outputs.element(tie.row),
        estimated=tie.estimated,
        computed=tie.computed,
    )
    return Cause("wrong-gradient" if tie.computed else "missing-gradient", tie.blob, how, "tie")


def _scaled(fault: WrongEntries, scene: Scene, table: Table | None = None) -> list[Cause]:
    """Test whether the gradient is right but for one factor, also on the `table` of a sample."""
    factor = fault.factor()
    if factor is None or abs(factor.value - 1) <= factor.error / 2:
        return []
    if table is not None:
        # Large entries, such as those at labels, can outweigh all others in a fit or a test.
        table = table.of_the_wrong_top()
        allowed = table.slack * max(abs(factor.value), 1) + 2 * factor.error * abs(table.computed)
        if (np.abs(table.computed - factor.value * table.true) > allowed).any():
            return []
    # One number is always off by some factor, so that says nothing unless it is a telling one.
    if factor.support > 1 or meaning_of(factor, scene):
        return [_wrong_scale(scene, factor)]
    return []


def _wrong_scale(scene: Scene, factor: Factor) -> Cause:
    how = Observation("scaled", factor=factor.value)
    if meaning := meaning_of(factor, scene):
        how = Observation("scaled-with-meaning", factor=factor.value, meaning=meaning)
    if factor.top:
        how = how.followed_by(Observation("for-one-top", factor.top))
    return Cause("wrong-scale", scene.blob, how, Observation("scaled", factor=factor.value))


def _misplaced(fault: WrongEntries, faults: Sequence[Fault]) -> list[Cause]:
    """Test whether the gradient has the right values in the wrong places."""
    entries, wrong = fault.entries, fault.wrong
    if entries.numerical.kink[wrong].all() and entries.computed[wrong].all():
        return []  # between the slopes of a kink, values from anywhere would fit
    if rearrangement := mending_rearrangement(fault, faults):
        how = Observation("misplaced", how=rearrangement)
    elif is_permutation(fault):
        how = Observation("permuted")
    else:
        return []
    return [Cause("misplaced-gradient", fault.blob, how, key=how)]


def _is_missing(wrong: Table) -> bool:
    """True if every wrong entry is zero, but for the diagonal, which lacks the same term."""
    diagonal = wrong.on_diagonal
    if diagonal is None or 2 * wrong.is_zero.sum() < len(wrong):
        return bool(wrong.is_zero.all())
    return bool((wrong.is_zero | (diagonal & (np.abs(wrong.true) > wrong.bound))).all())


def _one_entry(fault: WrongEntries) -> Cause:
    """Say what is known where only one entry is."""
    entries, blob = fault.entries, fault.blob
    i, j = np.argwhere(fault.wrong)[0]
    element = blob.element(int(entries.columns[j]) - blob.span.start)
    where = Observation("at-least-at", element=element)
    if fault.zero[i, j]:
        return Cause("missing-gradient", blob, Observation("missing", where=where), where)
    computed, true = entries.computed[i, j], entries.estimated[i, j]
    how = Observation("wrong-entry", where=where, computed=computed, true=true)
    advice = (Observation("slight"),) if is_slight(fault) else ()
    return Cause("wrong-gradient", blob, how, advice=advice)
