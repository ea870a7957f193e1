"""A check leaves a layer as it was: also its own arrays, after Ctrl-C, and beside other threads."""

import random
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import layerkit as lk
from layerkit.running import state
from tests.helpers import Square, verdict_on
from tests.zoo.kit import Dropout


class Statistics:
    def __init__(self):
        self.mean = np.zeros(3)


class Tracking(Square):
    def __init__(self):
        super().__init__()
        self.mean, self.history, self.scratch = np.zeros(3), [1], lk.Blob(3)
        self.nested = {"pair": (np.zeros(3), SimpleNamespace(calls=0), Statistics())}

    def arrays(self):
        array, _, statistics = self.nested["pair"]
        return self.mean, self.scratch.data, array, statistics.mean

    def forward_cpu(self, bottom, top):
        for array in self.arrays():
            array += 1
        self.history.append(2)
        self.nested["pair"][1].calls += 1
        super().forward_cpu(bottom, top)

    def is_untouched(self):
        counts = self.history, self.nested["pair"][1].calls
        return not np.any(self.arrays()) and counts == ([1], 0)


def test_a_layers_own_arrays_and_containers_are_restored():
    layer = Tracking()
    mean = layer.mean
    lk.check(layer, [(4, 3)])
    assert layer.is_untouched() and layer.mean is mean


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_layers_own_generator_is_restored(make):
    class Sampling(Square):
        def forward_cpu(self, bottom, top):
            self.sample = self.generator.random()
            super().forward_cpu(bottom, top)

    layer = Sampling()
    layer.generator = make(0)
    lk.check(layer, [(4, 3)])
    assert layer.generator.random() == make(0).random()


@pytest.mark.parametrize("lines_before", range(0, 40, 2))
def test_ctrl_c_during_the_clean_up_loses_nothing(lines_before):
    layer, left = Tracking(), [lines_before]
    layer.rng, layer.blobs = np.random.default_rng(0), [lk.Blob(2)]
    before = np.random.get_state()[1].tolist()

    def interrupt(frame, event, _):
        if frame.f_code.co_filename == state.__file__:
            left[0] -= event == "line"
            if left[0] < 0:
                raise KeyboardInterrupt  # which also ends the tracing
            return interrupt

    with pytest.raises(KeyboardInterrupt), state.borrowed(layer):
        layer.blobs[0].data = np.random.rand(2000)[:2]
        layer.forward_cpu([lk.Blob(3)], [lk.Blob(3)])
        sys.settrace(interrupt)
    sys.settrace(None)
    assert layer.is_untouched() and not layer.blobs[0].data.any()
    assert np.random.get_state()[1].tolist() == before


@pytest.mark.parametrize("is_shared", [False, True])
def test_checks_in_two_threads_do_not_disturb_each_other(is_shared):
    layers = [Dropout(lambda _, shape: np.random.rand(*shape)) for _ in range(8)]
    before, interval = np.random.get_state()[1].tolist(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as pool:
            reports = pool.map(
                lambda each: verdict_on(each, [(9, 9)]), layers[:1] * 8 if is_shared else layers
            )
    finally:
        sys.setswitchinterval(interval)
    assert [report.verdict for report in reports] == ["pass"] * 8
    assert np.random.get_state()[1].tolist() == before
