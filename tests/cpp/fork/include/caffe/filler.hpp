// A fork's own fillers take the place of the stand-in's.
#pragma once
#include "caffe/blob.hpp"

namespace caffe {

template <typename Dtype>
struct RampFiller {
  explicit RampFiller(const FillerParameter& param) : start(param.min()) {}
  void Fill(Blob<Dtype>* blob) {
    for (int i = 0; i < blob->count(); ++i) blob->mutable_cpu_data()[i] = start + i / Dtype(8);
  }
  Dtype start;
};

}  // namespace caffe
