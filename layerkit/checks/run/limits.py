"""Refusing a check that would test nothing, or take too much."""

from .harness import Harness

MAX_JACOBIAN = 2**27  # entries: several gigabytes, with their intervals


def require_something_to_check(harness: Harness) -> None:
    """Refuse a layer whose Jacobian has no row or no column."""
    if not harness.top_shapes:
        raise harness.traits.refusal("nothing to check: a check needs at least one top")
    if harness.outputs.size and harness.inputs.size:
        return
    if harness.traits.handles_blobs:
        role = "bottom and parameter" if harness.outputs.size else "top"
        why = "in no_gradient, or given as integers, which count as labels"
    else:
        role = "input" if harness.outputs.size else "output"
        why = "or has no gradient"
    raise harness.traits.refusal(f"nothing to check: every {role} is skipped, empty, {why}")


def require_small_jacobian(harness: Harness) -> None:
    rows, columns = harness.outputs.size, harness.inputs.size
    if rows * columns > MAX_JACOBIAN:
        raise harness.traits.refusal(
            f"the Jacobian has {rows:,} x {columns:,} entries, over the limit of 2^27 for an "
            'exhaustive check; use smaller blobs, or layerkit.check with mode="projected"'
        )
