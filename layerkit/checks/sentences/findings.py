"""The sentence of each kind of finding, under its severity and its code."""

from typing import Literal

Severity = Literal["error", "warning", "note"]

_STALE_DIFF = (
    " what is already in the diff of {blobs}. Caffe never clears bottom diffs, so gradients of "
    "earlier iterations stay in. Overwrite the whole diff, or {clear-it-first}."
)
_STALE_SHAPE = (
    "%s. A layer that is set up at the new size works. Take sizes from the bottoms in "
    "{reshape, not in layer_setup}."
)
_IN_PLACE = (
    "When top[0] is bottom[0], %s. In place, forward overwrites the bottom's data, and writing "
    "the bottom diff overwrites the top diff. Keep a copy of what is needed later."
)
_IGNORES = (
    "Whatever {the diff} of {tops}, backward gives the same %sgradient for {blobs}. "
    "{why-the-top-diff-matters} {multiply-by-the-top-diff}."
)
_NONLINEAR = (
    "backward must be linear in {the top diff}, but the gradient of {blobs} is not: %s. Multiply "
    "by {the top diff} once, and do not clip or rectify it."
)
_IN_NET = (
    "In the net, %s is not what its layer gives alone on the same values. Look for state that "
    "layers share, such as a buffer on their class."
)
_FLAGS = (
    "With {flags} false, %s. That is how a net runs it beside data or a frozen layer. Let each "
    "flag guard its own gradient, and nothing that another needs."
)
_STEP = "The layer is right, and the step of {step:g} is at fault: "
_WRONG_VALUES = "The gradient of {blob} {how}"

FINDINGS: dict[tuple[Severity, str], dict[str, str]] = {
    ("error", "wrong-scale"): {"wrong-scale": _WRONG_VALUES},
    ("error", "missing-gradient"): {"missing-gradient": _WRONG_VALUES},
    ("error", "misplaced-gradient"): {"misplaced-gradient": _WRONG_VALUES},
    ("error", "non-finite"): {"non-finite": _WRONG_VALUES},
    ("error", "wrong-gradient"): {
        "wrong-gradient": _WRONG_VALUES,
        "backward-remembers": "On the same inputs, the gradient of {blobs} depends on earlier "
        "calls. Look for a buffer that is added to but never cleared, or a value cached by the "
        "first forward.",
        "top-differs-in-net": _IN_NET % "{blob}",
        "differs-in-net": _IN_NET % "the gradient of {blob}",
        "whole-loss-differs": "The net's gradient does not fit its loss, though each layer's fits "
        "its own tops. Look for a layer that reads more than its bottoms and parameters.",
    },
    ("error", "ignores-top-diff"): {
        "ignores-top-diff": _IGNORES % "",
        "ignores-one-top-diff": _IGNORES % "share of the ",
    },
    ("error", "nonlinear-in-top-diff"): {
        "nonlinear-in-top-diff": _WRONG_VALUES,
        "top-diff-does-not-scale": _NONLINEAR
        % "a {top diff} of {scaled:.3g} does not give {scale:.3g} times what {plain:.3g} gives",
        "top-diffs-do-not-add": _NONLINEAR
        % "the gradients of two {top diff}s do not add up to that of their sum",
        "term-without-top-diff": _NONLINEAR
        % "a {top diff} of 0 does not give 0, so some term is not multiplied by it",
    },
    ("error", "modifies-input"): {
        "changes-bottom": "{stage} changes the data of {blobs}, which other layers still need. "
        "Work on a copy.",
        "changes-loss-weight": "backward changes the diff of {blob}. That is where the loss "
        "weight is kept, so every later pass gets another weight. Work on a copy.",
    },
    ("error", "stateful-forward"): {
        "forward-remembers": "On the same inputs, {blobs} depends on earlier calls. "
        "{forget-earlier-calls}",
    },
    ("error", "unwritten-top"): {
        "unwritten-top": "forward leaves {elements} of {blobs} as it was, from {first} on. A top "
        "is not cleared between passes, so write all of it.",
        "blank-tops": "forward writes nothing into {blobs}, so there is no gradient to test.",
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
    ("error", "propagate-down"): {
        "flag-loses": _FLAGS % "the gradient of {blobs} is missing, though it is asked for",
        "flag-spoils": _FLAGS % "the gradient of {blobs} is wrong",
        "flag-raises": _FLAGS % "backward raises {refusal}, and gives no gradient of {blobs}",
        "flag-old-diff": _FLAGS
        % "backward mishandles what is already in the diff of {blobs}: it must overwrite a "
        "bottom's, and add to a parameter's",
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
    ("error", "device-mismatch"): {
        "forwards-differ": "forward on {device} is not as on {first}, {where}. {conclusion}",
        "one-device-is-wrong": "The devices differ, and {wrong} is wrong.",
        "two-devices-are-wrong": "The devices differ, and {wrong} are both wrong.",
        "all-devices-are-wrong": "The devices differ, and {wrong} are all wrong.",
    },
    ("error", "crash"): {"native-fault": "In {place}: {detail}."},  # it brings its own code
    ("error", "forward-mismatch"): {
        "shapes-differ": "{blob} has shape {ours}, and the reference's {theirs}.",
        "tops-differ": "{clauses}.",
    },
    ("error", "backward-mismatch"): {"gradients-differ": "{clauses}."},
    ("warning", "scratch-diff"): {
        "scratch-diff": "forward writes the diff of {blobs}. When this layer's backward is "
        "skipped, as with a loss_weight of 0, Caffe adds those values to the gradient from the "
        "bottom's other readers. Keep them in a buffer of the layer's own.",
    },
    ("warning", "stale-shape"): {
        "resized-forward-raises": _STALE_SHAPE % "forward raises {refusal}",
    },
    ("warning", "propagate-down"): {
        "raises-unasked": "With {flags} false, so that no gradient is asked for, backward raises "
        "{refusal}.",
        "writes-unasked": "backward writes the diff of {blobs} when that gradient is not asked "
        "for. That spoils no other gradient. Test propagate_down[i], or {parameter-flags}[i], "
        "first.",
    },
    ("warning", "low-precision"): {
        "rounds-inside": "In this {run} run, {stage} rounds to {format} inside, as a cast or a "
        "buffer of that type would. The check allowed for that noise, so it sees less.",
        "noisy-inside": "In this {run} run, {stage} is as noisy as if it rounded to {format} "
        "inside. The check allowed for that noise, so it sees less.",
        "nonlinear-at-extremes": "In float32, the gradient of {blobs} does not follow a "
        "{top diff} that is {very large or very small}. In float64 it does.",
        "devices-round-apart": "forward on {device} differs from the first device's by a float32 "
        "rounding, as when a kernel takes a constant as a float. Each backward was held against "
        "its own forward.",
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
    ("warning", "non-finite"): {
        "overflows": "forward overflows in float32: {element} is {value}, and {wide:.6g} in "
        "float64. Rearrange it so that no intermediate value is huge, as by subtracting the "
        "largest input before an exp.",
        "claims-from-infinite": "backward passes the {top diff} of outputs that stay infinite on "
        "to {blobs}, at inputs that change no other output. That could not be tested. It is right "
        "if forward adds a mask, and a forgotten mask if forward fills one in: to learn which, "
        "check it with a large finite value in the mask.",
    },
    ("warning", "not-pycaffe"): {"not-pycaffe": "In {place}: {problem}"},
    ("warning", "cpu-fallback"): {
        "cpu-fallback": "{missing}, so its CPU code ran, and no kernel was tested there.",
        "no-kernel-ran": "{layer} launched no kernel, so none was tested: only torch's own "
        "operators ran. If it has an extension, find out why its wrapper does not call that.",
        "inputs-on-cpu": "{layer} had CPU tensors and launched no kernel, so only its CPU code was "
        'tested. For its kernels, give it CUDA tensors, or device="cuda-emulated".',
    },
    ("note", "kink"): {
        "end-of-domain": "On inputs far from the given ones, in {place}, {detail}. The check took "
        "that for the end of the domain, and kept within it.",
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
