"""The sentences of a model's comparison. checks/sentences/ describes how slots are filled.

"The port" is whatever the net is compared with, though it may be the original. So advice says
what each side could change.
"""

from ..support.wording import Vocabulary

_FORWARD = {
    "layer-has-cause": "The first layer that differs is {layer}. {cause} With that change to the "
    "net's layer, the two agree.",
    "layer-differs": "The first layer that differs is {layer}. Its bottoms agree, but {how}",
    "span-differs": "The first difference lies in the {count} layers from {first} to {last}. The "
    "port shows none of the values between them, so it cannot be told in which. Their bottoms "
    "agree, but {how}",
    "bottom-differs": "The first difference lies just before {layer}. The port gives that layer "
    "another bottom, {value}, on which the two agree. Look for a step that only the port has.",
    "unreturned": "The port computes the output of {layer}, of shape {shape}, in {value}. But it "
    "returns {returns}.",
}

_BACKWARD = {
    "gradient-differs": "The outputs agree, but going backward the gradients first differ "
    "{where}. That of {name} {how}. In all, they differ for {names}.",
}

_PARTS = {
    "own-top": "its top",
    "top-of": "the top of {layer}",
    "like-none": "{whose}, of shape {shape}, is like none of the port's values.",
    "other-shape": "{whose} does not. In its place the port has {value}, of shape {theirs} for "
    "{ours}.",
    "off-by": "{whose} does not. In its place the port has {value}, which is off by {gap:.2g} of "
    "its largest value.",
    "may-be-fused": "If the port fuses it with {names}, the cause may lie there.",
    "left-out-of-port": "The port goes on from the bottom, as if nothing stood there.",
    "parameters-lacking": "No parameter of the port equals its {layers}.",
    "net-has-no-weights": "A parameter still holds the zeros of its filler: give the net its "
    "weights.",
    "ends-early": "The port returns its bottom. If it is meant to end there, skip {names}.",
    "raises-later": "Later the port raises {refusal}.",
    "at-scale": "This shows on drawn inputs with a standard deviation of {scale:g}.",
    "returns-permuted": "that with its axes in the order {order}",
    "returns-others": "other values, or another shape: {names}",
    "returns-nothing": "no tensor",
    "in-one": "in {layer}",
    "in-span": "in {names}, between which the port has none of the net's values",
    "in-sum": "where the gradients of the layers that read {layer} are added",
    "differs-by": "differs by {gap:.2g} of its largest value",
    "is-zero": "is zero in the port: look for detach or no_grad, or skip {layer!r} if it is meant "
    "to have no gradient",
}

_CAUSES = {
    "channels-reversed": "The port takes the three channels in reverse order. Caffe's models take "
    "BGR, and torch's RGB: on one side, reverse the input's channels or the first weights'.",
    "kernel-flipped": "The port's weights are the net's flipped in space, but neither Caffe, "
    "torch nor ONNX flips a kernel. Copy them as they are.",
    "kernel-flipped-once": "The port's weights are the net's flipped along axis {axis}. Copy them "
    "as they are.",
    "kernel-transposed": "The port's weights are the net's transposed in {pair}. Copy them as "
    "they are.",
    "matrix-transposed": "One side's weights are transposed. Caffe's are (outputs, inputs), as "
    "torch's are, unless the layer says transpose.",
    "flattening": "The port flattens in the order {order}, and Caffe in the order C, H, W. "
    "Permute the port's value, or reorder the columns of one side's weights.",
    "pooled-by": "The port pools by {theirs}, and the net by {ours}.",
    "rounds-down": "The port rounds the pooled size down, and the net up. In the net set "
    "round_mode: FLOOR, or in the port pass ceil_mode=True.",
    "rounds-up": "The port rounds the pooled size up, and the net down. In the net set "
    "round_mode: CEIL, or in the port pass ceil_mode=False.",
    "other-option": "The port's {option} is {theirs}, and the net's {ours}.",
    "other-number": "The port's {option} is {theirs:g}, and the net's {ours:g}.",
    "alpha-by-size": "Caffe, torch and ONNX divide alpha by the size of the window, and "
    "TensorFlow does not.",
    "padding-not-counted": "The port leaves the padding out of the average, and Caffe always "
    "counts it. In the port pass count_include_pad=True, or in the net rescale the border.",
    "padded-with-zeros": "The port pads with zeros, which can win a maximum, and Caffe's padding "
    "never does. In the port leave the padding to the pooling, or in the net pad before it.",
    "net-trains": "The net is in training mode, and takes the batch's statistics; the port is "
    'not. Read the net with phase="TEST".',
    "port-trains": "The port is in training mode, and takes the batch's statistics: call its "
    "eval().",
    "port-drops": "The port is in training mode, and drops values: call its eval().",
    "factor-ignored": "The port does not divide the mean and the variance by the scale factor in "
    "param[2], {factor:.6g}. Divide the port's, or in the net set that factor to 1.",
    "factor-multiplied": "The port multiplies the mean and the variance by the scale factor in "
    "param[2], {factor:.6g}. The net's must be the port's times that factor.",
    "statistics-unset": "The port's running mean and variance are still 0 and 1.",
    "scale-and-bias-swapped": "One side has the scale and the bias swapped.",
    "clipped-at-6": "The port has ReLU6, which stops at 6. In the port use ReLU, or in the net "
    "Clip.",
}

_DOUBTS = {
    "flat": "Every gradient is zero in both, or lost in rounding. Choose inputs at which the net "
    "is not flat, or float64.",
    "blank": "Each output has one value all over, which shows nothing of the port. Give the net "
    "its weights, or choose other inputs.",
    "random": "{layer} draws random numbers, and the port cannot draw the same. Read the net with "
    'phase="TEST", and call the port\'s eval().',
    "top-not-finite": "{blob} is not finite in the net. Choose other inputs.",
    "weights-not-finite": "{blob} holds NaN in the net. Give it other weights.",
    "may-be-missing": "These inputs are too small for {names} to do anything, so the port is "
    "untested there, and may have no such layer. Give larger inputs.",
}

_REMARKS = {
    "gradients-not-reached": "The gradients were not compared.",
    "forward-only": "The port has no gradients, so only forward was compared.",
    "resolution": "A difference would have shown at {top:.0e} of a top's largest value.",
    "resolutions": "A difference would have shown at {top:.0e} of a top's largest value, and "
    "{gradient:.0e} of a gradient's.",
    "extra-outputs": "The net has nothing like the port's {names}.",
    "unpaired": "The port learns no equal of {names}, so no gradient was compared there.",
    "lost-in-rounding": "The gradient of {names} is zero in both, or lost in rounding.",
    "left-out": "The gradient of {names} was left out.",
    "untested": "On all inputs {names} did nothing, so the port is untested there.",
    "scales": "The tops were compared on drawn inputs with standard deviations of {scales}.",
    "scale-refused": "Inputs with a standard deviation of {scale:g} were left out: {refusal}.",
    "scale-not-finite": "Inputs with a standard deviation of {scale:g} were left out, since the "
    "net is not finite there.",
}

VOCABULARY = Vocabulary(
    phrases=_PARTS | _CAUSES | _DOUBTS | _REMARKS,
    findings={("error", "forward-mismatch"): _FORWARD, ("error", "backward-mismatch"): _BACKWARD},
)
