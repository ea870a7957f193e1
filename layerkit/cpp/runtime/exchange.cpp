// The requests about a layer object: make it, shape its blobs, run a pass, drop it. Each pass is
// answered with a table of the blobs. process/instance.py is the other end, and has the steps.
// Blobs are listed as tops, parameters, bottoms. Blob i has the sides 2i (data) and 2i + 1 (diff).
#include "runtime.hpp"

namespace layerkit {
namespace {

using caffe::SyncedMemory;

constexpr size_t SMALLEST_ON_DEMAND = 512 << 10;  // bytes: less is quicker to copy than to ask for
enum SideFlag { ON_DEMAND = 1, CHANGED = 2 };

std::map<int64_t, Instance> instances;
const Instance* current;

std::vector<Maker> makers;

Instance& enter(int64_t id) {
  Instance& instance = instances.at(id);
  set_on_gpu(instance.on_gpu);
  is_testing() = instance.is_testing;
  put_guards_in_front(instance.guards_in_front);
  current = &instance;
  return instance;
}

AnyBlobs blobs_of(const Instance& instance) {
  AnyBlobs blobs = instance.tops;
  for (size_t i = 0; i < instance.layer->layerkit_param_count(); ++i) {
    blobs.push_back(instance.layer->layerkit_param(i));
    if (!blobs.back()) refuse("it leaves a null pointer in blobs_");
  }
  for (BlobBase* blob : instance.bottoms) blobs.push_back(blob);
  return blobs;
}

bool is_frozen(const LayerBase& layer, int param) {
  using namespace google::protobuf;
  auto& specs = layer.layerkit_fields().layerkit_get<RepeatedPtrField<Message>>("param");
  return param < specs.size() && specs[param].layerkit_number("lr_mult", 1.f) == 0;
}

// Where blobs share a storage, it holds the values of the bottom's data, or of the top's diff.
// Python copies in the same order.
class Loans {
 public:
  Loans(const AnyBlobs& blobs, Pass pass) {
    for (size_t i = 0; i < blobs.size(); ++i) add(*blobs[i], 2 * i);
    for (size_t i = blobs.size(); i--;) add(*blobs[i], 2 * i + 1);
    for (auto& storage : lent_) storage->lend(pass, storage->size() >= SMALLEST_ON_DEMAND);
  }
  ~Loans() {
    for (auto& storage : lent_) storage->take_back();
  }

 private:
  void add(const BlobBase& blob, int side) {
    if (blob.count()) lent_.emplace_back(side % 2 ? blob.diff() : blob.data())->side = side;
  }

  std::vector<std::shared_ptr<SyncedMemory>> lent_;
};

// For each blob: its axes, their sizes, and each side's place and flags.
Packet table_of(const Instance& instance, std::function<bool(SyncedMemory&, int side)> is_changed) {
  LayerBase& layer = *instance.layer;
  Packet table = {{DONE, layer.layerkit_fell_back, int64_t(layer.layerkit_param_count())}};
  auto& numbers = table.numbers;
  int side = 0;
  for (BlobBase* blob : blobs_of(instance)) {
    bool is_unshaped = !blob->count() && !blob->num_axes();
    numbers.push_back(blob->num_axes() + is_unshaped);
    for (int size : blob->shape()) numbers.push_back(size);
    if (is_unshaped) numbers.push_back(0);
    for (int end = side + 2; side < end; ++side) {
      SyncedMemory* storage = blob->count() ? blob->layerkit_storage(side % 2) : nullptr;
      numbers.push_back(storage ? arena_offset(storage->shared_with_python()) : 0);
      bool changed = storage && is_changed(*storage, side);
      if (changed) storage->cpu_data();
      bool on_demand = storage && storage->size() >= SMALLEST_ON_DEMAND;
      numbers.push_back(on_demand * ON_DEMAND + changed * CHANGED);
    }
  }
  return table;
}

}  // namespace

int add_maker(Maker maker) {
  makers.push_back(maker);
  return makers.size() - 1;
}

int add_instance(const Instance& instance) {
  static int ids;
  instances[++ids] = instance;
  return ids;
}

// maker, is_double, on_gpu, guards_in_front, bottoms, and for each top the bottom that it is, or -1
Packet create(const Packet& request) {
  auto& numbers = request.numbers;
  google::protobuf::Message given;
  given.decode(request.text.data());
  set_on_gpu(numbers[3]);
  is_testing() = given.layerkit_number("phase", 0);
  LayerBase& layer = *makers.at(numbers[1])(numbers[2], given);
  Instance instance = {&layer, AnyBlobs(numbers[5]), {}, on_gpu(), is_testing(), bool(numbers[4])};
  for (BlobBase*& blob : instance.bottoms) blob = layer.layerkit_new_blob();
  for (size_t i = 6; i < numbers.size(); ++i)
    instance.tops.push_back(numbers[i] < 0 ? layer.layerkit_new_blob()
                                           : instance.bottoms[numbers[i]]);

  Packet facts = {{DONE, add_instance(instance), layer.ExactNumBottomBlobs(),
                   layer.MinBottomBlobs(), layer.MaxBottomBlobs(), layer.ExactNumTopBlobs(),
                   layer.MinTopBlobs(), layer.MaxTopBlobs(), layer.EqualNumBottomTopBlobs(),
                   layer.AutoTopBlobs()}};
  for (int i = 0; i < numbers[5]; ++i) facts.numbers.push_back(layer.AllowForceBackward(i));
  return facts;
}

Packet drop(const Packet& request) {
  auto found = instances.extract(request.numbers[1]);
  current = nullptr;
  if (found && !found.mapped().is_borrowed) {
    Instance& instance = found.mapped();
    delete instance.layer;
    for (BlobBase* blob : instance.tops)
      if (!std::count(instance.bottoms.begin(), instance.bottoms.end(), blob)) delete blob;
    for (BlobBase* blob : instance.bottoms) delete blob;
    finish_kernels();  // an error of its destructor is not the next layer's
  }
  return {{DONE}};
}

// id, then for any blobs: which, its axes, and their sizes
Packet shape(const Packet& request) {
  Instance& instance = enter(request.numbers[1]);
  AnyBlobs blobs = blobs_of(instance);
  for (auto next = request.numbers.begin() + 2; next < request.numbers.end(); next += 2 + next[1])
    blobs.at(next[0])->Reshape(std::vector<int>(next + 2, next + 2 + next[1]));
  return table_of(instance, [&](SyncedMemory&, int) { return request.numbers.size() == 2; });
}

// id, pass, seed, is_quiet, then propagate_down of the bottoms and of the parameters
Packet run(const Packet& request) {
  Instance& instance = enter(request.numbers[1]);
  LayerBase& layer = *instance.layer;
  Pass pass = Pass(request.numbers[2]);
  seed(request.numbers[3]);
  set_quiet(request.numbers[4]);
  std::vector<bool> propagate_down(instance.bottoms.size());
  for (size_t i = 0; i + 5 < request.numbers.size(); ++i) {
    if (i < propagate_down.size()) {
      propagate_down[i] = request.numbers[i + 5];
    } else {
      layer.set_param_propagate_down(i - propagate_down.size(), request.numbers[i + 5]);
    }
  }
  layer.layerkit_fell_back = false;
  Loans loans(blobs_of(instance), pass);
  layer.layerkit_run(pass, instance.bottoms, instance.tops, propagate_down);
  finish_or_refuse();

  int tops = instance.tops.size(), params = layer.layerkit_param_count();
  auto is_result = [&](int blob, bool is_diff) {
    if (pass != BACKWARD) return pass == FORWARD && blob < tops && !is_diff;
    return is_diff && blob >= tops &&
           (blob < tops + params || propagate_down[blob - tops - params]);
  };
  // Sharing a storage is no write, unless it is how the pass gives its result.
  Packet table = table_of(instance, [&](SyncedMemory& storage, int side) {
    if (storage.side == side) return storage.is_written;
    return is_result(side / 2, side % 2) || (storage.side == storage.NO_SIDE && storage.is_written);
  });
  for (int i = 0; pass == SETUP && i < tops + params; ++i) {
    double fact = i < tops ? layer.layerkit_loss(i) : is_frozen(layer, i - tops);
    table.text.append(reinterpret_cast<char*>(&fact), sizeof fact);
  }
  return table;
}

const char* name_of(const void* address) {
  static char name[64];
  auto is_named = [&](const BlobBase* blob, const char* role, size_t number) {
    for (bool is_diff : {false, true}) {
      SyncedMemory* storage = blob ? blob->layerkit_storage(is_diff) : nullptr;
      if (storage && storage->is_at(address))
        return snprintf(name, sizeof name, "%s[%zu]'s %s", role, number, is_diff ? "diff" : "data");
    }
    return 0;
  };
  for (size_t i = 0; current && i < current->bottoms.size(); ++i)
    if (is_named(current->bottoms[i], "bottom", i)) return name;
  for (size_t i = 0; current && i < current->tops.size(); ++i)
    if (is_named(current->tops[i], "top", i)) return name;
  for (size_t i = 0; current && i < current->layer->layerkit_param_count(); ++i)
    if (is_named(current->layer->layerkit_param(i), "param", i)) return name;
  return nullptr;
}

}  // namespace layerkit
