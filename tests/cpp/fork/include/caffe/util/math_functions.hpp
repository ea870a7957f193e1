#pragma once
#include "caffe/common.hpp"

namespace caffe {

template <typename Dtype>
void caffe_set(const int N, const Dtype alpha, Dtype* X);
template <typename Dtype>
void caffe_cpu_scale(const int n, const Dtype alpha, const Dtype* x, Dtype* y);
template <typename Dtype>
Dtype caffe_cpu_dot(const int n, const Dtype* x, const Dtype* y);
template <typename Dtype>
void caffe_cube(const int n, const Dtype* x, Dtype* y);

}  // namespace caffe
