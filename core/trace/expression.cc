#include "core/trace/expression.h"

#include <algorithm>
#include <cstring>

#include "core/escape.h"
#include "core/suggest.h"
#include "core/text.h"

namespace tally::trace {

enum class Expression::Operation : uint8_t {
  // Operands.
  constant,
  value,
  has_value,
  text_equals,
  // Unary.
  negate,
  logical_not,
  complement,
  as_int,
  // Binary.
  logical_or,
  logical_and,
  bit_or,
  bit_xor,
  bit_and,
  equal,
  unequal,
  less,
  less_or_equal,
  greater,
  greater_or_equal,
  shift_left,
  shift_right,
  add,
  subtract,
  multiply,
  divide,
  remainder,
};

namespace {

constexpr int highest_error_number = 4095;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

// Bytes above ASCII are those of names in UTF-8.
bool is_word_character(char c) {
  const auto byte = static_cast<unsigned char>(c);
  return std::isalnum(byte) != 0 || c == '_' || byte >= 0x80;
}

std::optional<int64_t> named_constant(std::string_view name) {
  if (name == "NULL" || name == "false") return 0;
  if (name == "true") return 1;
  if (name == "EWOULDBLOCK") return EWOULDBLOCK;
  for (int number = 1; name.starts_with('E') && number <= highest_error_number; ++number) {
    if (error_name(number) == name) return number;
  }
  return std::nullopt;
}

std::vector<std::string> names_of_slots(SlotSet slots) {
  std::vector<std::string> names;
  for (size_t i = 0; i < slot_count; ++i) {
    if ((slots >> i & 1) != 0) names.emplace_back(slot_names[i]);
  }
  return names;
}

std::vector<std::string> names_on_offer(std::span<const Signature> signatures) {
  SlotSet slots = 0;
  for (const Signature& signature : signatures) slots |= signature.slots;
  std::vector<std::string> names = names_of_slots(slots);
  for (const Signature& signature : signatures) {
    for (const Field& field : signature.fields) {
      const bool is_new = !field.name.empty() && std::ranges::count(names, field.name) == 0;
      if (is_new && field.slot != Slot::none) names.push_back(field.name);
    }
  }
  return names;
}

std::string offer(std::span<const std::string> names) {
  return names.empty() ? "these events have no values" : "the names on offer are " + join(names, ", ");
}

const Field* field_named(const Signature& signature, const Expression::Name& name) {
  const auto found = std::ranges::find_if(signature.fields, [&](const Field& field) {
    return name.slot != Slot::none ? field.slot == name.slot : field.name == name.text;
  });
  return found != signature.fields.end() ? &*found : nullptr;
}

bool offers(const Signature& signature, const Expression::Name& name) {
  return name.slot != Slot::none ? (signature.slots & set_of(name.slot)) != 0 : field_named(signature, name) != nullptr;
}

}  // namespace

std::string_view error_name(int64_t number) {
  const char* name = number > 0 && number <= highest_error_number ? ::strerrorname_np(static_cast<int>(number)) : "";
  return name != nullptr ? name : "";
}

// Precedence climbing, which emits each step as soon as its operands have been emitted.
class Expression::Parser {
 public:
  Parser(Expression& result, SlotSet offered) : result_(result), text_(result.text_), offered_(offered) {}

  void parse() {
    binary(0);
    if (at_end()) return;
    if (text_[at_] == '=') fail("write == to compare");
    fail(text_[at_] == ')' ? "this ')' closes nothing" : "an operator is expected");
  }

 private:
  struct Operator {
    std::string_view spelling;
    int precedence;
    Operation operation;
  };

  // Each comes before any that is a prefix of it.
  static constexpr std::array<Operator, 18> operators = {{{"||", 1, Operation::logical_or},
                                                          {"&&", 2, Operation::logical_and},
                                                          {"|", 3, Operation::bit_or},
                                                          {"^", 4, Operation::bit_xor},
                                                          {"&", 5, Operation::bit_and},
                                                          {"==", 6, Operation::equal},
                                                          {"!=", 6, Operation::unequal},
                                                          {"<<", 8, Operation::shift_left},
                                                          {">>", 8, Operation::shift_right},
                                                          {"<=", 7, Operation::less_or_equal},
                                                          {">=", 7, Operation::greater_or_equal},
                                                          {"<", 7, Operation::less},
                                                          {">", 7, Operation::greater},
                                                          {"+", 9, Operation::add},
                                                          {"-", 9, Operation::subtract},
                                                          {"*", 10, Operation::multiply},
                                                          {"/", 10, Operation::divide},
                                                          {"%", 10, Operation::remainder}}};

  [[noreturn]] void fail(std::string_view fault) const {
    throw result_.error_at(at_, fault, offer(names_of_slots(offered_)));
  }

  bool at_end() {
    while (at_ < text_.size() && std::isspace(static_cast<unsigned char>(text_[at_])) != 0) ++at_;
    return at_ == text_.size();
  }

  bool sees(std::string_view token) { return !at_end() && text_.substr(at_).starts_with(token); }

  bool take(std::string_view token) {
    if (!sees(token)) return false;
    at_ += token.size();
    return true;
  }

  void close_parenthesis() {
    if (!take(")")) fail("a ')' is expected");
  }

  std::string_view word() {
    at_end();
    const size_t start = at_;
    while (at_ < text_.size() && is_word_character(text_[at_])) ++at_;
    return text_.substr(start, at_ - start);
  }

  void emit(Operation operation, size_t name = 0, int64_t number = 0) {
    result_.steps_.push_back({operation, name, number});
  }

  void binary(int weakest) {
    unary();
    for (;;) {
      const auto* found = std::ranges::find_if(operators, [&](const Operator& one) { return sees(one.spelling); });
      if (found == operators.end() || found->precedence <= weakest) return;
      at_ += found->spelling.size();
      const bool compares = found->operation == Operation::equal || found->operation == Operation::unequal;
      if (compares && sees("\"") && result_.steps_.back().operation == Operation::value) {
        compare_with_string();
        if (found->operation == Operation::unequal) emit(Operation::logical_not);
      } else {
        binary(found->precedence);
        emit(found->operation);
      }
    }
  }

  void unary() {
    if (++depth_ > nesting_limit) fail(fmt::format("it nests more than {} deep", nesting_limit));
    if (take("-")) {
      unary();
      emit(Operation::negate);
    } else if (take("!")) {
      unary();
      emit(Operation::logical_not);
    } else if (take("~")) {
      unary();
      emit(Operation::complement);
    } else if (take("(")) {
      binary(0);
      close_parenthesis();
    } else {
      operand();
    }
    --depth_;
  }

  void operand() {
    if (sees("\"")) fail("a string can only follow NAME == or NAME !=");
    if (sees("'") && text_.size() - at_ >= 3 && text_[at_ + 2] == '\'') {
      emit(Operation::constant, 0, text_[at_ + 1]);
      at_ += 3;
      return;
    }
    const std::string_view name = word();
    if (name.empty()) fail("a value is expected");
    if (is_digit(name.front())) return emit(Operation::constant, 0, number(name));
    if (name == "int" && take("(")) {
      binary(0);
      close_parenthesis();
      return emit(Operation::as_int);
    }
    if (name == "has" && take("(")) {
      const std::string_view inner = word();
      if (inner.empty()) fail("a name is expected");
      emit(Operation::has_value, name_index(inner));
      return close_parenthesis();
    }
    const std::optional<int64_t> constant = named_constant(name);
    constant ? emit(Operation::constant, 0, *constant) : emit(Operation::value, name_index(name));
  }

  int64_t number(std::string_view digits) {
    const bool is_octal = digits.size() > 1 && digits[0] == '0' && is_digit(digits[1]);
    if (const auto value = parse_unsigned(digits, is_octal ? 8 : 0)) return static_cast<int64_t>(*value);
    at_ -= digits.size();
    fail(fmt::format("'{}' is no number of 64 bits", printable(digits)));
  }

  size_t name_index(std::string_view name) {
    std::vector<Name>& names = result_.names_;
    const size_t index = std::ranges::find(names, name, &Name::text) - names.begin();
    if (index != names.size()) return index;
    const auto slot = static_cast<Slot>(std::ranges::find(slot_names, name) - slot_names.begin());
    names.push_back({std::string(name), static_cast<size_t>(name.data() - text_.data()), slot});
    return index;
  }

  // Turns the step that loads a value into one that compares its text.
  void compare_with_string() {
    std::string literal;
    size_t end = at_ + 1;
    for (; end < text_.size() && text_[end] != '"'; ++end) {
      if (text_[end] == '\\' && end + 1 < text_.size()) ++end;
      literal += text_[end];
    }
    if (end == text_.size()) fail("this string has no end");
    at_ = end + 1;
    Step& step = result_.steps_.back();
    step = {Operation::text_equals, step.name, std::ssize(result_.strings_)};
    result_.names_[step.name].as_text = true;
    result_.strings_.push_back(std::move(literal));
  }

  Expression& result_;
  std::string_view text_;
  SlotSet offered_;
  size_t at_ = 0;
  size_t depth_ = 0;
};

Expression::Expression(std::string option, std::string text, SlotSet offered)
    : option_(std::move(option)), text_(std::move(text)) {
  Parser(*this, offered).parse();
  stack_.resize(steps_.size());
}

Error Expression::error_at(size_t offset, std::string_view fault, const std::string& remedy) const {
  constexpr size_t longest_quote = 200;
  const auto starts_character = [](char byte) { return (byte & 0xc0) != 0x80; };
  const auto column = std::ranges::count_if(std::string_view(text_).substr(0, offset), starts_character) + 1;
  const std::string quote = text_.size() > longest_quote ? text_.substr(0, longest_quote) + "..." : text_;
  return Error(fmt::format("{} '{}', column {}: {}", option_, printable(quote), column, fault), remedy);
}

bool Expression::applies_to(const Signature& signature) const {
  if (names_.empty()) return signature.slots != 0;
  return std::ranges::any_of(names_, [&](const Name& name) { return offers(signature, name); });
}

Expression::Binding Expression::bind(const Signature& signature) const {
  Binding binding;
  for (const Name& name : names_) {
    const Field* field = name.slot == Slot::none ? field_named(signature, name) : nullptr;
    // A function with no debug information may well have a parameter of that name.
    const bool may_exist = field != nullptr || (!signature.is_declared && (signature.slots & argument_slots) != 0);
    binding.push_back({field != nullptr ? field->slot : name.slot, may_exist ? Outcome::unreadable : Outcome::absent});
  }
  return binding;
}

void Expression::check_names(std::span<const Signature> signatures) const {
  const std::vector<std::string> offered = names_on_offer(signatures);
  for (const Name& name : names_) {
    const Field* described = nullptr;
    bool has_text = false;
    for (const Signature& signature : signatures) {
      const Field* field = field_named(signature, name);
      if (field == nullptr) continue;
      described = field;
      has_text |= field->form == Form::path || field->form == Form::descriptor;
    }
    const std::string quoted = fmt::format("'{}'", printable(name.text));
    if (std::ranges::count(offered, name.text) != 0) {
      if (!name.as_text || has_text) continue;
      throw error_at(name.offset, quoted + " is a number, and only a path or a descriptor equals a string",
                     offer(offered));
    }
    if (described != nullptr) {
      throw error_at(name.offset,
                     fmt::format("{} is of type {}, and is not passed in an integer register", quoted, described->type),
                     offer(offered));
    }
    const bool lacks_names = std::ranges::any_of(
        signatures, [](const Signature& one) { return !one.is_declared && (one.slots & argument_slots) != 0; });
    const std::string guess = name.slot == Slot::none ? suggest(name.text, offered) : "";
    throw error_at(name.offset, "there is no value named " + quoted,
                   offer(offered) + (lacks_names ? "; the names of parameters need debug information" : "") +
                       (guess.empty() ? "" : "; " + guess));
  }
}

Outcome Expression::load(const Step& step, const Source& source, const Values& values,
                         std::span<const std::string> strings) const {
  Outcome::State state = source.otherwise;
  if (source.slot != Slot::none) {
    const bool is_unreadable = (values.unreadable & set_of(source.slot)) != 0;
    state = values.has(source.slot) ? Outcome::known : is_unreadable ? Outcome::unreadable : Outcome::absent;
  }
  if (step.operation == Operation::has_value && state != Outcome::unreadable) {
    return {.number = state == Outcome::known ? 1 : 0};
  }
  if (state != Outcome::known) return {state};
  if (step.operation == Operation::value) return {.number = static_cast<int64_t>(values[source.slot])};
  const size_t slot = index_of(source.slot);
  const auto text = static_cast<size_t>(slot < argument_count ? values.texts[slot] : StringId::empty);
  return {.number = (text != 0 ? std::string_view(strings[text]) : "") == strings_[step.number] ? 1 : 0};
}

int64_t Expression::apply(Operation operation, int64_t operand) {
  switch (operation) {
    case Operation::negate: return static_cast<int64_t>(-static_cast<uint64_t>(operand));
    case Operation::logical_not: return operand == 0 ? 1 : 0;
    case Operation::complement: return ~operand;
    default: return static_cast<int32_t>(operand);
  }
}

Outcome Expression::apply(Operation operation, Outcome left, Outcome right) {
  const auto truth = [](bool holds) { return Outcome{.number = holds ? 1 : 0}; };
  const auto fails = [](const Outcome& side) { return side.state == Outcome::known && side.number == 0; };
  // One side can settle these, whatever the other is.
  if (operation == Operation::logical_or && (left.holds() || right.holds())) return truth(true);
  if (operation == Operation::logical_and && (fails(left) || fails(right))) return truth(false);
  if (const Outcome::State state = std::max(left.state, right.state); state != Outcome::known) return {state};

  const int64_t a = left.number;
  const int64_t b = right.number;
  // Unsigned arithmetic wraps, where signed arithmetic would be undefined.
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const auto wrapped = [](uint64_t number) { return Outcome{.number = static_cast<int64_t>(number)}; };
  switch (operation) {
    case Operation::logical_or: return truth(false);
    case Operation::logical_and: return truth(true);
    case Operation::bit_or: return wrapped(x | y);
    case Operation::bit_xor: return wrapped(x ^ y);
    case Operation::bit_and: return wrapped(x & y);
    case Operation::equal: return truth(a == b);
    case Operation::unequal: return truth(a != b);
    case Operation::less: return truth(a < b);
    case Operation::less_or_equal: return truth(a <= b);
    case Operation::greater: return truth(a > b);
    case Operation::greater_or_equal: return truth(a >= b);
    case Operation::shift_left: return wrapped(y < 64 ? x << y : 0);
    case Operation::shift_right: return {.number = a >> std::min<uint64_t>(y, 63)};
    case Operation::add: return wrapped(x + y);
    case Operation::subtract: return wrapped(x - y);
    case Operation::multiply: return wrapped(x * y);
    default: break;
  }
  if (b == 0) return {Outcome::absent};
  if (b == -1) return wrapped(operation == Operation::divide ? -x : 0);
  return {.number = operation == Operation::divide ? a / b : a % b};
}

Outcome Expression::evaluate(const Binding& binding, const Values& values, std::span<const std::string> strings) const {
  size_t depth = 0;
  for (const Step& step : steps_) {
    if (step.operation == Operation::constant) {
      stack_[depth++] = {.number = step.number};
    } else if (step.operation <= Operation::text_equals) {
      stack_[depth++] = load(step, binding[step.name], values, strings);
    } else if (step.operation <= Operation::as_int) {
      stack_[depth - 1].number = apply(step.operation, stack_[depth - 1].number);
    } else {
      --depth;
      stack_[depth - 1] = apply(step.operation, stack_[depth - 1], stack_[depth]);
    }
  }
  return stack_.front();
}

}  // namespace tally::trace
