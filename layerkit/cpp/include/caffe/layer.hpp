// Caffe's Layer.
#pragma once
#include "caffe/blob.hpp"
#include "caffe/layer_factory.hpp"
#include "caffe/util/math_functions.hpp"

namespace caffe {

template <typename Dtype>
class Layer : public layerkit::LayerBase {
  using layerkit_blobs = const vector<Blob<Dtype>*>&;

 public:
  explicit Layer(const LayerParameter& param)
      : layer_param_(param), phase_(param.phase()), blobs_(param.blobs_size()) {
    for (size_t i = 0; i < blobs_.size(); ++i) {
      blobs_[i].reset(new Blob<Dtype>);
      blobs_[i]->FromProto(param.blobs(i));
    }
  }

  void SetUp(layerkit_blobs bottom, layerkit_blobs top) {
    CheckBlobCounts(bottom, top);
    LayerSetUp(bottom, top);
    Reshape(bottom, top);
    SetLossWeights(top);
  }
  virtual void LayerSetUp(layerkit_blobs, layerkit_blobs) {}
  virtual void Reshape(layerkit_blobs bottom, layerkit_blobs top) = 0;

  Dtype Forward(layerkit_blobs bottom, layerkit_blobs top) {
    layerkit_forward(bottom, top);
    Dtype total = 0;
    for (size_t i = 0; i < top.size(); ++i)
      if (loss(i)) total += Dtype(top[i]->layerkit_data_dot_diff());
    return total;
  }

  void Backward(layerkit_blobs top, const vector<bool>& propagate_down, layerkit_blobs bottom) {
    if (Caffe::mode() == Caffe::CPU) return Backward_cpu(top, propagate_down, bottom);
    try {
      Backward_gpu(top, propagate_down, bottom);
    } catch (layerkit::NoGpuPass) {
      Layer::Backward_gpu(top, propagate_down, bottom);
    }
  }

  vector<shared_ptr<Blob<Dtype>>>& blobs() { return blobs_; }
  Dtype loss(size_t top) const { return top < loss_.size() ? loss_[top] : 0; }
  void set_loss(size_t top, Dtype weight) {
    if (top >= loss_.size()) loss_.resize(top + 1);
    loss_[top] = weight;
  }
  const LayerParameter& layer_param() const { return layer_param_; }
  virtual void ToProto(LayerParameter* param, bool write_diff = false) {
    *param = layer_param_;
    param->clear_blobs();
    for (auto& blob : blobs_) blob->ToProto(param->add_blobs(), write_diff);
  }

#include "carried/layer.hpp"

 protected:
  virtual void Forward_cpu(layerkit_blobs bottom, layerkit_blobs top) = 0;
  virtual void Backward_cpu(layerkit_blobs top, const vector<bool>& propagate_down,
                            layerkit_blobs bottom) = 0;
  virtual void Forward_gpu(layerkit_blobs bottom, layerkit_blobs top) {
    layerkit_fell_back = true;
    Forward_cpu(bottom, top);
  }
  virtual void Backward_gpu(layerkit_blobs top, const vector<bool>& propagate_down,
                            layerkit_blobs bottom) {
    layerkit_fell_back = true;
    Backward_cpu(top, propagate_down, bottom);
  }

  virtual void CheckBlobCounts(layerkit_blobs bottom, layerkit_blobs top) {
    layerkit_check_counts(bottom.size(), top.size());
  }

  void SetLossWeights(layerkit_blobs top) {
    size_t num_loss_weights = layer_param_.loss_weight_size();
    if (!num_loss_weights) return;
    CHECK_EQ(top.size(), num_loss_weights) << "give a loss_weight for each top, or for none";
    for (size_t i = 0; i < top.size(); ++i) {
      if (!layer_param_.loss_weight(i)) continue;
      set_loss(i, layer_param_.loss_weight(i));
      caffe_set(top[i]->count(), loss(i), top[i]->mutable_cpu_diff());
    }
  }

  LayerParameter layer_param_;
  Phase phase_;
  vector<shared_ptr<Blob<Dtype>>> blobs_;
  vector<Dtype> loss_;

 private:
  void layerkit_forward(layerkit_blobs bottom, layerkit_blobs top) {
    Reshape(bottom, top);
    if (Caffe::mode() == Caffe::CPU) return Forward_cpu(bottom, top);
    try {
      Forward_gpu(bottom, top);
    } catch (layerkit::NoGpuPass) {
      Layer::Forward_gpu(bottom, top);
    }
  }

  Blob<Dtype>* layerkit_new_blob() const final { return new Blob<Dtype>; }
  double layerkit_loss(size_t top) const final { return loss(top); }
  size_t layerkit_param_count() const final { return blobs_.size(); }
  Blob<Dtype>* layerkit_param(size_t index) const final { return blobs_[index].get(); }
  const LayerParameter& layerkit_fields() const final { return layer_param_; }

  // A Blob starts with its base. The vectors are the caller's, since a layer may keep them.
  void layerkit_run(layerkit::Pass pass, const layerkit::AnyBlobs& any_bottom,
                    const layerkit::AnyBlobs& any_top, const vector<bool>& propagate_down) final {
    auto& bottom = reinterpret_cast<layerkit_blobs>(any_bottom);
    auto& top = reinterpret_cast<layerkit_blobs>(any_top);
    if (pass == layerkit::SETUP) SetUp(bottom, top);
    if (pass == layerkit::RESHAPE) Reshape(bottom, top);
    if (pass == layerkit::FORWARD) layerkit_forward(bottom, top);
    if (pass == layerkit::BACKWARD) Backward(top, propagate_down, bottom);
  }
};

}  // namespace caffe
