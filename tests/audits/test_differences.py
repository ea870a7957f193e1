"""A changed stock layer beside the built-in one. Subclasses of that stand in for a fork's C++."""

from pathlib import Path

import layerkit as lk
from layerkit.audits.differences import measured_differences
from layerkit.audits.rows import Found
from layerkit.inference import Target


def differences(cls):
    name = cls.__base__.__name__
    return measured_differences(Found(f"{name}Layer", name, Path()), Target.of_class(cls, {}), 1)


def test_an_optional_bottom_with_the_same_values():
    class Masked(lk.layers.AbsVal):
        num_bottoms = 1, 2

    found, said = differences(Masked)
    assert found == ["Its number of bottoms is 1 to 2, and 1 in Caffe."]
    assert said == "Its values are those of Caffe's in 2 cases."


def test_a_difference_that_only_an_option_shows():
    class Plain(lk.layers.ReLU):
        def forward_cpu(self, bottom, top):
            super().forward_cpu(bottom, top)
            top[0].data[...] += self.negative_slope

    (difference,), _ = differences(Plain)
    assert "-o negative_slope=0.5" in difference and "top[0]" in difference
