"""An old pycaffe layer: checked, fixed, ported, and held against the original and torch."""

from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from smooth_l1 import SmoothL1Loss

import layerkit as lk

OLD_FILE = Path(__file__).with_name("old_smooth_l1.py")
BOTTOM = [(4, 3), (4, 3)]


def show(title, report):
    print(f"--- {title}\n{report}\n")


def main():
    original = lk.pycaffe.load(OLD_FILE, "SmoothL1Loss")
    show("1. Check the file as it is", lk.check(original, BOTTOM, raise_exception=False))

    with TemporaryDirectory() as folder:
        fixed_file = Path(folder) / "fixed_smooth_l1.py"
        fixed_file.write_text(OLD_FILE.read_text().replace("= sign *", "= top[0].diff[0] * sign *"))
        fixed = lk.pycaffe.load(fixed_file, "SmoothL1Loss")
    show("2. Multiply by the top diff", lk.check(fixed, BOTTOM))

    port = SmoothL1Loss()
    show("3. Port it to numba", lk.check(port, BOTTOM))
    show("4. The port equals the fixed layer", lk.compare(port, fixed, BOTTOM))
    show(
        "5. It differs from the original by the fix alone",
        lk.compare(port, original, BOTTOM, raise_exception=False),
    )

    if find_spec("torch") is None:
        print("--- 6. torch is not installed, so the port was not compared with it")
        return
    import torch

    def smooth_l1(a, b):
        return torch.nn.functional.smooth_l1_loss(a, b, reduction="sum") / len(a)

    show("6. It equals torch", lk.compare(port, lk.adapters.TorchLayer(smooth_l1), BOTTOM))


if __name__ == "__main__":
    main()
