// Kernels that are right unless a bug is asked for. The host code uses the names of torch 1.x.
#include <ATen/cuda/CUDAContext.h>
#include <THC/THC.h>
#include <c10/cuda/CUDAGuard.h>
#include <cublas_v2.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <THC/THCAtomics.cuh>
#include <cub/cub.cuh>

#include "kernels.h"

template <class T>
__global__ void square_kernel(int n, const T* in, T* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = in[i] * in[i];  // HERE: square
}

template <class T>
__global__ void overrun_kernel(int n, const T* in, T* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i <= n) out[i] = in[i % n] * in[i % n];  // HERE: overrun
}

template <class T>
__global__ void stray_kernel(int n, const T* in, T* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  T value = in[i];  // HERE: stray-read
  __syncthreads();
  if (i < n) out[i] = value * value;
}

template <class T>
__global__ void unset_kernel(int n, const T* in, T* out) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] += in[i] * in[i];  // HERE: unset
}

template <class T>
__global__ void race_kernel(int n, const T* in, T* out) {
  extern __shared__ int turn[];
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  turn[0] = threadIdx.x;  // HERE: race
  if (i < n) out[i] = in[i] * in[i];
}

at::Tensor square(at::Tensor x, std::string bug) {
  if (bug != "any-device") AT_CHECK(x.type().is_cuda(), "x must be a CUDA tensor");
  if (bug != "strided") x = x.contiguous();
  at::Tensor y = at::empty(x.sizes(), x.options());
  int n = x.numel(), blocks = THCCeilDiv(n + 1, BLOCK);
  cudaStream_t stream = at::cuda::getCurrentCUDAStream();
#define LAUNCH(kernel) \
  kernel<<<blocks, BLOCK, sizeof(int), stream>>>(n, x.data<scalar_t>(), y.data<scalar_t>())
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.type(), "square", [&] {
    if (bug == "overrun") LAUNCH(overrun_kernel);
    else if (bug == "stray-read") LAUNCH(stray_kernel);
    else if (bug == "unset") LAUNCH(unset_kernel);
    else if (bug == "race") LAUNCH(race_kernel);
    else LAUNCH(square_kernel);
  });
  THCudaCheck(cudaGetLastError());
  return y;
}

template <class T>
using Vector = at::PackedTensorAccessor32<T, 1, at::RestrictPtrTraits>;

template <class T>
__global__ void square_backward_kernel(Vector<T> x, Vector<T> dy, T factor, Vector<T> dx) {
  for (int i = threadIdx.x; i < x.size(0); i += blockDim.x)
    gpuAtomicAdd(&dx[i], factor * x[i] * dy[i]);
}

at::Tensor square_backward(at::Tensor x, at::Tensor grad, std::string bug) {
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  at::Tensor flat = x.flatten(), dy = grad.flatten(), dx = at::zeros(x.numel(), x.options());
#define VECTOR(tensor) tensor.packed_accessor32<scalar_t, 1, at::RestrictPtrTraits>()
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "backward", [&] {
    scalar_t factor = bug == "factor" ? 3 : 2;
    square_backward_kernel<scalar_t><<<1, BLOCK>>>(VECTOR(flat), VECTOR(dy), factor, VECTOR(dx));
  });
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return dx.view(x.sizes());
}

// Linear interpolation, for positions that lie within the table.
__global__ void look_up_kernel(const float* table, const float* at, bool is_slope, float* out) {
  float position = at[threadIdx.x];
  int left = floorf(position);
  float slope = table[left + 1] - table[left];  // HERE: look-up
  out[threadIdx.x] = is_slope ? slope : table[left] + slope * (position - left);
}

at::Tensor look_up(at::Tensor table, at::Tensor position, bool is_slope) {
  position = position.contiguous();
  at::Tensor out = at::empty_like(position);
  look_up_kernel<<<1, position.numel()>>>(table.data_ptr<float>(), position.data_ptr<float>(),
                                          is_slope, out.data_ptr<float>());
  return out;
}

template <int FACTOR>
__global__ void scale_kernel(float* x) {
  x[threadIdx.x] *= FACTOR;
}

__global__ void half_kernel(float* x) {
  __half value = __float2half(x[threadIdx.x]);
  __nv_bfloat16 sum = __float2bfloat16(__half2float(value + value));
  x[threadIdx.x] = __bfloat162float(sum);
}

__global__ void ptx_kernel(float* x) {
  asm("add.f32 %0, %0, %0;" : "+f"(x[threadIdx.x]));  // HERE: ptx
}

__global__ void cub_kernel(float* x) {
  typedef cub::BlockReduce<float, BLOCK> Reduce;  // HERE: cub
  __shared__ typename Reduce::TempStorage storage;
  x[0] = Reduce(storage).Sum(x[threadIdx.x]);
}

int launch_and_forget_to_return(float* x, int n) {
  if (!n) return 1;
  scale_kernel<2><<<1, n>>>(x);
}

at::Tensor doubled(at::Tensor x, std::string way) {
  x = x.clone();
  float *values = x.data_ptr<float>(), two = 2;
  int n = x.numel();
  void* arguments[] = {&values};
  if (way == "pointer") cudaLaunchKernel((void*)scale_kernel<2>, 1, n, arguments, 0, nullptr);
  if (way == "no-return") launch_and_forget_to_return(values, n);
  if (way == "half") half_kernel<<<1, n>>>(values);
  if (way == "ptx") ptx_kernel<<<1, n>>>(values);
  if (way == "cub") cub_kernel<<<1, n>>>(values);
  if (way == "cublas") {
    cublasSscal(at::cuda::getCurrentCUDABlasHandle(), n, &two, values, 1);  // HERE: cublas
  }
  if (way == "exit") exit(1);  // HERE: exit
  return x;
}
