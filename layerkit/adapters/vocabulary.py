"""The words of a report on torch or JAX code, where those for a Caffe layer would mislead.

checks/sentences/ has the sentences, and describes the slots that these words fill.
"""

from ..support.wording import Vocabulary
from .call import VariantKind

_COMMON = Vocabulary(
    phrases={
        "top diff": "grad_output",
        "the top diff": "grad_output",
        "the diff": "the incoming gradient",
        "the layer": "the function",
        "the tops": "the outputs",
        "its tops": "its outputs",
        "smaller blobs": "smaller shapes",
        "came from a random draw": "had equal elements, and was drawn at random",
        "very large or very small": "very large or very small, as after loss scaling",
        "why-the-top-diff-matters": "It is then wrong once the result is scaled, averaged or used "
        "by anything else.",
        "multiply-by-the-top-diff": "Return grad_output * gradient",
        "forget-earlier-calls": "Look for an argument, an attribute or a global that forward "
        "changes.",
        "add-the-parts": "Look for an indexed assignment that should add, or a test for zeros.",
        "leave-labels-out": "If the function has no gradient there, pass it as an integer, or "
        "skip it.",
        "drew-again": "The first random draw hid a whole gradient, so it drew again.",
        "drew-parameters": "Drew {blobs} at random for the check, since a constant hides faults.",
        "setups-differ": "It draws constants that it keeps, from a source that cannot be seeded.",
        "reference-is-another-setup": "So the differences are not taken in float64.",
        "jitters-within": "Two runs of backward differ by up to {size:.1g}, which nondet_tol "
        "allows. The check took that for noise, so it sees less.",
        "ways-not-tried": "Since it depends on earlier calls, it was not tried with undefined or "
        "batched gradients, nor with dense tangents. Mend that first, or switch those tests off.",
        "no-entries": "The Jacobian has no entries, since {why}. So no value could be wrong, and "
        "the check only saw that the function runs.",
    },
    findings={
        ("error", "wrong-gradient"): {
            "jitters-beyond": "Two runs of backward on the same values differ by up to "
            "{size:.2g}, which is more than the nondet_tol of {tolerance:g}.",
        },
    },
)


def _variant(
    kind: VariantKind,
    code: str,
    when: str,
    advice: str,
    raising: str = "error",
    wrong: str = "error",
    stage: str = "backward",
) -> Vocabulary:
    """Word all that can happen in another way of calling. `raising` and `wrong` are severities."""
    tops = {f"{kind}-tops": f"{when}, {{blobs}} has other values. {advice}"}
    gradient = {f"{kind}-gradient": f"{when}, the gradient of {{blobs}} is wrong. {advice}"}
    raises = {f"{kind}-raises": f"{when}, {stage} raises {{refusal}}. {advice}"}
    return _joined(
        Vocabulary(findings={("error", code): tops}),
        Vocabulary(findings={(wrong, code): gradient}),
        Vocabulary(findings={(raising, code): raises}),
        Vocabulary({f"{kind}-refused": f"{when}, it was not tested, as it raises {{refusal}}."}),
    )


def _joined(*parts: Vocabulary) -> Vocabulary:
    phrases: dict[str, str] = {}
    findings: dict[tuple[str, str], dict[str, str]] = {}
    for part in parts:
        phrases.update(part.phrases)
        for grade, kinds in part.findings.items():
            findings.setdefault(grade, {}).update(kinds)
    return Vocabulary(phrases, findings, noun="input")


_ONLY = "When the gradient of only {names} is asked for"
_SCATTERED = "When {names} is not contiguous, as after a transpose or a slice"
_CONTIGUOUS = "Call .contiguous() on it before any code that takes its memory to be in order."

TORCH = _joined(
    _COMMON,
    Vocabulary(
        phrases={
            "changes-bottom": "{stage} overwrites {blobs} without autograd's knowledge, and other "
            "operations may still need it. Work on a copy. To work in place in forward, call "
            "ctx.mark_dirty on it and return it.",
            "changes-loss-weight": "backward overwrites the grad_output of {blob}. Autograd gives "
            "that same tensor to other operations, as at a residual connection, which then get a "
            "wrong gradient. Write grad_output * x, not grad_output.mul_(x).",
            "advice-on-missing-gradient": "Look for a None that backward returns, the wrong index "
            "into ctx.needs_input_grad, or a detach, .data or .item() on the way.",
        },
        findings={
            ("error", "assumes-contiguous"): {
                f"{VariantKind.CONTIGUOUS}-mends": "The gradient of {blobs} is right once "
                "{names} is made contiguous, and wrong with the strides that were given. "
                + _CONTIGUOUS,
            },
        },
    ),
    _variant(
        VariantKind.FLAGS,
        "propagate-down",
        _ONLY,
        "That is so in training once the other inputs are data or frozen. "
        "ctx.needs_input_grad[i] is for forward's argument i, and must guard that gradient alone.",
    ),
    _variant(
        VariantKind.CONTIGUOUS, "assumes-contiguous", "With {names} contiguous", "", "warning"
    ),
    _variant(VariantKind.SCATTERED, "assumes-contiguous", _SCATTERED, _CONTIGUOUS, "warning"),
    _variant(
        VariantKind.SCATTERED_IN_TORCH,
        "assumes-contiguous",
        _SCATTERED,
        f"All of backward is torch's own. {_CONTIGUOUS}",
        raising="warning",
        wrong="warning",
    ),
    _variant(
        VariantKind.SCATTERED_GRAD,
        "assumes-contiguous",
        "When grad_output is not contiguous, as when a transpose or a sum comes next",
        _CONTIGUOUS,
        "warning",
    ),
    _variant(
        VariantKind.ONE_OUTPUT,
        "wrong-gradient",
        "When the loss uses only one of the outputs",
        "After ctx.set_materialize_grads(False), each of the others has a grad_output of None.",
    ),
    _variant(
        VariantKind.UNDEFINED,
        "wrong-gradient",
        "When grad_output is undefined, as when a later backward returns None",
        "After ctx.set_materialize_grads(False) it arrives as None, which stands for zeros. "
        "check_undefined_grad=False leaves this test out.",
    ),
    _variant(
        VariantKind.BATCHED,
        "wrong-gradient",
        "With a batch of grad_outputs, as in jacobian(vectorize=True)",
        "backward must run under vmap: with no .item(), numpy or branch on grad_output, and no "
        "write of it into a tensor that has no batch.",
    ),
    _variant(
        VariantKind.TWICE,
        "wrong-gradient",
        "In a second backward, after retain_graph=True",
        "Do not change or drop what forward has saved.",
        "warning",
    ),
    _variant(
        VariantKind.CREATE_GRAPH,
        "wrong-gradient",
        "With create_graph=True",
        "Look at what backward does when torch.is_grad_enabled().",
    ),
)
JAX = _joined(
    _COMMON,
    Vocabulary(
        phrases={
            "advice-on-missing-gradient": "Look for a None or zeros that the backward rule "
            "returns, or a stop_gradient on the way. If that is meant, skip the input or the "
            "output.",
        },
    ),
    _variant(
        VariantKind.FLAGS,
        "propagate-down",
        _ONLY,
        "With symbolic_zeros, look at which argument's `perturbed` or zero tangent is tested.",
    ),
    _variant(
        VariantKind.ONE_OUTPUT,
        "wrong-gradient",
        "When the loss uses only one of the outputs",
        "With symbolic_zeros, each of the others has a SymbolicZero as its cotangent.",
    ),
    _variant(
        VariantKind.BATCHED,
        "wrong-gradient",
        "With a batch of cotangents, as in jax.jacrev",
        "The backward rule must run under jax.vmap.",
    ),
    _variant(
        VariantKind.FORWARD_RULE,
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
_ADVICE = "advice-on-missing-gradient", "advice-on-wrong-gradient", "advice-on-wrong-scale"
TORCH_SECOND_ORDER = _joined(TORCH, Vocabulary(dict.fromkeys(_ADVICE, _DIFFERENTIABLE)))
JAX_SECOND_ORDER = _joined(JAX, Vocabulary(dict.fromkeys(_ADVICE, _RESIDUALS)))

_FORWARD_MODE = _joined(
    Vocabulary(
        phrases={
            "advice-on-missing-gradient": "Look for a tangent that the JVP leaves out, or a "
            "detach or stop_gradient on the way.",
            "no-backward": "It has no JVP: {why}. Write one, or check reverse mode alone.",
        }
    ),
    _variant(
        VariantKind.DENSE_TANGENT,
        "nonlinear-in-top-diff",
        "For a dense tangent that is very large or very small",
        "A JVP must be linear in the tangents: multiply by each once, and do not clip or rectify.",
        stage="the JVP",
    ),
    _variant(
        VariantKind.UNDEFINED,
        "wrong-gradient",
        "When only one input has a tangent",
        "The others' may then arrive as None or as a SymbolicZero, which stand for zeros. "
        "check_undefined_grad=False leaves this test out.",
        stage="the JVP",
    ),
    _variant(
        VariantKind.BATCHED,
        "wrong-gradient",
        "With a batch of tangents, as in jacfwd",
        "The JVP must run under vmap: with no .item(), numpy or branch on a tangent.",
        stage="the JVP",
    ),
)


def in_forward_mode(vocabulary: Vocabulary) -> Vocabulary:
    return _joined(vocabulary, _FORWARD_MODE)
