"""With their inputs left out, no right layer of the zoo fails, and no faulty one passes."""

import re
from pathlib import Path

import numpy as np
import pytest

from layerkit.checks import Options
from layerkit.inference import NoInputs, Target, infer, search
from tests.checks.test_zoo import CASES
from tests.helpers import sampled

pytestmark = pytest.mark.usefixtures("small_maps")

# The bugs that no drawn values show, by what they need. A sweep or given inputs find them.
NEED_SPECIAL_VALUES = {
    "a tie": ["tie-goes-to-none", "tie-goes-to-every-input"],
    "an exact zero": [
        "abs-slope-by-division",
        "l1-loss-with-100-at-zero",
        "large-l1-loss-with-2-at-zero",
        "large-l1-loss-wrong-at-many-zeros",
        "norm-of-zero",
        "outside-both-slopes-at-a-kink",
        "root-with-a-negative-slope-at-zero",
    ],
    "huge values": ["softplus-slope-overflows", "float32-overflow"],
    "tiny values": ["wrong-only-at-tiny-inputs", "float32-underflow"],
    "more than six columns": [
        "mask-of-1e4-forgotten",
        "mask-of-1e30-forgotten",
        "float32-alone-forgets-a-mask",
    ],
    "the ignored label": [
        "ignored-label-gets-a-gradient",
        "ignored-labels-count",
        "divided-by-all-labels",
    ],
}
SPECIAL = {name for names in NEED_SPECIAL_VALUES.values() for name in names}


def verdict_without_inputs(case, monkeypatch):
    monkeypatch.setattr(search, "_BUDGET", 250)
    layer, _ = case.build(np.random.default_rng(0), np.float64)
    result = infer(Target.of(layer).with_only(()), Options(**case.options))
    return None if isinstance(result, NoInputs) else result.report.verdict


@pytest.mark.parametrize("case", sampled(CASES, 15))
def test_no_verdict_is_wrong(case, monkeypatch):
    verdict = verdict_without_inputs(case, monkeypatch)
    if case.name in SPECIAL:
        assert verdict == "pass"  # or it no longer belongs in the list
    else:
        assert verdict != ("pass" if case.errors else "fail")


def test_the_manual_lists_the_bugs_that_need_special_values():
    page = (Path(__file__).parents[2] / "docs/inputs.md").read_text()
    rows = re.findall(r"(?m)^\| ([^|]+) \| [^|]+ \| (\d+) \|$", page)
    assert dict(rows) == {need: str(len(names)) for need, names in NEED_SPECIAL_VALUES.items()}


@pytest.mark.parametrize(
    "name", ["writes-only-twelve", "masked-by-multiplying", "long-bias-sum", "saturated-inside"]
)
def test_inputs_that_would_mislead_give_no_verdict(name, monkeypatch):
    (case,) = (each for each in CASES if each.name == name)
    assert verdict_without_inputs(case, monkeypatch) == "inconclusive"
