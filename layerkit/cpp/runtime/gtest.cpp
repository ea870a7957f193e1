// The list of a file's tests, running one on request, and sending failures and checks to Python.
#include "third_party/gtest.hpp"

#include <cxxabi.h>

#include "runtime.hpp"

testing::Message::Message() : text_(new std::ostringstream) {}
testing::Message::~Message() { delete text_; }
std::ostream& testing::Message::stream() const { return *text_; }

namespace layerkit {
namespace {

constexpr unsigned TEST_SEED = 1701;  // Caffe's own is the clock, which makes some tests flaky
constexpr int SAME_WITHIN_ULPS = 4;

struct Case {
  std::string name, type;
  testing::Test* (*make)();
};

std::vector<Case>& cases() {
  static std::vector<Case> all;
  return all;
}

std::string demangled(const char* name) {
  std::unique_ptr<char, decltype(&free)> text(abi::__cxa_demangle(name, 0, 0, 0), free);
  return text ? text.get() : name;
}

template <class T>
std::string exactly(T value) {
  char text[32];
  snprintf(text, sizeof text, "%.*g", std::numeric_limits<T>::max_digits10, value);
  return text;
}

template <class T>
const char* expect_same(T a, T b, const char* code) {
  T near = a;
  for (int step = 0; step < SAME_WITHIN_ULPS; ++step) near = std::nextafter(near, b);
  return near == b ? nullptr : unexpected(code, exactly(a), exactly(b));
}

Packet list_tests() {
  Packet list = {{DONE}};
  for (const Case& each : cases()) list.text += each.name + '\t' + each.type + '\n';
  return list;
}

Packet run_test(const Case& chosen) {
  set_on_gpu(false), set_quiet(false), seed(TEST_SEED);
  std::unique_ptr<testing::Test> test(chosen.make());
  test->SetUp();
  test->TestBody();
  test->TearDown();
  finish_kernels();
  return {{DONE}};
}

__attribute__((constructor)) void install() {
  serve_tests = [](const Packet& request) {
    return request.numbers[0] == LIST_TESTS ? list_tests()
                                            : run_test(cases().at(request.numbers[1]));
  };
}

}  // namespace

bool add_test(const char* suite, const char* name, testing::Test* (*make)(), int number,
              const char* type) {
  std::string group = suite + (number < 0 ? "" : '/' + std::to_string(number));
  cases().push_back({group + '.' + name, demangled(type), make});
  return true;
}

void Failure::operator=(const testing::Message& remark) const {
  std::string more = static_cast<std::ostringstream&>(remark.stream()).str();
  ask({{FAIL_TEST, line}, std::string(file) + '\0' + text + (more.empty() ? "" : "\n") + more});
}

const char* unexpected(const char* code, const std::string& a, const std::string& b) {
  static std::string text;
  return (text = "Expected: " + std::string(code) + "\n  Actual: " + a + " vs " + b).c_str();
}

const char* expect_near(double a, double b, double margin, const char* code) {
  if (std::fabs(a - b) <= margin) return nullptr;
  return unexpected((code + (", within " + shown(margin))).c_str(), exactly(a), exactly(b));
}

const char* expect_same_float(float a, float b, const char* code) {
  return expect_same(a, b, code);
}
const char* expect_same_double(double a, double b, const char* code) {
  return expect_same(a, b, code);
}

void check_gradient(LayerBase& layer, int maker, const AnyBlobs& bottom, const AnyBlobs& top,
                    bool is_double, const CheckerSettings& settings, const GradientCheck& check) {
  Packet question = {{CHECK_GRADIENT,
                      add_instance({&layer, bottom, top, on_gpu(), is_testing(), false, true}),
                      maker, is_double, on_gpu(), check.method, check.check_bottom, check.top_id,
                      check.top_data_id, check.line, settings.seed, int64_t(bottom.size())}};
  for (BlobBase* blob : top) {
    auto found = std::find(bottom.begin(), bottom.end(), blob);
    question.numbers.push_back(found == bottom.end() ? -1 : found - bottom.begin());
  }
  question.text = demangled(typeid(layer).name()) + '\0' + check.file;
  for (double value : {settings.stepsize, settings.threshold, settings.kink, settings.kink_range})
    question.text += '\0' + exactly(value);
  question.text += '\0' + layer.layerkit_fields().SerializeAsString();

  // As after Caffe's checker, the test finds its inputs as they were.
  AnyBlobs inputs = bottom;
  for (size_t i = 0; i < layer.layerkit_param_count(); ++i)
    inputs.push_back(layer.layerkit_param(i));
  std::vector<std::string> values;
  for (BlobBase* blob : inputs)
    values.emplace_back((const char*)blob->data()->cpu_data(), blob->data()->size());
  ask(question);
  drop({{DROP, question.numbers[1]}});
  set_quiet(false);
  for (size_t i = 0; i < inputs.size(); ++i)
    values[i].copy((char*)inputs[i]->data()->mutable_cpu_data(), inputs[i]->data()->size());
}

}  // namespace layerkit
