// Caffe's SyncedMemory, and the part of Blob that does not depend on its type.
#pragma once
#include <memory>
#include <string>
#include <vector>

#include <cudart/api.h>
#include "message.hpp"

namespace caffe {

class SyncedMemory {
 public:
  enum SyncedHead { UNINITIALIZED, HEAD_AT_CPU, HEAD_AT_GPU, SYNCED };

  explicit SyncedMemory(size_t size = 0, size_t element_size = 1);
  SyncedMemory(const SyncedMemory&) = delete;
  ~SyncedMemory();
  const void* cpu_data();
  const void* gpu_data();
  void* mutable_cpu_data();
  void* mutable_gpu_data();
  void set_cpu_data(void* data);
  void set_gpu_data(void* data);
  void async_gpu_push(const cudaStream_t& stream);
  SyncedHead head() const { return head_; }
  size_t size() const { return size_; }

  // The rest is for the runtime, which lends Python's values to a pass.
  enum Access { NO_ACCESS = 0, READ = 1, WRITE = 3 };  // as mprotect has them
  static constexpr int NO_SIDE = -1;

  void lend(int pass, bool on_demand);
  void touch(Access needed);
  void take_back();
  const void* shared_with_python();
  bool is_at(const void* address) const { return address == host_ || address == device_; }

  int side = NO_SIDE;  // of a blob, as exchange.cpp numbers them
  Access access = WRITE;
  bool is_written = false;

 private:
  void allow(Access value);
  void allocate_host(bool is_shared);
  void pin_host();
  void release_host();
  void release_device();

  void *host_ = nullptr, *device_ = nullptr;
  size_t size_, element_size_;
  SyncedHead head_ = UNINITIALIZED;
  bool owns_host_ = false, owns_device_ = false, is_pinned_ = false, is_fetched_ = true;
  Access needs_[4] = {}, *need_ = nullptr;  // of each kind of pass so far; of this one
};

}  // namespace caffe

namespace layerkit {

class BlobBase {
 public:
  explicit BlobBase(size_t element_size);
  BlobBase(const BlobBase&) = delete;
  virtual ~BlobBase();

  void Reshape(const std::vector<int>& shape);
  void Reshape(int num, int channels, int height, int width);
  void ReshapeLike(const BlobBase& other) { Reshape(other.shape_); }

  const std::vector<int>& shape() const { return shape_; }
  int shape(int axis) const { return shape_[CanonicalAxisIndex(axis)]; }
  const int* gpu_shape() const;
  std::string shape_string() const;
  int num_axes() const { return shape_.size(); }
  int count() const { return count_; }
  int count(int start_axis) const { return count(start_axis, num_axes()); }
  int count(int start_axis, int end_axis) const;
  int CanonicalAxisIndex(int axis) const {
    if (axis < -num_axes() || axis >= num_axes()) refuse_axis(axis);
    return axis < 0 ? axis + num_axes() : axis;
  }

  int LegacyShape(int axis) const {
    if (num_axes() > 4 || axis < -4 || axis >= 4) refuse_image_axis(axis);
    return -num_axes() <= axis && axis < num_axes() ? shape(axis) : 1;
  }
  int num() const { return LegacyShape(0); }
  int channels() const { return LegacyShape(1); }
  int height() const { return LegacyShape(2); }
  int width() const { return LegacyShape(3); }
  int offset(int n, int c = 0, int h = 0, int w = 0) const;
  int offset(const std::vector<int>& indices) const;

  const std::shared_ptr<caffe::SyncedMemory>& data() const;
  const std::shared_ptr<caffe::SyncedMemory>& diff() const;
  void ShareData(const BlobBase& other);
  void ShareDiff(const BlobBase& other);
  void CopyFrom(const BlobBase& source, bool copy_diff = false, bool reshape = false);
  bool ShapeEquals(const google::protobuf::Message& proto) const;

  double layerkit_data_dot_diff() const;  // on the mode's device, as Forward sums a loss
  // Null for a blob that has never had an element.
  caffe::SyncedMemory* layerkit_storage(bool diff) const { return (diff ? diff_ : data_).get(); }

 protected:
  void layerkit_read(const google::protobuf::Message& proto, bool reshape,
                     void (*store)(void* values, int index, double value));
  void layerkit_write(google::protobuf::Message* proto, bool write_diff) const;
  // These three work on whichever side has the latest values.
  double layerkit_norm(caffe::SyncedMemory* storage, bool squared) const;
  void layerkit_scale(caffe::SyncedMemory* storage, double factor);
  void layerkit_update();
  void fit_storage(const void* data);
  [[noreturn]] void refuse_axis(int axis_index) const;
  [[noreturn]] void refuse_image_axis(int index) const;

  std::shared_ptr<caffe::SyncedMemory> data_, diff_;
  mutable std::shared_ptr<caffe::SyncedMemory> shape_data_;
  std::vector<int> shape_;
  int count_ = 0, capacity_ = 0;
  size_t element_size_;
};

}  // namespace layerkit
