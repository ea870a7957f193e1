"""Default sweeps, beside the one check that each stands for."""

from functools import partial

import timing

import layerkit as lk

IMAGE = "NxCxHxW"
SWEEPS = {
    "Pooling": {"kernel_size": [2, 3], "stride": [1, 2], "pad": [0, 1]},
    "Convolution": {"num_output": 4, "kernel_size": [2, 3], "stride": [1, 2], "group": [1, 2]},
    "TanH": {},
}


def row(name: str, options: dict[str, object]) -> tuple[object, ...]:
    layer = getattr(lk.layers, name)
    first = {option: x[0] if isinstance(x, list) else x for option, x in options.items()}
    sweep = partial(lk.sweep, layer, [IMAGE], options=options)
    check = partial(lk.check, layer(**first), [(2, 3, 4, 5)])
    cases = sum(sweep()._details.swept.counts.values())
    swept, checked = timing.best_times(sweep, check, rounds=3)
    return name, ", ".join(options) or "none", cases, swept / 1000, checked / 1000


if __name__ == "__main__":
    header = "layer", "options given", "cases", "sweep, s", "one check, s"
    timing.print_table(header, *(row(*each) for each in SWEEPS.items()))
