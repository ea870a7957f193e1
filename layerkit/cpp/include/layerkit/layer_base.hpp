// The part of Layer that does not depend on its type, and all that the runtime knows of a layer.
#pragma once
#include <vector>

#include "blob_base.hpp"
#include "message.hpp"

namespace layerkit {

enum Pass { SETUP, RESHAPE, FORWARD, BACKWARD };
using AnyBlobs = std::vector<BlobBase*>;

class LayerBase {
 public:
  LayerBase();
  LayerBase(const LayerBase&) = delete;
  virtual ~LayerBase();

  virtual int ExactNumBottomBlobs() const { return -1; }
  virtual int MinBottomBlobs() const { return -1; }
  virtual int MaxBottomBlobs() const { return -1; }
  virtual int ExactNumTopBlobs() const { return -1; }
  virtual int MinTopBlobs() const { return -1; }
  virtual int MaxTopBlobs() const { return -1; }
  virtual bool EqualNumBottomTopBlobs() const { return false; }
  virtual bool AutoTopBlobs() const { return false; }
  virtual bool AllowForceBackward(int) const { return true; }

  bool param_propagate_down(size_t param) const;
  void set_param_propagate_down(size_t param, bool value);
  virtual BlobBase* layerkit_new_blob() const = 0;
  virtual double layerkit_loss(size_t top) const = 0;
  virtual size_t layerkit_param_count() const = 0;
  virtual BlobBase* layerkit_param(size_t index) const = 0;
  virtual const google::protobuf::Message& layerkit_fields() const = 0;
  virtual void layerkit_run(Pass pass, const AnyBlobs& bottom, const AnyBlobs& top,
                            const std::vector<bool>& propagate_down) = 0;
  bool layerkit_fell_back = false;  // its CPU code ran in place of GPU code

 protected:
  void layerkit_check_counts(int bottoms, int tops) const;

  std::vector<bool> param_propagate_down_;
};

}  // namespace layerkit
