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
}


@pytest.mark.parametrize("name", EXPECTED)
def test_example(name, tmp_path):
    output = subprocess.check_output([sys.executable, EXAMPLES / name], text=True, cwd=tmp_path)
    for text in EXPECTED[name]:
        assert text in " ".join(output.split())
