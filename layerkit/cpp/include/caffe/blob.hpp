// Caffe's Blob.
#pragma once
#include "caffe/common.hpp"
#include "caffe/proto/caffe.pb.h"
#include "caffe/syncedmem.hpp"

const int kMaxBlobAxes = 32;

namespace caffe {

template <typename Dtype>
class Blob : public layerkit::BlobBase {
 public:
  Blob() : BlobBase(sizeof(Dtype)) {}
  explicit Blob(const vector<int>& shape) : Blob() { Reshape(shape); }
  explicit Blob(int num, int channels, int height, int width) : Blob() {
    Reshape(num, channels, height, width);
  }

  using BlobBase::Reshape;
  void Reshape(const BlobShape& shape) {
    Reshape(vector<int>(shape.dim().begin(), shape.dim().end()));
  }

  const Dtype* cpu_data() const { return static_cast<const Dtype*>(data()->cpu_data()); }
  const Dtype* cpu_diff() const { return static_cast<const Dtype*>(diff()->cpu_data()); }
  const Dtype* gpu_data() const { return static_cast<const Dtype*>(data()->gpu_data()); }
  const Dtype* gpu_diff() const { return static_cast<const Dtype*>(diff()->gpu_data()); }
  Dtype* mutable_cpu_data() { return static_cast<Dtype*>(data()->mutable_cpu_data()); }
  Dtype* mutable_cpu_diff() { return static_cast<Dtype*>(diff()->mutable_cpu_data()); }
  Dtype* mutable_gpu_data() { return static_cast<Dtype*>(data()->mutable_gpu_data()); }
  Dtype* mutable_gpu_diff() { return static_cast<Dtype*>(diff()->mutable_gpu_data()); }
  void set_cpu_data(Dtype* values) { fit_storage(values), data_->set_cpu_data(values); }
  void set_gpu_data(Dtype* values) { fit_storage(values), data_->set_gpu_data(values); }

  Dtype data_at(int n, int c, int h, int w) const { return cpu_data()[offset(n, c, h, w)]; }
  Dtype diff_at(int n, int c, int h, int w) const { return cpu_diff()[offset(n, c, h, w)]; }
  Dtype data_at(const vector<int>& indices) const { return cpu_data()[offset(indices)]; }
  Dtype diff_at(const vector<int>& indices) const { return cpu_diff()[offset(indices)]; }

  Dtype asum_data() const { return layerkit_floats(), layerkit_norm(data_.get(), false); }
  Dtype asum_diff() const { return layerkit_floats(), layerkit_norm(diff_.get(), false); }
  Dtype sumsq_data() const { return layerkit_floats(), layerkit_norm(data_.get(), true); }
  Dtype sumsq_diff() const { return layerkit_floats(), layerkit_norm(diff_.get(), true); }
  void scale_data(Dtype factor) { layerkit_floats(), layerkit_scale(data_.get(), factor); }
  void scale_diff(Dtype factor) { layerkit_floats(), layerkit_scale(diff_.get(), factor); }
  void Update() { layerkit_floats(), layerkit_update(); }

  void FromProto(const BlobProto& proto, bool reshape = true) {
    layerkit_read(proto, reshape, [](void* values, int i, double value) {
      static_cast<Dtype*>(values)[i] = value;
    });
  }
  void ToProto(BlobProto* proto, bool write_diff = false) const {
    layerkit_floats(), layerkit_write(proto, write_diff);
  }

#include "carried/blob.hpp"

 private:
  static void layerkit_floats() {
    if constexpr (!std::is_floating_point_v<Dtype>) NOT_IMPLEMENTED << " for a Blob of integers";
  }
};

}  // namespace caffe
