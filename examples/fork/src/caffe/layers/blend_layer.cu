#include "caffe/layers/blend_layer.hpp"

namespace caffe {

// out = a * (offset - b)
template <typename Dtype>
__global__ void Times(const int n, const Dtype* a, const Dtype offset, const Dtype* b, Dtype* out) {
  CUDA_KERNEL_LOOP(i, n) { out[i] = a[i] * (offset - b[i]); }
}

template <typename Dtype>
void BlendLayer<Dtype>::Forward_gpu(Blobs bottom, Blobs top) {
  const int n = top[0]->count();
  Times<Dtype><<<CAFFE_GET_BLOCKS(n), CAFFE_CUDA_NUM_THREADS>>>(
      n, bottom[0]->gpu_data(), 1, bottom[1]->gpu_data(), top[0]->mutable_gpu_data());
}

template <typename Dtype>
void BlendLayer<Dtype>::Backward_gpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
  const int n = top[0]->count();
  for (int i = 0; i < 2; ++i) {
    if (propagate_down[i]) {
      Times<Dtype><<<CAFFE_GET_BLOCKS(n), CAFFE_CUDA_NUM_THREADS>>>(
          n, top[0]->gpu_diff(), 1 - i, bottom[1 - i]->gpu_data(), bottom[i]->mutable_gpu_diff());
    }
  }
}

INSTANTIATE_LAYER_GPU_FUNCS(BlendLayer);

}  // namespace caffe
