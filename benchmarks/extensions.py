"""What it costs to check a torch extension of two files, in a new process each time."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import print_table

EXAMPLE = Path(__file__).parents[1] / "examples" / "extension"
CHECK = """
import sys, torch, layerkit as lk
with lk.emulate_cuda(sys.argv[1]):
    from channel_gate import channel_gate
    x, gate = (torch.randn(shape).cuda().requires_grad_() for shape in ((2, 3, 4, 5), (3,)))
    assert not lk.gradcheck(channel_gate, (x, gate)).findings
"""


def measured(project: Path, cache: Path) -> tuple[float, float, int]:
    """Give the seconds of one run, by the clock and of CPU time, and the sources it compiled."""
    environment = os.environ | {"LAYERKIT_CACHE_DIR": str(cache)}
    command = [sys.executable, "-c", CHECK, project]
    start, before = time.perf_counter(), os.times()
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    seconds, after = time.perf_counter() - start, os.times()
    assert result.returncode == 0, result.stderr
    cpu = after.children_user + after.children_system
    cpu -= before.children_user + before.children_system
    return seconds, cpu, result.stderr.count(f"compiling {project}")


def main(folder: Path) -> None:
    first, second = (shutil.copytree(EXAMPLE, folder / name) for name in ("first", "second"))
    cache = folder / "cache"
    rows = [("the first use", *measured(first, cache), "90 s")]
    rows.append(("a new extension", *measured(second, cache), "20 s"))
    rows.append(("a repeat", *measured(second, cache), "no source"))
    with (second / "channel_gate.cu").open("a") as source:
        source.write("void edited();\n")
    rows.append(("an edit", *measured(second, cache), "one source"))
    print_table(("run", "s", "CPU time, s", "sources compiled", "target"), *rows)


if __name__ == "__main__":
    with TemporaryDirectory() as name:
        main(Path(name).resolve())
