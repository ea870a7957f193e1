"""The pictures of docs/method.md can be drawn, and show what the page says of them."""

import runpy
from pathlib import Path

import numpy as np
import pytest

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(scope="module")
def script():
    return runpy.run_path(str(DOCS / "figures.py"))


def test_the_script_draws_the_pictures_of_the_page(script, tmp_path):
    script["main"](tmp_path)
    page, drawn = (DOCS / "method.md").read_text(), list(tmp_path.iterdir())
    assert len(drawn) == page.count("](images/") == 3
    assert all(f"](images/{path.name})" in page for path in drawn)


def test_the_stencils_bound_is_above_its_error_at_every_step(script):
    for panel in script["error_against_step"]().axes:
        curves = {line.get_label(): np.asarray(line.get_ydata()) for line in panel.lines}
        assert (curves["stencil"] < curves["the stencil's error bound"]).all()
