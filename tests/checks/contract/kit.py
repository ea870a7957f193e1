"""A layer that is set up as a check does it, for one probe at a time."""

import numpy as np

from layerkit.checks.case import Case, Options
from layerkit.checks.contract.first_pass import first_backward
from layerkit.checks.run.subject import Subject


def set_up(layer, x, **options):
    subject = Subject(layer, Case.of([np.asarray(x)], Options(**options)))
    return subject, subject.harness(subject.case.dtype, "cpu")


def after_first_pass(layer, x):
    subject, harness = set_up(layer, x)
    return subject, first_backward(harness)[0]
