"""Which uses of a layer are checked, and whose fault a failure with an option or an index is."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pytest

import layerkit as lk
from layerkit.checks import Options
from layerkit.inference import Target, infer
from layerkit.inference.examples import Example, examples_of
from layerkit.inputs.patterns import Pattern
from layerkit.support.options import Option
from layerkit.traits import Origin
from tests.helpers import one_line
from tests.zoo.kit import Formula, Loss, Neuron, elementwise

pytestmark = pytest.mark.usefixtures("small_maps")


def inferred(kind, folder, net=""):
    """Check a class whose fork is `folder`, with a net there that has these fields for it."""
    if net:
        (folder / "train.prototxt").write_text(f'layer {{ type: "{kind.__name__}" {net} }}')
    report, guess = infer(Target.of_class(kind, {}, folder), Options())
    return report.verdict, dict(guess.options), one_line(report)


class Wave(Formula):
    """Right as a sine, and with the wrong sign as a cosine."""

    num_bottoms = 1

    def __init__(self, shape: Literal["SIN", "COS"] = "SIN"):
        function, slope = (np.sin, np.cos) if shape == "SIN" else (np.cos, np.sin)
        super().__init__(function, lambda dy, x: dy * slope(x))


class AddingWave(Wave):
    def write_bottom_diff(self, blob, gradient):
        blob.diff[...] += gradient


def test_an_enum_that_changes_forward_is_tried(tmp_path):
    verdict, options, said = inferred(Wave, tmp_path)
    assert (verdict, options) == ("fail", {"shape": "COS"})
    assert "With -b 2x3x2x2 it passes." in said


def test_a_lesser_fault_of_the_defaults_does_not_hide_a_wrong_gradient(tmp_path):
    verdict, options, said = inferred(AddingWave, tmp_path)
    assert (verdict, options) == ("fail", {"shape": "COS"})
    assert "error wrong-scale" in said and "error accumulates-bottom-diff" in said


class Product(Formula):
    """Each option changes a gradient on purpose, and only `frozen` changes forward too."""

    def __init__(self, to_input: bool = True, damping: float = 1.0, frozen: bool = False):
        def gradient(dy, x, w):
            dx = damping * dy * (w + frozen) if to_input else None
            return dx, None if frozen else (dy * x).sum()

        super().__init__(lambda x, w: x * (w + frozen), gradient, params=[()])

    num_bottoms = 1


@pytest.mark.parametrize(
    ("block", "verdict", "says"),
    [
        ("to_input: false", "pass", "to_input=False switches off the gradient of bottom[0], and"),
        ("frozen: true", "pass", "frozen=True switches off the gradient of param[0]."),
        ("damping: 0.5", "fail", "Without -o damping=0.5, forward is the same and that gradient"),
    ],
)
def test_an_option_that_changes_a_gradient_on_purpose(tmp_path, block, verdict, says):
    found, _, said = inferred(Product, tmp_path, f"product_param {{ {block} }}")
    assert found == verdict and says in said, said


def test_a_switch_that_leaves_forward_alone_is_not_tried(tmp_path):
    verdict, _, said = inferred(Product, tmp_path)
    assert verdict == "pass" and "frozen=True" in said and "to_input" not in said


class Offset(Formula):
    num_bottoms = 1

    def __init__(self):
        super().__init__(lambda x, w: np.sin(x) + w, lambda dy, x, w: (dy * np.cos(x), None))
        self.param_shapes = [()]


@pytest.mark.parametrize(
    ("rate", "verdict", "says"),
    [(0, "pass", "whose lr_mult is 0 in its nets"), (1, "fail", "Only a parameter is at fault")],
)
def test_a_parameter_that_its_nets_do_not_learn(tmp_path, rate, verdict, says):
    found, _, said = inferred(Offset, tmp_path, f"param {{ lr_mult: {rate} }}")
    assert found == verdict and says in said, said


def unpooled(x, places):
    assert x.shape == places.shape and x.ndim == 4
    top = np.zeros((*x.shape[:2], 2 * x[0, 0].size))
    rows = x.reshape(*x.shape[:2], -1)
    np.put_along_axis(top, places.reshape(rows.shape).astype(int), rows, axis=2)
    return top


def pooled(dy, x, places):
    rows = places.reshape(*x.shape[:2], -1).astype(int)
    return np.take_along_axis(dy, rows, axis=2).reshape(x.shape), None


def test_indices_that_repeat_may_be_no_valid_input():
    layer = Formula(unpooled, pooled)
    layer.num_bottoms = 2
    report = lk.check(layer, raise_exception=False)
    assert report.verdict == "inconclusive", report
    assert "right if no index in bottom[1] repeats" in one_line(report)


def test_a_wrong_bottom_that_is_only_partly_read_gives_no_verdict():
    def gradient(dy, x, y):
        return dy * y.flat[0], np.ones_like(y)

    layer = Formula(lambda x, y: x * y.flat[0], gradient)
    layer.num_bottoms = 2
    report = lk.check(layer, raise_exception=False)
    assert report.verdict == "inconclusive", report
    assert "it reads only a part of bottom[1]" in one_line(report)


class AddingLog(Neuron):
    def forward_cpu(self, bottom, top):
        top[0].data[...] = np.log(np.maximum(bottom[0].data, 1e-9))

    def backward_cpu(self, top, propagate_down, bottom):
        bottom[0].diff[...] += top[0].diff / np.maximum(bottom[0].data, 1e-9)


def test_another_fault_does_not_get_a_layer_blamed_for_values_outside_its_domain():
    report = lk.check(AddingLog(), raise_exception=False)
    errors = [each.code for each in report.findings if each.severity == "error"]
    assert errors == ["accumulates-bottom-diff"] and "only a clamp" in one_line(report)


@pytest.mark.parametrize(("code", "is_said"), [("n * sizeof(float)", True), ("n", False)])
def test_code_that_takes_its_values_for_floats_is_checked_in_float32_too(code, is_said):
    layer = elementwise(np.sin, lambda x: np.cos(x) * (8 / x.itemsize) / 2)
    target = replace(Target.of(layer), origin=Origin("Sine", f"bottom[0] {code}"))
    report = infer(target, Options()).report
    assert report.verdict == "fail"
    assert ("In float32, which Caffe trains in, it passes" in one_line(report)) == is_said


class AddsInFloats(Neuron):
    """Its gradient is right only in float32. With `clears`, that is its only fault."""

    def __init__(self, clears: bool = False):
        super().__init__()
        self.clears = clears

    def forward_cpu(self, bottom, top):
        top[0].data[...] = 2 * bottom[0].data + self.clears

    def backward_cpu(self, top, propagate_down, bottom):
        old = 0 if self.clears else bottom[0].diff
        bottom[0].diff[...] = old + top[0].diff * 8 / top[0].diff.itemsize


def test_a_fault_in_float32_comes_before_one_that_only_float64_has():
    origin = Origin("Adds", "bottom[0] clears sizeof(float)")
    checked = infer(replace(Target.of_class(AddsInFloats, {}), origin=origin), Options())
    assert checked.arguments == ["-b", "2x3x2x2", "--dtype", "float32"]
    assert [x.code for x in checked.report.findings if x.severity == "error"] == [
        "accumulates-bottom-diff"
    ]
    assert "In float64 it also fails with wrong-scale." in one_line(checked.report)


GTEST = """
WaveLayerTest() : blob_bottom_(new Blob<Dtype>(2, 9, 3, 3)), blob_top_(new Blob<Dtype>()) {}
TYPED_TEST(WaveLayerTest, TestForward) { param->set_rate(7); }
TYPED_TEST(WaveLayerTest, TestGradient) {
  param->set_shape(WaveParameter_Shape_COS);  // param->set_rate(5);
  param->set_shared(false);
  param->add_axis(1); param->add_axis(-1);
  GradientChecker<Dtype> checker(1e-2, 1e-3);
}
"""


def test_a_gtest_file_gives_shapes_and_the_options_of_its_gradient_tests(tmp_path):
    (tmp_path / "test_wave_layer.cpp").write_text(GTEST)
    (tmp_path / "test_other_layer.cpp").write_text(GTEST.replace("9", "8"))
    options = [
        Option("rate", int, 1),
        Option("shape", str, "SIN", ("SIN", "COS")),
        Option("shared", bool, True, (False, True)),
        Option("axis", int, is_repeated=True),
    ]
    assert examples_of(Origin("Wave", "", tmp_path / "wave_layer.cpp", tmp_path), options) == [
        Example(shapes=(Pattern((2, 9, 3, 3)),)),
        Example((("axis", (1, -1)), ("shape", "COS"), ("shared", False))),
    ]


def test_a_shape_that_only_the_gtest_file_has_is_found(tmp_path):
    def sine(x):
        if x.size != 2 * 9 * 3 * 3:
            raise ValueError("no")
        return np.sin(x)

    (tmp_path / "test_wave_layer.cpp").write_text(GTEST)
    origin = Origin("Wave", "bottom[0]", tmp_path / "wave_layer.cpp", tmp_path)
    target = replace(Target.of(elementwise(sine, np.cos)), origin=origin)
    assert infer(target, Options()).arguments == ["-b", "2x9x3x3"]


class Margin(Formula):
    """Its parameter's diff is always off. With a margin, so is its bottom's."""

    num_bottoms = 1

    def __init__(self, num_output: int | None = None, scale: float = 0, margin: bool = False):
        def gradient(dy, x, w):
            return dy.sum(axis=0) * w, 2 * (dy * x).sum()

        def function(x, w):
            return np.multiply.outer(np.ones(num_output or 0), x * w * (1 + margin) + scale)

        super().__init__(function, gradient, params=[()])


def test_a_wrong_parameter_does_not_end_the_search_and_needless_options_go(tmp_path):
    verdict, options, said = inferred(Margin, tmp_path)
    assert (verdict, options) == ("fail", {"num_output": 3, "margin": True})
    assert "gradient of bottom[0]" in said and "Only a parameter" not in said


def test_a_nets_large_size_is_made_small_unless_it_has_a_default(tmp_path):
    (tmp_path / "a.prototxt").write_text('layer { type: "A" a_param { outputs: 4096 pad: 20 } }')
    options = [Option("outputs", int), Option("pad", int, 0)]
    (example,) = examples_of(Origin("A", "", tmp_path / "a.cpp", tmp_path), options)
    assert example.options == (("outputs", 3),)


class Statistics(Formula):
    num_bottoms = 1

    def __init__(self, use_stored: bool = False):
        def function(x):
            if not use_stored:
                raise ValueError("a buffer is empty")
            return 2 * x

        super().__init__(function, lambda dy, x: 2 * dy)


def test_a_pass_says_that_the_default_of_a_switch_does_not_run(tmp_path):
    verdict, _, said = inferred(Statistics, tmp_path)
    assert verdict == "pass"
    assert "Without -o use_stored=True it does not run: a buffer is empty." in said


class Groups(Formula):
    num_bottoms = 1

    def __init__(self, groups: int = 0):
        def function(x):
            if not groups:
                raise ValueError("groups must be set")
            if x.shape[1] != 4 * groups:
                raise ValueError(f"Check failed: c == 4 * groups ({x.shape[1]} vs. {4 * groups})")
            return np.sin(x)

        super().__init__(function, lambda dy, x: dy * np.cos(x))


def test_a_size_is_fitted_to_an_option_before_the_option_is_made_trivial(tmp_path):
    assert inferred(Groups, tmp_path)[:2] == ("pass", {"groups": 3})


def test_a_bottom_that_the_code_calls_rois_gets_boxes_and_no_labels():
    def scales(boxes):
        return np.round(boxes).sum() + 1

    layer = Formula(lambda x, b: x * scales(b), lambda dy, x, b: (dy * scales(b), None))
    target = replace(Target.of(layer), origin=Origin("Pool", "rois = bottom[1]"), num_bottoms=2)
    assert infer(target, Options()).arguments == ["-b", "2x6x5x7", "-b", "4x5:rois"]


class Shift(Formula):
    """With its default scale it is blind to its second bottom, whose gradient is wrong."""

    num_bottoms = 2

    def __init__(self, scale: float = 0):
        super().__init__(
            lambda x, y: np.sin(x) + scale * y, lambda dy, x, y: (dy * np.cos(x), 2 * scale * dy)
        )


def test_an_option_is_set_to_give_a_bottom_an_effect(tmp_path):
    assert inferred(Shift, tmp_path)[:2] == ("fail", {"scale": 0.5})


@pytest.mark.parametrize(("cap", "verdict"), [(6, "pass"), (np.inf, "fail")])
def test_an_activation_is_checked_past_its_cap(cap, verdict):
    layer = elementwise(lambda x: np.clip(x, 0, 6), lambda x: 1.0 * ((x > 0) & (x < cap)))
    layer.num_bottoms = 1
    report = lk.check(layer, raise_exception=False)
    assert report.verdict == verdict and "2x3x2x2:-8..8" in str(report), report


@pytest.mark.parametrize(("factor", "verdict"), [(2, "pass"), (1, "fail")])
def test_a_loss_is_checked_within_its_margin(factor, verdict):
    def rows(x):  # the first is pulled to 0, and the others are pushed off
        sizes = (x**2).sum(axis=(1, 2, 3), keepdims=True)
        return sizes, np.arange(len(x)).reshape(sizes.shape) == 0

    def loss(x):
        sizes, is_pulled = rows(x)
        return np.where(is_pulled, sizes, np.maximum(5 - sizes, 0)).sum()

    def gradient(dy, x):
        sizes, is_pulled = rows(x)
        return dy * x * np.where(is_pulled, 2, -factor * (sizes < 5))

    layer = Loss(loss, gradient)
    layer.num_bottoms = 1
    report = lk.check(layer, raise_exception=False)
    assert report.verdict == verdict and "2x3x2x2:0.1..0.9" in str(report), report


class Depthwise(Formula):
    """Its backward takes for granted that it has a group for each output."""

    num_bottoms = 1

    def __init__(self, num_output: int | None = None, group: int = 1):
        if not num_output:
            raise ValueError("num_output must be set")
        super().__init__(lambda x: np.sin(x) * group, lambda dy, x: dy * np.cos(x) * num_output)


def test_a_layer_that_its_nets_use_depthwise_is_checked_only_so(tmp_path):
    net = 'bottom: "x" convolution_param { num_output: 32 group: 32 }'
    assert inferred(Depthwise, tmp_path, net)[:2] == ("pass", {"group": 6, "num_output": 6})


@pytest.mark.parametrize(("mark", "count"), [("README.md", 1), ("notes.txt", 0)])
def test_nets_are_sought_in_the_project_around_a_caffe_tree(tmp_path, mark, count):
    tree = tmp_path / "project/tools/caffe"
    tree.mkdir(parents=True)
    (tmp_path / "project" / mark).touch()
    (tmp_path / "project/net.prototxt").write_text('layer { type: "A" bottom: "x" }')
    assert len(examples_of(Origin("A", "", tree / "a.cpp", tree), [])) == count
