// This layer has two bugs on purpose, one here and one in its kernels. ../port_cpp.py mends them.
#include "caffe/layers/channel_gate_layer.hpp"

namespace caffe {

template <typename Dtype>
void ChannelGateLayer<Dtype>::LayerSetUp(const vector<Blob<Dtype>*>& bottom,
                                         const vector<Blob<Dtype>*>& top) {
  sharpness_ = this->layer_param_.channel_gate_param().sharpness();
  if (this->blobs_.empty()) {
    this->blobs_.push_back(
        shared_ptr<Blob<Dtype> >(new Blob<Dtype>(vector<int>(1, bottom[0]->shape(1)))));
  }
  this->param_propagate_down_.resize(1, true);
}

template <typename Dtype>
void ChannelGateLayer<Dtype>::Forward_cpu(const vector<Blob<Dtype>*>& bottom,
                                          const vector<Blob<Dtype>*>& top) {
  const int channels = this->blobs_[0]->count(), area = bottom[0]->count(2);
  const Dtype* gate = this->blobs_[0]->cpu_data();
  const Dtype* x = bottom[0]->cpu_data();
  Dtype* y = top[0]->mutable_cpu_data();
  for (int i = 0; i < top[0]->count(); ++i) {
    y[i] = x[i] / (1 + exp(-sharpness_ * gate[i / area % channels]));
  }
}

template <typename Dtype>
void ChannelGateLayer<Dtype>::Backward_cpu(const vector<Blob<Dtype>*>& top,
                                           const vector<bool>& propagate_down,
                                           const vector<Blob<Dtype>*>& bottom) {
  const int channels = this->blobs_[0]->count(), area = bottom[0]->count(2);
  const Dtype* gate = this->blobs_[0]->cpu_data();
  const Dtype* x = bottom[0]->cpu_data();
  const Dtype* dy = top[0]->cpu_diff();
  for (int i = 0; i < top[0]->count(); ++i) {
    const int c = i / area % channels;
    const Dtype open = 1 / (1 + exp(-sharpness_ * gate[c]));
    if (this->param_propagate_down_[0]) {
      this->blobs_[0]->mutable_cpu_diff()[c] += dy[i] * x[i] * open * (1 - open);
    }
    if (propagate_down[0]) bottom[0]->mutable_cpu_diff()[i] = dy[i] * open;
  }
}

#ifdef CPU_ONLY
STUB_GPU(ChannelGateLayer);
#endif

INSTANTIATE_CLASS(ChannelGateLayer);
REGISTER_LAYER_CLASS(ChannelGate);

}  // namespace caffe
