// Caffe's registry of layer types.
#pragma once
#include "caffe/blob.hpp"
#include "caffe/layer.hpp"

namespace caffe {

template <typename Dtype>
class Layer;

template <typename Dtype>
struct LayerRegistry {
  using Creator = shared_ptr<Layer<Dtype>> (*)(const LayerParameter&);

  static void AddCreator(const string& type, Creator creator) {
    layerkit::add_creator(type.c_str(), sizeof(Dtype),
                          reinterpret_cast<layerkit::AnyCreator>(creator));
  }
  static shared_ptr<Layer<Dtype>> CreateLayer(const LayerParameter& param) {
    return reinterpret_cast<Creator>(layerkit::find_creator(param, sizeof(Dtype)))(param);
  }
  static vector<string> LayerTypeList() { return layerkit::creator_types(sizeof(Dtype)); }
};

template <typename Dtype>
struct LayerRegisterer {
  LayerRegisterer(const char* type, typename LayerRegistry<Dtype>::Creator creator) {
    layerkit::add_creator(type, sizeof(Dtype), reinterpret_cast<layerkit::AnyCreator>(creator));
  }
  LayerRegisterer(const string& type, typename LayerRegistry<Dtype>::Creator creator)
      : LayerRegisterer(type.c_str(), creator) {}
};

template <template <class> class Kind, class Dtype>
shared_ptr<Layer<Dtype>> layerkit_create(const LayerParameter& param) {
  return shared_ptr<Layer<Dtype>>(static_cast<Layer<Dtype>*>(new Kind<Dtype>(param)));
}

}  // namespace caffe

#define LAYERKIT_REGISTER(tag, type, Kind)                                              \
  static ::caffe::LayerRegisterer<float> tag##_f(type, ::caffe::layerkit_create<Kind>); \
  static ::caffe::LayerRegisterer<double> tag##_d(type, ::caffe::layerkit_create<Kind>)
// Until January 2015 the class came second.
#define LAYERKIT_FIRST(first, ...) first
#define REGISTER_LAYER_CLASS(type, ...) \
  LAYERKIT_REGISTER(layerkit_##type, #type, LAYERKIT_FIRST(__VA_OPT__(__VA_ARGS__, ) type##Layer))
#define REGISTER_LAYER_CREATOR(type, creator)                                        \
  static ::caffe::LayerRegisterer<float> layerkit_##type##_f(#type, creator<float>); \
  static ::caffe::LayerRegisterer<double> layerkit_##type##_d(#type, creator<double>)
