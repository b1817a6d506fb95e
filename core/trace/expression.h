// The expressions of --where and --weight: C's integer operators over an event's values, in signed 64-bit arithmetic.
#pragma once

#include <span>

#include "core/error.h"
#include "core/trace/values.h"

namespace tally::trace {

struct Outcome {
  // A value that is missing makes all that depends on it missing too. Of two reasons, the later one here counts.
  enum State : uint8_t { known, absent, unreadable };

  State state = known;
  int64_t number = 0;

  bool holds() const { return state == known && number != 0; }
};

class Expression {
 public:
  static constexpr size_t nesting_limit = 64;

  struct Name {
    std::string text;
    size_t offset = 0;       // of its first use
    Slot slot = Slot::none;  // none if it can only be the name of a parameter
    bool as_text = false;    // it is compared with a string
  };
  // Where one name finds its value.
  struct Source {
    Slot slot = Slot::none;
    Outcome::State otherwise = Outcome::absent;  // with no slot
  };
  using Binding = std::vector<Source>;  // for each of names()

  // `option` is for messages, and so are `offered`, the slots of the events in question. Throws on bad syntax.
  Expression(std::string option, std::string text, SlotSet offered);

  const std::string& option() const { return option_; }
  const std::string& text() const { return text_; }
  const std::vector<Name>& names() const { return names_; }

  // Whether it names any value of such an event.
  bool applies_to(const Signature& signature) const;
  Binding bind(const Signature& signature) const;
  // Throws unless each name is that of a value that one of these has.
  void check_names(std::span<const Signature> signatures) const;
  // `strings` is the table that values.texts refer to. One thread at a time may call this.
  Outcome evaluate(const Binding& binding, const Values& values, std::span<const std::string> strings = {}) const;

 private:
  enum class Operation : uint8_t;
  class Parser;
  // In postfix order.
  struct Step {
    Operation operation{};
    size_t name = 0;
    int64_t number = 0;  // a constant, or an index of strings_
  };

  Error error_at(size_t offset, std::string_view fault, const std::string& remedy) const;
  Outcome load(const Step& step, const Source& source, const Values& values,
               std::span<const std::string> strings) const;
  static int64_t apply(Operation operation, int64_t operand);
  static Outcome apply(Operation operation, Outcome left, Outcome right);

  std::string option_;
  std::string text_;
  std::vector<Name> names_;
  std::vector<std::string> strings_;
  std::vector<Step> steps_;
  mutable std::vector<Outcome> stack_;
};

// "ENOENT", or empty if the number is no error's.
std::string_view error_name(int64_t number);

}  // namespace tally::trace
