// glog's lines. A fatal one does not abort: it throws a Refusal, which ends only the request.
#include "runtime.hpp"

namespace layerkit {

LogLine::LogLine(const char* file, int line, Severity severity) : text_(nullptr) {
  static const bool shows_all = getenv("GLOG_logtostderr");
  static std::set<std::pair<const char*, int>> printed;
  bool is_new = severity > LEVEL_INFO && !printed.count({file, line});
  if (is_new && !is_quiet) printed.insert({file, line});
  if (shows_all || is_new) *(text_ = new std::ostringstream) << file << ':' << line << ": ";
}

LogLine::~LogLine() {
  if (text_) std::cerr << text_->str() << '\n';
  delete text_;
}

std::ostream& LogLine::stream() {
  static std::ostream nowhere(nullptr);
  return text_ ? *text_ : nowhere;
}

FatalLine::FatalLine(const char* file, int line, const char* start)
    : text_(new std::ostringstream), file_(file), line_(line) {
  *text_ << start;
}

FatalLine::~FatalLine() noexcept(false) {
  std::unique_ptr<std::ostringstream> text(text_);
  refuse(text->str(), file_, line_);
}

std::ostream& FatalLine::stream() { return *text_; }

int verbosity() {
  static const int level = atoi(getenv("GLOG_v") ? getenv("GLOG_v") : "0");
  return level;
}

bool is_same_text(const char* a, const char* b, bool any_case) {
  return a && b ? (any_case ? strcasecmp(a, b) : strcmp(a, b)) == 0 : a == b;
}

const char* text_or_null(const char* text) { return text ? text : "NULL"; }

const char* failed_comparison(const char* code, const std::string& a, const std::string& b) {
  static std::string text;
  return (text = "Check failed: " + std::string(code) + " (" + a + " vs. " + b + ") ").c_str();
}

template std::string shown(const int&);
template std::string shown(const unsigned&);
template std::string shown(const unsigned long&);
template std::string shown(const float&);
template std::string shown(const double&);

}  // namespace layerkit

namespace caffe {

// Layers dump their options for debugging, to paths on their authors' machines.
void WriteProtoToTextFile(const google::protobuf::Message&, const char* path) {
  std::cerr << "layerkit leaves out WriteProtoToTextFile, and has not written " << path << '\n';
}

}  // namespace caffe
