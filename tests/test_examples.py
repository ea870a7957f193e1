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
    "loss_weight.py": [
        "top[0].diff after setup: 0.25",
        "checker's loss_weight 1: pass",
        "checker's loss_weight 2: fail",
        "Forgetful, loss_weight 0.25: loss 0.625, gradient [1. 2.]",
        "HalfSquare, loss_weight 0.25: loss 0.625, gradient [0.25 0.5 ]",
        "weight 2: computed 0.004, estimated 0.008: pass",
        "weight 10: computed 0.004, estimated 0.04: fail lk.check, which has no floor: fail",
        "ReLU, weight 1: computed 0, estimated 0.008: pass",
        "ReLU, weight 2: computed 0, estimated 0.016: fail lk.check, which has no floor: pass",
    ],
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
    assert f"PASS: ROIPooling (sketch, float64, cpu and {gpu_device})" in output
    assert "data-race: In kernel unpool_without_atomics, at" in output


def test_port_cpp(emulator):
    output = output_of("port_cpp.py")
    steps = "0.25 times the true one", "channel_gate_layer.cu:19", "PASS: ChannelGateLayer against"
    assert sorted(steps, key=output.index) == list(steps)


def test_port_model(torch):
    output = output_of("port_model.py")
    steps = "call its eval()", "by the scale factor", "ceil_mode=True", "PASS: Net tiny"
    assert sorted(steps, key=output.index) == list(steps)


def test_every_script_is_run():
    scripts = {path.name for path in EXAMPLES.glob("*.py") if "__main__" in path.read_text()}
    by_other_tests = "port_cpp.py", "port_extension.py", "port_model.py", "roi_pooling.py"
    assert scripts == {*EXPECTED, *by_other_tests}
