"""What was released stays, and what a check does not need stays unloaded."""

import subprocess
import sys
from pathlib import Path

from tests.surface import surface


def test_nothing_released_is_dropped_or_changed():
    released = Path(__file__).with_name("data").joinpath("surface.txt").read_text().splitlines()
    assert len(released) > 600
    assert sorted(set(released) - surface()) == []


def test_a_check_loads_no_other_kind_of_layer():
    script = (
        "import sys, layerkit as lk; from tests.helpers import Square; lk.check(Square(), [(2,)]);"
        "print(*(m for m in sys.modules if m.startswith(('layerkit.pycaffe', 'numba', 'fissix'))))"
    )
    root = Path(__file__).parents[1]
    assert subprocess.check_output([sys.executable, "-c", script], cwd=root).split() == []
