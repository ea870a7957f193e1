"""The checks. Other packages use only the names that this module exports.

In Caffe's words, a blob is one array, a bottom is an input, a top is an output, and a top diff is
the cotangent that backward is given.

A line imports only from those below it. docs/method.md has the reasoning, and
docs/architecture.md follows one check from its call to its report.

    compare, gradient_checker     a layer against a reference, and against Caffe's rule
    nets/, step_at_fault          a net as its layers and as a whole; why Caffe's rule failed
    layer_check, devices          one layer, on each device, summed up in a report
    examination                   the row of stages on one device
    asides, judgement             the stage that judges the values, and what it saw by the way
    explain/                      from wrong values to their cause
    contract/                     Caffe's rules for buffers and calls
    judge/                        where backward disagrees with forward, and what a pass bounds
    measure/                      noise, numerical derivatives and gradients of a Function
    run/                          a layer as a Function
    report/                       the Report, and its forms
    case, allow                   the arguments, validated; errors that are to be warnings
    wording, observation          facts, and how they are put into the words of sentences/
    flat, intervals, precision    plain data
"""

from .allow import allowing, doubts_if_cut_short
from .case import Case, Mode, Options, checked_seed, is_shape
from .compare import compare_layers, comparison_report
from .explain.causes import names_a_cause
from .flat import FlatLayout, Slot, disagree, flatten, largest, looks_like_labels
from .gradient_checker import GradientChecker
from .judge.against_reference import Compared
from .judgement import is_worth_visiting
from .layer_check import check_layer, lacks_backward
from .nets.borrowing import borrowed_net
from .nets.check_net import check_net, name_of, remarks_on
from .nets.filling import filled
from .nets.rig import Trace, Watch
from .nets.skipping import Skips
from .observation import Observation, recorded
from .precision import REROUNDING, precision_of
from .report.details import Bound, Details, Failure, Finding, Mismatch, Part, Swept, Tested
from .report.report import (
    Report,
    amended,
    build_report,
    conclude,
    details_of,
    require_plotting,
    without_evidence,
)
from .run.function import Function, OneAtATime
from .run.in_place_only import as_checked
from .run.subject import Subject, first_forward
from .wording import sentence

__all__ = [
    "REROUNDING",
    "Bound",
    "Case",
    "Compared",
    "Details",
    "Failure",
    "Finding",
    "FlatLayout",
    "Function",
    "GradientChecker",
    "Mismatch",
    "Mode",
    "Observation",
    "OneAtATime",
    "Options",
    "Part",
    "Report",
    "Skips",
    "Slot",
    "Subject",
    "Swept",
    "Tested",
    "Trace",
    "Watch",
    "allowing",
    "amended",
    "as_checked",
    "borrowed_net",
    "build_report",
    "check_layer",
    "check_net",
    "checked_seed",
    "compare_layers",
    "comparison_report",
    "conclude",
    "details_of",
    "disagree",
    "doubts_if_cut_short",
    "filled",
    "first_forward",
    "flatten",
    "is_shape",
    "is_worth_visiting",
    "lacks_backward",
    "largest",
    "looks_like_labels",
    "name_of",
    "names_a_cause",
    "precision_of",
    "recorded",
    "remarks_on",
    "require_plotting",
    "sentence",
    "without_evidence",
]
