// The part of Blob that does not depend on its type: its shape, and its two storages.
// Each CHECK has the condition of Caffe's, in Caffe's names, since its text is what users know.
#include "caffe/util/math_functions.hpp"
#include "runtime.hpp"

namespace layerkit {
namespace {

using caffe::SyncedMemory;
using google::protobuf::Message, google::protobuf::RepeatedField;

constexpr int kMaxBlobAxes = 32;

bool has_image_axes(const Message& proto) {
  return proto.layerkit_has("num") || proto.layerkit_has("channels") ||
         proto.layerkit_has("height") || proto.layerkit_has("width");
}

std::vector<int> shape_of(const Message& proto) {
  auto size = [&](const char* axis) { return proto.layerkit_number(axis, 0); };
  if (has_image_axes(proto)) return {size("num"), size("channels"), size("height"), size("width")};
  auto& shape = proto.layerkit_object("shape", Message::layerkit_nothing());
  auto& sizes = shape.layerkit_get<RepeatedField<int64_t>>("dim");
  return {sizes.begin(), sizes.end()};
}

bool has_values(const SyncedMemory* storage) {
  return storage && storage->head() != SyncedMemory::UNINITIALIZED;
}

bool is_on_host(const SyncedMemory& storage) { return storage.head() == SyncedMemory::HEAD_AT_CPU; }

template <class T>
T norm(SyncedMemory& storage, int count, bool squared) {
  if (is_on_host(storage)) {
    auto* x = static_cast<const T*>(storage.cpu_data());
    return squared ? caffe::caffe_cpu_dot(count, x, x) : caffe::caffe_cpu_asum(count, x);
  }
  auto* x = static_cast<const T*>(storage.gpu_data());
  T sum;
  squared ? caffe::caffe_gpu_dot(count, x, x, &sum) : caffe::caffe_gpu_asum(count, x, &sum);
  return sum;
}

template <class T>
void scale(SyncedMemory& storage, int count, T factor) {
  if (is_on_host(storage)) return caffe::caffe_scal(count, factor, (T*)storage.mutable_cpu_data());
  caffe::caffe_gpu_scal(count, factor, (T*)storage.mutable_gpu_data());
}

template <class T>
void subtract(SyncedMemory& from, SyncedMemory& step, int count) {
  if (is_on_host(from))
    return caffe::caffe_axpy<T>(count, -1, (const T*)step.cpu_data(), (T*)from.mutable_cpu_data());
  caffe::caffe_gpu_axpy<T>(count, -1, (const T*)step.gpu_data(), (T*)from.mutable_gpu_data());
}

template <class T>
T dot(SyncedMemory& a, SyncedMemory& b, int count) {
  if (!on_gpu()) return caffe::caffe_cpu_dot(count, (const T*)a.cpu_data(), (const T*)b.cpu_data());
  T sum;
  caffe::caffe_gpu_dot(count, (const T*)a.gpu_data(), (const T*)b.gpu_data(), &sum);
  return sum;
}

template <class T>
void append(Message* proto, const std::string& field, SyncedMemory& storage, int count) {
  auto* values = proto->layerkit_edit<RepeatedField<T>>(field.c_str());
  values->Resize(count, 0);
  std::copy_n(static_cast<const T*>(storage.cpu_data()), count, values->begin());
}

}  // namespace

BlobBase::BlobBase(size_t element_size) : element_size_(element_size) {}
BlobBase::~BlobBase() = default;

void BlobBase::Reshape(const std::vector<int>& shape) {
  CHECK_LE(shape.size(), kMaxBlobAxes) << "a Blob has too many axes";
  int count = 1;
  for (size_t i = 0; i < shape.size(); ++i) {
    CHECK_GE(shape[i], 0) << "a Blob is given a negative size";
    LAYERKIT_CHECK(shape[i], INT_MAX / std::max(count, 1), std::less_equal,
                   "shape[i] <= INT_MAX / count_")
        << "a Blob would have too many elements";
    count *= shape[i];
  }
  shape_ = shape, count_ = count;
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
  while (has_image_axes(proto) && ours.size() < 4) ours.insert(ours.begin(), 1);
  return ours == shape_of(proto);
}

void BlobBase::layerkit_read(const Message& proto, bool reshape,
                             void (*store)(void*, int, double)) {
  if (reshape) Reshape(shape_of(proto));
  CHECK(ShapeEquals(proto)) << "the stored blob has another shape";
  for (std::string side : {"data", "diff"}) {
    auto& floats = proto.layerkit_get<RepeatedField<float>>(side.c_str());
    auto& doubles = proto.layerkit_get<RepeatedField<double>>(("double_" + side).c_str());
    int stored = doubles.empty() ? floats.size() : doubles.size();
    if (side == "diff" && !stored) continue;
    void* values = (side == "data" ? data() : diff())->mutable_cpu_data();
    std::string code = "count_ == proto." + (doubles.empty() ? side : "double_" + side) + "_size()";
    LAYERKIT_CHECK(count_, stored, std::equal_to, code.c_str())
        << "the stored values do not fill the shape " << shape_string();
    for (int i = 0; i < count_; ++i) store(values, i, doubles.empty() ? floats[i] : doubles[i]);
  }
}

void BlobBase::layerkit_write(Message* proto, bool write_diff) const {
  bool is_double = element_size_ == sizeof(double);
  std::string prefix = is_double ? "double_" : "";
  proto->layerkit_clear("shape");
  proto->layerkit_clear((prefix + "diff").c_str());
  for (int size : shape_) {
    Message* shape = proto->layerkit_mutable<Message>("shape");
    shape->layerkit_edit<RepeatedField<int64_t>>("dim")->Add(size);
  }
  auto* write = is_double ? append<double> : append<float>;
  write(proto, prefix + "data", *data(), count_);
  if (write_diff) write(proto, prefix + "diff", *diff(), count_);
}

double BlobBase::layerkit_norm(SyncedMemory* storage, bool squared) const {
  if (!has_values(storage)) return 0;
  if (element_size_ == sizeof(double)) return norm<double>(*storage, count_, squared);
  return norm<float>(*storage, count_, squared);
}

void BlobBase::layerkit_scale(SyncedMemory* storage, double factor) {
  if (!has_values(storage)) return;
  if (element_size_ == sizeof(double)) return scale<double>(*storage, count_, factor);
  scale<float>(*storage, count_, factor);
}

double BlobBase::layerkit_data_dot_diff() const {
  if (element_size_ == sizeof(double)) return dot<double>(*data(), *diff(), count_);
  return dot<float>(*data(), *diff(), count_);
}

void BlobBase::layerkit_update() {
  LOG_IF(FATAL, !has_values(data_.get())) << "it updates a Blob whose data was never set";
  (element_size_ == sizeof(double) ? subtract<double> : subtract<float>)(*data_, *diff_, count_);
}

// For values from outside, of which there are only `count_`.
void BlobBase::fit_storage(const void* data) {
  CHECK(data) << "a Blob is given a null pointer";
  if (this->data()->size() != count_ * element_size_) capacity_ = 0, Reshape(shape_);
}

// As in Caffe, the pointer outlasts a Reshape.
const int* BlobBase::gpu_shape() const {
  size_t size = shape_.size() * sizeof(int);
  if (!shape_data_ || shape_data_->size() < size)
    shape_data_.reset(new SyncedMemory(size, sizeof(int)));
  std::copy(shape_.begin(), shape_.end(), static_cast<int*>(shape_data_->mutable_cpu_data()));
  return static_cast<const int*>(shape_data_->gpu_data());
}

std::string BlobBase::shape_string() const {
  std::string text;
  for (int size : shape_) text += std::to_string(size) + ' ';
  return text + '(' + std::to_string(count_) + ')';
}

int BlobBase::count(int start_axis, int end_axis) const {
  auto remark = [&] {
    return "axes " + shown(start_axis) + " to " + shown(end_axis) + " of the shape " +
           shape_string();
  };
  CHECK_LE(start_axis, end_axis) << remark();
  CHECK_GE(start_axis, 0) << remark();
  CHECK_LE(start_axis, num_axes()) << remark();
  CHECK_LE(end_axis, num_axes()) << remark();
  return std::accumulate(shape_.data() + start_axis, shape_.data() + end_axis, 1,
                         std::multiplies<>());
}

void BlobBase::refuse_axis(int axis_index) const {
  std::string remark = "there is no axis " + shown(axis_index) + " in the shape " + shape_string();
  CHECK_GE(axis_index, -num_axes()) << remark;
  CHECK_LT(axis_index, num_axes()) << remark;
  __builtin_unreachable();
}

void BlobBase::refuse_image_axis(int index) const {
  CHECK_LE(num_axes(), 4) << "num, channels, height and width need at most 4 axes, not the shape "
                          << shape_string();
  CHECK_LT(index, 4);
  CHECK_GE(index, -4);
  __builtin_unreachable();
}

// As lenient as Caffe's, on which layers rely: an index may equal its size, and only n has a floor.
int BlobBase::offset(int n, int c, int h, int w) const {
  auto remark = [&] {
    return '(' + shown(n) + ", " + shown(c) + ", " + shown(h) + ", " + shown(w) +
           ") is outside the shape " + shape_string();
  };
  CHECK_GE(n, 0) << remark();
  CHECK_LE(n, num()) << remark();
  CHECK_LE(c, channels()) << remark();
  CHECK_LE(h, height()) << remark();
  CHECK_LE(w, width()) << remark();
  return ((n * channels() + c) * height() + h) * width() + w;
}

int BlobBase::offset(const std::vector<int>& indices) const {
  CHECK_LE(indices.size(), num_axes()) << "too many indices for the shape " << shape_string();
  int offset = 0, given = indices.size();
  for (int i = 0; i < given; ++i) {
    CHECK_GE(indices[i], 0) << "along axis " << i << " of the shape " << shape_string();
    CHECK_LT(indices[i], shape(i)) << "along axis " << i << " of the shape " << shape_string();
    offset += indices[i] * count(i + 1);
  }
  return offset;
}

const std::shared_ptr<SyncedMemory>& BlobBase::data() const {
  CHECK(data_) << "it uses a Blob that has no elements. Reshape it first";
  return data_;
}

const std::shared_ptr<SyncedMemory>& BlobBase::diff() const {
  CHECK(diff_) << "it uses a Blob that has no elements. Reshape it first";
  return diff_;
}

void BlobBase::ShareData(const BlobBase& other) {
  CHECK_EQ(count_, other.count()) << "in ShareData";
  data_ = other.data();
}

void BlobBase::ShareDiff(const BlobBase& other) {
  CHECK_EQ(count_, other.count()) << "in ShareDiff";
  diff_ = other.diff();
}

void BlobBase::CopyFrom(const BlobBase& source, bool copy_diff, bool reshape) {
  if (shape_ != source.shape_ || count_ != source.count_) {
    LOG_IF(FATAL, !reshape) << "cannot copy the shape " << source.shape_string() << " into "
                            << shape_string();
    ReshapeLike(source);
  }
  SyncedMemory &from = *(copy_diff ? source.diff() : source.data()),
               &to = *(copy_diff ? diff() : data());
  size_t size = count_ * element_size_;
  if (on_gpu()) return caffe::caffe_gpu_memcpy(size, from.gpu_data(), to.mutable_gpu_data());
  memmove(to.mutable_cpu_data(), from.cpu_data(), size);
}

}  // namespace layerkit
