"""The device "cuda" without a GPU: nvcc's own objects, run on cudart.cpp, a mock of the runtime."""

from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.cpp.building import compiling
from layerkit.cpp.fork import Fork
from layerkit.cpp.process.instance import Placement, Stage
from layerkit.cpp.program import Program
from layerkit.native.gcc import run_tool

HERE = Path(__file__).parent
LENT_ON_DEMAND = 1 << 17  # floats, from which a blob that a pass only reads is locked


@pytest.fixture
def forward(nvcc, monkeypatch, tmp_path):
    mock = tmp_path / "cudart.o"
    run_tool([nvcc, "-Xcompiler=-fPIC", "-c", HERE / "cudart.cpp", "-o", mock])
    monkeypatch.setattr(compiling, "_cuda_runtime", lambda nvcc: [str(mock)])
    monkeypatch.setattr(compiling, "gpu_architecture", lambda: "sm_90")
    fork = Fork(HERE / "probe_layer.cpp")
    program = Program(fork, fork.layer_class())

    def run(job, size=6):
        bottom, top = lk.Blob((size,), dtype=np.float32), lk.Blob(dtype=np.float32)
        bottom.data[...] = 3
        layer = program.create({"name": [job]}, Placement(bottom.data.dtype, "cuda", 1, [-1]))
        layer.set_up([bottom], [top], 0).copy_to([top, bottom])
        layer.run(Stage.forward, [top, bottom], 0).copy_to([top, bottom])
        return set(top.data)

    return run


def test_a_layer_runs_and_only_its_own_launches_are_blamed_on_it(forward):
    for size in (6, LENT_ON_DEMAND):
        assert forward("plain", size) == forward("reads on the host", size) == {6}
    for job, words in [
        ("bad launch", r"\(9 vs. 0\)"),
        ("bad launch, unchecked", "nothing checked"),
    ]:
        with pytest.raises(ValueError, match=f"forward.*{words}.*invalid configuration"):
            forward(job)
        assert forward("plain") == {6}
