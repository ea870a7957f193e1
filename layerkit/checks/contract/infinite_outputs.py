"""What does backward claim of the outputs that stay infinite, and so were left out?

Forward cannot say whether such a claim is right: x + -inf, and -inf in place of x, are the same
function with different derivatives. Nor can training, which sends in a top diff of 0 there. So a
claim is a warning, and only where it looks like a forgotten mask.
"""

import numpy as np

from ...support.attempt import Refusal, attempt
from ..observation import Notes, Observation
from ..run.subject import Subject
from .baseline import Baseline


def probe_infinite_outputs(subject: Subject, baseline: Baseline) -> Notes:
    """Count them, and warn of a gradient that reaches an input from them alone."""
    harness = baseline.harness
    if not harness.infinite.size:
        return Notes()
    marked = np.zeros(harness.outputs.size)
    marked[harness.infinite] = 1
    tops = harness.outputs.names(marked)
    notes = Notes(remarks=[Observation("left-out-infinite", *tops, elements=harness.infinite.size)])
    # An infinite input is only handed on. And another setup would end this harness's use.
    if np.isinf(harness.x).any() or subject.habits.setups_differ:
        return notes
    with subject.handled(hides_infinities=False):
        plain = subject.harness(harness.dtype, harness.device)
        claimed = attempt(plain.backward, marked)
    if isinstance(claimed, Refusal):
        return notes
    names = harness.inputs.names((claimed != 0) & (baseline.gradient == 0))
    return notes + Notes([Observation("claims-from-infinite", *names)] if names else [])
