"""Is each gradient as right when others are not asked for?

A net asks only for the gradients that it needs: none of data, of a frozen branch, or of a frozen
parameter. So backward runs with some flags off, and the other gradients are held against the
baseline's. One that has changed may be right too, as at a tie. It is then judged anew.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ...support.attempt import Refusal, attempt
from ..flat import Array, FlatBlob, FlatLayout
from ..judge.outcome import Outcome
from ..observation import Notes, Observation
from .baseline import Baseline, is_identical
from .buffers import stale_diffs

_NOT_ZERO = 0.5  # put into the diff of a skipped bottom, so that clearing it shows
_EVERY_CHOICE = 4  # of so many blobs, all 15 choices are tried: no more passes than other probes

Frozen = Sequence[FlatBlob]


@dataclass(frozen=True)
class FlagProbe:
    baseline: Baseline
    keeps_diff_rules: bool  # with all flags on. If so, they are tested under the others too.
    wrong: Sequence[str]  # the blobs that are wrong anyway, and need no second cause
    judge_anew: Callable[[list[str]], Outcome] | None  # with those blobs frozen, if that can be

    def run(self) -> Notes:
        """Try each choice of flags, and report the first that spoils each blob."""
        inputs, notes = self.baseline.harness.inputs, Notes()
        stale, written, settled = stale_diffs(self.baseline, inputs), list[str](), set(self.wrong)
        for frozen in _choices(inputs):
            left_out = settled.union(blob.name for blob in frozen)
            asked = [blob for blob in inputs if blob.name not in left_out]
            found = self._try(frozen, asked, stale, written)
            settled.update(name for seen in found.seen for name in seen.blobs)
            notes += found
        if written:
            notes += Notes([Observation("writes-unasked", *dict.fromkeys(written))])
        return notes

    def _try(self, frozen: Frozen, asked: Frozen, stale: Array, written: list[str]) -> Notes:
        """Test the `asked` gradients. The diffs that are written unasked are added to `written`."""
        flags = [_flag(blob) for blob in frozen]
        old = stale if self.keeps_diff_rules else _only_in(frozen, stale)
        gradient = self._backward(frozen, old, written)
        if isinstance(gradient, Refusal):
            if sum(blob.count for blob in frozen) == self.baseline.harness.inputs.size:
                return Notes([Observation("raises-unasked", flags=flags, refusal=gradient)])
            names = [blob.name for blob in asked]
            seen = Observation("flag-raises", *names, flags=flags, refusal=gradient)
            return Notes([seen] if names else [])
        slight = [blob for blob in asked if self._differs(blob, gradient, old, strictly=True)]
        suspects = [blob for blob in slight if self._differs(blob, gradient, old)]
        if not suspects:
            # A pass states a far tighter bound than that. A slighter change only costs a judgement.
            return self._judge(frozen, slight, gradient) if slight and self.judge_anew else Notes()
        clean = self._backward(frozen, np.zeros_like(stale), [])
        if isinstance(clean, Refusal):
            clean = gradient
        changed = [blob for blob in suspects if self._differs(blob, clean, np.zeros_like(stale))]
        if not changed:
            return Notes([Observation("flag-old-diff", *(b.name for b in suspects), flags=flags)])
        return self._judge(frozen, changed, clean)

    def _judge(self, frozen: Frozen, changed: Frozen, gradient: Array) -> Notes:
        """Report those of the changed gradients that do not fit forward."""
        wrong, doubts = changed, []
        if self.judge_anew:
            outcome = self.judge_anew([blob.name for blob in frozen])
            wrong, names = list(filter(outcome.is_faulty, changed)), {b.name for b in changed}
            doubts = [doubt for doubt in outcome.doubts if names.issuperset(doubt.blobs)]
        if not wrong:
            return Notes(doubts=doubts)
        kind = "flag-spoils" if any(gradient[b.span].any() for b in wrong) else "flag-loses"
        flags = [_flag(blob) for blob in frozen]
        return Notes([Observation(kind, *(blob.name for blob in wrong), flags=flags)])

    def _backward(self, frozen: Frozen, old: Array, written: list[str]) -> Array | Refusal:
        """Run with `old` values in the diffs, and with the flags of `frozen` off."""
        harness = self.baseline.harness
        harness.forward(old)
        watched = {blob.name: harness.blob(blob) for blob in frozen}
        checked = {blob.name for blob in harness.inputs}
        for slot in harness.slots["bottom"]:
            if slot.name not in checked:
                watched[slot.name] = skipped = harness.blob(slot)
                skipped.diff[skipped.diff == 0] = _NOT_ZERO
        before = {name: blob.diff.copy() for name, blob in watched.items()}
        gradient = attempt(harness.backward, self.baseline.top_diff, frozen)
        written += [n for n, diff in before.items() if not is_identical(watched[n].diff, diff)]
        return gradient

    def _differs(
        self, blob: FlatBlob, gradient: Array, stale: Array, strictly: bool = False
    ) -> bool:
        """Hold a blob's diff against the baseline's, which a parameter adds to its old one."""
        baseline = self.baseline
        got, old, usual = gradient[blob.span], stale[blob.span], baseline.gradient[blob.span]
        if blob.role == "bottom" and is_identical(got, usual):
            return False
        if strictly:
            allowed = baseline.harness.precision.floor * (baseline.sizes[blob.name] + np.abs(old))
        else:
            allowed = baseline.allowed(blob) + baseline.agreement * np.abs(old)
        agrees = np.abs(got - (usual + old if blob.role == "param" else usual)) <= allowed
        is_never_written = is_identical(got, old) and not usual.any()
        return not (is_never_written or (agrees | ~np.isfinite(usual)).all())


def _choices(inputs: FlatLayout) -> Iterator[Frozen]:
    """Give the sets of blobs to freeze, the smallest first.

    Of many blobs, they are each one, all parameters, all bottoms, and all but each one.
    """
    blobs = [blob for blob in inputs if blob.count]
    if len(blobs) <= _EVERY_CHOICE:
        for size in range(1, len(blobs) + 1):
            yield from combinations(blobs, size)
        return
    yield from ([blob] for blob in blobs)
    yield from filter(None, ([b for b in blobs if b.role == role] for role in ("param", "bottom")))
    yield from ([other for other in blobs if other is not blob] for blob in blobs)


def _only_in(blobs: Frozen, values: Array) -> Array:
    kept = np.zeros_like(values)
    for blob in blobs:
        kept[blob.span] = values[blob.span]
    return kept


def _flag(blob: FlatBlob) -> str:
    flags = "param_propagate_down" if blob.role == "param" else "propagate_down"
    return f"{flags}[{blob.number}]"
