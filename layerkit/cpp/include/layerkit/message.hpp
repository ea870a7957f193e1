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
  void Swap(Field* other) { numbers_.swap(other->numbers_), items_.swap(other->items_); }
  void Reserve(int) {}

 protected:
  friend class Message;
  char* grow(size_t bytes);
  Item& add_item();
  Item& item(int index) const;
  void remove_items(int start, int count);

  bool is_repeated_ = true;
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
  T* begin() { return mutable_data(); }
  T* end() { return mutable_data() + size(); }
  const T& Get(int index) const { return check_index(index, size()), data()[index]; }
  T* Mutable(int index) { return const_cast<T*>(&Get(index)); }
  const T& operator[](int index) const { return Get(index); }
  T& operator[](int index) { return *Mutable(index); }
  void Set(int index, T value) { *Mutable(index) = value; }
  T* Add() { return reinterpret_cast<T*>(grow(sizeof(T))); }
  void Add(T value) { *Add() = value; }
  void Resize(int count, T value) {
    while (size() < count) Add(value);
    Truncate(count);
  }
  void Truncate(int count) { check_index(count, size() + 1), numbers_.resize(count * sizeof(T)); }
  void RemoveLast() { Truncate(size() - 1); }
  void SwapElements(int a, int b) { std::swap(*Mutable(a), *Mutable(b)); }
};

template <class T>
class RepeatedPtrField : public Field {
  template <class Value>
  struct Iterator {
    using iterator_category = std::random_access_iterator_tag;
    using value_type = T;
    using difference_type = ptrdiff_t;
    using pointer = Value*;
    using reference = Value&;
    operator Iterator<const T>() const { return {at}; }
    Value& operator*() const { return value_of(**at); }
    Value* operator->() const { return &**this; }
    Value& operator[](ptrdiff_t steps) const { return value_of(*at[steps]); }
    Iterator& operator+=(ptrdiff_t steps) { return at += steps, *this; }
    Iterator& operator-=(ptrdiff_t steps) { return at -= steps, *this; }
    Iterator& operator++() { return *this += 1; }
    Iterator& operator--() { return *this -= 1; }
    Iterator operator++(int) { return {at++}; }
    Iterator operator--(int) { return {at--}; }
    Iterator operator+(ptrdiff_t steps) const { return {at + steps}; }
    Iterator operator-(ptrdiff_t steps) const { return {at - steps}; }
    ptrdiff_t operator-(Iterator<const T> other) const { return at - other.at; }
    bool operator==(Iterator<const T> other) const { return at == other.at; }
    bool operator!=(Iterator<const T> other) const { return at != other.at; }
    bool operator<(Iterator<const T> other) const { return at < other.at; }
    const std::unique_ptr<Item>* at;
  };

 public:
  using value_type = T;
  using iterator = Iterator<T>;
  using const_iterator = Iterator<const T>;

  int size() const { return items_.size(); }
  bool empty() const { return items_.empty(); }
  const_iterator begin() const { return {items_.data()}; }
  const_iterator end() const { return begin() + size(); }
  iterator begin() { return {items_.data()}; }
  iterator end() { return begin() + size(); }
  const T& Get(int index) const { return value_of(item(index)); }
  T* Mutable(int index) { return &value_of(item(index)); }
  const T& operator[](int index) const { return Get(index); }
  T& operator[](int index) { return *Mutable(index); }
  T* Add() { return &value_of(add_item()); }
  void AddAllocated(T* value);
  void DeleteSubrange(int start, int count) { remove_items(start, count); }
  void RemoveLast() { remove_items(size() - 1, 1); }
  void SwapElements(int a, int b) { item(a), item(b), items_[a].swap(items_[b]); }

 private:
  static T& value_of(Item& item);
};

// `constants` lists an enum's, as "TRAIN 0 TEST 1". A number that is none of them has the name "".
const std::string& enum_name(const char* constants, int number);
bool enum_number(const char* constants, const std::string& name, int* number);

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
  void Swap(Message* other) { fields_.swap(other->fields_); }
  bool IsInitialized() const { return true; }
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
  std::string* layerkit_mutable_text(const char* name, const std::string& present);
  void layerkit_adopt(const char* name, Message* value);
  Message* layerkit_release(const char* name);
  std::string layerkit_text(const char* type, bool on_one_line) const;
  template <class T>
  T* layerkit_mutable(const char* name) {
    auto* values = layerkit_edit<RepeatedPtrField<T>>(name, false);
    return values->empty() ? values->Add() : values->Mutable(0);
  }
  static const Message& layerkit_nothing();

 private:
  std::map<std::string, Field, std::less<>> fields_;
};

struct Item {
  std::string text;
  std::unique_ptr<Message> adopted;  // which takes the place of `own`
  Message own;
  Message& message() { return adopted ? *adopted : own; }
};

template <class T>
T& RepeatedPtrField<T>::value_of(Item& item) {
  if constexpr (std::is_same_v<T, std::string>) {
    return item.text;
  } else {
    return static_cast<T&>(item.message());
  }
}

template <class T>
void RepeatedPtrField<T>::AddAllocated(T* value) {
  add_item().adopted.reset(value);
}

// Python parses it, since it has the schema.
bool parse_text(const char* type, const std::string& text, Message* message);

struct TextFormat {
  template <class Generated>
  static bool ParseFromString(const std::string& text, Generated* message) {
    return parse_text(Generated::layerkit_type, text, message);
  }
  template <class Generated>
  static bool PrintToString(const Generated& message, std::string* text) {
    return *text = message.DebugString(), true;
  }
};

}  // namespace google::protobuf
