// Caffe's GradientChecker, which hands its live layer to layerkit's.
#pragma once
#include "caffe/layer.hpp"
#include "caffe/net.hpp"
#include "gtest/gtest.h"

namespace layerkit {

// Numbered as the library loads, so that another process has the same numbers.
template <template <class> class Kind>
inline const int maker_of = add_maker(make<Kind, caffe::LayerParameter>);

// The search for a failure's cause needs new layers of the same class. -1 if there is no way.
template <class Kind>
int maker_like(const Kind&, long) {
  return -1;
}

template <template <class> class Kind, class Dtype>
auto maker_like(const Kind<Dtype>& layer, int) -> decltype(Kind<Dtype>(layer.layer_param()), 0) {
  return typeid(layer) == typeid(Kind<Dtype>) ? maker_of<Kind> : -1;
}

}  // namespace layerkit

namespace caffe {

#define LAYERKIT_CALLER const char *file = __builtin_FILE(), int line = __builtin_LINE()

template <typename Dtype>
class GradientChecker {
  using Blobs = const vector<Blob<Dtype>*>&;
  using Check = layerkit::GradientCheck;

 public:
  GradientChecker(Dtype stepsize, Dtype threshold, unsigned seed = 1701, Dtype kink = 0,
                  Dtype kink_range = -1)
      : settings_{stepsize, threshold, seed, kink, kink_range} {}

  template <class Kind>
  void CheckGradient(Kind* layer, Blobs bottom, Blobs top, int check_bottom = -1, LAYERKIT_CALLER) {
    layer->SetUp(bottom, top);
    run(layer, bottom, top, {Check::SINGLE, check_bottom, -1, -1, file, line});
  }

  template <class Kind>
  void CheckGradientExhaustive(Kind* layer, Blobs bottom, Blobs top, int check_bottom = -1,
                               LAYERKIT_CALLER) {
    layer->SetUp(bottom, top);
    run(layer, bottom, top, {Check::EXHAUSTIVE, check_bottom, -1, -1, file, line});
  }

  template <class Kind>
  void CheckGradientEltwise(Kind* layer, Blobs bottom, Blobs top, LAYERKIT_CALLER) {
    layer->SetUp(bottom, top);
    run(layer, bottom, top, {Check::ELTWISE, -1, -1, -1, file, line});
  }

  template <class Kind>
  void CheckGradientSingle(Kind* layer, Blobs bottom, Blobs top, int check_bottom, int top_id,
                           int top_data_id, bool = false, LAYERKIT_CALLER) {
    run(layer, bottom, top, {Check::SINGLE, check_bottom, top_id, top_data_id, file, line});
  }

 private:
  template <class Kind>
  void run(Kind* layer, Blobs bottom, Blobs top, const Check& check) {
    layerkit::check_gradient(*layer, layerkit::maker_like(*layer, 0),
                             {bottom.begin(), bottom.end()}, {top.begin(), top.end()},
                             sizeof(Dtype) == sizeof(double), settings_, check);
  }

  layerkit::CheckerSettings settings_;
};

}  // namespace caffe
