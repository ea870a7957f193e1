// Caffe's Blob.
#pragma once
#include "caffe/common.hpp"
#include "caffe/proto/caffe.pb.h"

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
  void set_cpu_data(Dtype* values) { fit_storage(), data_->set_cpu_data(values); }
  void set_gpu_data(Dtype* values) { fit_storage(), data_->set_gpu_data(values); }

  Dtype data_at(int n, int c, int h, int w) const { return cpu_data()[offset(n, c, h, w)]; }
  Dtype diff_at(int n, int c, int h, int w) const { return cpu_diff()[offset(n, c, h, w)]; }
  Dtype data_at(const vector<int>& indices) const { return cpu_data()[offset(indices)]; }
  Dtype diff_at(const vector<int>& indices) const { return cpu_diff()[offset(indices)]; }

  Dtype asum_data() const { return layerkit_norm(data_, false); }
  Dtype asum_diff() const { return layerkit_norm(diff_, false); }
  Dtype sumsq_data() const { return layerkit_norm(data_, true); }
  Dtype sumsq_diff() const { return layerkit_norm(diff_, true); }
  void scale_data(Dtype factor) { layerkit_scale(data_, factor); }
  void scale_diff(Dtype factor) { layerkit_scale(diff_, factor); }
  void Update() {
    for (int i = 0; i < count_; ++i) mutable_cpu_data()[i] -= cpu_diff()[i];
  }

  void FromProto(const BlobProto& proto, bool reshape = true) {
    layerkit_read(proto, reshape, [](void* values, int i, double value) {
      static_cast<Dtype*>(values)[i] = value;
    });
  }

  void ToProto(BlobProto* proto, bool write_diff = false) const {
    proto->Clear();
    for (int size : shape_) proto->mutable_shape()->add_dim(size);
    for (int i = 0; i < count_; ++i) {
      if (sizeof(Dtype) == sizeof(double)) {
        proto->add_double_data(cpu_data()[i]);
        if (write_diff) proto->add_double_diff(cpu_diff()[i]);
      } else {
        proto->add_data(cpu_data()[i]);
        if (write_diff) proto->add_diff(cpu_diff()[i]);
      }
    }
  }

#include "carried/blob.hpp"

 private:
  Dtype layerkit_norm(const shared_ptr<SyncedMemory>& storage, bool squared) const {
    auto* values = count_ ? static_cast<const Dtype*>(storage->cpu_data()) : nullptr;
    double sum = 0;
    for (int i = 0; i < count_; ++i) sum += squared ? values[i] * values[i] : std::fabs(values[i]);
    return sum;
  }

  void layerkit_scale(const shared_ptr<SyncedMemory>& storage, Dtype factor) {
    auto* values = count_ ? static_cast<Dtype*>(storage->mutable_cpu_data()) : nullptr;
    for (int i = 0; i < count_; ++i) values[i] = factor ? values[i] * factor : 0;
  }
};

}  // namespace caffe
