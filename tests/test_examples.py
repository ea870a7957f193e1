import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"

EXPECTED = {
    "chamfer_story.py": [
        "loss_weight of 2: 85 mismatches",
        "2.000 times the computed value",
        "loss_weight 1: 0 mismatches",
        "computed -0.03464, estimated -0.022855",
        "1 nearest neighbour changes",
        "step 1e-3: 0 mismatches",
    ],
    "chamfer_diagnosis.py": ["FAIL: ReportedChamfer", "PASS: ChamferDistanceLoss"],
    "earth_mover_noise.py": ["FAIL: Float32Inside", "PASS: Float32Inside", "low-precision"],
    "float32_inner_product.py": ["The layer is right", "PASS: Classifier", "1.01 times the true"],
    "port_smooth_l1.py": [
        "ignores-top-diff",
        "xrange",
        "With a top diff of 1 they agree",
        "--- 6.",
    ],
}


def output_of(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return " ".join(subprocess.check_output(command, text=True).split())


@pytest.mark.parametrize("name", EXPECTED)
def test_example(name):
    output = output_of(name)
    assert [text for text in EXPECTED[name] if text not in output] == []


def test_roi_pooling(gpu_device, emulator):
    output = output_of("roi_pooling.py", gpu_device)
    assert f"PASS: ROIPooling (exhaustive, float64, cpu and {gpu_device})" in output
    assert "data-race: In kernel unpool_without_atomics, at" in output


def test_every_script_is_run():
    scripts = {path.name for path in EXAMPLES.glob("*.py") if "__main__" in path.read_text()}
    assert scripts == {*EXPECTED, "roi_pooling.py"}
