// glog's macros. Where glog would abort, these throw, so that a layer can refuse its inputs.
#pragma once
#include <cerrno>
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

int verbosity();                                                         // GLOG_v
bool is_same_text(const char* a, const char* b, bool any_case = false);  // either may be null
const char* text_or_null(const char* text);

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

// A program sets these up, and a layer has no program here. They change nothing.
namespace google {
inline int COUNTER;  // how often the latest LOG_EVERY_N or its like has been reached
enum { GLOG_INFO, GLOG_WARNING, GLOG_ERROR, GLOG_FATAL };
enum { INFO, WARNING, ERROR, FATAL };
inline void InitGoogleLogging(const char*) {}
inline void InstallFailureSignalHandler() {}
inline void FlushLogFiles(int) {}
}  // namespace google
inline bool FLAGS_logtostderr, FLAGS_alsologtostderr;
inline int FLAGS_minloglevel, FLAGS_v;

// A flag of gflags keeps its default.
#define DEFINE_bool(name, value, help) bool FLAGS_##name = value
#define DEFINE_int32(name, value, help) int32_t FLAGS_##name = value
#define DEFINE_double(name, value, help) double FLAGS_##name = value
#define DEFINE_string(name, value, help) ::std::string FLAGS_##name = value
#define DECLARE_bool(name) extern bool FLAGS_##name
#define DECLARE_int32(name) extern int32_t FLAGS_##name
#define DECLARE_double(name) extern double FLAGS_##name
#define DECLARE_string(name) extern ::std::string FLAGS_##name

#define LAYERKIT_LOG_INFO ::layerkit::LogLine(__FILE__, __LINE__, ::layerkit::LEVEL_INFO)
#define LAYERKIT_LOG_WARNING ::layerkit::LogLine(__FILE__, __LINE__, ::layerkit::LEVEL_WARNING)
#define LAYERKIT_LOG_ERROR ::layerkit::LogLine(__FILE__, __LINE__, ::layerkit::LEVEL_ERROR)
#define LAYERKIT_LOG_FATAL ::layerkit::FatalLine(__FILE__, __LINE__)
#define LAYERKIT_LOG_DFATAL LAYERKIT_LOG_FATAL

#define LOG(severity) LAYERKIT_LOG_##severity.stream()
#define LOG_IF(severity, condition) !(condition) ? (void)0 : ::layerkit::Statement() & LOG(severity)
#define PLOG(severity) LOG(severity) << '[' << strerror(errno) << "] "
#define LOG_ASSERT(condition) LOG_IF(FATAL, !(condition)) << "Assert failed: " #condition

// Counts the visits to its place, from 1.
#define LAYERKIT_VISIT      \
  (::google::COUNTER = [] { \
    static int visits;      \
    return ++visits;        \
  }())
#define LOG_FIRST_N(severity, n) LOG_IF(severity, LAYERKIT_VISIT <= (n))
#define LOG_EVERY_N(severity, n) LOG_IF_EVERY_N(severity, true, n)
#define LOG_IF_EVERY_N(severity, condition, n) \
  LOG_IF(severity, (condition) && (LAYERKIT_VISIT - 1) % (n) == 0)

#define VLOG_IS_ON(level) ((level) <= ::layerkit::verbosity())
#define VLOG(level) LOG_IF(INFO, VLOG_IS_ON(level))
#define VLOG_IF(level, condition) LOG_IF(INFO, (condition) && VLOG_IS_ON(level))
#define VLOG_EVERY_N(level, n) LOG_IF_EVERY_N(INFO, VLOG_IS_ON(level), n)
#define DVLOG VLOG
#define DLOG LOG
#define DLOG_IF LOG_IF
#define DLOG_EVERY_N LOG_EVERY_N
#define DLOG_ASSERT LOG_ASSERT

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
#define LAYERKIT_CHECK_TEXT(a, b, any_case, wanted, code)                 \
  LOG_IF(FATAL, ::layerkit::is_same_text(a, b, any_case) != wanted)       \
      << ::layerkit::failed_comparison(code, ::layerkit::text_or_null(a), \
                                       ::layerkit::text_or_null(b))
#define CHECK_STREQ(a, b) LAYERKIT_CHECK_TEXT(a, b, false, true, #a " == " #b)
#define CHECK_STRNE(a, b) LAYERKIT_CHECK_TEXT(a, b, false, false, #a " != " #b)
#define CHECK_STRCASEEQ(a, b) LAYERKIT_CHECK_TEXT(a, b, true, true, #a " == " #b)
#define CHECK_STRCASENE(a, b) LAYERKIT_CHECK_TEXT(a, b, true, false, #a " != " #b)
#define PCHECK(condition) CHECK(condition) << '[' << strerror(errno) << "] "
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
#define DCHECK_STREQ CHECK_STREQ
#define DCHECK_STRNE CHECK_STRNE
#define DCHECK_NOTNULL CHECK_NOTNULL

#ifndef __CUDACC__
#undef assert
#define assert CHECK
#endif
