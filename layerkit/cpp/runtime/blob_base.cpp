// The part of Blob that does not depend on its type: its shape, and its two storages.
#include "runtime.hpp"

namespace layerkit {

using caffe::SyncedMemory;
using google::protobuf::Message, google::protobuf::RepeatedField;

static std::vector<int> shape_of(const Message& proto) {
  auto size = [&](const char* axis) { return proto.layerkit_number(axis, 0); };
  if (proto.layerkit_has("num"))
    return {size("num"), size("channels"), size("height"), size("width")};
  auto& shape = proto.layerkit_object("shape", Message::layerkit_nothing());
  auto& sizes = shape.layerkit_get<RepeatedField<int64_t>>("dim");
  return {sizes.begin(), sizes.end()};
}

BlobBase::BlobBase(size_t element_size) : element_size_(element_size) {}
BlobBase::~BlobBase() = default;

void BlobBase::Reshape(const std::vector<int>& shape) {
  CHECK_LE(shape.size(), 32u) << "a Blob has too many axes";
  int64_t count = 1;
  for (int size : shape) {
    CHECK_GE(size, 0) << "a Blob is given a negative size";
    CHECK_LE(count *= size, INT_MAX) << "a Blob would have too many elements";
  }
  if (shape != shape_) shape_ = shape, shape_data_.reset();
  count_ = count;
  if (count_ > capacity_) {
    capacity_ = count_;
    data_.reset(new SyncedMemory(count_ * element_size_, element_size_));
    diff_.reset(new SyncedMemory(count_ * element_size_, element_size_));
  }
}

void BlobBase::Reshape(int num, int channels, int height, int width) {
  Reshape({num, channels, height, width});
}

bool BlobBase::ShapeEquals(const Message& proto) const {
  std::vector<int> ours = shape_;
  while (proto.layerkit_has("num") && ours.size() < 4) ours.insert(ours.begin(), 1);
  return ours == shape_of(proto);
}

void BlobBase::layerkit_read(const Message& proto, bool reshape,
                             void (*store)(void*, int, double)) {
  if (reshape) Reshape(shape_of(proto));
  CHECK(ShapeEquals(proto)) << "the stored blob has another shape";
  for (std::string side : {"data", "diff"}) {
    auto& floats = proto.layerkit_get<RepeatedField<float>>(side.c_str());
    auto& doubles = proto.layerkit_get<RepeatedField<double>>(("double_" + side).c_str());
    if (floats.empty() && doubles.empty()) continue;
    void* values = (side == "data" ? data() : diff())->mutable_cpu_data();
    for (int i = 0; i < count_; ++i) store(values, i, doubles.empty() ? floats[i] : doubles[i]);
  }
}

// For values from outside, of which there are only `count_`.
void BlobBase::fit_storage() {
  if (data()->size() != count_ * element_size_) capacity_ = 0, Reshape(shape_);
}

const int* BlobBase::gpu_shape() const {
  if (!shape_data_) {
    shape_data_.reset(new SyncedMemory(shape_.size() * sizeof(int), sizeof(int)));
    std::copy(shape_.begin(), shape_.end(), static_cast<int*>(shape_data_->mutable_cpu_data()));
  }
  return static_cast<const int*>(shape_data_->gpu_data());
}

std::string BlobBase::shape_string() const {
  std::string text;
  for (int size : shape_) text += std::to_string(size) + ' ';
  return text + '(' + std::to_string(count_) + ')';
}

int BlobBase::count(int start_axis, int end_axis) const {
  CHECK(0 <= start_axis && start_axis <= end_axis && end_axis <= num_axes())
      << "axes " << start_axis << " to " << end_axis << " of the shape " << shape_string();
  return std::accumulate(shape_.data() + start_axis, shape_.data() + end_axis, 1,
                         std::multiplies<>());
}

void BlobBase::refuse_axis(int axis) const {
  refuse("there is no axis " + std::to_string(axis) + " in the shape " + shape_string());
}

void BlobBase::refuse_image_axes() const {
  refuse("num, channels, height and width need at most 4 axes, not the shape " + shape_string());
}

// As lenient as Caffe's, on which layers rely: an index may equal its size, and only n has a floor.
int BlobBase::offset(int n, int c, int h, int w) const {
  LOG_IF(FATAL, n < 0 || n > num() || c > channels() || h > height() || w > width())
      << '(' << n << ", " << c << ", " << h << ", " << w << ") is outside the shape "
      << shape_string();
  return ((n * channels() + c) * height() + h) * width() + w;
}

int BlobBase::offset(const std::vector<int>& indices) const {
  CHECK_LE(indices.size(), shape_.size());
  int offset = 0;
  for (size_t axis = 0; axis < shape_.size(); ++axis) {
    int index = axis < indices.size() ? indices[axis] : 0;
    CHECK(0 <= index && (index < shape_[axis] || axis >= indices.size()))
        << "index " << index << " along axis " << axis << " of the shape " << shape_string();
    offset = offset * shape_[axis] + index;
  }
  return offset;
}

const std::shared_ptr<SyncedMemory>& BlobBase::data() const {
  if (!data_) refuse("it uses a Blob that has no elements. Reshape it first");
  return data_;
}

const std::shared_ptr<SyncedMemory>& BlobBase::diff() const { return data(), diff_; }

void BlobBase::ShareData(const BlobBase& other) {
  CHECK_EQ(count(), other.count()) << "in ShareData";
  data_ = other.data();
}

void BlobBase::ShareDiff(const BlobBase& other) {
  CHECK_EQ(count(), other.count()) << "in ShareDiff";
  diff_ = other.diff();
}

void BlobBase::CopyFrom(const BlobBase& source, bool copy_diff, bool reshape) {
  if (reshape) ReshapeLike(source);
  CHECK(shape_ == source.shape_ && count_ == source.count_)
      << "cannot copy the shape " << source.shape_string() << " into " << shape_string();
  SyncedMemory &from = *(copy_diff ? source.diff() : source.data()),
               &to = *(copy_diff ? diff() : data());
  memmove(to.mutable_cpu_data(), from.cpu_data(), count_ * element_size_);
}

}  // namespace layerkit
