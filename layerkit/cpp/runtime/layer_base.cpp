// The part of Layer that does not depend on its type: flags and blob counts.
#include "runtime.hpp"

namespace layerkit {

LayerBase::LayerBase() = default;
LayerBase::~LayerBase() = default;

bool LayerBase::param_propagate_down(size_t param) const {
  return param < param_propagate_down_.size() && param_propagate_down_[param];
}

void LayerBase::set_param_propagate_down(size_t param, bool value) {
  while (param_propagate_down_.size() <= param) param_propagate_down_.push_back(true);
  param_propagate_down_[param] = value;
}

// A bound of -1 is none. The text of each condition is that of Caffe's CHECK.
#define REQUIRE(bound, Compare, operation, role, count, words)                            \
  if (bound() >= 0)                                                                       \
  LAYERKIT_CHECK(bound(), count, std::Compare, #bound "() " operation " " role ".size()") \
      << "it takes " words " " << bound() << " " role "(s), got " << count

void LayerBase::layerkit_check_counts(int bottoms, int tops) const {
  REQUIRE(ExactNumBottomBlobs, equal_to, "==", "bottom", bottoms, "exactly");
  REQUIRE(MinBottomBlobs, less_equal, "<=", "bottom", bottoms, "at least");
  REQUIRE(MaxBottomBlobs, greater_equal, ">=", "bottom", bottoms, "at most");
  REQUIRE(ExactNumTopBlobs, equal_to, "==", "top", tops, "exactly");
  REQUIRE(MinTopBlobs, less_equal, "<=", "top", tops, "at least");
  REQUIRE(MaxTopBlobs, greater_equal, ">=", "top", tops, "at most");
  if (EqualNumBottomTopBlobs())
    LAYERKIT_CHECK(bottoms, tops, std::equal_to, "bottom.size() == top.size()")
        << "it takes exactly " << bottoms << " top(s), got " << tops;
}

#undef REQUIRE

}  // namespace layerkit
