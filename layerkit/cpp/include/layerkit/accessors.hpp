// The accessors of each kind of protobuf field, for the generated caffe.pb.h.
#pragma once

// `constants` lists the enum's, as "TRAIN 0 TEST 1".
#define LAYERKIT_ENUM(T, constants)                                                         \
  inline const ::std::string& T##_Name(T value) {                                           \
    return ::google::protobuf::enum_name(constants, value);                                 \
  }                                                                                         \
  inline bool T##_IsValid(int value) { return !T##_Name(T(value)).empty(); }                \
  inline bool T##_Parse(const ::std::string& name, T* value) {                              \
    return ::google::protobuf::enum_number(constants, name, reinterpret_cast<int*>(value)); \
  }

#define LAYERKIT_CLASS(T, full_name)                                                \
  static constexpr const char* layerkit_type = full_name;                           \
  static const T& default_instance() { return (const T&)layerkit_nothing(); }       \
  ::std::string DebugString() const { return layerkit_text(layerkit_type, false); } \
  ::std::string ShortDebugString() const { return layerkit_text(layerkit_type, true); }

#define LAYERKIT_LONE(name)                               \
  bool has_##name() const { return layerkit_has(#name); } \
  void clear_##name() { layerkit_clear(#name); }

#define LAYERKIT_NUMBER(T, name, fallback)                       \
  LAYERKIT_LONE(name)                                            \
  T name() const { return layerkit_number<T>(#name, fallback); } \
  void set_##name(T value) { layerkit_set<T>(#name, value); }

#define LAYERKIT_STRING(T, name, fallback)                             \
  LAYERKIT_LONE(name)                                                  \
  const T& name() const {                                              \
    static const T unset = fallback;                                   \
    return layerkit_object(#name, unset);                              \
  }                                                                    \
  T* mutable_##name() { return layerkit_mutable_text(#name, name()); } \
  void set_##name(const T& value) { *mutable_##name() = value; }       \
  void set_##name(const void* bytes, size_t size) { set_##name(T((const char*)bytes, size)); }

// They cast, where templates would be instantiated for each of a fork's hundred messages.
#define LAYERKIT_MESSAGE(T, name)                                                          \
  LAYERKIT_LONE(name)                                                                      \
  const T& name() const { return (const T&)layerkit_object(#name, layerkit_nothing()); }   \
  T* mutable_##name() { return (T*)layerkit_mutable<::google::protobuf::Message>(#name); } \
  T* release_##name() { return (T*)layerkit_release(#name); }                              \
  void set_allocated_##name(T* value) {                                                    \
    layerkit_adopt(#name, (::google::protobuf::Message*)value);                            \
  }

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
