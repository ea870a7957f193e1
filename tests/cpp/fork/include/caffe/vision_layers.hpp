// All of this fork's layers in one header, as until 2015.
#pragma once
#include "caffe/layers/neuron_layer.hpp"
#include "caffe/util/db.hpp"
#include "hdf5.h"

#define BLOBS const vector<Blob<Dtype>*>&

namespace caffe {

template <typename Dtype>
class LabelDataLayer : public Layer<Dtype> {
  shared_ptr<db::Cursor> cursor_;
  hid_t file_;
};

// The fork's own ReLU, which has a ceiling.
template <typename Dtype>
class ReLULayer : public NeuronLayer<Dtype> {
 public:
  explicit ReLULayer(const LayerParameter& param) : NeuronLayer<Dtype>(param) {}

 protected:
  virtual void Forward_cpu(BLOBS bottom, BLOBS top);
  virtual void Backward_cpu(BLOBS top, const vector<bool>& propagate_down, BLOBS bottom);
};

// top = -ReLU(bottom)^3
template <typename Dtype>
class CubeLayer : public NeuronLayer<Dtype> {
 public:
  explicit CubeLayer(const LayerParameter& param) : NeuronLayer<Dtype>(param) {}
  virtual void LayerSetUp(BLOBS bottom, BLOBS top);
  virtual int rounds() const override { return Layer<Dtype>::rounds() + 1; }

 protected:
  virtual void Forward_cpu(BLOBS bottom, BLOBS top);
  virtual void Forward_gpu(BLOBS bottom, BLOBS top);  // which nothing defines
  virtual void Backward_cpu(BLOBS top, const vector<bool>& propagate_down, BLOBS bottom);

  shared_ptr<Layer<Dtype> > relu_;
  Blob<Dtype> positive_;
};

// top = 2 * bottom, on the GPU only
template <typename Dtype>
class TwiceLayer : public NeuronLayer<Dtype> {
 public:
  explicit TwiceLayer(const LayerParameter& param) : NeuronLayer<Dtype>(param) {}

 protected:
  virtual void Forward_cpu(BLOBS, BLOBS) { NOT_IMPLEMENTED; }
  virtual void Backward_cpu(BLOBS, const vector<bool>&, BLOBS bottom) {
    CHECK(false) << "Use the GPU.";
    bottom[0]->mutable_cpu_diff()[0] = 1;
  }
  virtual void Forward_gpu(BLOBS bottom, BLOBS top);
  virtual void Backward_gpu(BLOBS top, const vector<bool>& propagate_down, BLOBS bottom);
};

}  // namespace caffe
