"""The stand-in's behaviour. The assertions are in two gtest files, so that two builds serve all."""

import re
from pathlib import Path

from tests.cpp.samples import line_of
from tests.cpp.test_commands import layerkit

HOST, DEVICE = (Path(__file__).with_name(name) for name in ("test_host.cpp", "test_device.cu"))


def output_of(path, passes, failures):
    result = layerkit("test", path)
    ran = re.findall(r"(OK|FAILED) +\] (\S+) \(\d+ ms\)", result.stdout)
    assert len(ran) == passes + failures, result.stdout + result.stderr
    assert all((outcome == "FAILED") == name.startswith("Fails") for outcome, name in ran), (
        result.stdout
    )
    return " ".join(result.stdout.split())


def test_on_the_host():
    output = output_of(HOST, passes=14, failures=7)
    assert "not reached" not in output
    assert output.count("the case is torn down") == output.count("the test is torn down") == 1
    for words in ("did not die", "died, but not with other words", "Trace: outside", "Odd.Is/1"):
        assert words in output


def test_on_the_emulator(emulator):
    output = output_of(DEVICE, passes=7, failures=3)
    for words in (
        f"at {line_of('OnPageableMemory', DEVICE)}: gives a caffe_gpu function memory that a GPU",
        f"at {line_of('unchecked', DEVICE)}: a launch or a call of CUDA failed, and nothing check",
        "error == cudaSuccess (9 vs. 0)",
    ):
        assert words in output
