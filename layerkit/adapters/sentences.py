"""The words of a report on torch or JAX code, where those for a Caffe layer would mislead."""

from ..traits import Sentences
from .call import VariantKind as Kind

_NONLINEAR = (
    "backward must be linear in grad_output, but the gradient of {blobs} is not: %s. Multiply by "
    "grad_output once, and do not clip or rectify it."
)
_IGNORES = (
    "Whatever the grad_output of {tops}, backward gives the same %sgradient for {blobs}. It is "
    "then wrong once the result is scaled, averaged or used by anything else. Return "
    "grad_output * gradient."
)
_NOT_FINITE = "forward is not finite on the given inputs: {element} is {value}. "
_FIXED = " If the function has no gradient there, pass it as an integer, or skip it."

_FINDINGS = {
    ("error", "stateful-forward"): {
        "forward-remembers": "On the same inputs, {blobs} depends on earlier calls. Look for an "
        "argument, an attribute or a global that forward changes.",
    },
    ("error", "ignores-top-diff"): {
        "ignores-top-diff": _IGNORES % "",
        "ignores-one-top-diff": _IGNORES % "share of the ",
    },
    ("error", "nonlinear-in-top-diff"): {
        "top-diff-does-not-scale": _NONLINEAR
        % "a grad_output of {scaled:.3g} does not give {scale:.3g} times what {plain:.3g} gives",
        "top-diffs-do-not-add": _NONLINEAR
        % "the gradients of two grad_outputs do not add up to that of their sum",
        "term-without-top-diff": _NONLINEAR
        % "a grad_output of 0 does not give 0, so some term is not multiplied by it",
    },
    ("warning", "low-precision"): {
        "bends-far-out": "In float32, the gradient of {blobs} does not follow a grad_output that "
        "is very large or very small, as after loss scaling. In float64 it does.",
    },
}
_OTHERS = {
    "not-finite-on-drawn-parameters": _NOT_FINITE
    + "Choose inputs at which it is finite. {blobs} held one value, and was drawn at random: pass "
    "params to choose values.",
    "all-zero": "The whole Jacobian is zero, in backward and in forward's differences alike, so "
    "nothing was tested. Choose inputs at which the function is not flat.",
    "no-usable-step": "No step in either direction is usable at {inputs}, such as {element}: "
    "{failure}" + _FIXED,
    "no-usable-slope": "No slope along {blob} could be measured: {failure}" + _FIXED,
    "unlocated": "The gradient of {blob} disagrees with forward in sum, but at no entry that "
    'could be found. Try smaller inputs, with mode="exhaustive".',
    "too-noisy": "The effect of {blob} on the outputs is too small beside their rounding error to "
    "test its gradient. Try float64, a tighter tolerance in any solver, smaller shapes, or values "
    "at which it matters more.",
    "not-additive": "is not linear in grad_output: for a dense one, it is not the sum of the "
    "parts' gradients. Look for an indexed assignment that should add, or a test for zeros.",
    "misread-top-diff": "the grad_output of {blob} is read {how}",
    "drew-again": "The first random draw hid a whole gradient, so it drew again.",
    "drew-parameters": "Drew {blobs} at random for the check, since a constant hides faults.",
    "setups-differ": "It draws constants that it keeps, from a source that cannot be seeded.",
    "twin-of-another-setup": "So the differences are not taken in float64.",
    "twin-differs": "The differences are not taken in float64, as its outputs differ there.",
    "right-at-ones": "With a grad_output of all ones it is right, but that hides values in the "
    "wrong places: check again once this is mended.",
    "right-at-one": "With a grad_output of 1 it is right, so its values are otherwise right.",
    "wrong-at-one": "Even with a grad_output of 1, the gradient of {blob} is wrong.",
    "scaled-at-one": "Even with a grad_output of 1, the gradient of {blob} is {factor:.4g} times "
    "the true one.",
}


def _variant(
    kind: Kind, code: str, when: str, advice: str, raising: str = "error", wrong: str = "error"
) -> Sentences:
    """Word all that can happen when a call is made in another way. The last two are severities."""
    tops = {f"{kind}-tops": f"{when}, {{blobs}} has other values. {advice}"}
    gradient = {f"{kind}-gradient": f"{when}, the gradient of {{blobs}} is wrong. {advice}"}
    raises = {f"{kind}-raises": f"{when}, backward raises {{refusal}}. {advice}"}
    return _joined(
        Sentences({("error", code): tops}),
        Sentences({(wrong, code): gradient}),
        Sentences({(raising, code): raises}),
        Sentences({}, {f"{kind}-refused": f"{when}, it was not tested, as it raises {{refusal}}."}),
    )


def _joined(*parts: Sentences) -> Sentences:
    findings: dict[tuple[str, str], dict[str, str]] = {}
    for part in parts:
        for key, kinds in part.findings.items():
            findings.setdefault(key, {}).update(kinds)
    return Sentences(findings, {k: v for part in parts for k, v in part.others.items()}, "input")


_COMMON = Sentences(_FINDINGS, _OTHERS)
_ONLY = "When the gradient of only {names} is asked for"
_SCATTERED = "When {names} is not contiguous, as after a transpose or a slice"
_CONTIGUOUS = "Call .contiguous() on it before any code that takes its memory to be in order."

TORCH = _joined(
    _COMMON,
    Sentences(
        {
            ("error", "modifies-input"): {
                "changes-bottom": "{stage} overwrites {blobs} without autograd's knowledge, and "
                "other operations may still need it. Work on a copy. To work in place in forward, "
                "call ctx.mark_dirty on it and return it.",
                "changes-loss-weight": "backward overwrites the grad_output of {blob}. Autograd "
                "gives that same tensor to other operations, as at a residual connection, which "
                "then get a wrong gradient. Write grad_output * x, not grad_output.mul_(x).",
            },
            ("error", "assumes-contiguous"): {
                f"{Kind.CONTIGUOUS}-mends": "The gradient of {blobs} is right once {names} is "
                f"made contiguous, and wrong with the strides that were given. {_CONTIGUOUS}",
            },
        },
        {
            "missing-gradient": "Look for a None that backward returns, the wrong index into "
            "ctx.needs_input_grad, or a detach, .data or .item() on the way.",
        },
    ),
    _variant(
        Kind.FLAGS,
        "propagate-down",
        _ONLY,
        "That is so in training once the other inputs are data or frozen. "
        "ctx.needs_input_grad[i] is for forward's argument i, and must guard that gradient alone.",
    ),
    _variant(Kind.CONTIGUOUS, "assumes-contiguous", "With {names} contiguous", "", "warning"),
    _variant(Kind.SCATTERED, "assumes-contiguous", _SCATTERED, _CONTIGUOUS, "warning"),
    _variant(
        Kind.SCATTERED_IN_TORCH,
        "assumes-contiguous",
        _SCATTERED,
        f"All of backward is torch's own. {_CONTIGUOUS}",
        raising="warning",
        wrong="warning",
    ),
    _variant(
        Kind.SCATTERED_GRAD,
        "assumes-contiguous",
        "When grad_output is not contiguous, as when a transpose or a sum comes next",
        _CONTIGUOUS,
        "warning",
    ),
    _variant(
        Kind.ONE_OUTPUT,
        "wrong-gradient",
        "When the loss uses only one of the outputs",
        "After ctx.set_materialize_grads(False), each of the others has a grad_output of None.",
    ),
    _variant(
        Kind.TWICE,
        "wrong-gradient",
        "In a second backward, after retain_graph=True",
        "Do not change or drop what forward has saved.",
        "warning",
    ),
    _variant(
        Kind.CREATE_GRAPH,
        "wrong-gradient",
        "With create_graph=True",
        "Look at what backward does when torch.is_grad_enabled().",
    ),
)
JAX = _joined(
    _COMMON,
    Sentences(
        {},
        {
            "missing-gradient": "Look for a None or zeros that the backward rule returns, or a "
            "stop_gradient on the way. If that is meant, skip the input or the output.",
        },
    ),
    _variant(
        Kind.FLAGS,
        "propagate-down",
        _ONLY,
        "With symbolic_zeros, look at which argument's `perturbed` or zero tangent is tested.",
    ),
    _variant(
        Kind.FORWARD_RULE,
        "forward-mismatch",
        "Under jax.grad or jax.vjp",
        "Training uses those. The forward rule of a custom_vjp, and the rule of a custom_jvp, must "
        "return the function's own value.",
    ),
)

_DIFFERENTIABLE = (
    "For a second derivative, backward must be made of torch operations on grad_output and on the "
    "saved inputs and outputs. once_differentiable, numpy, and a value that forward computed and "
    "kept on the side all count as constants."
)
_RESIDUALS = (
    "For a second derivative, JAX differentiates the forward rule's residuals and the backward "
    "rule. Look for a stop_gradient or a wrong custom rule in either."
)
_CODES = ("missing-gradient", "wrong-gradient", "wrong-scale")
TORCH_SECOND_ORDER = _joined(TORCH, Sentences({}, dict.fromkeys(_CODES, _DIFFERENTIABLE)))
JAX_SECOND_ORDER = _joined(JAX, Sentences({}, dict.fromkeys(_CODES, _RESIDUALS)))
