#include "caffe/blob.hpp"

namespace caffe {

template <typename Dtype>
const Dtype* Blob<Dtype>::gpu_data() const {
  return this_is_left_out();
}

template <typename Dtype>
void Blob<Dtype>::Negate() {
  for (int i = 0; i < count_; ++i) mutable_cpu_data()[i] *= -1;
}

INSTANTIATE_CLASS(Blob);

}  // namespace caffe
