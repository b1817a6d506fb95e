#include "core/symbols/dwarf/calling_convention.h"

#include <dwarf.h>

#include <algorithm>
#include <bit>

namespace tally::symbols {
namespace {

constexpr uint64_t two_registers = 16;

// The scalars within a small type.
class Scalars {
 public:
  explicit Scalars(Dwarf_Die type) { add(type, 0, 0); }

  bool is_known = true;
  bool is_packed = false;
  bool has_array = false;  // of several elements
  size_t integers = 0;
  std::vector<uint64_t> float_sizes;
  uint32_t integer_words = 0;  // a bit for each 8 bytes that hold an integer

 private:
  static constexpr size_t most_visits = 1000;

  void add(Dwarf_Die type, uint64_t offset, int depth, bool is_bit_field = false) {
    type = underlying_type(type);
    is_known &= depth < type_nesting_limit && ++visits_ < most_visits && !has_flag(type, DW_AT_declaration);
    if (!is_known) return;
    const uint64_t size = size_of(type);
    if (is_record(type)) {
      for (const Dwarf_Die& field : fields_of(type)) {
        add(type_of(field), offset + bit_offset_of(field).value_or(0) / 8, depth + 1,
            constant_of(field, DW_AT_bit_size).has_value());
      }
      is_known &= std::ranges::count(children_of(type), DW_TAG_variant_part, tag_of) == 0;
    } else if (describe_type(type).kind == ValueType::floating || has_flag(type, DW_AT_GNU_vector)) {
      float_sizes.push_back(size);
    } else if (tag_of(type) == DW_TAG_array_type) {
      const uint64_t step = size_of(type_of(type));
      has_array |= size > step;
      for (uint64_t at = 0; step != 0 && at < size && is_known; at += step) add(type_of(type), offset + at, depth + 1);
    } else if (size != 0) {
      ++integers;
      is_packed |= !is_bit_field && offset % std::min<uint64_t>(size, 8) != 0;
      integer_words |= (size > 8 ? 3U : 1U) << std::min<uint64_t>(offset / 8, 16);
    }
  }

  size_t visits_ = 0;
};

// A destructor, or a constructor that copies or moves, with a body of the programmer's.
bool is_provided_special_member(Dwarf_Die function, Dwarf_Die record) {
  if (has_flag(function, DW_AT_artificial) || has_flag(function, DW_AT_deleted) ||
      constant_of(function, DW_AT_defaulted) == uint64_t{DW_DEFAULTED_in_class}) {
    return false;
  }
  const std::string_view name = die_name(function);
  if (name.starts_with('~')) return true;
  if (name != die_name(record).substr(0, die_name(record).find('<'))) return false;
  const std::vector<Dwarf_Die> parameters = children_of(function);
  if (parameters.size() != 2) return false;
  const Dwarf_Die reference = underlying_type(type_of(parameters[1]));
  return (tag_of(reference) == DW_TAG_reference_type || tag_of(reference) == DW_TAG_rvalue_reference_type) &&
         underlying_type(type_of(reference)).addr == record.addr;
}

// Whether C++ passes a pointer in place of such an object. Clang says so, and GCC leaves it to be worked out.
std::optional<bool> is_passed_by_reference(Dwarf_Die type, int depth = 0) {
  type = underlying_type(type);
  if (depth > type_nesting_limit || has_flag(type, DW_AT_declaration)) return std::nullopt;
  if (tag_of(type) == DW_TAG_array_type) return is_passed_by_reference(type_of(type), depth + 1);
  if (!is_record(type)) return false;
  if (const auto said = constant_of(type, DW_AT_calling_convention)) return *said == DW_CC_pass_by_reference;
  for (const Dwarf_Die& child : children_of(type)) {
    if (constant_of(child, DW_AT_virtuality).value_or(0) != 0) return true;
    if (tag_of(child) == DW_TAG_subprogram && is_provided_special_member(child, type)) return true;
  }
  for (const Dwarf_Die& field : fields_of(type)) {
    const std::optional<bool> inner = is_passed_by_reference(type_of(field), depth + 1);
    if (inner.value_or(true)) return inner;
  }
  return false;
}

std::optional<size_t> registers_on_arm(uint64_t size, const Scalars& scalars) {
  const std::vector<uint64_t>& floats = scalars.float_sizes;
  const bool is_homogeneous = scalars.is_known && scalars.integers == 0 && !floats.empty() && floats.size() <= 4 &&
                              std::ranges::count(floats, floats.front()) == std::ssize(floats);
  if (is_homogeneous) return 0;
  return size > two_registers ? 1 : (size + 7) / 8;
}

std::optional<size_t> registers_in_rust(uint64_t size, const Scalars& scalars) {
  if (size == 0) return 0;
  if (size > two_registers) return 1;
  if (!scalars.is_known || scalars.has_array) return std::nullopt;
  const size_t count = scalars.integers + scalars.float_sizes.size();
  return count <= 2 && size <= 8 * count ? std::optional(scalars.integers) : std::nullopt;
}

}  // namespace

ArgumentLocations conventional_arguments(Architecture architecture, Language language) {
  using Numbers = std::array<unsigned, 6>;
  constexpr Numbers arm = {0, 1, 2, 3, 4, 5};
  constexpr Numbers system_v = {5, 4, 1, 2, 8, 9};  // rdi, rsi, rdx, rcx, r8, r9
  constexpr Numbers go = {0, 3, 2, 5, 4, 8};        // rax, rbx, rcx, rdi, rsi, r8
  const Numbers& on_x86 = language == Language::go ? go : system_v;
  ArgumentLocations locations;
  std::ranges::transform(architecture == Architecture::aarch64 ? arm : on_x86, locations.begin(),
                         [](unsigned number) { return Location{number}; });
  return locations;
}

ArgumentLocations conventional_arguments(Architecture architecture) {
  return conventional_arguments(architecture, Language::c);
}

RegisterAssignment::RegisterAssignment(Architecture architecture, Language language, Dwarf_Die result_type)
    : is_arm_(architecture == Architecture::aarch64), language_(language), next_(registers_for_result(result_type)) {}

// On x86-64, the address of a result in memory is a hidden first argument.
std::optional<size_t> RegisterAssignment::registers_for_result(Dwarf_Die type) const {
  if (is_arm_ || !is_record(underlying_type(type))) return 0;
  const uint64_t size = size_of(type);
  if (size > two_registers) return 1;
  if (language_ == Language::rust) {
    return size <= 8 || registers_in_rust(size, Scalars(type)) ? std::optional<size_t>(0) : std::nullopt;
  }
  const std::optional<bool> by_reference = is_passed_by_reference(type);
  if (!by_reference) return std::nullopt;
  return *by_reference || Scalars(type).is_packed ? 1 : 0;
}

std::optional<size_t> RegisterAssignment::registers_for(Dwarf_Die type) const {
  if (type.addr == nullptr) return std::nullopt;
  if (describe_type(type).is_integer()) return 1;
  const uint64_t size = size_of(type);
  const Scalars scalars(type);
  if (language_ == Language::rust) return registers_in_rust(size, scalars);
  if (language_ == Language::go) return scalars.has_array || !scalars.is_known ? 0 : scalars.integers;
  const std::optional<bool> by_reference = is_passed_by_reference(type);
  if (!by_reference) return std::nullopt;
  if (*by_reference) return 1;
  if (tag_of(underlying_type(type)) == DW_TAG_ptr_to_member_type) return std::nullopt;
  if (is_arm_) return registers_on_arm(size, scalars);
  return size > two_registers || scalars.is_packed ? 0 : std::popcount(scalars.integer_words);
}

void RegisterAssignment::add(Dwarf_Die type) {
  const std::optional<size_t> count = next_ ? registers_for(type) : std::nullopt;
  if (!count) return next_.reset();
  // Arm starts a 128-bit integer at an even register.
  if (is_arm_ && *count == 2) {
    const Scalars scalars(type);
    if (scalars.integers == 1 && scalars.float_sizes.empty()) *next_ += *next_ % 2;
  }
  // On x86-64, what does not fit goes on the stack whole, and leaves the registers to later parameters.
  const size_t available = language_ == Language::go ? 9 : 6;
  if (is_arm_ || language_ == Language::rust || *next_ + *count <= available) *next_ += *count;
}

}  // namespace tally::symbols
