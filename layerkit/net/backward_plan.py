"""Which steps of a net run backward, and for which bottoms and parameters."""

from collections.abc import Collection

from ..traits import traits_of
from .wiring import Step, Top


def plan_backward(steps: list[Step], force: bool) -> None:
    """A gradient is computed where something wants it and a loss can be reached."""
    mark_wanted(steps, force)
    keep_what_is_reached(steps, [*losses(steps), *(outputs(steps) if force else ())])


def losses(steps: list[Step]) -> dict[Top, float]:
    """The tops that have a loss weight."""
    pairs = (pair for step in steps for pair in zip(step.tops, step.loss_weights, strict=True))
    return {top: weight for top, weight in pairs if weight}


def outputs(steps: list[Step]) -> list[Top]:
    """The tops that no layer reads."""
    read = {top for step in steps for top in step.sources}
    return [top for step in steps for top in step.tops if top not in read]


def mark_wanted(steps: list[Step], force: bool) -> None:
    wanted: dict[Top, bool] = {}
    for step in steps:
        layer = step.layer
        asked = step.asked or [wanted[top] for top in step.sources]
        # As in Caffe, force_backward overrides propagate_down and a learning rate of 0.
        step.propagate_down = [
            (flag or force) and _has_gradient(step, f"bottom[{i}]") for i, flag in enumerate(asked)
        ]
        layer.param_propagate_down = [
            (flag or force) and _has_gradient(step, f"param[{i}]")
            for i, flag in enumerate(layer.param_propagate_down)
        ]
        step.needs_backward = any(step.propagate_down) or any(layer.param_propagate_down)
        for i, top in enumerate(step.tops):
            wanted[top] = step.needs_backward and _has_gradient(step, f"top[{i}]")


def keep_what_is_reached(steps: list[Step], starts: Collection[Top]) -> None:
    """Leave out the steps that no gradient reaches from the diffs of `starts`."""
    written = set(starts)
    for step in reversed(steps):
        step.idle_tops = [i for i, top in enumerate(step.tops) if top not in written]
        step.needs_backward &= any(
            top in written and _has_gradient(step, f"top[{i}]") for i, top in enumerate(step.tops)
        )
        step.propagate_down = [flag and step.needs_backward for flag in step.propagate_down]
        written.update(t for t, flag in zip(step.sources, step.propagate_down, strict=True) if flag)


def _has_gradient(step: Step, blob: str) -> bool:
    with step.spec.named_in_errors():
        traits = traits_of(step.layer)
        return traits.has_backward and blob not in traits.no_gradient
