"""A new process, with numba's cache warm."""

import subprocess
import sys
from functools import partial
from pathlib import Path

import timing

FIRST_CHECK = """
import layerkit as lk
lk.check(lk.layers.Convolution(num_output=4, kernel_size=3), [(2, 3, 8, 8)])
"""
COMMANDS = {
    "the first check, of a Convolution": [sys.executable, "-c", FIRST_CHECK],
    "`layerkit --help`": [Path(sys.executable).with_name("layerkit"), "--help"],
    "`import torch`, for scale": [sys.executable, "-c", "import torch"],
}

if __name__ == "__main__":
    runs = [partial(subprocess.run, c, check=True, capture_output=True) for c in COMMANDS.values()]
    timing.print_table(("command", "ms"), *zip(COMMANDS, timing.best_times(*runs), strict=True))
