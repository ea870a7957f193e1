"""usage: nvcc.py REAL_NVCC ARGUMENTS

Runs the real nvcc, then replaces its cubin by the path of the same source built for the emulator.
"""

import re
import subprocess
import sys
from pathlib import Path

from layerkit.cuda.emulator.build import compile_module, runtime_library


def main(command):
    if status := subprocess.call(command):
        return status
    if "--version" in command:
        # The version is part of the cache's key, so these files are never taken for real cubins.
        print("stand-in on", runtime_library())
    elif "-cubin" in command:
        source = Path(command[-1]).read_text(encoding="utf-8")
        module = compile_module(source, re.findall(r"\b(layerkit_entry_\w+)\(", source))
        Path(command[command.index("-o") + 1]).write_bytes(bytes(module) + b"\0")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
