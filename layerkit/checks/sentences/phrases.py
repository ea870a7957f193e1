"""The words for doubts and remarks, and the parts from which findings are put together."""

from .causes import CAUSES

_NOT_FINITE = "forward is not finite on the given inputs: {element} is {value}. "
_TOO_NOISY = (
    "The effect of {blob} on {the tops} is too small beside their rounding error to test its "
    "gradient. "
)

# What a check could not decide. Each gives advice that can be followed.
_DOUBTS = {
    "not-finite": _NOT_FINITE + "Choose inputs at which it is finite.",
    "not-finite-on-the-emulator": _NOT_FINITE
    + "On the emulator, memory that nothing has written is NaN. So look for a kernel that leaves "
    "that element out, or reads unset memory. If there is none, choose other inputs.",
    "not-finite-on-drawn-bottoms": _NOT_FINITE
    + "{blobs} came from a standard normal, which may be outside the layer's domain: pass arrays "
    "in place of shapes.",
    "not-finite-on-drawn-parameters": _NOT_FINITE
    + "Choose inputs at which it is finite. {blobs} {came from a random draw}: pass params to "
    "choose values.",
    "all-zero": "The whole Jacobian is zero, in backward and in forward's differences alike, so "
    "nothing was tested. Choose inputs at which {the layer} is not flat.",
    "no-usable-step": "No step in either direction is usable at {inputs}, such as {element}: "
    "{failure} {leave-labels-out}",
    "no-usable-direction": "No derivative with respect to {blob} could be measured: {failure} "
    "{leave-labels-out}",
    "unsettled": "The differences with respect to {blob} do not settle at any step. Try other "
    "inputs.",
    "unlocated": "The gradient of {blob} disagrees with forward in sum, but at no entry that "
    'could be found. Try {smaller blobs}, with mode="exhaustive".',
    "too-noisy": _TOO_NOISY + "Try values at which it matters more, or {smaller blobs}. If forward "
    "adds or fills in a huge value, as a mask does, use one such "
    "as -1e4. If it rounds or iterates inside, let it do so more finely.",
    "too-noisy-without-float64": _TOO_NOISY + "Try float64, a tighter tolerance in any solver, "
    "{smaller blobs}, or values at which it matters more.",
    "rtol-hides": "The gradient of {blob} passes only by rtol, and an error of a quarter of its "
    "largest entry could hide in what that allows. Try a smaller rtol, or {smaller blobs}, whose "
    "entries are judged one by one.",
    "format-hides": "In float64 the gradient of {blob} is right. In {format}, its rounding could "
    "hide an error of a quarter of its largest entry, as when it saturates, cancels or is a long "
    "sum. Try smaller values, {smaller blobs}, or a wider dtype.",
    "swamped": "Some outputs are so large that rounding hides what {blobs} does to them. They do "
    "depend on it, and backward gives no gradient for that. If a mask makes them large, use a "
    "value such as -1e4.",
    "fits-the-local-slope": "forward is quantised: it moves in small jumps. The gradient of "
    "{blobs} is the slope between two jumps, and not the average slope over many. If the jumps are "
    "rounding or a solver's tolerance, backward lacks a term. If they are meant, the gradient is "
    "right. To test the rest, check it without them.",
    "noisy-backward": "backward is too noisy for the gradient of {blob} to be tested, as when "
    "its terms cancel in float32. Try other inputs, or a wider format inside backward.",
    "no-reference-for-half": "{format} is too coarse for differences, and none could be taken in "
    "float64, so only a gross error would have shown. Let forward run in float64 too.",
    "not-finite-in-both": "{blob} is not finite in both. Choose other inputs.",
    "all-zero-in-both": "Every gradient is zero in both. Choose other inputs.",
    "no-backward": "It has no backward: {why}. So there is no gradient to check.",
    "no-backward-to-compare": "{layer}: {doubt} The tops were compared. To pass on those alone, "
    "skip the bottoms and parameters.",
    "draws-differ": "Both sides are random, and draw differently, so {blobs} cannot be compared. "
    'Turn the randomness off, as with phase="TEST" or --phase TEST, and check each side alone.',
    "not-judged": "An error that is allowed ended the check, so the values were not judged. "
    "Mend it, or choose inputs at which it does not arise.",
    "dead-end": "{layer} has no backward, so the layers below it get no gradient through it. If "
    "that is meant, list {blobs} in its no_gradient, or set propagate_down.",
}

_REMARKS = {
    "drew-parameters": "Drew {blobs} at random.",
    "left-out-infinite": "Left out {elements} of {blobs}, for staying infinite.",
    "drew-again": "The layer's first random draw hid a whole blob, so it drew again.",
    "does-not-repeat": "Its gradient cannot be tested until its results repeat.",
    "setups-differ": "Each setup makes it a different function, so other sizes and in-place "
    "use were not tried. Draw its constants from {generator}.",
    "reference-is-another-setup": "The differences are not taken in float64, as each setup makes "
    "it a different function.",
    "reference-raises": "The differences are not taken in float64, as it raises {error} there.",
    "reference-differs": "The differences are not taken in float64, as {its tops} are different "
    "there.",
    "quantised": "forward moves in jumps of up to {height:.1g}, as from rounding or a solver's "
    "tolerance. The check took them for noise, so it sees less. Finer ones would let it see more.",
    "found-beside": "The wrong entry of {blob} was found just beside a kink at the given inputs.",
    "crashes-at-batch": "Set up at a batch size of {size}, it crashes in {place}. The check made "
    "those bottoms from the given ones, so they may be invalid: check that size with your own.",
    "backward-raises": "The backward of {layers} raises, so no gradient passes what is skipped.",
    "rounds-in-net": "The wiring was tested only within the rounding error of {names}.",
    "no-joint-perturbation": "The loss is too rough to be differenced as a whole, which is a "
    "second opinion.",
    "joint-perturbation-leaves-out": "The difference of the whole loss leaves out {names}.",
    "lacks-weights": "No file gave weights to {names}.",
    "drew-in-net": "Drew {names} at random.",
}

# How a layer comes to have no backward.
_ABSENCES = {
    "has-no-top": "it has no top",
    "declares-no-gradient": "none of its blobs has a gradient",
    "backward-is-empty": "that method is absent or empty",
    "backward-declines": "that method only raises {refusal}",
}

# What goes before or after a finding's own sentence.
_ADDITIONS = {
    "allowed": "This is an error that was allowed.",
    "went-on": "The check went on, so this fault may be the cause of any other finding.",
    "look-at-the-threads": "In a kernel, look at how the index is made from blockIdx and "
    "threadIdx, and at the number of threads.",
    "forward-returns": "What forward_cpu returns is ignored: assign it to top[0].data.",
    "backward-returns": "What backward_cpu returns is ignored: assign it to bottom[0].diff.",
    "assigns-to-grad": "A Blob has no grad: its gradient is its diff.",
    "takes-bottom-first": "The arguments of backward_cpu are (top, propagate_down, bottom), in "
    "that order.",
    "in-layer": "In {layer}:",
    "on-device": "On {device}:",
    "on-all-devices": "On {devices} alike:",
    "after-batch": "After the batch size changes from {old} to {new},",
    "after-shape": "After {blob} changes from {old} to {new},",
    "at-batch": "This shows at a batch size of {size}, and not at the given one.",
    "just-resized": "The first bottom had just changed from {old} to {new}. A layer that is set "
    "up at the new size works.",
    "same-holds": "The same holds for {blobs}.",
    "that-of": "That of {blob} {how}",
    "for-one-top": "That holds for what comes from {blob}.",
    "slight": "So slight an error may be a term that backward takes for a constant. If forward "
    "iterates, or backward approximates on purpose, give an rtol.",
    "right-at-one": "With a {top diff} of 1 it is right, so nothing else is wrong with its values.",
    "right-at-ones": "With a {top diff} of all ones it is right, but that hides values in the "
    "wrong places: check again once this is mended.",
    "unknown-at-one": "Whether it is otherwise right could not be measured.",
    "wrong-at-one": "Even with a {top diff} of 1, the gradient of {blob} is wrong.",
    "scaled-at-one": "Even with a {top diff} of 1, the gradient of {blob} is {factor:.4g} times "
    "the true one.",
}

# The parts of a finding about two devices, or about a layer and its reference.
_COMPARISONS = {
    "other-top-shapes": "with top shapes {ours} for {theirs}",
    "other-top-values": "most at {element}: {ours} for {theirs}",
    "both-fit": "As each backward fits its own forward, only you can tell which is meant.",
    "neither-fits": "Both are wrong, so only you can tell which forward is meant.",
    "one-fits": "{bad} is wrong: the two passes agree on {good} alone.",
    "right-on": "It is right on {devices}.",
    "top-is": "{blob} {how}",
    "gradient-is": "the gradient of {blob} {how}",
    "times-the-reference": "is {factor:.6g} times the reference's",
    "unlike-the-reference": "differs from the reference's {where}",
    "agree-at-one": "With a top diff of 1 they agree, so one of them misuses it; check says which.",
    "lacks-hook": "{layer} has no {hook}",
}

# Advice for a layer in Python. Other kinds of layer have their own.
_ADVICE = {
    "clear-it-first": "start with {blob}.diff[...] = 0",
    "why-the-top-diff-matters": "So loss_weight has no effect on training, and Caffe's checker, "
    "which sends in 2, fails it.",
    "multiply-by-the-top-diff": "Write: {target}.diff[...] {assign} {top}.diff * gradient",
    "forget-earlier-calls": "Overwrite tops and buffers in every forward. Clear state that is "
    "carried on purpose in reset(), and draw random numbers from self.rng.",
    "add-the-parts": "Look for = in place of +=, or a test of the top diff for zeros.",
    "leave-labels-out": "If these are labels or indices, pass them as integers, or skip them.",
    "parameter-flags": "self.param_propagate_down",
    "generator": "self.rng",
}

PHRASES = {
    "own-words": "{text}",
    **_DOUBTS,
    **_REMARKS,
    **_ABSENCES,
    **CAUSES,
    **_ADDITIONS,
    **_COMPARISONS,
    **_ADVICE,
}
