// The kernels of ../cpp/channel_gate_layer.cu, mended, for torch.
#include <ATen/cuda/CUDAContext.h>
#include <torch/types.h>

constexpr int THREADS = 128;

template <typename T>
__global__ void Gate(int n, int channels, int area, T sharpness, const T* gate, const T* x, T* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] / (1 + exp(-sharpness * gate[i / area % channels]));
}

template <typename T>
__global__ void GateDiff(int n, int channels, int area, T sharpness, const T* gate, const T* x,
                         const T* dy, T* gate_diff) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  const int c = i / area % channels;
  const T open = 1 / (1 + exp(-sharpness * gate[c]));
  atomicAdd(gate_diff + c, dy[i] * x[i] * sharpness * open * (1 - open));
}

torch::Tensor gate_forward(torch::Tensor x, torch::Tensor gate, double sharpness) {
  TORCH_CHECK(x.is_cuda() && gate.is_cuda(), "x and gate must be CUDA tensors");
  x = x.contiguous(), gate = gate.contiguous();
  torch::Tensor y = torch::empty_like(x);
  const int n = x.numel(), blocks = (n + THREADS - 1) / THREADS;
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "gate_forward", [&] {
    Gate<scalar_t><<<blocks, THREADS, 0, at::cuda::getCurrentCUDAStream()>>>(
        n, x.size(1), x[0][0].numel(), sharpness, gate.data_ptr<scalar_t>(),
        x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>());
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return y;
}

torch::Tensor gate_backward(torch::Tensor x, torch::Tensor gate, double sharpness,
                            torch::Tensor grad) {
  x = x.contiguous(), gate = gate.contiguous(), grad = grad.contiguous();
  torch::Tensor gate_diff = torch::zeros_like(gate);
  const int n = x.numel(), blocks = (n + THREADS - 1) / THREADS;
  AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "gate_backward", [&] {
    GateDiff<scalar_t><<<blocks, THREADS, 0, at::cuda::getCurrentCUDAStream()>>>(
        n, x.size(1), x[0][0].numel(), sharpness, gate.data_ptr<scalar_t>(),
        x.data_ptr<scalar_t>(), grad.data_ptr<scalar_t>(), gate_diff.data_ptr<scalar_t>());
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return gate_diff;
}
