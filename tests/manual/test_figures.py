"""The pictures of the README and docs/method.md can be drawn, and show what is said of them."""

import os
import re
import runpy
from pathlib import Path

import numpy as np
import pytest

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(DOCS / "figures.py"))


def test_the_script_draws_the_pictures_of_the_pages(script, tmp_path):
    script["main"](tmp_path)
    pages = (DOCS / "method.md").read_text() + (DOCS.parent / "README.md").read_text()
    assert sorted(re.findall(r"images/(\w+\.png)", pages)) == sorted(os.listdir(tmp_path))


def test_the_stencils_bound_is_above_its_error_at_every_step(script):
    for panel in script["error_against_step"]().axes:
        curves = {line.get_label(): np.asarray(line.get_ydata()) for line in panel.lines}
        assert (curves["stencil"] < curves["the stencil's error bound"]).all()
