// The accessors of each kind of protobuf field, for the generated caffe.pb.h.
#pragma once

#define LAYERKIT_LONE(name)                               \
  bool has_##name() const { return layerkit_has(#name); } \
  void clear_##name() { layerkit_clear(#name); }

#define LAYERKIT_NUMBER(T, name, fallback)                       \
  LAYERKIT_LONE(name)                                            \
  T name() const { return layerkit_number<T>(#name, fallback); } \
  void set_##name(T value) { layerkit_set<T>(#name, value); }

#define LAYERKIT_STRING(T, name, fallback)                       \
  LAYERKIT_LONE(name)                                            \
  const T& name() const {                                        \
    static const T unset = fallback;                             \
    return layerkit_object(#name, unset);                        \
  }                                                              \
  T* mutable_##name() { return layerkit_mutable<T>(#name); }     \
  void set_##name(const T& value) { *mutable_##name() = value; } \
  void set_##name(const void* bytes, size_t size) { set_##name(T((const char*)bytes, size)); }

#define LAYERKIT_MESSAGE(T, name)                                               \
  LAYERKIT_LONE(name)                                                           \
  const T& name() const { return layerkit_object(#name, layerkit_empty<T>()); } \
  T* mutable_##name() { return layerkit_mutable<T>(#name); }

#define LAYERKIT_REPEATED(Values, T, name)                                 \
  const Values<T>& name() const { return layerkit_get<Values<T>>(#name); } \
  Values<T>* mutable_##name() { return layerkit_edit<Values<T>>(#name); }  \
  int name##_size() const { return name().size(); }                        \
  void clear_##name() { layerkit_clear(#name); }

#define LAYERKIT_NUMBERS(T, name)                                              \
  LAYERKIT_REPEATED(::google::protobuf::RepeatedField, T, name)                \
  T name(int layerkit_at) const { return name().Get(layerkit_at); }            \
  void set_##name(int index, T value) { mutable_##name()->Set(index, value); } \
  void add_##name(T value) { mutable_##name()->Add(value); }

#define LAYERKIT_MESSAGES(T, name)                                          \
  LAYERKIT_REPEATED(::google::protobuf::RepeatedPtrField, T, name)          \
  const T& name(int layerkit_at) const { return name().Get(layerkit_at); }  \
  T* mutable_##name(int index) { return mutable_##name()->Mutable(index); } \
  T* add_##name() { return mutable_##name()->Add(); }

#define LAYERKIT_STRINGS(T, name)                                                \
  LAYERKIT_MESSAGES(T, name)                                                     \
  void set_##name(int index, const T& value) { *mutable_##name(index) = value; } \
  void add_##name(const T& value) { *add_##name() = value; }

#define LAYERKIT_DESCRIPTOR(...)                                        \
  static const ::google::protobuf::Descriptor* GetDescriptor() {        \
    static const ::google::protobuf::Descriptor only = {{__VA_ARGS__}}; \
    return &only;                                                       \
  }
