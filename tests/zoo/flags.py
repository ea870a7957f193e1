"""Layers whose backward depends on which gradients are asked for, wrongly or rightly."""

import numpy as np

from tests.zoo import formulas as f
from tests.zoo.kit import Formula, case, expecting, fixed, normal

wrong = expecting("propagate-down")
PAIR = normal(3, 4), normal(3, 4)
AFFINE = {"function": f.affine, "gradient": f.affine_gradient, "params": [(4, 2), (2,)]}


class Flagged(Formula):
    """`change(flags)` gives the flags that backward goes by: the bottoms', then the parameters'."""

    def __init__(self, change, function=np.multiply, gradient=f.product_gradient, **options):
        super().__init__(function, gradient, **options)
        self.change = change

    def backward_cpu(self, top, propagate_down, bottom):
        flags = self.change([*propagate_down, *self.param_propagate_down])
        self.param_propagate_down = flags[len(bottom) :]
        super().backward_cpu(top, flags[: len(bottom)], bottom)


class Branching(Formula):
    """Runs `other` in place of its gradient when some gradient is not asked for."""

    def __init__(self, function, gradient, other):
        super().__init__(function, gradient)
        self.usual, self.other = gradient, other

    def backward_cpu(self, top, propagate_down, bottom):
        self.gradient = self.usual if all(propagate_down) else self.other
        super().backward_cpu(top, propagate_down, bottom)


class SharesAValue(Formula):
    def backward_cpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            dy = top[0].diff
            bottom[0].diff[...] = dy
        if propagate_down[1]:
            bottom[1].diff[...] = dy


class OverwritesWhenFirstInTheNet(Formula):
    def backward_cpu(self, top, propagate_down, bottom):
        if not propagate_down[0] and self.param_propagate_down[0]:
            self.blobs[0].diff[...] = 0
        super().backward_cpu(top, propagate_down, bottom)


def sum_of(count, change):
    return Flagged(change, lambda *xs: sum(xs), lambda dy, *xs: (dy,) * len(xs)), *[
        normal(2)
    ] * count


def to_the_first(dy, a, b):
    return dy * (a >= b), dy * (a < b)


CASES = [
    wrong(
        "reads-only-the-first-flag",
        Flagged(lambda flags: [flags[0]] * 2),
        *PAIR,
        says=("With propagate_down[0] false, the gradient of bottom[1] is missing",),
    ),
    wrong(
        "parameters-follow-the-bottom-flag",
        Flagged(lambda flags: [flags[0] and flag for flag in flags], **AFFINE),
        normal(3, 4),
        says=("param[0] and param[1] is missing",),
    ),
    wrong(
        "bottom-needs-some-parameter-to-learn",
        Flagged(lambda flags: [flags[0] and any(flags[1:]), *flags[1:]], **AFFINE),
        normal(3, 4),
        says=("param_propagate_down[0] and param_propagate_down[1] false",),
    ),
    wrong(
        "one-of-six-alone-gets-nothing",
        *sum_of(6, lambda flags: [flag and sum(flags) > 1 for flag in flags]),
    ),
    wrong(
        "shortcut-swaps-the-factors",
        Branching(np.multiply, f.product_gradient, lambda dy, a, b: (dy * a, dy * b)),
        *PAIR,
        says=("bottom[1] is wrong",),
    ),
    wrong(
        "shortcut-gives-nan",
        Branching(np.multiply, f.product_gradient, lambda dy, a, b: (dy * np.nan,) * 2),
        *PAIR,
    ),
    wrong(
        "second-branch-needs-the-first",
        SharesAValue(np.add, None),
        *PAIR,
        says=("raises UnboundLocalError",),
    ),
    wrong(
        "overwrites-a-parameter-diff-beside-data",
        OverwritesWhenFirstInTheNet(**AFFINE),
        normal(3, 4),
        says=("already in the diff of param[0]",),
    ),
    case(
        "tie-goes-to-whichever-is-asked-for",
        Branching(np.maximum, to_the_first, lambda dy, a, b: (dy * (a >= b), dy * (b >= a))),
        fixed([1.0, 2.0, 3.0]),
        fixed([1.0, 3.0, 2.0]),
    ),
    case(
        "writes-frozen-parameters-too",
        Flagged(lambda flags: [flags[0], True, True], **AFFINE),
        normal(3, 4),
        also="propagate-down",
        says=("spoils no other gradient",),
    ),
]
