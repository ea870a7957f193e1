#include "caffe/layers/channel_gate_layer.hpp"
#include "caffe/util/gpu_util.cuh"

namespace caffe {

template <typename Dtype>
__global__ void Gate(const int n, const int channels, const int area, const Dtype sharpness,
                     const Dtype* gate, const Dtype* in, Dtype* out) {
  CUDA_KERNEL_LOOP(i, n) { out[i] = in[i] / (1 + exp(-sharpness * gate[i / area % channels])); }
}

template <typename Dtype>
__global__ void GateDiff(const int n, const int channels, const int area, const Dtype sharpness,
                         const Dtype* gate, const Dtype* x, const Dtype* dy, Dtype* gate_diff) {
  CUDA_KERNEL_LOOP(i, n) {
    const int c = i / area % channels;
    const Dtype open = 1 / (1 + exp(-sharpness * gate[c]));
    const Dtype term = dy[i] * x[i] * sharpness * open * (1 - open);
    gate_diff[c] += term;
  }
}

template <typename Dtype>
void ChannelGateLayer<Dtype>::Forward_gpu(const vector<Blob<Dtype>*>& bottom,
                                          const vector<Blob<Dtype>*>& top) {
  const int n = top[0]->count();
  Gate<Dtype><<<CAFFE_GET_BLOCKS(n), CAFFE_CUDA_NUM_THREADS>>>(
      n, this->blobs_[0]->count(), top[0]->count(2), sharpness_, this->blobs_[0]->gpu_data(),
      bottom[0]->gpu_data(), top[0]->mutable_gpu_data());
  CUDA_POST_KERNEL_CHECK;
}

template <typename Dtype>
void ChannelGateLayer<Dtype>::Backward_gpu(const vector<Blob<Dtype>*>& top,
                                           const vector<bool>& propagate_down,
                                           const vector<Blob<Dtype>*>& bottom) {
  const int n = top[0]->count(), channels = this->blobs_[0]->count(), area = top[0]->count(2);
  const Dtype* gate = this->blobs_[0]->gpu_data();
  if (this->param_propagate_down_[0]) {
    GateDiff<Dtype><<<CAFFE_GET_BLOCKS(n), CAFFE_CUDA_NUM_THREADS>>>(
        n, channels, area, sharpness_, gate, bottom[0]->gpu_data(), top[0]->gpu_diff(),
        this->blobs_[0]->mutable_gpu_diff());
  }
  if (propagate_down[0]) {
    Gate<Dtype><<<CAFFE_GET_BLOCKS(n), CAFFE_CUDA_NUM_THREADS>>>(
        n, channels, area, sharpness_, gate, top[0]->gpu_diff(), bottom[0]->mutable_gpu_diff());
  }
  CUDA_POST_KERNEL_CHECK;
}

INSTANTIATE_LAYER_GPU_FUNCS(ChannelGateLayer);

}  // namespace caffe
