#include "caffe/layers/neuron_layer.hpp"

namespace caffe {

// It does what Caffe's layer does, in other code and with other random numbers.
template <typename Dtype>
class DropoutLayer : public NeuronLayer<Dtype> {
 public:
  typedef const vector<Blob<Dtype>*>& Blobs;
  explicit DropoutLayer(const LayerParameter& param) : NeuronLayer<Dtype>(param) {}

 protected:
  virtual void Forward_cpu(Blobs bottom, Blobs top) {
    const int count = top[0]->count();
    const Dtype ratio = this->phase_ == TRAIN ? this->layer_param_.dropout_param().dropout_ratio() : 0;
    factors_.resize(count);
    caffe_rng_uniform<Dtype>(count, 0, 1, factors_.data());
    for (Dtype& factor : factors_) factor = factor < ratio ? 0 : 1 / (1 - ratio);
    caffe_mul(count, factors_.data(), bottom[0]->cpu_data(), top[0]->mutable_cpu_data());
  }
  virtual void Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom) {
    if (propagate_down[0]) {
      caffe_mul(top[0]->count(), factors_.data(), top[0]->cpu_diff(), bottom[0]->mutable_cpu_diff());
    }
  }
  vector<Dtype> factors_;
};

INSTANTIATE_CLASS(DropoutLayer);
REGISTER_LAYER_CLASS(Dropout);

}  // namespace caffe
