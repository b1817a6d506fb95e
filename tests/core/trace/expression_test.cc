#include "core/trace/expression.h"

#include <doctest/doctest.h>

#include <random>

namespace tally::trace {
namespace {

// put(long key, double weight, const char* path), which was called with 7, some number and "/a", and never returned.
struct PutCall {
  Signature signature{0,
                      call_slots,
                      true,
                      {{Slot::arg1, Form::signed_integer, "key", "long"},
                       {Slot::none, Form::unknown, "weight", "double"},
                       {Slot::arg2, Form::path, "path", ""}}};
  Values values{
      .present = 0b11, .unreadable = set_of(Slot::arg3), .numbers = {7, 0x1000}, .texts = {{{}, StringId{1}}}};
  std::vector<std::string> strings = {"", "/a"};

  Outcome outcome(const std::string& text) const {
    const Expression expression("--where", text, call_slots);
    expression.check_names({&signature, 1});
    return expression.evaluate(expression.bind(signature), values, strings);
  }
  int64_t number(const std::string& text) const {
    REQUIRE(outcome(text).state == Outcome::known);
    return outcome(text).number;
  }
  std::string fault(const std::string& text) const {
    try {
      outcome(text);
      return {};
    } catch (const Error& error) {
      return error.what() + std::string("; ") + error.remedy();
    }
  }
};

}  // namespace

// The compiler is the oracle.
#define CHECK_AS_IN_C(expression) CHECK(number(#expression) == static_cast<int64_t>(expression))

TEST_CASE_FIXTURE(PutCall, "operators bind and compute as in C") {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wparentheses"
  const int64_t key = 7;
  CHECK_AS_IN_C(1 + key * 3 - 4 / 3 % 2);
  CHECK_AS_IN_C(key - 3 - 2);
  CHECK_AS_IN_C(-key / 2 + -key % 4);
  CHECK_AS_IN_C(1 << key + 1 >> 2);
  CHECK_AS_IN_C(key | 8 ^ 3 & 6);
  CHECK_AS_IN_C(key == 7 || key > 9 && key <= 3);
  CHECK_AS_IN_C(~key >> 1);
  CHECK_AS_IN_C(!(key != 0x7) + 0644 + 'a');
  CHECK_AS_IN_C(-ENOENT);
#pragma GCC diagnostic pop
}

TEST_CASE_FIXTURE(PutCall, "arithmetic is signed, and wraps") {
  CHECK(number("0xffffffffffffffff < 0") == 1);
  CHECK(number("int(0xffffffff)") == -1);
  CHECK(number("0x8000000000000000 / -1") == INT64_MIN);
  CHECK(number("0x7fffffffffffffff + 1") == INT64_MIN);
  CHECK(number("1 << 64") == 0);
  CHECK(outcome("arg1 / 0").state == Outcome::absent);
}

TEST_CASE_FIXTURE(PutCall, "a missing value settles nothing") {
  CHECK(outcome("ret < 0").state == Outcome::absent);
  CHECK(outcome("!(ret < 0)").state == Outcome::absent);
  CHECK(outcome("arg3 == ret").state == Outcome::unreadable);
  CHECK(number("ret < 0 || key == 7") == 1);
  CHECK(number("arg3 < 0 && key == 8") == 0);
  CHECK(number("!has(ret) && has(key)") == 1);
}

TEST_CASE_FIXTURE(PutCall, "a path equals a string") {
  CHECK(number(R"(path == "/a" && arg2 != "/a\"")") == 1);
  CHECK(number(R"(path == "/b")") == 0);
}

TEST_CASE_FIXTURE(PutCall, "a fault is reported with its column and the names on offer") {
  CHECK(fault("key == 1 && pat") ==
        "--where 'key == 1 && pat', column 13: there is no value named 'pat'; the names on offer are arg1, arg2, arg3, "
        "arg4, arg5, arg6, ret, key, path; did you mean 'path'?");
  for (const auto& [text, part] : std::vector<std::pair<std::string, std::string>>{
           {"", "column 1: a value is expected"},
           {"arg1 = 7", "column 6: write == to compare"},
           {"arg1 <", "column 7: a value is expected"},
           {"(arg1", "column 6: a ')' is expected"},
           {"arg1)", "column 5: this ')' closes nothing"},
           {"arg1 7", "column 6: an operator is expected"},
           {"1 + 18446744073709551616", "column 5: '18446744073709551616' is no number"},
           {"old", "column 1: there is no value named 'old'"},
           {"weight > 1", "'weight' is of type double"},
           {"key == \"a\"", "'key' is a number"},
           {"path == \"a", "column 9: this string has no end"},
           {std::string(100'000, '('), "column 65: it nests more than 64 deep"}}) {
    CHECK_MESSAGE(fault(text).find(part) != std::string::npos, fault(text));
  }
}

TEST_CASE_FIXTURE(PutCall, "any run of tokens is evaluated or refused") {
  const std::vector<std::string> tokens = {"key", "ret", "path", "1",  "0", "-",    "!",    "(",  ")", "==",
                                           "<<",  "/",   "&&",   "\"", "'", "has(", "int(", "\\", " ", "\xff"};
  std::mt19937 random(1);
  size_t evaluated = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (size_t count = random() % 7; count > 0; --count) text += tokens[random() % tokens.size()];
    const std::string message = fault(text);
    evaluated += message.empty() ? 1 : 0;
    CHECK((message.empty() || message.find(", column ") != std::string::npos));
  }
  CHECK(evaluated > 100);
}

}  // namespace tally::trace
