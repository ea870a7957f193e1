"""What `check` and `compare` share: running on the bottoms that are given, or else are found."""

from collections.abc import Callable, Sequence
from typing import Any

from ..checks import Case, Options, Report, amended
from ..inference import Target, check_given, infer_or_raise, leader
from ..layer import Layer


def on_bottoms(
    run: Callable[[Case], Report], layers: Sequence[Layer], bottom: Any, options: Options
) -> Report:
    """Run the check of one layer, or the comparison of two."""

    def target() -> Target:
        return leader([Target.of(layer, in_python=True) for layer in layers])

    if bottom is not None:
        return check_given(target, Case.of(bottom, options), lambda _, case: run(case)).report
    report, guess = infer_or_raise(target(), options, lambda _, case: run(case), may_set=())
    name, positional = ("check", "layer") if len(layers) == 1 else ("compare", "layer, reference")
    replay = guess.added_to(options).replay(name, f"{positional}, {guess.bottom_list}")
    return amended(report, replay=replay)
