#include "core/symbols/dwarf/data_parts.h"

#include <dwarf.h>

#include <algorithm>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"

namespace tally::symbols {
namespace {

// For a thread-local variable it is the offset in each thread's block, as in its symbol.
std::optional<Vaddr> static_address_of(Dwarf_Die variable, bool is_thread_local) {
  Dwarf_Attribute location;
  Dwarf_Op* operations = nullptr;
  size_t count = 0;
  if (dwarf_getlocation(dwarf_attr(&variable, DW_AT_location, &location), &operations, &count) != 0 ||
      count != (is_thread_local ? 2U : 1U)) {
    return std::nullopt;
  }
  const unsigned atom = operations->atom;
  if (atom == DW_OP_addr || (is_thread_local && atom >= DW_OP_const1u && atom <= DW_OP_consts)) {
    return operations->number;
  }
  Dwarf_Attribute indexed;
  Dwarf_Addr address = 0;
  if (dwarf_getlocation_attr(&location, operations, &indexed) != 0) return std::nullopt;
  return dwarf_formaddr(&indexed, &address) == 0 || dwarf_formudata(&indexed, &address) == 0 ? std::optional(address)
                                                                                             : std::nullopt;
}

struct VariableSearch {
  const Symbol& symbol;
  Dwarf_Die definition{};
  // A program that has its own copy of a library's variable has no more than this. GCC gives no place for a
  // thread-local on AArch64.
  Dwarf_Die declaration{};

  void visit(Dwarf_Die parent, int depth) {
    for (Dwarf_Die& die : children_of(parent)) {
      if (definition.addr != nullptr) return;
      const int tag = tag_of(die);
      if (tag == DW_TAG_variable) {
        consider(die, depth == 0);
      } else if (depth < type_nesting_limit && (tag == DW_TAG_namespace || tag == DW_TAG_module ||
                                                tag == DW_TAG_subprogram || tag == DW_TAG_lexical_block)) {
        visit(die, depth + 1);
      }
    }
  }

  void consider(Dwarf_Die variable, bool is_global) {
    const std::string_view name = die_name(variable);
    if (name.empty() || symbol.name.find(name) == std::string_view::npos) return;
    if (static_address_of(variable, symbol.kind == SymbolKind::tls) == symbol.address) definition = variable;
    if (dwarf_hasattr(&variable, DW_AT_location) != 0) return;
    Dwarf_Attribute attribute;
    const char* linkage_name = dwarf_formstring(dwarf_attr_integrate(&variable, DW_AT_linkage_name, &attribute));
    const bool is_namesake = linkage_name != nullptr ? symbol.name == linkage_name : is_global && symbol.name == name;
    const uint64_t size = size_of(type_of(variable));
    if (is_namesake && (size == symbol.size || (size == 0 && declaration.addr == nullptr))) declaration = variable;
  }
};

// Moves down from a variable, one member or index at a time.
class PartFinder {
 public:
  PartFinder(Dwarf_Die type, std::string_view name) : so_far_(name) { become(type); }

  void follow(std::string_view path) {
    while (!path.empty()) {
      const size_t close = path.find(']');
      const bool is_index = path.front() == '[' && close != std::string_view::npos;
      const std::string_view step = path.substr(0, is_index ? close + 1 : path.find_first_of(".[-", 1));
      if (step.starts_with("->")) throw pointer_error();
      if (!is_index && !step.starts_with('.')) {
        throw Error(fmt::format("'{}' is neither a member nor an index", path), "write it as VAR.MEMBER or VAR[3]");
      }
      is_index ? take_element(trim(step.substr(1, close - 1))) : take_member(step.substr(1));
      so_far_ += step;
      path.remove_prefix(step.size());
    }
  }

  DataPart result() const {
    Dwarf_Die scalar = type_;
    for (int depth = 0; depth < type_nesting_limit && is_array(scalar); ++depth) {
      scalar = type_of(underlying_type(scalar));
    }
    const auto first_bit = static_cast<unsigned>(bit_offset_ % 8);
    return {bit_offset_ / 8, bits_ != 0 ? (first_bit + bits_ + 7) / 8 : size(), describe_type(scalar), first_bit,
            bits_};
  }

 private:
  static bool is_array(Dwarf_Die type) { return tag_of(underlying_type(type)) == DW_TAG_array_type; }

  void become(Dwarf_Die type) {
    type_ = is_array(type) ? type_of(underlying_type(type)) : type;
    dimensions_ = is_array(type) ? dimensions_of(underlying_type(type)) : std::vector<uint64_t>{};
  }

  uint64_t size() const {
    uint64_t bytes = size_of(type_);
    for (const uint64_t length : dimensions_) bytes *= length;
    return bytes;
  }

  Error pointer_error() const {
    return Error(fmt::format("what '{}' points to has no fixed address", so_far_),
                 "watch the pointer itself, or its target as 0xADDRESS/LENGTH");
  }

  Error wrong_kind(std::string_view wanted) const {
    if (!dimensions_.empty()) {
      return Error(fmt::format("'{}' is an array", so_far_), fmt::format("choose an element, as {}[0]", so_far_));
    }
    const ValueType type = describe_type(type_);
    if (type.kind == ValueType::pointer) return pointer_error();
    return Error(fmt::format("'{}' is of type {}, and has no {}", so_far_, type.name, wanted), "watch it whole");
  }

  bool enter(Dwarf_Die field) {
    const std::optional<uint64_t> offset = bit_offset_of(field);
    if (!offset) return false;
    bit_offset_ += *offset;
    bits_ = static_cast<unsigned>(std::min<uint64_t>(constant_of(field, DW_AT_bit_size).value_or(0), 64));
    become(type_of(field));
    return true;
  }

  void take_element(std::string_view digits) {
    // A class such as std::array holds nothing but its elements.
    PartFinder inner = *this;
    for (int depth = 0; inner.dimensions_.empty(); ++depth) {
      const std::vector<Dwarf_Die> fields = fields_of(underlying_type(inner.type_));
      if (depth > type_nesting_limit || fields.size() != 1 || !inner.enter(fields[0])) throw wrong_kind("elements");
    }
    *this = inner;
    const std::optional<uint64_t> index = parse_unsigned(digits);
    const uint64_t length = dimensions_.front();
    if (!index || *index > UINT32_MAX) throw Error(fmt::format("'{}' is no index", digits), "give a number from 0");
    if (length != 0 && *index >= length) {
      throw Error(fmt::format("'{}' has {} elements", so_far_, length), fmt::format("the last is [{}]", length - 1));
    }
    dimensions_.erase(dimensions_.begin());
    bit_offset_ += *index * size() * 8;
    if (dimensions_.empty()) become(type_);
  }

  // A record's own members hide those of its base classes and its anonymous members. Notes the names that it passes.
  bool find_member(std::string_view name, std::vector<std::string>& others, int depth) {
    std::vector<Dwarf_Die> fields = fields_of(underlying_type(type_));
    std::ranges::stable_partition(fields, [](Dwarf_Die field) { return !die_name(field).empty(); });
    for (const Dwarf_Die& field : fields) {
      const std::string_view own = die_name(field);
      PartFinder inner = *this;
      if (depth > type_nesting_limit || !inner.enter(field)) continue;
      if (own.empty() ? inner.find_member(name, others, depth + 1) : own == name) {
        *this = inner;
        return true;
      }
      if (!own.empty() && !has_flag(field, DW_AT_artificial)) others.emplace_back(own);
    }
    return false;
  }

  void take_member(std::string_view name) {
    if (!dimensions_.empty() || !is_record(underlying_type(type_))) throw wrong_kind("members");
    std::vector<std::string> others;
    if (find_member(name, others, 0)) return;
    throw Error(
        fmt::format("'{}' has no member '{}'", so_far_, name),
        suggest(name, others, others.empty() ? "the debug information lists none" : "it has " + join(others, ", ")));
  }

  std::string so_far_;
  Dwarf_Die type_{};                  // of an element, if there are dimensions
  std::vector<uint64_t> dimensions_;  // those not yet indexed
  uint64_t bit_offset_ = 0;
  unsigned bits_ = 0;
};

}  // namespace

Dwarf_Die find_variable_type(Dwarf* dwarf, const Symbol& variable) {
  VariableSearch search{variable};
  Dwarf_CU* unit = nullptr;
  uint8_t kind = 0;
  Dwarf_Die root;
  Dwarf_Die split;
  while (search.definition.addr == nullptr && dwarf_get_units(dwarf, unit, &unit, nullptr, &kind, &root, &split) == 0) {
    search.visit(kind == DW_UT_skeleton ? split : root, 0);
  }
  return type_of(search.definition.addr != nullptr ? search.definition : search.declaration);
}

DataPart find_part(Dwarf_Die type, std::string_view name, std::string_view path) {
  PartFinder finder(type, name);
  finder.follow(path);
  return finder.result();
}

}  // namespace tally::symbols
