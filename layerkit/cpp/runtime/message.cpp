// The one dynamic message behind every generated class, and the reader of fields.py's encoding.
#include "runtime.hpp"

namespace google::protobuf {

void check_index(int index, int size) {
  CHECK(0 <= index && index < size)
      << "a repeated field has " << size << " values, and no value " << index;
}

Field::Field() = default;
Field::Field(const Field& other) { *this = other; }
Field::~Field() = default;

Field& Field::operator=(const Field& other) {
  is_repeated_ = other.is_repeated_;
  if (this != &other) Clear(), MergeFrom(other);
  return *this;
}

void Field::Clear() { numbers_.clear(), items_.clear(); }

void Field::MergeFrom(const Field& other) {
  if (!is_repeated_ && !other.numbers_.empty()) numbers_.clear();
  numbers_.insert(numbers_.end(), other.numbers_.begin(), other.numbers_.end());
  for (auto& theirs : other.items_) {
    Item& ours = is_repeated_ || items_.empty() ? add_item() : item(0);
    ours.text = theirs->text;
    ours.message().MergeFrom(theirs->message());
  }
}

char* Field::grow(size_t bytes) {
  numbers_.resize(numbers_.size() + bytes);
  return numbers_.data() + numbers_.size() - bytes;
}

Item& Field::add_item() { return *items_.emplace_back(new Item); }
Item& Field::item(int index) const { return check_index(index, items_.size()), *items_[index]; }

void Field::remove_items(int start, int count) {
  if (count > 0) item(start), item(start + count - 1);  // which refuse a bad index
  items_.erase(items_.begin() + start, items_.begin() + start + count);
}

using Constants = std::vector<std::pair<std::string, int>>;

static const Constants& listed_in(const char* text) {
  static std::map<const char*, Constants> known;
  Constants& constants = known[text];
  if (constants.empty()) {
    std::istringstream words(text);
    for (std::pair<std::string, int> each; words >> each.first >> each.second;)
      constants.push_back(each);
  }
  return constants;
}

const std::string& enum_name(const char* constants, int number) {
  static const std::string none;
  for (auto& each : listed_in(constants))
    if (each.second == number) return each.first;
  return none;
}

bool enum_number(const char* constants, const std::string& name, int* number) {
  for (auto& each : listed_in(constants))
    if (each.first == name) return *number = each.second, true;
  return false;
}

Message::Message() = default;
Message::Message(const Message&) = default;
Message::~Message() = default;

Message& Message::operator=(const Message& other) {
  Message copy = other;  // which may be a part of this one
  fields_.swap(copy.fields_);
  return *this;
}

void Message::Clear() { fields_.clear(); }

void Message::MergeFrom(const Message& other) {
  for (auto& [name, field] : other.fields_)
    layerkit_make(name.c_str(), field.is_repeated_).MergeFrom(field);
}

std::string Message::SerializeAsString() const {
  auto number = [](uint32_t value) { return std::string(reinterpret_cast<char*>(&value), 4); };
  auto text = [&](const std::string& value) { return number(value.size()) + value; };
  std::string bytes;
  int count = 0;
  for (auto& [name, field] : fields_) {
    if (!layerkit_has(name.c_str())) continue;
    ++count;
    bytes += text(name) + number(field.is_repeated_);
    bytes += text({field.numbers_.begin(), field.numbers_.end()}) + number(field.items_.size());
    for (auto& item : field.items_) bytes += text(item->text) + item->message().SerializeAsString();
  }
  return number(count) + bytes;
}

const char* Message::decode(const char* bytes) {
  auto number = [&] {
    uint32_t value;
    return memcpy(&value, bytes, 4), bytes += 4, value;
  };
  auto text = [&] {
    uint32_t size = number();
    return bytes += size, std::string(bytes - size, size);
  };
  Clear();
  for (uint32_t fields = number(); fields--;) {
    Field& field = fields_[text()];
    field.is_repeated_ = number();
    std::string numbers = text();
    field.numbers_.assign(numbers.begin(), numbers.end());
    for (uint32_t items = number(); items--;) {
      Item& item = field.add_item();
      item.text = text();
      bytes = item.own.decode(bytes);
    }
  }
  return bytes;
}

bool Message::layerkit_has(const char* name) const {
  const Field& field = layerkit_find(name);
  return !field.numbers_.empty() || !field.items_.empty();
}

void Message::layerkit_clear(const char* name) { fields_[name].Clear(); }

const Field& Message::layerkit_find(const char* name) const {
  static const Field unset;
  auto found = fields_.find(std::string_view(name));
  return found == fields_.end() ? unset : found->second;
}

Field& Message::layerkit_make(const char* name, bool is_repeated) {
  Field& field = fields_[name];
  field.is_repeated_ = is_repeated;
  return field;
}

std::string* Message::layerkit_mutable_text(const char* name, const std::string& present) {
  return &(*layerkit_mutable<std::string>(name) = present);
}

void Message::layerkit_adopt(const char* name, Message* value) {
  layerkit_clear(name);
  if (value) layerkit_make(name, false).add_item().adopted.reset(value);
}

Message* Message::layerkit_release(const char* name) {
  if (!layerkit_has(name)) return nullptr;
  Item& item = layerkit_find(name).item(0);
  Message* value = item.adopted ? item.adopted.release() : new Message(item.own);
  return layerkit_clear(name), value;
}

// Python writes it, since it has the schema.
std::string Message::layerkit_text(const char* type, bool on_one_line) const {
  std::string question = std::string(type) + '\0' + SerializeAsString();
  return layerkit::ask({{layerkit::PRINT, on_one_line}, question}).text;
}

const Message& Message::layerkit_nothing() {
  static const Message empty;
  return empty;
}

const Reflection* Message::GetReflection() {
  static const Reflection only;
  return &only;
}

bool Reflection::HasField(const Message& message, const FieldDescriptor* field) const {
  return message.layerkit_has(field->key);
}
float Reflection::GetFloat(const Message& message, const FieldDescriptor* field) const {
  return message.layerkit_number(field->key, field->fallback);
}
void Reflection::SetFloat(Message* message, const FieldDescriptor* field, float value) const {
  message->layerkit_set(field->key, value);
}
void Reflection::ClearField(Message* message, const FieldDescriptor* field) const {
  message->layerkit_clear(field->key);
}

bool parse_text(const char* type, const std::string& text, Message* message) {
  layerkit::Packet answer = layerkit::ask({{layerkit::PARSE}, std::string(type) + '\0' + text});
  bool is_valid = answer.numbers[1];
  if (is_valid) message->decode(answer.text.data());
  if (!is_valid) std::cerr << answer.text << '\n';
  return is_valid;
}

}  // namespace google::protobuf
