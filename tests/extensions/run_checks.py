"""Each check, on kernels that are right and wrong."""

from contextlib import suppress
from functools import partial
from importlib import import_module

import numpy as np
import pytest

import layerkit as lk
from layerkit.adapters import TorchLayer
from tests.extensions.kit import messages, place
from tests.helpers import one_line

gradcheck = partial(lk.gradcheck, raise_exception=False)
FAULTS = {
    "overrun": ("out-of-bounds", "writes element 6 of tensor y, which has 6 elements"),
    "stray-read": ("out-of-bounds", "reads element 6 of tensor x, which has 6 elements"),
    "unset": ("uninitialized-read", "reads element 0 of tensor y, which nothing has written"),
    "race": ("data-race", "thread 1 of block 0 writes"),
}


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "bfloat16"])
def test_a_right_kernel_passes_and_a_wrong_one_fails(squares, x, dtype):
    report = gradcheck(squares.square, (x,), dtype=dtype)
    assert (report.verdict, report.findings) == ("pass", [])
    assert f"{dtype}, cuda-emulated" in str(report)
    assert "1.5" in messages(gradcheck(squares.square, (x, "factor"), dtype=dtype))["wrong-scale"]


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16"])
@pytest.mark.parametrize("bug", FAULTS)
def test_a_fault_has_the_users_line_and_the_tensors_name(squares, x, bug, dtype):
    code, words = FAULTS[bug]
    report = gradcheck(squares.square, (x, bug), dtype=dtype)
    assert report.verdict == "fail" and list(messages(report)) == [code]
    assert place(bug) in messages(report)[code] and words in messages(report)[code]


@pytest.mark.parametrize("bug", FAULTS)
def test_outside_a_check_a_fault_raises_and_the_device_lives_on(squares, x, bug):
    with pytest.raises(lk.cuda.KernelFault) as raised:
        squares.square(x, bug)
    assert (raised.value.code, raised.value.location) == (FAULTS[bug][0], place(bug))
    assert squares.square(x).equal(x * x)


@pytest.mark.parametrize("bug", ["race", "stray-read"])
def test_the_gradient_is_still_judged_after_a_race_or_a_stray_read(squares, x, bug):
    code = FAULTS[bug][0]
    assert gradcheck(squares.square, (x, bug), allow=[code]).verdict == "pass"

    def also_wrong(x):
        return squares.square(x, bug) + squares.square(x, "factor")

    assert set(messages(gradcheck(also_wrong, (x,)))) == {code, "wrong-scale"}


def test_a_kernel_that_ignores_strides(squares, x):
    report = gradcheck(squares.square, (x, "strided"))
    assert report.verdict == "fail" and "assumes-contiguous" in messages(report)


def test_an_overrun_that_only_a_far_step_causes_is_the_end_of_the_domain(squares, torch):
    table = torch.tensor([0.0, 1, 3, 2]).cuda()
    position = torch.tensor([0.5, 1.5, 2.96]).cuda().requires_grad_()
    report = gradcheck(squares.LookUp.apply, (table, position))
    assert report.verdict == "pass"
    notes = " ".join(finding.message for finding in report.findings)
    assert place("look-up") in notes and "end of the domain" in notes


def test_so_is_one_on_the_other_inputs_with_which_a_check_looks_for_state(squares, torch):
    def at_first(values):  # which is off the table if the values change places
        return squares.LookUp.apply(torch.tensor([0.0, 1, 3, 2]).cuda(), values[:1]) * values[1]

    assert gradcheck(at_first, (torch.tensor([1.5, 9]).cuda().requires_grad_(),)).verdict == "pass"


@pytest.mark.parametrize("last", [3.5, 3 - 1e-6])
def test_an_overrun_at_or_beside_the_given_inputs_is_the_kernels(squares, torch, last):
    table = torch.tensor([0.0, 1, 3, 2]).cuda()
    position = torch.tensor([0.5, 1.5, last]).cuda().requires_grad_()
    report = gradcheck(squares.LookUp.apply, (table, position))
    assert report.verdict == "fail" and place("look-up") in messages(report)["out-of-bounds"]


def test_cpu_tensors_take_the_wrappers_cpu_path_and_the_report_says_so(squares, x):
    report = gradcheck(squares.square, (x.detach().cpu().requires_grad_(), "factor"))
    assert "had CPU tensors and launched no kernel" in messages(report)["cpu-fallback"]
    report = lk.check(TorchLayer(squares.square), [(2, 3)])
    assert "had CPU tensors and launched no kernel" in messages(report)["cpu-fallback"]


@pytest.mark.parametrize("check", ["gradcheck", "check", "sweep", "compare"])
def test_a_wrapper_that_passes_its_kernel_by_gives_a_warning(squares, x, check):
    def fallback(x):
        return squares.square(x.cpu(), "factor").cuda()

    layer, device = TorchLayer(fallback), "cuda-emulated"
    run = {
        "gradcheck": lambda: lk.gradcheck(fallback, (x,)),
        "check": lambda: lk.check(layer, [(2, 3)], device=device),
        "sweep": lambda: lk.sweep(layer, ["NxC"], device=device, cases=3),
        "compare": lambda: lk.compare(layer, lk.layers.Power(power=2), [(2, 3)], device=device),
    }
    with pytest.warns(UserWarning, match="launched no kernel, so none was tested"):
        assert "cpu-fallback" in messages(run[check]())


def test_a_kernel_that_only_the_float64_reference_launches_does_not_count(squares, x):
    def by_dtype(x):
        return squares.square(x) if x.element_size() == 8 else x * x

    assert lk.gradcheck(by_dtype, (x,)).findings == []
    with pytest.warns(UserWarning, match="launched no kernel"):
        lk.gradcheck(by_dtype, (x,), dtype="float32")


def test_a_fault_of_the_float64_reference_alone_says_so(squares, x):
    def by_dtype(x):
        return squares.square(x, "overrun" if x.element_size() == 8 else "")

    said = "in the float64 run that is its reference"
    assert said in messages(gradcheck(by_dtype, (x,), dtype="float32"))["out-of-bounds"]
    assert said not in messages(gradcheck(by_dtype, (x,)))["out-of-bounds"]


def test_an_output_that_nothing_wrote_is_not_blamed_on_the_inputs(squares, torch, x):
    report = gradcheck(lambda x: squares.square(x) + torch.empty_like(x), (x,))
    assert report.verdict == "inconclusive" and "nothing has written is NaN" in one_line(report)


def test_a_kernel_that_was_refused_does_not_count_as_launched(squares, x):
    def forgiving(x):
        with suppress(lk.cuda.DeviceUnavailableError):
            return squares._C.doubled(x.float(), "ptx")
        return 2 * x

    with pytest.warns(UserWarning, match="launched no kernel"):
        lk.gradcheck(forgiving, (x,))


def test_check_says_which_device_is_wrong(squares):
    devices = ["cpu", "cuda-emulated"]
    assert lk.check(TorchLayer(squares.square), [(2, 3)], device=devices).findings == []
    wrong = TorchLayer(partial(squares.square, bug="factor"))
    report = lk.check(wrong, [(2, 3)], device=devices, raise_exception=False)
    assert "cuda-emulated" in messages(report)["device-mismatch"]


def test_an_operator_with_no_cpu_path_never_gets_cpu_tensors(squares):
    layer, device = TorchLayer(lambda x: squares.Square.apply(x, "")), "cuda-emulated"
    assert lk.check(layer, [(2, 3)], device=device).findings == []
    assert lk.check(layer, device=device).findings == []
    assert lk.sweep(layer, ["NxC"], device=device, cases=3).findings == []
    assert lk.compare(layer, lk.layers.Power(power=2), device=device).findings == []
    assert lk.compare(lk.layers.Power(power=2), layer, [(2, 3)], device=device).findings == []


def test_cuda_means_the_emulator(squares):
    assert "cuda-emulated" in str(lk.check(TorchLayer(squares.square), [(2, 3)], device="cuda"))


def test_sweep_finds_the_smallest_case(squares):
    def make(bug):
        return TorchLayer(partial(squares.square, bug=bug))

    sweep = partial(lk.sweep, make, ["NxC"], device="cuda-emulated", cases=6, raise_exception=False)
    assert sweep(options={"bug": [""]}).verdict == "pass"
    report = sweep(options={"bug": ["", "overrun"]})
    assert place("overrun") in messages(report)["out-of-bounds"]
    assert (report.case["options"], report.case["sizes"]) == ({"bug": "overrun"}, {"N": 1, "C": 1})


@pytest.mark.parametrize("is_reference", [False, True])
@pytest.mark.parametrize(("bug", "verdict"), [("", "pass"), ("factor", "fail"), ("race", "fail")])
def test_compare_runs_the_kernel_on_either_side(squares, bug, verdict, is_reference):
    sides = [TorchLayer(partial(squares.square, bug=bug)), lk.layers.Power(power=2)]
    sides = sides[::-1] if is_reference else sides
    report = lk.compare(*sides, [(2, 3)], device="cuda-emulated", raise_exception=False)
    assert report.verdict == verdict and "cpu-fallback" not in messages(report)


def test_a_tensor_from_numpy_is_no_overrun(squares, torch):
    x = torch.from_numpy(np.array([1.0, -2, 3])).cuda().requires_grad_()
    assert gradcheck(squares.square, (x,)).findings == []


@pytest.mark.parametrize("name", ["cube", "cube_with_backward"])
def test_an_operator_of_torch_library_with_its_backward_in_python_or_cpp(squares, torch, x, name):
    import_module("squares.operators")
    operator, x = getattr(torch.ops.squares, name), (x + 2).detach().requires_grad_()
    assert gradcheck(operator, (x, 0)).findings == []
    assert "library.cu:11" in messages(gradcheck(operator, (x, 1)))["out-of-bounds"]


def test_an_operator_runs_only_on_the_devices_that_it_has_code_for(squares, torch, x):
    import_module("squares.operators")
    with pytest.raises(NotImplementedError, match="'CPU' backend"):
        torch.ops.squares.cube(x.cpu(), 0)
    with pytest.raises(NotImplementedError, match="'CUDA' backend"):  # and not its CPU code
        torch.ops.squares.cube_on_cpu(x)
