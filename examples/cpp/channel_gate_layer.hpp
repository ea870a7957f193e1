#ifndef CAFFE_CHANNEL_GATE_LAYER_HPP_
#define CAFFE_CHANNEL_GATE_LAYER_HPP_

#include <vector>

#include "caffe/layers/neuron_layer.hpp"

namespace caffe {

// top = bottom * sigmoid(sharpness * gate), with a learned gate for each channel.
template <typename Dtype>
class ChannelGateLayer : public NeuronLayer<Dtype> {
 public:
  explicit ChannelGateLayer(const LayerParameter& param) : NeuronLayer<Dtype>(param) {}
  virtual void LayerSetUp(const vector<Blob<Dtype>*>& bottom, const vector<Blob<Dtype>*>& top);
  virtual inline const char* type() const { return "ChannelGate"; }

 protected:
  virtual void Forward_cpu(const vector<Blob<Dtype>*>& bottom, const vector<Blob<Dtype>*>& top);
  virtual void Backward_cpu(const vector<Blob<Dtype>*>& top, const vector<bool>& propagate_down,
                            const vector<Blob<Dtype>*>& bottom);
  virtual void Forward_gpu(const vector<Blob<Dtype>*>& bottom, const vector<Blob<Dtype>*>& top);
  virtual void Backward_gpu(const vector<Blob<Dtype>*>& top, const vector<bool>& propagate_down,
                            const vector<Blob<Dtype>*>& bottom);

  Dtype sharpness_;
};

}  // namespace caffe

#endif  // CAFFE_CHANNEL_GATE_LAYER_HPP_
