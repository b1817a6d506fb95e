#include "report/model/value_text.h"

#include <fcntl.h>

#include <algorithm>
#include <bit>

#include "core/text.h"
#include "core/trace/expression.h"

namespace tally::report {
namespace {

using trace::Form;
using trace::Slot;

std::string_view failure_in(Form form, uint64_t number) {
  const bool can_fail = form == Form::syscall_result || form == Form::syscall_address;
  return can_fail ? trace::error_name(static_cast<int64_t>(-number)) : "";
}

// With no type to go by, a small number is likely a count, and a large one an address.
std::string describe_untyped(uint64_t number) {
  constexpr int64_t largest_count = 1 << 20;
  const auto signed_number = static_cast<int64_t>(number);
  return signed_number > -largest_count && signed_number < largest_count ? std::to_string(signed_number)
                                                                         : hex({number});
}

std::string describe_number(Form form, uint64_t number, std::string_view text) {
  const auto signed_number = static_cast<int64_t>(number);
  if (const std::string_view failure = failure_in(form, number); !failure.empty()) {
    return fmt::format("{} ({})", signed_number, failure);
  }
  switch (form) {
    case Form::unknown: return describe_untyped(number);
    case Form::signed_integer:
    case Form::syscall_result: return std::to_string(signed_number);
    case Form::unsigned_integer: return std::to_string(number);
    case Form::octal: return fmt::format("{:#o}", number);
    case Form::boolean: return number != 0 ? "true" : "false";
    case Form::float32: return fmt::format("{}", std::bit_cast<float>(static_cast<uint32_t>(number)));
    case Form::float64: return fmt::format("{}", std::bit_cast<double>(number));
    case Form::path: return number == 0 ? "NULL" : fmt::format("\"{}\"", text);
    case Form::descriptor:
      if (signed_number == AT_FDCWD) return "AT_FDCWD";
      return text.empty() ? std::to_string(signed_number) : fmt::format("{}<{}>", signed_number, text);
    default: return hex({number});
  }
}

}  // namespace

std::string_view name_of(const trace::Field& field) {
  if (!field.name.empty()) return field.name;
  return field.slot != Slot::none ? trace::slot_names[index_of(field.slot)] : "_";
}

std::string describe_value(const trace::Catalog& catalog, const trace::Values& values, const trace::Field& field) {
  if (field.slot == Slot::none || (values.unreadable & set_of(field.slot)) != 0) return "?";
  if (!values.has(field.slot)) return {};
  const size_t index = index_of(field.slot);
  const trace::StringId text = index < trace::argument_count ? values.texts[index] : trace::StringId::empty;
  return describe_number(field.form, values[field.slot], catalog[text]);
}

std::string describe_values(const trace::Catalog& catalog, const trace::Values& values) {
  const trace::Signature& signature = catalog[values.signature];
  std::string text;
  const auto add = [&](const trace::Field& field) {
    const std::string value = describe_value(catalog, values, field);
    if (!value.empty()) text.append(text.empty() ? "" : " ").append(name_of(field)).append("=").append(value);
  };
  for (size_t i = 0; !signature.is_declared && i < trace::slot_count; ++i) {
    const auto slot = static_cast<Slot>(i);
    if (std::ranges::count(signature.fields, slot, &trace::Field::slot) == 0) add({slot});
  }
  std::ranges::for_each(signature.fields, add);
  return text;
}

std::string describe_types(const trace::Signature& signature) {
  std::vector<std::string> parts;
  for (const trace::Field& field : signature.fields) {
    if (!field.type.empty()) parts.push_back(fmt::format("{} {}", field.type, name_of(field)));
  }
  return join(parts, ", ");
}

std::string_view failure_of(const trace::Catalog& catalog, const trace::Values& values) {
  const std::vector<trace::Field>& fields = catalog[values.signature].fields;
  const auto result = std::ranges::find(fields, Slot::ret, &trace::Field::slot);
  return result != fields.end() && values.has(Slot::ret) ? failure_in(result->form, values[Slot::ret]) : "";
}

}  // namespace tally::report
