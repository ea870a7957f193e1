// The base of layers that take predictions and targets, and give a scalar with a weight of 1.
#pragma once
#include "caffe/layer.hpp"

namespace caffe {

const float kLOG_THRESHOLD = 1e-20;

template <typename Dtype>
class LossLayer : public Layer<Dtype> {
 public:
  explicit LossLayer(const LayerParameter& param) : Layer<Dtype>(param) {}
  void LayerSetUp(const vector<Blob<Dtype>*>&, const vector<Blob<Dtype>*>&) override {
    if (!this->layer_param_.loss_weight_size()) this->layer_param_.add_loss_weight(1);
  }
  void Reshape(const vector<Blob<Dtype>*>& bottom, const vector<Blob<Dtype>*>& top) override {
    CHECK_EQ(bottom[0]->shape(0), bottom[1]->shape(0)) << "the batch sizes must be equal";
    top[0]->Reshape(vector<int>());
  }
  int ExactNumBottomBlobs() const override { return 2; }
  int ExactNumTopBlobs() const override { return 1; }
  bool AutoTopBlobs() const override { return true; }
  bool AllowForceBackward(int bottom) const override { return bottom != 1; }
};

}  // namespace caffe
