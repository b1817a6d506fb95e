// From the linker's names to people's, and back.
#pragma once

#include <string>
#include <vector>

namespace tally::symbols {

// C++ and Rust (legacy and v0) names in full, without Rust's hashes. Any other name comes back as it is.
std::string demangle(std::string_view linkage_name);

// The name that profiles show: demangled, with parameters but no return type. Pieces and copies that the compiler
// made (".cold", ".isra.0") take the name of their function, and std::string is not spelt out. Members of the second
// local class of one name in a function end in " #2", and so on.
std::string function_name(std::string_view linkage_name);

// " #2" for "main::Local::get() #2": what tells a function from others of the same name. Empty if it has none.
std::string_view namesake_number(std::string_view name);
// Whether a name has "{{closure}}" in it, by which Rust's legacy scheme calls every closure of a function.
bool has_unnumbered_closure(std::string_view name);
// Takes their numbers from the name that DWARF gives, which has "{closure#0}" or the like in the same places.
std::string number_closures(std::string_view name, std::string_view dwarf_name);

// "ns::Box::get" for "ns::Box<int>::get(int) const".
std::string plain_name(std::string_view demangled_name);

// Adds the plain name, and its last part alone: what a near miss is compared with.
void add_name_suggestions(std::string_view demangled_name, std::vector<std::string>& names);

// ".isra.0" for "parse.isra.0"; empty for a name that the compiler has not extended.
std::string_view clone_suffix(std::string_view linkage_name);
// Whether it is code that the compiler has moved out of a function, and that only jumps from there reach.
inline bool is_cold_part(std::string_view name) { return clone_suffix(name).find(".cold") != std::string_view::npos; }

// A name as someone types it. Leading scopes, template arguments and parameters may each be left out, and must match
// if given; "::f" is f in no scope. Spaces do not matter. A linkage name matches itself.
class NamePattern {
 public:
  explicit NamePattern(std::string_view typed);

  bool matches_symbol(std::string_view linkage_name) const;
  bool matches_demangled(std::string_view name) const;
  // Text that every matching name holds, mangled or not. It may be empty.
  const std::string& keyword() const { return keyword_; }

 private:
  std::string typed_;
  std::string keyword_;
};

}  // namespace tally::symbols
