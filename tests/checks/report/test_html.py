from xml.etree import ElementTree

import numpy as np
import pytest

import layerkit as lk
from layerkit.checks import amended

NAME = "<b class='x'>a & b</b>"


@lk.register("TwiceTanH")
class Twice(lk.layers.TanH):
    def backward_cpu(self, top, propagate_down, bottom):
        super().backward_cpu(top, propagate_down, bottom)
        if propagate_down[0]:
            bottom[0].diff[...] *= 2


def named_layer():
    return type(NAME, (Twice,), {})()


def named_net():
    return lk.Net(
        f'name: "{NAME}" input: "{NAME}" input_shape {{ dim: 3 }} '
        f'layer {{ name: "{NAME}" type: "TwiceTanH" bottom: "{NAME}" top: "y" }}'
    )


REPORTS = {
    "layer": lambda: lk.check(named_layer(), [(3,)], raise_exception=False),
    "compare": lambda: lk.compare(named_layer(), lk.layers.TanH(), [(3,)], raise_exception=False),
    "caffe's pass": lambda: lk.GradientChecker(1e-2, 1).check_gradient(
        named_layer(), [lk.Blob(3)], [lk.Blob()]
    ),
    "net": lambda: lk.check(named_net(), raise_exception=False),
}


@pytest.mark.parametrize("kind", REPORTS)
def test_it_says_what_the_text_says_and_names_stay_text(kind):
    report = REPORTS[kind]()
    report = amended(report, replay=NAME)
    page = ElementTree.fromstring(report._repr_html_())
    for picture in page.findall("div"):
        assert {each.tag for each in picture.iter()} == {
            "div",
            "svg",
            "g",
            "rect",
            "circle",
            "text",
        }
        page.remove(picture)
    assert {element.tag for element in page.iter()} == {"div", "p", "table", "tr", "th", "td"}
    assert NAME in page[0].text
    assert " ".join(page.itertext()).split() == str(report).split()


@pytest.mark.parametrize(("x", "verdict"), [(1, "PASS"), (-1, "INCONCLUSIVE")])
def test_the_notebook_chooses_the_colours_of_text_and_page(x, verdict):
    html = lk.check(lk.layers.ReLU(), [np.full(3, x, float)], raise_exception=False)._repr_html_()
    assert f"{verdict}: ReLU" in html
    assert "background" not in html and "color:#" not in html
