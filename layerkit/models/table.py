"""One line for each layer of a net: what the port has for its top, and for its gradients."""

from ..net.wiring import Step
from .backward import Backward
from .forward import Forward
from .locate_gradient import GradientDiffers
from .side import only_copies
from .trial import Trial
from .values import relative

Cells = dict[str, str]  # by column


def of_tops(trial: Trial) -> dict[Step, Cells]:
    """Give each layer's line, with the gradient's cell still empty."""
    forward, lines = trial.forward, {}
    span = set(trial.differs.span if trial.differs else ())
    outputs = [
        top for top in forward.side.outputs if forward.side.step_of(top) not in trial.excused
    ]
    differing = set(forward.unmatched_below(outputs))
    for step in forward.side.rig.steps:
        if step.automatic or not step.tops:
            continue
        cells = lines[step] = {"top": "fused", "gap": "", "port": "", "gradient": ""}
        if step in span:
            cells["top"] = "DIFFERS" if len(span) == 1 else "SUSPECT"
        elif step in differing:
            cells["top"] = "differs"
        elif step in trial.idle:
            cells["top"] = "copies" if only_copies(step) else "untested"
        elif all(forward.matches[top] for top in step.tops):
            cells |= _agreeing(forward, step)
    return lines


def _agreeing(forward: Forward, step: Step) -> Cells:
    pairs = [(forward.tops[top], forward.matches[top][0]) for top in step.tops]
    error = max(relative(match.gap, ours) for ours, match in pairs)
    names = (f"{it.value.name}, axes {it.axes}" if it.axes else it.value.name for _, it in pairs)
    gap = f"{error:.0e}" if error else "0"
    return {"top": "agrees", "gap": gap, "port": ", ".join(dict.fromkeys(names))}


def of_gradient(backward: Backward, step: Step, differs: GradientDiffers | None) -> str:
    if differs and step in differs.span:
        return "DIFFERS" if len(differs.span) == 1 else "SUSPECT"
    params = (f"{step.name}/param[{i}]" for i in range(len(step.layer.blobs)))
    own = [*map(backward.of_parameters.get, params), *map(backward.of_inputs.get, step.tops)]
    tested = [each for each in own if each and not each.is_noise]
    if any(each.differs for each in tested):
        return "differs"
    return "agrees" if tested else ""
