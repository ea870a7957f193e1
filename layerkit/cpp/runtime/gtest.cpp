// The list of a file's tests, running one on request, and sending failures and checks to Python.
#include "third_party/gtest.hpp"

#include <cxxabi.h>
#include <regex.h>
#include <setjmp.h>
#include <signal.h>

#include "runtime.hpp"

testing::Message::Message() : text_(new std::ostringstream) {}
testing::Message::~Message() { delete text_; }
std::ostream& testing::Message::stream() const { return *text_; }
std::string testing::Message::GetString() const { return text_->str(); }

namespace layerkit {
namespace {

constexpr unsigned TEST_SEED = 1701;  // Caffe's own is the clock, which makes some tests flaky
constexpr int SAME_WITHIN_ULPS = 4;

struct Case {
  std::string name, type;
  TestClass test;
  std::function<void()> choose_value = [] {};
};

// Of TEST_P and of INSTANTIATE_TEST_CASE_P, by suite. They may come in any order.
struct Value {
  std::string prefix;
  int number;
  std::function<void()> choose;
};
struct Parameterised {
  std::vector<Case> tests;
  std::vector<Value> values;
};

std::map<std::string, Parameterised>& parameterised() {
  static std::map<std::string, Parameterised> all;
  return all;
}

int fatal_failures, other_failures;  // of the test that is running
std::vector<std::string> traces;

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

void add_parameterised_cases() {
  for (auto& [suite, each] : std::exchange(parameterised(), {}))
    for (const Case& test : each.tests)
      for (const Value& value : each.values) {
        std::string name = value.prefix + '/' + suite + '.' + test.name + '/' + shown(value.number);
        cases().push_back({name, "", test.test, value.choose});
      }
}

template <class T>
testing::AssertionResult is_at_most(const char* a_code, const char* b_code, T a, T b) {
  if (a < b || !expect_same(a, b, "")) return testing::AssertionSuccess();
  std::string code = std::string(a_code) + " <= " + b_code;
  return testing::AssertionFailure() << unexpected(code.c_str(), exactly(a), exactly(b));
}

Packet list_tests() {
  Packet list = {{DONE}};
  for (const Case& each : cases()) list.text += each.name + '\t' + each.type + '\n';
  return list;
}

// The tests of one test case come in a row, and Python says which is the last.
Packet run_test(const Case& chosen, bool is_last) {
  static std::string open_case;
  set_on_gpu(false), set_quiet(false), seed(TEST_SEED);
  fatal_failures = other_failures = 0;
  std::string test_case = chosen.name.substr(0, chosen.name.find('.'));
  if (open_case != test_case) chosen.test.set_up_case(), open_case = test_case;
  chosen.choose_value();
  std::unique_ptr<testing::Test> test(chosen.test.make());
  if (!fatal_failures) test->SetUp();
  if (!fatal_failures) test->TestBody();
  test->TearDown();
  test.reset();
  if (is_last) chosen.test.tear_down_case();
  finish_or_refuse();
  return {{DONE}};
}

__attribute__((constructor)) void install() {
  serve_tests = [](const Packet& request) {
    add_parameterised_cases();
    if (request.numbers[0] == LIST_TESTS) return list_tests();
    return run_test(cases().at(request.numbers[1]), request.numbers[2]);
  };
}

}  // namespace

bool add_test(const char* suite, const char* name, TestClass test, int number, const char* type) {
  std::string group = suite + (number < 0 ? "" : '/' + std::to_string(number));
  cases().push_back({group + '.' + name, demangled(type), test});
  return true;
}

bool add_test_for_values(const char* suite, const char* name, TestClass test) {
  return parameterised()[suite].tests.push_back({name, "", test}), true;
}

void add_value(const char* prefix, const char* suite, int number, std::function<void()> choose) {
  parameterised()[suite].values.push_back({prefix, number, choose});
}

void Failure::operator=(const testing::Message& remark) const {
  ++(is_fatal ? fatal_failures : other_failures);
  std::string all = text;
  if (!remark.GetString().empty()) all += '\n' + remark.GetString();
  for (const std::string& trace : traces) all += "\nTrace: " + trace;
  ask({{FAIL_TEST, line}, std::string(file) + '\0' + all});
}

ScopedTrace::ScopedTrace(const testing::Message& text) { traces.push_back(text.GetString()); }
ScopedTrace::~ScopedTrace() { traces.pop_back(); }

// Gives a text that lasts until the next call.
static const char* kept(const std::string& text) {
  static std::string latest;
  return (latest = text).c_str();
}

const char* expect_text(const char* a, const char* b, bool any_case, bool wanted,
                        const char* code) {
  if (is_same_text(a, b, any_case) == wanted) return nullptr;
  return unexpected(code, text_or_null(a), text_or_null(b));
}

const char* expect_truth(bool value, bool wanted, const char* code) {
  if (value == wanted) return nullptr;
  return kept(std::string("Expected to be ") + (wanted ? "true: " : "false: ") + code);
}

const char* expect_truth(const testing::AssertionResult& result, bool wanted, const char* code) {
  const char* failure = expect_truth(bool(result), wanted, code);
  return failure ? kept(std::string(failure) + '\n' + result.message()) : nullptr;
}

const char* expect_no_fatal_failure(std::function<void()> statement, const char* code) {
  int before = fatal_failures;
  statement();
  return fatal_failures == before ? nullptr : kept(std::string(code) + " had a fatal failure");
}

bool throws(std::function<void()> statement) {
  try {
    return statement(), false;
  } catch (const Refusal&) {
    throw;
  } catch (...) {
    return true;
  }
}

// Runs a statement, and gives whether it died, and with which words.
static std::pair<bool, std::string> death_of(const std::function<void()>& statement) {
  static sigjmp_buf aborted;
  struct Handler {
    struct sigaction before = {};
    Handler() {
      struct sigaction jump = {};
      jump.sa_handler = [](int) { siglongjmp(aborted, 1); };
      sigaction(SIGABRT, &jump, &before);
    }
    ~Handler() { sigaction(SIGABRT, &before, nullptr); }
  } handler;
  if (sigsetjmp(aborted, true)) return {true, ""};
  try {
    return statement(), std::pair(false, "");
  } catch (const Refusal& refusal) {
    return finish_kernels(), std::pair(true, refusal.text);
  }
}

const char* expect_death(std::function<void()> statement, const char* pattern, const char* code) {
  auto [has_died, words] = death_of(statement);
  if (!has_died) return kept(std::string(code) + " did not die");
  regex_t compiled;
  if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB))
    return kept(std::string(pattern) + " is no regular expression");
  bool matches = !regexec(&compiled, words.c_str(), 0, nullptr, 0);
  regfree(&compiled);
  if (matches) return nullptr;
  return kept(std::string(code) + " died, but not with " + pattern + ": " + words);
}

const char* unexpected(const char* code, const std::string& a, const std::string& b) {
  return kept("Expected: " + std::string(code) + "\n  Actual: " + a + " vs " + b);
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

bool testing::Test::HasFatalFailure() { return layerkit::fatal_failures; }
bool testing::Test::HasNonfatalFailure() { return layerkit::other_failures; }

testing::AssertionResult testing::FloatLE(const char* a_code, const char* b_code, float a,
                                          float b) {
  return layerkit::is_at_most(a_code, b_code, a, b);
}

testing::AssertionResult testing::DoubleLE(const char* a_code, const char* b_code, double a,
                                           double b) {
  return layerkit::is_at_most(a_code, b_code, a, b);
}
