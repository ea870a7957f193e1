#include "caffe/layers/neuron_layer.hpp"

namespace caffe {

// Scales the first element of each window by a gain, and copies the others.
template <typename Dtype>
class WindowLayer : public NeuronLayer<Dtype> {
 public:
  typedef const vector<Blob<Dtype>*>& Blobs;
  explicit WindowLayer(const LayerParameter& param) : NeuronLayer<Dtype>(param) {}

 protected:
  virtual void Forward_cpu(Blobs bottom, Blobs top) {
    Apply(top[0]->count(), bottom[0]->cpu_data(), top[0]->mutable_cpu_data());
  }
  virtual void Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    if (propagate_down[0]) {
      Apply(top[0]->count(), top[0]->cpu_diff(), bottom[0]->mutable_cpu_diff());
    }
  }
  void Apply(int count, const Dtype* in, Dtype* out) {
    const int window = this->layer_param_.window_param().size();  // if it is not set, 0
    const Dtype gain = this->layer_param_.gain_param().size();
    caffe_copy(count, in, out);
    for (int i = 0; i < count; i += window) out[i] = gain * in[i];
  }
};

INSTANTIATE_CLASS(WindowLayer);
REGISTER_LAYER_CLASS(Window);

}  // namespace caffe
