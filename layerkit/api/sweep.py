"""`sweep`: `check` over a layer's shapes, options and ranges, with each failure at its smallest."""

from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import Any

from numpy.typing import DTypeLike

from ..checks import Mode, Options, Report, conclude
from ..sweeps.bottoms import Bottoms
from ..sweeps.run import python_call, run


def sweep(
    make_layer: Any,
    bottom: Any,
    *,
    options: Mapping[str, Any] | None = None,
    sizes: Mapping[str, int | Sequence[int]] | None = None,
    cases: int | None = None,
    params: Any = None,
    tops: int | None = None,
    skip: Collection[str] = (),
    dtype: DTypeLike | None = None,
    device: str | Sequence[str] | None = None,
    mode: Mode = "auto",
    loss_weight: float = 2.0,
    rtol: float | None = None,
    in_place: bool = False,
    seed: int = 1701,
    allow: Collection[str] = (),
    raise_exception: bool = True,
) -> Report:
    """Check a layer over its shapes, options and ranges, and shrink each bug to its smallest case.

    make_layer: `make_layer(**options)` gives a layer. A class will do, and so will a layer. For
        C++, pass `functools.partial(lk.cpp.load, path)`.
    bottom: a list of patterns such as "NxCx3", "NxC:0..1" or "N:labels=C", whose capital letters
        are the sizes that vary. A bottom may also be an array, or a `function(rng, sizes)`, whose
        values stay as they are. Boxes and probabilities vary only in size.
    options: each option's choices, the plainest first. A lone value fixes it, and a list as that
        value is written `[[3, 2]]`. The booleans and enums of a built-in or C++ layer are swept
        unless they are fixed.
    sizes: a letter's only sizes, as in {"N": [1, 4]}. One that only a function uses needs them.
    cases: the most to run, not counting those that shrink a failure.

    The other keywords, and what is raised, are `check`'s. The report's `case` is that of the
    smallest failure, and its `unreached` lists the lines of forward and backward that no case ran.
    """
    __tracebackhide__ = True
    common = Options(
        params, tops, skip, dtype, device, mode, loss_weight, rtol, in_place, seed, allow
    )
    given = {"options": options or {}, "sizes": sizes or {}, "cases": cases, "seed": common.seed}
    replay = partial(python_call, make_layer, bottom, common)
    return conclude(run(make_layer, Bottoms(bottom, dtype), given, common, replay), raise_exception)
