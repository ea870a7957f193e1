"""The quick loops give what the harness's own would, to the bit."""

import numpy as np
import pytest

import layerkit as lk
from layerkit.checks.run import harness
from layerkit.checks.run.function import OneAtATime
from tests.checks.contract.kit import set_up
from tests.helpers import blobs, one_line
from tests.layers.catalogue import WITH_BACKWARD


def by_caffes_rule(case, dtype):
    bottom = blobs(*case.bottom(np.random.default_rng(0)), dtype=dtype)
    top = [lk.Blob(dtype=dtype) for _ in range(case.tops)]
    checker = lk.GradientChecker(1e-2, 1e-2)
    report = checker.check_gradient_exhaustive(case.layer(), bottom, top, raise_exception=False)
    tables = report.computed.tobytes(), report.estimated.tobytes()
    return tables, report.forward_calls, report.backward_calls


@pytest.mark.parametrize("case", WITH_BACKWARD, ids=lambda case: case.type)
def test_every_built_in_layer(case, monkeypatch):
    dtype = [np.float32, np.float64][WITH_BACKWARD.index(case) % 2]
    monkeypatch.setattr(harness, "_MANY", 2)
    quick = by_caffes_rule(case, dtype)
    monkeypatch.setattr(harness, "_MANY", np.inf)
    assert quick == by_caffes_rule(case, dtype)


def test_a_point_that_is_refused_is_the_only_one_without_outputs():
    _, embed = set_up(lk.layers.Embed(num_output=2, input_dim=3), [0.0, 1.0])
    columns, values = np.zeros(20, int), np.arange(20.0)

    def refuse_a_seven(bottom, top, forward=embed.layer.forward_cpu):
        if embed.layer.blobs[0].data.flat[0] == 7:
            raise ValueError("a seven")
        forward(bottom, top)

    embed.layer.forward_cpu = refuse_a_seven
    tops = embed.evaluate(OneAtATime(columns, values))
    assert np.isnan(tops).any(axis=1).tolist() == (values == 7).tolist()
    assert "to 7" in one_line(embed.refusal.error)
