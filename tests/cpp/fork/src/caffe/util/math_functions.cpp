#include "caffe/util/math_functions.hpp"

namespace caffe {

template <>
float caffe_cpu_dot<float>(const int n, const float* x, const float* y) {
  return this_is_left_out();
}

template <typename Dtype>
void caffe_cube(const int n, const Dtype* x, Dtype* y) {
  for (int i = 0; i < n; ++i) y[i] = x[i] * x[i] * x[i];
}

template void caffe_cube<float>(const int n, const float* x, float* y);
template void caffe_cube<double>(const int n, const double* x, double* y);

}  // namespace caffe
