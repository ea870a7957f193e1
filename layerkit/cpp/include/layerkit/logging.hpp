// glog's macros. Where glog would abort, these throw, so that a layer can refuse its inputs.
#pragma once
#include <cmath>
#include <sstream>
#include <string>

namespace layerkit {

enum Severity { LEVEL_INFO, LEVEL_WARNING, LEVEL_ERROR };

// Prints as it ends, if its severity is shown and its place has not printed yet.
class LogLine {
 public:
  LogLine(const char* file, int line, Severity severity);
  ~LogLine();
  std::ostream& stream();

 private:
  std::ostringstream* text_;
};

class FatalLine {
 public:
  FatalLine(const char* file, int line, const char* start = "");
  [[noreturn]] ~FatalLine() noexcept(false);
  std::ostream& stream();

 private:
  std::ostringstream* text_;
  const char* file_;
  int line_;
};

struct Statement {
  void operator&(const std::ostream&) {}
};

// The text lasts until the next call.
const char* failed_comparison(const char* code, const std::string& a, const std::string& b);

template <class T>
std::string shown(const T& value) {
  std::ostringstream text;
  text << value;
  return text.str();
}
extern template std::string shown(const int&);
extern template std::string shown(const unsigned&);
extern template std::string shown(const unsigned long&);
extern template std::string shown(const float&);
extern template std::string shown(const double&);

// Null if the comparison holds. By value, since a static constant may have no address.
template <class A, class B, class Compare>
inline const char* compare(A a, B b, Compare holds, const char* code) {
  return holds(a, b) ? nullptr : failed_comparison(code, shown(a), shown(b));
}

template <class T>
T&& not_null(T&& pointer, const char* file, int line, const char* text) {
  if (pointer == nullptr) FatalLine(file, line, text);
  return static_cast<T&&>(pointer);
}

}  // namespace layerkit

#define LAYERKIT_LOG_INFO ::layerkit::LogLine(__FILE__, __LINE__, ::layerkit::LEVEL_INFO)
#define LAYERKIT_LOG_WARNING ::layerkit::LogLine(__FILE__, __LINE__, ::layerkit::LEVEL_WARNING)
#define LAYERKIT_LOG_ERROR ::layerkit::LogLine(__FILE__, __LINE__, ::layerkit::LEVEL_ERROR)
#define LAYERKIT_LOG_FATAL ::layerkit::FatalLine(__FILE__, __LINE__)
#define LAYERKIT_LOG_DFATAL LAYERKIT_LOG_FATAL

#define LOG(severity) LAYERKIT_LOG_##severity.stream()
#define LOG_IF(severity, condition) !(condition) ? (void)0 : ::layerkit::Statement() & LOG(severity)
#define LOG_EVERY_N(severity, n) LOG(severity)
#define LOG_FIRST_N(severity, n) LOG(severity)
#define VLOG(level) LOG(INFO)
#define DLOG LOG
#define DLOG_IF LOG_IF

#define CHECK(condition)          \
  (condition)                     \
      ? (void)0                   \
      : ::layerkit::Statement() & \
            ::layerkit::FatalLine(__FILE__, __LINE__, "Check failed: " #condition " ").stream()
#define LAYERKIT_CHECK(a, b, Compare, code)                                           \
  while (const char* layerkit_failure = ::layerkit::compare(a, b, Compare<>(), code)) \
  ::layerkit::FatalLine(__FILE__, __LINE__, layerkit_failure).stream()
#define CHECK_EQ(a, b) LAYERKIT_CHECK((a), (b), ::std::equal_to, #a " == " #b)
#define CHECK_NE(a, b) LAYERKIT_CHECK((a), (b), ::std::not_equal_to, #a " != " #b)
#define CHECK_LT(a, b) LAYERKIT_CHECK((a), (b), ::std::less, #a " < " #b)
#define CHECK_LE(a, b) LAYERKIT_CHECK((a), (b), ::std::less_equal, #a " <= " #b)
#define CHECK_GT(a, b) LAYERKIT_CHECK((a), (b), ::std::greater, #a " > " #b)
#define CHECK_GE(a, b) LAYERKIT_CHECK((a), (b), ::std::greater_equal, #a " >= " #b)
#define CHECK_NEAR(a, b, margin) CHECK_LE(::std::fabs((a) - (b)), margin)
#define CHECK_DOUBLE_EQ(a, b) CHECK_NEAR(a, b, 1e-15)
#define CHECK_STREQ(a, b) CHECK_EQ(::std::string(a), ::std::string(b))
#define CHECK_NOTNULL(pointer) \
  ::layerkit::not_null((pointer), __FILE__, __LINE__, "Check failed: " #pointer " is not null")

// As in a debug build: a bad label is then refused, and not used as an index.
#define DCHECK CHECK
#define DCHECK_EQ CHECK_EQ
#define DCHECK_NE CHECK_NE
#define DCHECK_LT CHECK_LT
#define DCHECK_LE CHECK_LE
#define DCHECK_GT CHECK_GT
#define DCHECK_GE CHECK_GE
#define DCHECK_NOTNULL CHECK_NOTNULL

#ifndef __CUDACC__
#undef assert
#define assert CHECK
#endif
