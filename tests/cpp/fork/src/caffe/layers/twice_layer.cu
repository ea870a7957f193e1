#include "caffe/vision_layers.hpp"
#ifdef __NVCC__  // as Thrust does; these have an __any and a __shfl of their own
#include <cuda/std/type_traits>
#include <cuda_fp16.h>
#endif

namespace caffe {

template <typename Dtype>
__global__ void twice(const int n, const Dtype* x, Dtype* y) {
  CUDA_KERNEL_LOOP(i, n) y[i] = x[i] + __any(i == 0) * __shfl_xor(x[i], 0);
}

template <typename Dtype>
void TwiceLayer<Dtype>::Forward_gpu(BLOBS bottom, BLOBS top) {
  twice<<<1, 32>>>(top[0]->count(), bottom[0]->gpu_data(), top[0]->mutable_gpu_data());
}

template <typename Dtype>
void TwiceLayer<Dtype>::Backward_gpu(BLOBS top, const vector<bool>& propagate_down, BLOBS bottom) {
  if (propagate_down[0])
    twice<<<1, 32>>>(top[0]->count(), top[0]->gpu_diff(), bottom[0]->mutable_gpu_diff());
}

INSTANTIATE_LAYER_GPU_FUNCS(TwiceLayer);

}  // namespace caffe
