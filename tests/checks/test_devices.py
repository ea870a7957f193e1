from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit.layers.point_clouds import chamfer
from tests.helpers import Square, blobs, codes, new_tops, one_line, verdict_on

SOURCE = """
template <typename Dtype>
__global__ void square(int n, const Dtype* x, Dtype* y, Dtype factor) {
  CUDA_KERNEL_LOOP(i, n) y[i] = factor * x[i] * x[i];
}

template <typename Dtype>
__global__ void gradient(int n, const Dtype* x, const Dtype* dy, Dtype* dx, Dtype factor) {
  CUDA_KERNEL_LOOP(i, n) dx[i] = factor * 2 * x[i] * dy[i];
}
"""
KERNELS = lk.cuda.Kernels(SOURCE)


class GpuSquare(Square):
    def __init__(self, cpu=1.0, forward=1.0, backward=1.0, extra=0):
        super().__init__(cpu)
        self.factors, self.extra = (forward, backward), extra

    def forward_gpu(self, bottom, top):
        n = bottom[0].count + self.extra
        KERNELS.launch("square", n, bottom[0].gpu_data, top[0].gpu_data, self.factors[0], threads=n)

    def backward_gpu(self, top, propagate_down, bottom):
        if propagate_down[0]:
            n, arrays = bottom[0].count, (bottom[0].gpu_data, top[0].gpu_diff, bottom[0].gpu_diff)
            KERNELS.launch("gradient", n, *arrays, self.factors[1], threads=n)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("options", "errors", "says"),
    [
        ({}, [], "PASS"),
        ({"backward": 2}, ["device-mismatch", "wrong-scale"], "{} is wrong. It is right on cpu"),
        ({"cpu": 2}, ["device-mismatch", "wrong-scale"], "cpu is wrong. It is right on {}"),
        ({"cpu": 2, "backward": 2}, ["wrong-scale"], "On cpu and {} alike: The gradient of"),
        (
            {"cpu": 2, "backward": 3},
            ["device-mismatch", "wrong-scale", "wrong-scale"],
            "The devices differ, and cpu and {} are both wrong.",
        ),
        (
            {"cpu": 2, "forward": 2},
            ["device-mismatch", "wrong-scale", "wrong-scale"],
            "Both are wrong, so only you can tell which forward is meant",
        ),
        (
            {"forward": 2},
            ["device-mismatch", "wrong-scale"],
            "{} is wrong: the two passes agree on cpu",
        ),
        ({"forward": 2, "backward": 2}, ["device-mismatch"], "each backward fits its own forward"),
    ],
)
def test_it_says_which_device_is_wrong(options, errors, says, dtype, gpu_device):
    report = verdict_on(GpuSquare(**options), [(2, 3)], dtype=dtype, device=[gpu_device, "cpu"])
    assert codes(report) == errors and says.format(gpu_device) in one_line(report)


@pytest.mark.parametrize(("gap", "errors"), [(5e-8, []), (1e-6, ["device-mismatch"])])
def test_a_constant_that_a_kernel_takes_as_a_float_is_no_mismatch(gap, errors, gpu_device):
    layer = GpuSquare(forward=1 + gap, backward=1 + gap)
    report = verdict_on(layer, [(2, 3)], device=["cpu", gpu_device])
    assert codes(report) == errors and ("by a float32 rounding" in one_line(report)) != bool(errors)


class RoundsToHalf(Square):
    def __init__(self, on_gpu):
        super().__init__()
        self.on_gpu = on_gpu

    def forward_cpu(self, bottom, top):
        top[0].data = (bottom[0].data ** 2).astype(np.float16)

    def forward_gpu(self, bottom, top):
        x = bottom[0].data.astype(np.float16)  # so it rounds otherwise than on the CPU
        top[0].data = x * x * np.float16(self.on_gpu)


@pytest.mark.parametrize(("factor", "differs"), [(1, False), (1.008, True)])
def test_a_half_format_inside_excuses_only_a_few_roundings(factor, differs, gpu_device):
    report = verdict_on(RoundsToHalf(factor), [(4, 5)], device=["cpu", gpu_device])
    assert ("device-mismatch" in codes(report)) == differs


def test_the_numeric_side_is_taken_once(gpu_device):
    calls = [
        lk.check(GpuSquare(), [(10, 10)], device=d, mode="exhaustive").forward_calls
        for d in ("cpu", ["cpu", gpu_device])
    ]
    assert calls[1] <= 2 * calls[0] - 200


def test_a_missing_kernel_is_not_passed_over_in_silence(gpu_device):
    report = lk.check(Square(), [(3,)], device=gpu_device)
    assert codes(report, "warning") == ["cpu-fallback"]
    assert "Square has no forward_gpu and Square has no backward_gpu" in one_line(report)
    bottom = blobs([1, 2], device=gpu_device)
    report = lk.GradientChecker(1e-2, 1e-2).check_gradient_exhaustive(Square(), bottom, new_tops())
    assert codes(report, "warning") == ["cpu-fallback"]


def test_an_index_past_the_end_is_a_finding(emulator):
    report = verdict_on(GpuSquare(extra=1), [(2, 3)], device=emulator)
    assert codes(report) == ["out-of-bounds"] and "In kernel square, at " in one_line(report)
    assert lk.check(GpuSquare(), [(2, 3)], device=emulator).verdict == "pass"


def test_it_is_one_under_caffes_rule_too(emulator):
    checker, bottom = lk.GradientChecker(1e-2, 1e-2), blobs([1, 2], device=emulator)
    with pytest.raises(lk.GradientError, match="In kernel square") as raised:
        checker.check_gradient_exhaustive(GpuSquare(extra=1), bottom, new_tops())
    assert codes(raised.value.report) == ["out-of-bounds"]
    assert "This happened in GpuSquare's forward" in one_line(raised.value.report)


@pytest.mark.parametrize(
    ("right", "wrong", "code"),
    [
        ("atomicAdd(target_diff + other, -pull)", "target_diff[other] -= pull", "data-race"),
        ("k < 3 * size; k += blockDim.x", "k <= 3 * size; k += blockDim.x", "out-of-bounds"),
        (
            "j < size; ++j) {\n      const Dtype squared",
            "j <= size; ++j) { const Dtype squared",
            "uninitialized-read",
        ),
    ],
)
def test_bugs_planted_in_chamfers_kernels(right, wrong, code, emulator, tmp_path, monkeypatch):
    source = Path(chamfer.__file__).with_suffix(".cu").read_text()
    assert source.count(right) == 1
    planted = tmp_path / "planted.cu"
    planted.write_text(source.replace(right, wrong))
    monkeypatch.setattr(chamfer, "_kernels", lk.cuda.Kernels(planted))
    clouds = list(np.random.default_rng(0).random((2, 1, 9, 3)))
    report = verdict_on(lk.layers.ChamferDistanceLoss(), clouds, device=["cpu", emulator])
    assert codes(report) == sorted([code, "device-mismatch"])
    # A read is reported where it happens, which is in the helper that takes the distance.
    marker = (
        "point[0]"
        if code == "uninitialized-read"
        else "targets[3 * start"
        if code == "out-of-bounds"
        else wrong
    )
    text = planted.read_text()
    assert f"planted.cu:{text[: text.index(marker)].count(chr(10)) + 1}" in one_line(report)
