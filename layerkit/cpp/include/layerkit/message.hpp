// Protobuf's messages, as one dynamic type. A generated class adds accessors and no data.
#pragma once
#include <initializer_list>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace google::protobuf {

using int32 = int32_t;
using int64 = int64_t;
using uint32 = uint32_t;
using uint64 = uint64_t;

struct Item;

// The values of one field. One that is not repeated has at most one.
class Field {
 public:
  Field();
  Field(const Field& other);
  Field& operator=(const Field& other);
  ~Field();
  void Clear();
  void CopyFrom(const Field& other) { *this = other; }
  void MergeFrom(const Field& other);

 protected:
  friend class Message;
  char* grow(size_t bytes);
  Item& add_item();
  Item& item(int index) const;

  bool is_repeated_ = false;
  std::vector<char> numbers_;
  std::vector<std::unique_ptr<Item>> items_;  // strings and messages, which must not move
};

void check_index(int index, int size);

template <class T>
class RepeatedField : public Field {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;
  int size() const { return numbers_.size() / sizeof(T); }
  bool empty() const { return numbers_.empty(); }
  const T* data() const { return reinterpret_cast<const T*>(numbers_.data()); }
  T* mutable_data() { return reinterpret_cast<T*>(numbers_.data()); }
  const T* begin() const { return data(); }
  const T* end() const { return data() + size(); }
  const T& Get(int index) const { return check_index(index, size()), data()[index]; }
  const T& operator[](int index) const { return Get(index); }
  void Set(int index, T value) { const_cast<T&>(Get(index)) = value; }
  void Add(T value) { *reinterpret_cast<T*>(grow(sizeof(T))) = value; }
  void Reserve(int) {}
};

template <class T>
class RepeatedPtrField : public Field {
 public:
  struct const_iterator {
    using iterator_category = std::forward_iterator_tag;
    using value_type = T;
    using difference_type = int;
    using pointer = const T*;
    using reference = const T&;
    const T& operator*() const { return field->Get(index); }
    const T* operator->() const { return &field->Get(index); }
    const_iterator& operator++() { return ++index, *this; }
    bool operator==(const const_iterator& other) const { return index == other.index; }
    bool operator!=(const const_iterator& other) const { return index != other.index; }
    const RepeatedPtrField* field;
    int index;
  };
  int size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  const_iterator begin() const { return {this, 0}; }
  const_iterator end() const { return {this, size()}; }
  const T& Get(int index) const { return value_of(item(index)); }
  const T& operator[](int index) const { return Get(index); }
  T* Mutable(int index) { return &value_of(item(index)); }
  T* Add() { return &value_of(add_item()); }

 private:
  static T& value_of(Item& item);
};

// Reflection goes as far as layers use it: over messages that hold only floats.
struct FieldDescriptor {
  const char* key;
  float fallback;
  std::string name() const { return key; }
  float default_value_float() const { return fallback; }
};

struct Descriptor {
  std::vector<FieldDescriptor> fields;
  int field_count() const { return fields.size(); }
  const FieldDescriptor* field(int index) const { return &fields.at(index); }
};

class Message;

struct Reflection {
  bool HasField(const Message& message, const FieldDescriptor* field) const;
  float GetFloat(const Message& message, const FieldDescriptor* field) const;
  void SetFloat(Message* message, const FieldDescriptor* field, float value) const;
  void ClearField(Message* message, const FieldDescriptor* field) const;
};

class Message {
 public:
  Message();
  Message(const Message& other);
  Message& operator=(const Message& other);
  ~Message();
  void Clear();
  void CopyFrom(const Message& other) { *this = other; }
  void MergeFrom(const Message& other);
  std::string DebugString() const { return SerializeAsString(); }
  static const Reflection* GetReflection();

  // Replaces the fields by those that fields.py encoded, and gives the end of them.
  const char* decode(const char* bytes);
  std::string SerializeAsString() const;  // in the same way, which is not protobuf's

  // Caffe's headers for databases name these. Nothing defines them.
  int ByteSize() const;
  bool SerializeToString(std::string* bytes) const;
  uint8_t* SerializeWithCachedSizesToArray(uint8_t* bytes) const;
  bool ParseFromString(const std::string& bytes);
  bool ParseFromArray(const void* bytes, int size);

  // For accessors.
  bool layerkit_has(const char* name) const;
  void layerkit_clear(const char* name);
  const Field& layerkit_find(const char* name) const;
  Field& layerkit_make(const char* name, bool is_repeated);

  template <class Values>
  const Values& layerkit_get(const char* name) const {
    return static_cast<const Values&>(layerkit_find(name));
  }
  template <class Values>
  Values* layerkit_edit(const char* name, bool is_repeated = true) {
    return static_cast<Values*>(&layerkit_make(name, is_repeated));
  }
  template <class T>
  T layerkit_number(const char* name, T fallback) const {
    auto& values = layerkit_get<RepeatedField<T>>(name);
    return values.empty() ? fallback : *values.data();
  }
  template <class T>
  void layerkit_set(const char* name, T value) {
    layerkit_clear(name);
    layerkit_edit<RepeatedField<T>>(name, false)->Add(value);
  }
  template <class T>
  const T& layerkit_object(const char* name, const T& fallback) const {
    return layerkit_has(name) ? layerkit_get<RepeatedPtrField<T>>(name).Get(0) : fallback;
  }
  template <class T>
  T* layerkit_mutable(const char* name) {
    auto* values = layerkit_edit<RepeatedPtrField<T>>(name, false);
    return values->empty() ? values->Add() : values->Mutable(0);
  }
  template <class T>
  static const T& layerkit_empty() {
    return static_cast<const T&>(layerkit_nothing());
  }
  static const Message& layerkit_nothing();

 private:
  std::map<std::string, Field, std::less<>> fields_;
};

struct Item {
  std::string text;
  Message message;
};

template <class T>
T& RepeatedPtrField<T>::value_of(Item& item) {
  if constexpr (std::is_same_v<T, std::string>) {
    return item.text;
  } else {
    return static_cast<T&>(item.message);
  }
}

// Python parses it, since it has the schema.
bool parse_text(const char* type, const std::string& text, Message* message);

struct TextFormat {
  template <class Generated>
  static bool ParseFromString(const std::string& text, Generated* message) {
    return parse_text(Generated::layerkit_type, text, message);
  }
};

}  // namespace google::protobuf
