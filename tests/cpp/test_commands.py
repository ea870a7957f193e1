import json
import re
import subprocess
import sys

import pytest

from tests.cpp.samples import FORK, PLANTED, line_of

TESTS = FORK / "src/caffe/test/test_cube_layer.cpp"


def layerkit(*arguments, folder=None):
    command = [sys.executable, "-m", "layerkit", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_check_and_compare():
    options = "-b", "2x3", "-o", "planted_param.weight_filler.value=2"
    result = layerkit("check", f"{PLANTED}:Planted", *options, "-o", "bug=DIVIDES", "--json")
    assert result.returncode == 1
    assert line_of("DIVIDES") in json.loads(result.stdout)["findings"][0]["message"]
    assert layerkit("compare", PLANTED, PLANTED.with_suffix(".hpp"), *options).returncode == 0
    result = layerkit("check", PLANTED, "-b", "2", "-o", "scal=2")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert "Did you mean 'scale'?" in result.stderr


def test_a_net_with_a_forks_layers(tmp_path):
    (tmp_path / "net.prototxt").write_text("""input: "x" input_shape { dim: 4 } force_backward: true
        layer { name: "cube" type: "Cube" bottom: "x" top: "y" }""")
    result = layerkit("check", "net.prototxt", "--load", FORK, folder=tmp_path)
    assert result.returncode == 0 and "Cube ran from" in result.stdout


def test_a_gtest_file(emulator):
    result = layerkit("test", TESTS)
    passed = re.findall(r"OK \] (\S+)", result.stdout)
    assert result.returncode == 1 and "[  PASSED  ] 6 tests." in result.stdout
    assert sorted(passed) == sorted(
        [*(f"CubeTest/{i}.Right" for i in range(4)), *(f"CubeTest/{i}.OnlyOnTheGpu" for i in "23")]
    )
    output = " ".join(result.stdout.split())
    assert output.count("error wrong-scale") == output.count("6 mismatches in 36 entries") == 4
    for words in (
        "CubeTest/0.Wrong, where TypeParam = caffe::CPUDevice<float>",
        "vision_layers.hpp:52: Not implemented",
        f"out-of-bounds in Plain.Crashes, at {line_of('Crashes', TESTS)}: writes element 1",
        f"{line_of('EXPECT_NEAR', TESTS)}: Failure Expected: i + 1.5 near 1, within 0.25 "
        "Actual: 1.5 vs 1 at 0",
        "... and 3 more failures",
        "Left out: 1 test disabled.",
    ):
        assert words in output
    assert "not reached" not in output


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([TESTS, "--gtest_filter=*Right:*Gpu-*/0.*:*/1.Only*"], 0, "[  PASSED  ] 5 tests."),
        ([TESTS, "--gtest_filter=*Right", "--device=cpu"], 0, "Left out: 2 tests for the GPU."),
        ([TESTS, "--gtest_filter=Plain.*", "--gtest_list_tests"], 0, "Plain.Crashes\nPlain.Exp"),
        ([TESTS, "--gtest_filter=Plain.Crash"], 2, "none to run. Did you mean 'Plain.Crashes'?"),
        ([PLANTED], 2, "has no gtest tests"),
    ],
)
def test_choosing_tests(arguments, status, words, emulator):
    result = layerkit("test", *arguments)
    assert result.returncode == status and words in result.stdout + result.stderr
