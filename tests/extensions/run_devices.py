"""A tensor is on the emulator or on the CPU, and torch is as it was afterwards."""

import copy
import io
import sys
from contextlib import suppress

import pytest

import layerkit as lk
from tests.extensions.kit import PROJECT, place


def test_python_and_cpp_agree_on_the_device(squares, torch):
    cpu = torch.ones(2, 3)
    gpu = cpu.cuda()
    on_gpu = [gpu, gpu.T, gpu + 1, gpu.new(2), cpu.to("cuda"), cpu.type_as(gpu)]
    on_gpu += [torch.ones(1, device="cuda"), torch.nn.Linear(3, 1).cuda().weight]
    on_gpu += [torch.cuda.FloatTensor(2, 3), torch.cuda.IntTensor([1]), copy.deepcopy(gpu)]
    on_gpu += [cpu.type(torch.cuda.DoubleTensor)]
    for tensors, device in (on_gpu, "cuda:0"), ([cpu, gpu.cpu(), torch.ones(1)], "cpu"):
        assert {str(x.device) for x in tensors} == {device}
        assert {squares._C.is_cuda(x) for x in tensors} == {device != "cpu"}
    assert isinstance(gpu, torch.cuda.FloatTensor) and not isinstance(cpu, torch.cuda.FloatTensor)


def test_the_cpu_path_is_not_the_kernel(squares, torch):
    x = torch.tensor([2.0, 3], dtype=torch.float64)
    assert squares._C.square_on_cpu(x).tolist() == [5, 10]
    assert squares._C.square(x.cuda(), "").tolist() == [4, 9]


def test_a_cpu_tensor_in_a_kernel_is_a_fault(squares, torch):
    with pytest.raises(RuntimeError, match="x must be a CUDA tensor"):
        squares._C.square(torch.ones(3), "")
    with pytest.raises(lk.cuda.KernelFault, match="tensor x, which is on the CPU") as raised:
        squares._C.square(torch.ones(3), "any-device")
    assert raised.value.location == place("square")


def test_a_cuda_tensor_in_host_code_is_a_fault(squares, x):
    with pytest.raises(lk.cuda.KernelFault, match="reads device memory outside a kernel") as raised:
        squares._C.square_on_cpu(x).cpu()
    assert raised.value.location == place("host-read", "bindings.cpp")


def test_a_fault_of_host_code_raises_at_the_end_of_the_block_at_the_latest(torch, emulator):
    with pytest.raises(lk.cuda.KernelFault, match="host code"), lk.emulate_cuda(PROJECT):
        from squares import _C

        _C.square_on_cpu(torch.ones(1, dtype=torch.float64).cuda())
    assert not torch.cuda.is_available()


def test_host_code_may_index_a_tuple(squares):
    assert squares._C.third((1, 2, 3)) == 3


def test_devices_do_not_mix(torch, x):
    with pytest.raises(RuntimeError, match="on the same device"):
        x + x.cpu()
    with pytest.raises(TypeError, match="can't convert cuda:0"):
        x.detach().numpy()
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        x.to("cuda:1")


def test_a_model_trains_as_on_the_cpu(torch, block):
    nn = torch.nn
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2))
    twin, images = nn.DataParallel(copy.deepcopy(model).cuda()), torch.randn(3, 1, 5, 5)
    for each, batch in (model, images), (twin, images.cuda()):
        optimiser = torch.optim.SGD(each.parameters(), 0.1)
        each(batch).square().sum().backward()
        optimiser.step()
    torch.save(twin.module.state_dict(), file := io.BytesIO())
    saved = torch.load(io.BytesIO(file.getvalue()))
    assert all(x.is_cuda for x in saved.values())
    torch.testing.assert_close(saved, model.state_dict(), check_device=False)


def test_torch_compile_traces_cuda_tensors(torch, x):
    compiled = torch.compile(lambda x: torch.sin(x) + 1, backend="aot_eager")
    assert compiled(x).equal(x.sin() + 1)


def test_streams_and_events(torch, block):
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    with torch.cuda.stream(torch.cuda.Stream()), torch.cuda.nvtx.range("work"):
        start.record()
        end.record()
    torch.cuda.synchronize()
    assert start.elapsed_time(end) >= 0


def state_of(torch):
    from torch.utils import cpp_extension

    owners = [torch._C, torch.cuda, torch.cuda.streams, torch.cuda.nvtx, torch.version]
    owners += [torch.Tensor, torch.UntypedStorage, torch.autograd.Variable, cpp_extension]
    return (
        [dict(vars(owner)) for owner in owners],
        torch._C._dispatch_dump("aten::add.Tensor"),
        (torch.cuda.is_available(), torch.accelerator.is_available(), torch.cuda.device_count()),
        (torch.ones(1).device, torch.ones(1).dtype),
        (list(sys.path), list(sys.meta_path), sys.dont_write_bytecode, "squares" in sys.modules),
    )


@pytest.mark.filterwarnings("ignore:torch.set_default_tensor_type")
@pytest.mark.parametrize("fails", [False, True])
def test_torch_is_as_it_was_after_the_block(torch, emulator, fails):
    before = state_of(torch)
    with suppress(lk.cuda.KernelFault), lk.emulate_cuda(PROJECT):
        from squares import square

        torch.set_default_tensor_type(torch.cuda.FloatTensor)
        kept = torch.ones(2)
        assert kept.is_cuda
        square(kept.clone().requires_grad_(), "overrun" if fails else "").sum().backward()
        assert not fails
    assert state_of(torch) == before
    with pytest.raises(AssertionError, match="not compiled with CUDA"):
        torch.ones(1).cuda()
    with pytest.raises(ModuleNotFoundError):
        import squares  # noqa: F401
    assert kept.cpu().tolist() == [1, 1]
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    assert lk.gradcheck(torch.sin, (copy.deepcopy(x),)).findings == []


def test_blocks_nest(torch, squares):
    with lk.emulate_cuda(PROJECT), lk.emulate_cuda():
        pass
    assert squares.square(torch.full([1], 3.0).cuda()).item() == 9
