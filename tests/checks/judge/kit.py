"""Closed forms whose calls are counted, and the judge's stages on them."""

import numpy as np
import pytest

from layerkit.checks.judge.entries import Judge
from layerkit.checks.judge.exhaustive import check_exhaustively
from layerkit.checks.judge.sketch import take_sketch
from layerkit.checks.measure.differences import Differences
from layerkit.checks.measure.gradients import Gradients
from layerkit.checks.measure.jacobian import Jacobian
from layerkit.checks.measure.stencil import Stencil
from tests.checks.closed_form import ClosedForm

# The stages run under np.errstate in a check, and meet NaN and infinity on purpose.
QUIET = pytest.mark.filterwarnings("ignore::RuntimeWarning")


class Counted:
    """Keeps the first argument of each call of a function."""

    def __init__(self, function):
        self.function, self.calls = function, []

    def __call__(self, first, *rest):
        self.calls.append(first)
        return self.function(first, *rest)


def judge_with(forward, x, backward, *, rtol=None, noise=None, seed=0):
    function = ClosedForm(forward, x, backward)
    function.seed = seed
    differences = Differences(function, noise)
    return Judge(differences, Gradients(differences, None, rtol))


def visit(judge):
    return check_exhaustively(judge, Jacobian(judge.differences), 1, list(judge.inputs))


def faults(forward, x, backward):
    return visit(judge_with(forward, x, backward)).faults


def sketch_along_ones(judge):
    stencil = Stencil(judge.gradients.function, None)
    return take_sketch(judge, stencil, list(judge.inputs), np.ones(judge.inputs.size), 1e-4)
