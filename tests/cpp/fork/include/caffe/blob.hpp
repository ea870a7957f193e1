// A fork's Blob: what the stand-in has too must be left out, and the rest carried over.
#ifndef CAFFE_BLOB_HPP_
#define CAFFE_BLOB_HPP_

#include "caffe/common.hpp"

const int kMaxBlobAxes = 32;

namespace caffe {

template <typename Dtype>
class Blob {
 public:
  Blob() : count_(0) {}
  inline int count() const { return count_; }
#ifndef CPU_ONLY
  const Dtype* gpu_data() const;
#endif
  const Dtype* cpu_data_at(const int n) const { return cpu_data() + offset(n); }
  void Negate();

 protected:
  int count_;
  DISABLE_COPY_AND_ASSIGN(Blob);
};

}  // namespace caffe

#endif
