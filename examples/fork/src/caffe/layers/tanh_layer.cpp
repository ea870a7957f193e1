#include "caffe/layers/neuron_layer.hpp"

namespace caffe {

// It has the name of Caffe's layer, and gives 1.5 tanh(x).
template <typename Dtype>
class TanHLayer : public NeuronLayer<Dtype> {
 public:
  typedef const vector<Blob<Dtype>*>& Blobs;
  explicit TanHLayer(const LayerParameter& param) : NeuronLayer<Dtype>(param) {}

 protected:
  virtual void Forward_cpu(Blobs bottom, Blobs top) {
    for (int i = 0; i < top[0]->count(); ++i) {
      top[0]->mutable_cpu_data()[i] = 1.5 * tanh(bottom[0]->cpu_data()[i]);
    }
  }
  virtual void Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    const Dtype *y = top[0]->cpu_data(), *dy = top[0]->cpu_diff();
    for (int i = 0; propagate_down[0] && i < top[0]->count(); ++i) {
      bottom[0]->mutable_cpu_diff()[i] = dy[i] * (1.5 - y[i] * y[i] / 1.5);
    }
  }
};

INSTANTIATE_CLASS(TanHLayer);
REGISTER_LAYER_CLASS(TanH);

}  // namespace caffe
