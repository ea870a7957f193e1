#ifndef CAFFE_BLEND_LAYER_HPP_
#define CAFFE_BLEND_LAYER_HPP_

#include "caffe/layer.hpp"

namespace caffe {

// top = bottom[0] * (1 - bottom[1]). It does not say how many bottoms it takes.
template <typename Dtype>
class BlendLayer : public Layer<Dtype> {
 public:
  typedef const vector<Blob<Dtype>*>& Blobs;
  explicit BlendLayer(const LayerParameter& param) : Layer<Dtype>(param) {}
  virtual void Reshape(Blobs bottom, Blobs top);

 protected:
  virtual void Forward_cpu(Blobs bottom, Blobs top);
  virtual void Backward_cpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom);
  virtual void Forward_gpu(Blobs bottom, Blobs top);
  virtual void Backward_gpu(Blobs top, const vector<bool>& propagate_down, Blobs bottom);
};

}  // namespace caffe

#endif  // CAFFE_BLEND_LAYER_HPP_
