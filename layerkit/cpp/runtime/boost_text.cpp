// third_party/boost_text.hpp, as far as it is no template.
#include "runtime.hpp"

namespace boost {

// Sets a stream as the printf directive that starts after a % asks, and gives the directive's end.
static const char* read_directive(const char* at, std::ostream& out) {
  for (; *at && strchr("-+0#", *at); ++at) {
    if (*at == '-') out << std::left << std::setfill(' ');
    if (*at == '+') out << std::showpos;
    if (*at == '#') out << std::showbase << std::showpoint;
    if (*at == '0' && !(out.flags() & out.left)) out << std::internal << std::setfill('0');
  }
  auto number = [&] { return isdigit(*at) ? strtol(at, const_cast<char**>(&at), 10) : 0; };
  out.width(number());
  if (*at == '.') ++at, out.precision(number());
  at += strspn(at, "hl");
  if (!*at || !strchr("diusfeEgGxXocp", *at))
    throw std::invalid_argument("boost::format has a directive that layerkit does not know");
  if (*at == 'f') out << std::fixed;
  if (tolower(*at) == 'e') out << std::scientific;
  if (tolower(*at) == 'x') out << std::hex;
  if (*at == 'o') out << std::oct;
  if (isupper(*at)) out << std::uppercase;
  return at + 1;
}

std::string format::str() const {
  std::string text;
  size_t next = 0;
  for (const char* at = pattern_.c_str(); *at;) {
    if (*at != '%' || *++at == '%') {
      text += *at++;
      continue;
    }
    std::ostringstream out;
    size_t digits = strspn(at, "0123456789");
    bool is_numbered = digits && at[digits] == '%';
    size_t index = is_numbered ? atoi(at) - 1 : next++;
    at = is_numbered ? at + digits + 1 : read_directive(at, out);
    if (index >= arguments_.size()) throw std::invalid_argument("boost::format lacks an argument");
    arguments_[index](out);
    text += out.str();
  }
  return is_used_ = true, text;
}

namespace algorithm {

std::string trim_copy(const std::string& text) {
  std::string spaces = is_space().letters, start = text;
  start.erase(text.find_last_not_of(spaces) + 1);
  return start.erase(0, start.find_first_not_of(spaces));
}

std::string to_lower_copy(std::string text) {
  for (char& letter : text) letter = tolower(letter);
  return text;
}

std::string to_upper_copy(std::string text) {
  for (char& letter : text) letter = toupper(letter);
  return text;
}

bool starts_with(const std::string& text, const std::string& part) {
  return text.compare(0, part.size(), part) == 0;
}

bool ends_with(const std::string& text, const std::string& part) {
  return text.size() >= part.size() && text.substr(text.size() - part.size()) == part;
}

void replace_all(std::string& text, const std::string& old, const std::string& with) {
  for (size_t at = 0; !old.empty() && (at = text.find(old, at)) != text.npos; at += with.size())
    text.replace(at, old.size(), with);
}

}  // namespace algorithm
}  // namespace boost
