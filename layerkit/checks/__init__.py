"""The checks. Other packages use only the names that this module exports."""

from .case import Case, Mode, Options, checked_seed, is_shape
from .compare import compare_layers, comparison_report
from .explain.sentences import recorded_findings
from .flat import FlatLayout, Slot, largest, looks_like_labels
from .gradient_checker import GradientChecker
from .judge.against_reference import Compared
from .layer_check import check_layer
from .nets.check_net import check_net, remarks_on
from .nets.filling import filled
from .nets.lending import lent
from .nets.rig import Trace, Watch
from .nets.skipping import Skips
from .precision import REROUNDING, precision_of
from .report.report import Details, Failure, Finding, Mismatch, Part, Report, Swept, build_report
from .run.function import Function, OneAtATime
from .run.harness import failed_pass
from .run.subject import Subject, first_forward

__all__ = [
    "REROUNDING",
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
    "OneAtATime",
    "Options",
    "Part",
    "Report",
    "Skips",
    "Slot",
    "Subject",
    "Swept",
    "Trace",
    "Watch",
    "build_report",
    "check_layer",
    "check_net",
    "checked_seed",
    "compare_layers",
    "comparison_report",
    "failed_pass",
    "filled",
    "first_forward",
    "is_shape",
    "largest",
    "lent",
    "looks_like_labels",
    "precision_of",
    "recorded_findings",
    "remarks_on",
]
