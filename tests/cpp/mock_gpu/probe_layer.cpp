#include "probe_layer.hpp"

namespace caffe {

template <typename Dtype>
void ProbeLayer<Dtype>::LayerSetUp(Blobs, Blobs) {
  CUDA_CHECK(cudaGetDeviceProperties(&gpu_, 0));
  CUDA_CHECK(cudaEventCreate(&event_));
  size_ = sizeof *this;
}

INSTANTIATE_CLASS(ProbeLayer);

}  // namespace caffe
