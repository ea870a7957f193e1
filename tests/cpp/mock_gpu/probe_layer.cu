#include "probe_layer.hpp"

extern "C" bool mock_is_pinned(const void* address);

namespace caffe {

__global__ void Nothing() {}

template <typename Dtype>
void ProbeLayer<Dtype>::Forward_gpu(Blobs bottom, Blobs top) {
  const string& job = this->layer_param_.name();
  CHECK_EQ(size_, sizeof *this);
  CHECK(gpu_.name == string("mock") && gpu_.multiProcessorCount == 132);
  CUDA_CHECK(cudaEventRecord(event_));
  if (job == "reads on the host") CHECK(mock_is_pinned(bottom[0]->cpu_data()));
  caffe_gpu_scale<Dtype>(top[0]->count(), 2, bottom[0]->gpu_data(), top[0]->mutable_gpu_data());
  Nothing<<<1, job.find("bad launch") == 0 ? 2048 : 1>>>();
  if (job != "bad launch, unchecked") CUDA_POST_KERNEL_CHECK;
}

INSTANTIATE_LAYER_GPU_FORWARD(ProbeLayer);

}  // namespace caffe
