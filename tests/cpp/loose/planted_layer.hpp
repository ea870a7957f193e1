#ifndef CAFFE_PLANTED_LAYER_HPP_
#define CAFFE_PLANTED_LAYER_HPP_

#include "caffe/layers/neuron_layer.hpp"

namespace caffe {

// top = scale * weight * bottom^2, with one weight, and the bug that planted_param asks for.
template <typename Dtype>
class PlantedLayer : public NeuronLayer<Dtype> {
  typedef const vector<Blob<Dtype>*>& Blobs;

 public:
  explicit PlantedLayer(const LayerParameter& param) : NeuronLayer<Dtype>(param) {}
  virtual void LayerSetUp(Blobs bottom, Blobs top);
  virtual void Reshape(Blobs bottom, Blobs top);

 protected:
  virtual void Forward_cpu(Blobs bottom, Blobs top);
  virtual void Forward_gpu(Blobs bottom, Blobs top);
  virtual void Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom);
  virtual void Backward_gpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom);
  bool has(PlantedParameter::Bug bug) { return this->layer_param_.planted_param().bug() == bug; }

  Dtype scale_;
  int passes_ = 0;
  Blob<Dtype> squares_;
};

}  // namespace caffe

#define HAS(bug) this->has(PlantedParameter_Bug_##bug)

#endif
