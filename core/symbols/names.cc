#include "core/symbols/names.h"

// Otherwise libiberty declares basename() in a way that clashes with glibc.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <algorithm>
#include <optional>

#include "core/text.h"

namespace tally::symbols {
namespace {

constexpr std::string_view plt_suffix = "@plt";
constexpr std::string_view unnumbered_closure = "{{closure}}";
// Back-references let a short name expand exponentially. What is beyond this length is cut off.
constexpr size_t demangled_size_limit = 64 << 10;

std::optional<std::string> run_demangler(std::string_view name, int options) {
  if (!name.starts_with("_Z") && !name.starts_with("_R")) return std::nullopt;
  const std::string terminated(name);
  const auto append = [](const char* text, size_t size, void* target) {
    auto& output = *static_cast<std::string*>(target);
    output.append(text, std::min(size, demangled_size_limit - output.size()));
  };
  // Rust goes first, because its legacy names are also valid C++ ones.
  for (const auto demangler : {rust_demangle_callback, cplus_demangle_v3_callback}) {
    std::string output;
    if (demangler(terminated.c_str(), options, append, &output) != 0) return output;
  }
  return std::nullopt;
}

// Writes the standard strings as people do, and drops ABI tags.
void shorten(std::string& name) {
  constexpr std::pair<std::string_view, std::string_view> short_forms[] = {
      {"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >", "std::string"},
      {"std::basic_string_view<char, std::char_traits<char> >", "std::string_view"},
      {"[abi:cxx11]", ""}};
  for (const auto& [from, to] : short_forms) {
    for (size_t at = name.find(from); at != std::string::npos; at = name.find(from, at)) {
      const bool has_spacer = name.compare(at + from.size(), 2, " >") == 0;
      name.replace(at, from.size() + (has_spacer ? 1 : 0), to);
    }
  }
}

// The length of the suffix that `text` begins with, or 0.
size_t clone_tag_length(std::string_view text) {
  constexpr std::string_view numbered[] = {".part.", ".isra.",   ".constprop.", ".lto_priv.",   ".clone.",
                                           ".cold.", ".__uniq.", ".llvm.",      ".localalias.", ".specialized."};
  for (const std::string_view tag : numbered) {
    if (!text.starts_with(tag)) continue;
    const size_t end = std::min(text.find_first_not_of("0123456789", tag.size()), text.size());
    if (end > tag.size()) return end;
  }
  for (const std::string_view tag : {".cold", ".localalias"}) {
    if (text.starts_with(tag)) return tag.size();
  }
  return 0;
}

// Among the local classes of one name in a function, the second has the discriminator "_0" in its members' linkage
// names, and the twelfth "__10_". The demangler passes over these, so one is recognised by making no difference.
uint64_t number_among_namesakes(std::string_view linkage_name, const std::string& demangled, int options) {
  if (!linkage_name.starts_with("_ZZ")) return 1;
  for (size_t at = linkage_name.rfind("E_"); at != std::string_view::npos; at = linkage_name.rfind("E_", at - 1)) {
    const std::string_view rest = linkage_name.substr(at + 2);
    const bool is_long = rest.starts_with('_');
    const std::string_view digits = is_long ? rest.substr(1, rest.find('_', 1) - 1) : rest.substr(0, 1);
    const std::optional<uint64_t> discriminator = parse_unsigned(digits, 10);
    if (!discriminator) continue;
    std::string without(linkage_name);
    without.erase(at + 1, digits.size() + (is_long ? 3 : 1));
    if (run_demangler(without, options) == demangled) return *discriminator + 2;
  }
  return 1;
}

}  // namespace

std::string demangle(std::string_view linkage_name) {
  const std::string_view name = linkage_name.substr(0, linkage_name.find('@'));
  const auto demangled = run_demangler(name, DMGL_PARAMS | DMGL_ANSI);
  return demangled ? *demangled + std::string(linkage_name.substr(name.size())) : std::string(linkage_name);
}

std::string function_name(std::string_view linkage_name) {
  const bool is_stub = linkage_name.ends_with(plt_suffix);
  std::string_view name = linkage_name;
  if (is_stub) name.remove_suffix(plt_suffix.size());
  name.remove_suffix(clone_suffix(name).size());
  constexpr int options = DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP;
  std::string result = run_demangler(name, options).value_or(std::string(name));
  if (const uint64_t number = number_among_namesakes(name, result, options); number > 1) {
    result += " #" + std::to_string(number);
  }
  shorten(result);
  if (is_stub) result += plt_suffix;
  return result;
}

std::string_view namesake_number(std::string_view name) {
  const size_t mark = name.find_last_not_of("0123456789");
  const bool has_one =
      mark != std::string_view::npos && mark + 1 < name.size() && name.substr(0, mark + 1).ends_with(" #");
  return has_one ? name.substr(mark - 1) : "";
}

bool has_unnumbered_closure(std::string_view name) { return name.find(unnumbered_closure) != std::string_view::npos; }

std::string number_closures(std::string_view name, std::string_view dwarf_name) {
  std::string result(name);
  // The closure's own generic arguments may name other closures.
  dwarf_name = dwarf_name.substr(0, dwarf_name.find('<'));
  for (size_t at = result.rfind(unnumbered_closure); at != std::string::npos;
       at = result.rfind(unnumbered_closure, at)) {
    const size_t start = dwarf_name.rfind('{');
    const size_t end = dwarf_name.rfind('}');
    if (start == std::string_view::npos || end < start || dwarf_name.substr(start).starts_with("{impl")) break;
    result.replace(at, unnumbered_closure.size(), dwarf_name.substr(start, end + 1 - start));
    dwarf_name = dwarf_name.substr(0, start);
  }
  return result;
}

std::string_view clone_suffix(std::string_view linkage_name) {
  for (size_t dot = linkage_name.find('.', 1); dot != std::string_view::npos; dot = linkage_name.find('.', dot + 1)) {
    std::string_view rest = linkage_name.substr(dot);
    while (const size_t length = clone_tag_length(rest)) rest.remove_prefix(length);
    if (rest.empty()) return linkage_name.substr(dot);
  }
  return {};
}

}  // namespace tally::symbols
