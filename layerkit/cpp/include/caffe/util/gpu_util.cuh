// Caffe's atomic addition, for kernels.
#pragma once

namespace caffe {

template <typename Dtype>
inline __device__ Dtype caffe_gpu_atomic_add(Dtype value, Dtype* address) {
  return atomicAdd(address, value);
}

}  // namespace caffe
