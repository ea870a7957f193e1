"""The words for each kind of observation. They are made last, and nothing reads them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...support.attempt import Refusal
from ...support.recorder import Recorder
from ...support.wording import counted, few, first_line, listed
from ...traits import Sentences
from ..observation import Observation
from ..report.report import Finding, Severity

_STALE_DIFF = (
    " what is already in the diff of {blobs}. Caffe never clears bottom diffs, so gradients of "
    "earlier iterations stay in. Overwrite the whole diff, or start with {blob}.diff[...] = 0."
)
_STALE_SHAPE = (
    "%s. A layer that is set up at the new size works. Take sizes from the bottoms in reshape, not "
    "in layer_setup."
)
_RESIZED = (
    "The first bottom had just changed from {} to {}. A layer that is set up at the new size works."
)
_IN_PLACE = (
    "When top[0] is bottom[0], %s. In place, forward overwrites the bottom's data, and writing "
    "the bottom diff overwrites the top diff. Keep a copy of what is needed later."
)
_IGNORES = (
    "Whatever the diff of {tops}, backward gives the same %sgradient for {blobs}. So loss_weight "
    "has no effect on training, and Caffe's checker, which sends in 2, fails it. Write: "
    "{target}.diff[...] {assign} {top}.diff * gradient."
)
_NONLINEAR = (
    "backward must be linear in the top diff, but the gradient of {blobs} is not: %s. Multiply by "
    "the top diff once, and do not clip or rectify it."
)
_IN_NET = (
    "In the net, %s is not what its layer gives alone on the same values. Look for state that "
    "layers share, such as a buffer on their class."
)
_NOT_FINITE = "forward is not finite on the given inputs: {element} is {value}. "
_STEP = "The layer is right, and the step of {step:g} is at fault: "
_LABELS = " If these are labels or indices, pass them as integers, or skip them."

# By severity and finding code, each kind's sentence.
_FINDINGS: dict[tuple[Severity, str], dict[str, str]] = {
    ("error", "modifies-input"): {
        "changes-bottom": "{stage} changes the data of {blobs}, which other layers still need. "
        "Work on a copy.",
        "changes-loss-weight": "backward changes the diff of {blob}. That is where the loss "
        "weight is kept, so every later pass gets another weight. Work on a copy.",
    },
    ("error", "stateful-forward"): {
        "forward-remembers": "On the same inputs, {blobs} depends on earlier calls. Overwrite "
        "tops and buffers in every forward. Clear state that is carried on purpose in reset(), "
        "and draw random numbers from self.rng.",
    },
    ("error", "wrong-gradient"): {
        "backward-remembers": "On the same inputs, the gradient of {blobs} depends on earlier "
        "calls. Look for a buffer that is added to but never cleared, or a value cached by the "
        "first forward.",
        "top-differs-in-net": _IN_NET % "{blob}",
        "differs-in-net": _IN_NET % "the gradient of {blob}",
        "whole-loss-differs": "The net's gradient does not fit its loss, though each layer's fits "
        "its own tops. Look for a layer that reads more than its bottoms and parameters.",
    },
    ("error", "unwritten-top"): {
        "unwritten-top": "forward leaves {left} of {blobs} as it was, from {first} on. A top is "
        "not cleared between passes, so write all of it. In a kernel, look at how the index is "
        "made from blockIdx and threadIdx, and at the number of threads.",
    },
    ("warning", "scratch-diff"): {
        "scratch-diff": "forward writes the diff of {blobs}. When this layer's backward is "
        "skipped, as with a loss_weight of 0, Caffe adds those values to the gradient from the "
        "bottom's other readers. Keep them in a buffer of the layer's own.",
    },
    ("error", "accumulates-bottom-diff"): {
        "adds-to-diff": "backward adds to" + _STALE_DIFF,
        "leaves-diff": "backward leaves, where the gradient is zero," + _STALE_DIFF,
    },
    ("error", "overwrites-param-diff"): {
        "replaces-diff": "backward replaces what is in the diff of {blobs}, but must add to it "
        "with +=. Otherwise iter_size and shared weights keep only the last gradient.",
        "shared-diff-lost": "{blob} is shared, and after this layer's backward its diff has lost "
        "what the later layers gave. Add to it with +=.",
    },
    ("error", "stale-shape"): {
        "resized-shapes": _STALE_SHAPE % "the tops keep their old shapes",
        "resized-tops": _STALE_SHAPE % "{blobs} is wrong",
        "resized-gradient": _STALE_SHAPE % "the gradient of {blobs} is wrong",
        "resized-backward-raises": _STALE_SHAPE % "backward raises {refusal}",
    },
    ("error", "unsafe-in-place"): {
        "in-place-raises": _IN_PLACE % "it raises {refusal}",
        "in-place-tops": _IN_PLACE % "{blobs} changes",
        "in-place-gradient": _IN_PLACE % "the gradient of {blobs} changes",
        "overwritten-in-net": "The gradient of {blob} is wrong in the net, since its layer's "
        "backward reads data that is overwritten in place by {layers}. Give that top another "
        "name, or keep a copy in forward.",
    },
    ("error", "ignores-top-diff"): {
        "ignores-top-diff": _IGNORES % "",
        "ignores-one-top-diff": _IGNORES % "share of the ",
    },
    ("error", "nonlinear-in-top-diff"): {
        "top-diff-does-not-scale": _NONLINEAR
        % "a top diff of {scaled:.3g} does not give {scale:.3g} times what {plain:.3g} gives",
        "top-diffs-do-not-add": _NONLINEAR
        % "the gradients of two top diffs do not add up to that of their sum",
        "term-without-top-diff": _NONLINEAR
        % "a top diff of 0 does not give 0, so some term is not multiplied by it",
    },
    ("error", "forward-mismatch"): {
        "shapes-differ": "{blob} has shape {ours}, and the reference's {theirs}.",
    },
    ("warning", "stale-shape"): {
        "resized-forward-raises": _STALE_SHAPE % "forward raises {refusal}",
    },
    ("warning", "propagate-down"): {
        "flag-raises": "With {flag} false, backward raises {refusal}.",
        "flag-changes-others": "With {flag} false, the gradient of {blobs} changes, and it must "
        "not.",
        "writes-unasked": "backward writes the diff of {blobs} when that gradient is not asked "
        "for. Test propagate_down[i], or self.param_propagate_down[i], first.",
    },
    ("warning", "low-precision"): {
        "rounds-inside": "In this {run} run, {stage} rounds to {format} inside, as a cast or a "
        "buffer of that type would. The check allowed for that noise, so it sees less.",
        "noisy-inside": "In this {run} run, {stage} is as noisy as if it rounded to {format} "
        "inside. The check allowed for that noise, so it sees less.",
        "bends-far-out": "In float32, the gradient of {blobs} does not follow a top diff that is "
        "very large or very small. In float64 it does.",
        "compared-in-float32": "{layers} rounds to float32 inside, so that is the precision "
        "compared.",
        "step-drowns": _STEP
        + "rounding error swamps differences that small. Use a larger step, or float64.",
    },
    ("warning", "zero-gradient"): {
        "zero-gradient": "The gradient of {blob} is zero on both sides, so these inputs do not "
        "test it. Choose other inputs, or skip it if it has no gradient.",
        "zero-in-both": "The gradient of {blob} is zero in both, so these inputs do not test it.",
    },
    ("note", "kink"): {
        "step-leaves-domain": _STEP
        + "it takes {element} out of the layer's domain. Use a smaller step.",
        "step-crosses-kink": _STEP
        + "within it, forward has a kink or a sharp bend along {element}, as when a maximum "
        "or a nearest neighbour changes. Use a smaller step, or layerkit.check, which needs none.",
        "kinks-visited": "On or near a kink: {counts}. Any gradient between the slopes of the two "
        "sides was accepted there, and tied inputs were also moved together.",
        "kinks-projected": "On or near a kink: {counts}. They were tested just beside it, on both "
        "sides. At the given inputs, any gradient between those of the two sides was accepted.",
    },
}
# Doubts, remarks, and what is added to another sentence.
_OTHERS = {
    "not-finite": _NOT_FINITE + "Choose inputs at which it is finite.",
    "not-finite-on-drawn-bottoms": _NOT_FINITE
    + "{blobs} came from a standard normal, which may be outside the layer's domain: pass arrays "
    "in place of shapes.",
    "not-finite-on-drawn-parameters": _NOT_FINITE
    + "Choose inputs at which it is finite. {blobs} came from a random draw: pass params to "
    "choose values.",
    "all-zero": "The whole Jacobian is zero, in backward and in forward's differences alike, so "
    "nothing was tested. Choose inputs at which the layer is not flat.",
    "no-usable-step": "No step in either direction is usable at {inputs}, such as {element}: "
    "{failure}" + _LABELS,
    "no-usable-slope": "No slope along {blob} could be measured: {failure}" + _LABELS,
    "unsettled": "The slopes along {blob} do not settle at any step. Try other inputs.",
    "unlocated": "The gradient of {blob} disagrees with forward in sum, but at no entry that "
    'could be found. Try smaller blobs, with mode="exhaustive".',
    "too-noisy": "The effect of {blob} on the tops is too small beside their rounding error to "
    "test its gradient. Try float64, a tighter tolerance in any solver, smaller "
    "blobs, or inputs at which it matters more.",
    "not-finite-in-both": "{blob} is not finite in both. Choose other inputs.",
    "all-zero-in-both": "Every gradient is zero in both. Choose other inputs.",
    "dead-end": "{layer} has no backward, so the layers below it get no gradient through it. If "
    "that is meant, list {blobs} in its no_gradient, or set propagate_down.",
    "backward-raises": "The backward of {layers} raises, so no gradient passes what is skipped.",
    "rounds-in-net": "The wiring was tested only within the rounding error of {names}.",
    "no-joint-move": "The loss is too rough for the joint move, which is a second opinion.",
    "joint-move-leaves-out": "The joint move leaves out {names}.",
    "lacks-weights": "No file gave weights to {names}.",
    "drew-in-net": "Drew {names} at random.",
    "fits-the-treads": "forward rises in small stairs, and the gradient of {blobs} is that of a "
    "tread, not of the rise. If the stairs are rounding or a solver's tolerance, backward lacks a "
    "term. If they are meant, the gradient is right. To test the rest, check it without them.",
    "noisy-backward": "The gradient of {blobs} is off, but by little more than backward's own "
    "noise, as when its terms cancel in float32. Try other inputs, or float64 in backward.",
    "stairs": "forward moves in stairs up to {height:.1g} high, as from rounding or a solver's "
    "tolerance. The check took them for noise, so it sees less. Finer ones would let it see more.",
    "no-twin-for-half": "{format} is too coarse for differences, and none could be taken in "
    "float64, so only a gross error would have shown. Let forward run in float64 too.",
    "not-additive": "is not linear in the top diff: for a dense one, it is not the sum of the "
    "parts' gradients. Look for = in place of +=, or a test of the top diff for zeros.",
    "misread-top-diff": "the diff of {blob} is read {how}",
    "found-beside": "The wrong entry of {blob} was found just beside a kink at the given inputs.",
    "drew-again": "The layer's first random draw hid a whole blob, so it drew again.",
    "after-batch": "After the batch size changes from {sizes[0]} to {sizes[1]},",
    "after-shape": "After {blob} changes from {sizes[0]} to {sizes[1]},",
    "crashes-at-batch": "Set up at a batch size of {size}, it crashes in {place}. The check made "
    "those bottoms from the given ones, so they may be invalid: check that size with your own.",
    "at-batch": "This shows at a batch size of {size}, and not at the given one.",
    "right-at-ones": "With a top diff of all ones it is right, but that hides values in the wrong "
    "places: check again once this is mended.",
    "drew-parameters": "Drew {blobs} at random.",
    "does-not-repeat": "Its gradient cannot be tested until its results repeat.",
    "setups-differ": "Each setup makes it a different function, so other sizes and in-place "
    "use were not tried. Draw its constants from self.rng.",
    "twin-of-another-setup": "The differences are not taken in float64, as each setup makes it a "
    "different function.",
    "twin-raises": "The differences are not taken in float64, as it raises {error} there.",
    "twin-differs": "The differences are not taken in float64, as its tops are different there.",
    "right-at-one": "With a top diff of 1 it is right, so nothing else is wrong with its values.",
    "unknown-at-one": "Whether it is otherwise right could not be measured.",
    "wrong-at-one": "Even with a top diff of 1, the gradient of {blob} is wrong.",
    "scaled-at-one": "Even with a top diff of 1, the gradient of {blob} is {factor:.4g} times the "
    "true one.",
}


_CAFFES = Sentences()


def finding_of(seen: Observation, own: Sentences = _CAFFES) -> Finding:
    """`own` are the layer's sentences, which come before those here."""
    rows = (*own.findings.items(), *_FINDINGS.items())
    (severity, code), kinds = next(row for row in rows if seen.kind in row[1])
    message = _filled(kinds[seen.kind], seen, own)
    return Finding(code, severity, next(iter(seen.blobs), None), message)


def sentences_of(observations: Iterable[Observation], own: Sentences = _CAFFES) -> list[str]:
    filled = (_filled(own.others.get(s.kind) or _OTHERS[s.kind], s, own) for s in observations)
    return list(dict.fromkeys(filled))


def recorded_findings(recorder: Recorder) -> Iterator[Finding]:
    """Report each place that crashed or that pycaffe refuses, and CPU code that stood in."""
    for crash in {(c.code, c.place): c for c in recorder.crashes[::-1]}.values():
        inputs = _RESIZED.format(*crash.resized) if crash.resized else crash.inputs
        message = f"In {crash.place}: {crash.detail.rstrip('.')}. {inputs}".rstrip()
        yield Finding(crash.code, "error" if crash.fatal else "warning", None, message)
    for place, problem in recorder.not_pycaffe.items():
        yield Finding("not-pycaffe", "warning", None, f"In {place}: {problem}")
    if missing := [f"{name} has no {hook}" for name, hook in recorder.fallbacks]:
        message = f"{listed(missing)}, so its CPU code ran, and no kernel was tested there."
        yield Finding("cpu-fallback", "warning", None, message)


def _filled(template: str, seen: Observation, own: Sentences) -> str:
    words = {k: _WORDING[k](fact) if k in _WORDING else fact for k, fact in seen.facts.items()}
    if seen.blobs:
        words |= {"blob": seen.blobs[0], "blobs": listed(seen.blobs)}
    for python, spelling in own.spellings.items():
        template = template.replace(python, spelling)
    before, after = (sentences_of(seen.facts.get(place, ()), own) for place in ("before", "also"))
    return " ".join([*before, template.format(**words), *after])


def _failure(refusal: Refusal | None) -> str:
    if refusal is None:
        return "forward is not finite there."
    lines = [str(refusal.error), *getattr(refusal.error, "__notes__", ())]
    return f"forward raises {type(refusal.error).__name__}: {' '.join(lines)}"


def _counts(counts: dict[str, int]) -> str:
    return listed(f"{counted(count, 'element')} of {name}" for name, count in counts.items())


# The facts that are not printed as they are.
_WORDING: dict[str, Callable[[Any], str]] = {
    "refusal": lambda refusal: first_line(refusal.error),
    "failure": _failure,
    "counts": _counts,
    "inputs": lambda count: counted(count, "input"),
    "tops": listed,
    "left": lambda count: counted(count, "element"),
    "layers": listed,
    "names": few,
}
