"""Which steps of a net run backward, and for which bottoms and parameters."""

from ..traits import traits_of
from .wiring import Step


def plan_backward(steps: list[Step], force: bool) -> None:
    """A gradient is computed where something wants it and a loss can be reached."""
    _mark_wanted(steps, force)
    _keep_what_reaches_a_loss(steps, outputs(steps) if force else set())


def outputs(steps: list[Step]) -> set[str]:
    """The blobs that no layer reads after the last has written them."""
    names: set[str] = set()
    for step in steps:
        names.difference_update(step.bottom_names)
        names.update(step.top_names)
    return names


def _mark_wanted(steps: list[Step], force: bool) -> None:
    wanted: dict[str, bool] = {}  # by blob: whether the step that last wrote it wants a gradient
    for step in steps:
        layer = step.layer
        asked = [] if step.automatic else step.spec.propagate_down
        asked = asked or [wanted[name] for name in step.bottom_names]
        # As in Caffe, force_backward overrides propagate_down and a learning rate of 0.
        step.propagate_down = [
            (flag or force) and _has_gradient(step, f"bottom[{i}]") for i, flag in enumerate(asked)
        ]
        layer.param_propagate_down = [
            (flag or force) and _has_gradient(step, f"param[{i}]")
            for i, flag in enumerate(layer.param_propagate_down)
        ]
        step.needs_backward = any(step.propagate_down) or any(layer.param_propagate_down)
        for i, name in enumerate(step.top_names):
            wanted[name] = step.needs_backward and _has_gradient(step, f"top[{i}]")


def _keep_what_reaches_a_loss(steps: list[Step], written: set[str]) -> None:
    """`written` are the blobs whose diff a later step writes, or at first the user."""
    for step in reversed(steps):
        reached = [
            (name in written or weight != 0) and _has_gradient(step, f"top[{i}]")
            for i, (name, weight) in enumerate(zip(step.top_names, step.loss_weights, strict=True))
        ]
        step.idle_tops = [
            blob
            for blob, name, weight in zip(step.top, step.top_names, step.loss_weights, strict=True)
            if name not in written and not weight
        ]
        if not any(reached):
            step.needs_backward = False
            step.propagate_down = [False] * len(step.bottom)
        written.difference_update(step.top_names)  # in place, the name now means the bottom
        written.update(
            name for name, flag in zip(step.bottom_names, step.propagate_down, strict=True) if flag
        )


def _has_gradient(step: Step, blob: str) -> bool:
    with step.spec.named_in_errors():
        traits = traits_of(step.layer)
        return traits.has_backward and blob not in traits.no_gradient
