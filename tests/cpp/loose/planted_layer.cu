#include "caffe/layers/planted_layer.hpp"
#include "thrust/device_vector.h"

// As code from before CUDA 8 has it.
__device__ double atomicAdd(double* address, double value) {
  unsigned long long *bits = (unsigned long long*)address, old = *bits, assumed;
  do {
    assumed = old;
    old = atomicCAS(bits, assumed, __double_as_longlong(value + __longlong_as_double(assumed)));
  } while (assumed != old);
  return __longlong_as_double(old);
}

namespace caffe {

template <typename Dtype>
struct Factors {
  Dtype scale;
  const Dtype* weight;
};

template <typename Dtype, bool is_squared>
__global__ void product(int n, Factors<Dtype> factors, const Dtype* a, const Dtype* b, Dtype* y) {
  CUDA_KERNEL_LOOP(i, n) {
    y[i] = factors.scale * *factors.weight * a[i] * (is_squared ? a[i] : b[i]);  // KERNEL_OVERRUNS UNPINNED
  }
}

template <typename Dtype>
__global__ void add_terms(int n, Dtype scale, const Dtype* x, const Dtype* dy, Dtype* sum, bool races) {
  CUDA_KERNEL_LOOP(i, n) {
    if (races) *sum += scale * x[i] * x[i] * dy[i];  // RACES
    if (!races) atomicAdd(sum, scale * x[i] * x[i] * dy[i]);
  }
}

template <typename Dtype>
__global__ void peek(Dtype* y, bool uses) {
  extern __shared__ float slots[];
  float unset = ((volatile float*)slots)[1];  // READS_UNSET_SHARED
  if (uses) *y += unset;
}

__global__ void spin(volatile int* forever) {
  while (!forever) continue;  // ENDLESS_KERNEL
}

#define ON_ALL(n) CAFFE_GET_BLOCKS(n), CAFFE_CUDA_NUM_THREADS
#define LAUNCH_ONE(kernel) kernel<<<1, 1, 8>>>

template <typename Dtype>
void PlantedLayer<Dtype>::Forward_gpu(Blobs bottom, Blobs top) {
  const int n = bottom[0]->count();
  // A pointer to the host's memory works, since Caffe pins it.
  Factors<Dtype> factors = {scale_, this->blobs_[0]->cpu_data()};
  vector<Dtype> unpinned(1, 1);
  if (HAS(UNPINNED)) factors.weight = &unpinned[0];
  Dtype* y = top[0]->mutable_gpu_data();
  product<Dtype, true> << <ON_ALL(n) >> >(
      n + HAS(KERNEL_OVERRUNS), factors, bottom[0]->gpu_data(), (Dtype*)NULL, y);
  CUDA_POST_KERNEL_CHECK;
  if (HAS(READS_UNSET_SHARED) || HAS(USES_UNSET_SHARED)) LAUNCH_ONE(peek)(y, HAS(USES_UNSET_SHARED));
  if (HAS(ENDLESS_KERNEL)) spin<<<1, 1>>>(NULL);
  if (HAS(BLOCK_TOO_LARGE)) spin<<<1, 2048>>>(NULL);
  if (HAS(HOST_READS_DEVICE)) scale_ = y[0];
  if (HAS(CPU_FUNCTION_ON_DEVICE)) caffe_set(n, Dtype(0), y);
  if (HAS(COPIES_TOO_MUCH)) caffe_gpu_set(n + 1, Dtype(0), y);
}

template <typename Dtype>
void PlantedLayer<Dtype>::Backward_gpu(Blobs top, const vector<bool>& propagate_down,
                                       Blobs bottom) {
  const int n = bottom[0]->count();
  const Dtype *x = bottom[0]->gpu_data(), *dy = top[0]->gpu_diff();
  if (this->param_propagate_down_[0])
    caffe::add_terms<<<ON_ALL(n)>>>(n, scale_, x, dy, this->blobs_[0]->mutable_gpu_diff(), HAS(RACES));
  if (propagate_down[0]) {
    Factors<Dtype> factors = {scale_, this->blobs_[0]->gpu_data()};
    product<Dtype, false><<<ON_ALL(n)>>>(n, factors, x, dy, bottom[0]->mutable_gpu_diff());
    caffe_gpu_scal(n, Dtype(2), bottom[0]->mutable_gpu_diff());
  }
}

INSTANTIATE_LAYER_GPU_FUNCS(PlantedLayer);

}  // namespace caffe
