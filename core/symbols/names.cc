#include "core/symbols/names.h"

// Otherwise libiberty declares basename() in a way that clashes with glibc.
#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

#include <algorithm>
#include <optional>

namespace tally::symbols {
namespace {

constexpr std::string_view plt_suffix = "@plt";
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
  std::string result = run_demangler(name, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP).value_or(std::string(name));
  shorten(result);
  if (is_stub) result += plt_suffix;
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
