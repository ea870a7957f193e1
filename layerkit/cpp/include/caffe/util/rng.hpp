// Caffe's random generator, which Python seeds before each pass, and its shuffle.
#pragma once
#include "caffe/common.hpp"

namespace caffe {

using rng_t = std::mt19937;

inline rng_t* caffe_rng() { return &layerkit::generator(); }

template <class Iterator, class Generator = rng_t>
void shuffle(Iterator begin, Iterator end, Generator* generator = caffe_rng()) {
  for (auto left = end - begin; left > 1; --left)
    std::iter_swap(begin + left - 1, begin + layerkit::draw_below(left, *generator));
}

}  // namespace caffe
