// The part of Layer that does not depend on its type: loss weights, flags and blob counts.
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

double LayerBase::layerkit_loss(size_t top) const { return top < loss_.size() ? loss_[top] : 0; }

void LayerBase::set_loss(size_t top, double weight) {
  while (loss_.size() <= top) loss_.push_back(0);
  loss_[top] = weight;
}

void LayerBase::layerkit_check_counts(int bottoms, int tops) const {
  auto require = [&](int count, const char* role, int exact, int least, int most) {
    if (exact >= 0) least = most = exact;
    if (count >= least && (most < 0 || count <= most)) return;
    const char* bound = exact >= 0 ? "exactly " : count < least ? "at least " : "at most ";
    LOG(FATAL) << "it takes " << bound << (count < least ? least : most) << role << count;
  };
  require(bottoms, " bottom(s), got ", ExactNumBottomBlobs(), MinBottomBlobs(), MaxBottomBlobs());
  int exact_tops = EqualNumBottomTopBlobs() ? bottoms : ExactNumTopBlobs();
  require(tops, " top(s), got ", exact_tops, MinTopBlobs(), MaxTopBlobs());
}

}  // namespace layerkit
