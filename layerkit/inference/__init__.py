"""Finding a layer's inputs: its bottoms, their kinds of value, its tops and the options it needs.

`infer` is the entry point. Nothing is known of a layer for sure, so a `Guess` at its inputs is
tried, and mended by what the layer objects to. docs/inputs.md has the rules and their reasons.

    given             what is wrong with inputs that the user gave
    verdict           checking each use of the layer, and giving the result that counts
    blame             whose fault a failure is                     add a rule here
    rechecks          checking again, on another guess
    search            from templates, through repairs, to guesses that give the layer work
    repairs           from an objection to other guesses           add a repair here
    option_repairs    those that set options
    shape_repairs     those that change shapes
    templates         the bottoms to start from                    add a template here
    trials            running one guess, and probing what forward does with each bottom
    objections        what a layer has against a guess
    target            the layer to search for, and what is known of it beforehand
    examples          its uses in the fork's prototxts and gtest files
    guess, faults     plain data; the kinds of failure

The search draws nothing but the bottoms' values, and counts its budget in trials. So it repeats.
"""

from .faults import Fault, errors_in, has_only_wrong_parameters, worst_fault
from .given import check_given, remarks_on_given, with_skip_advice
from .guess import Checked, Guess, NoInputs
from .option_repairs import NO_EFFECT
from .rechecks import Run
from .search import usable_guesses
from .target import Target, leader
from .verdict import infer, infer_or_raise

__all__ = [
    "NO_EFFECT",
    "Checked",
    "Fault",
    "Guess",
    "NoInputs",
    "Run",
    "Target",
    "check_given",
    "errors_in",
    "has_only_wrong_parameters",
    "infer",
    "infer_or_raise",
    "leader",
    "remarks_on_given",
    "usable_guesses",
    "with_skip_advice",
    "worst_fault",
]
