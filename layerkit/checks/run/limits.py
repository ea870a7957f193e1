"""Refusing a check that would test nothing, or take too much."""

from .harness import Harness

MAX_JACOBIAN = 2**27  # entries: several gigabytes, with their intervals


def require_something_to_check(harness: Harness) -> None:
    reason = "" if harness.top_shapes else "a check needs at least one top"
    roles = "top", "bottom and parameter"
    why = "in no_gradient, or given as integers, which count as labels"
    if not harness.traits.handles_blobs:
        roles, why = ("output", "input"), "or has no gradient"
    for role, layout in zip(roles, (harness.outputs, harness.inputs), strict=True):
        if not (layout.size or reason):
            reason = f"every {role} is skipped, empty, {why}"
    if reason:
        raise harness.traits.refusal(f"nothing to check: {reason}")


def require_small_jacobian(harness: Harness) -> None:
    rows, columns = harness.outputs.size, harness.inputs.size
    if rows * columns > MAX_JACOBIAN:
        raise harness.traits.refusal(
            f"the Jacobian has {rows:,} x {columns:,} entries, over the limit of 2^27 for an "
            'exhaustive check; use smaller blobs, or layerkit.check with mode="projected"'
        )
