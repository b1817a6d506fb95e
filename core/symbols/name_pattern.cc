#include <algorithm>
#include <optional>
#include <ranges>

#include "core/symbols/names.h"
#include "core/text.h"

namespace tally::symbols {
namespace {

constexpr std::string_view anonymous_scope = "(anonymous namespace)";
constexpr int impl_nesting_limit = 8;

// What lies between two "::". The brackets are not kept.
struct NamePart {
  std::string_view base;
  std::optional<std::string_view> arguments;
  std::optional<std::string_view> parameters;
  std::string_view qualifiers;
};

bool is_identifier_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// Removes a bracketed group from the front of `text`, and returns its inside.
std::string_view take_group(std::string_view& text) {
  const bool angled = text.front() == '<';
  int depth = 0;
  int angles = 0;
  size_t end = 0;
  for (; end < text.size(); ++end) {
    const char c = text[end];
    if (c == '(' || c == '[' || c == '{') ++depth;
    if (c == ')' || c == ']' || c == '}') --depth;
    if (angled && depth == 0 && c == '<') ++angles;
    if (angled && depth == 0 && c == '>' && text[end - 1] != '-') --angles;
    if (depth <= 0 && angles <= 0) break;
  }
  const std::string_view inside = text.substr(1, end - 1);
  text.remove_prefix(std::min(end + 1, text.size()));
  return inside;
}

size_t base_length(std::string_view text) {
  constexpr std::string_view keyword = "operator";
  if (text.starts_with(anonymous_scope)) return anonymous_scope.size();
  if (text.starts_with('{')) {
    std::string_view rest = text;
    take_group(rest);
    return text.size() - rest.size();
  }
  if (text.starts_with(keyword) && text.size() > keyword.size() && !is_identifier_character(text[keyword.size()])) {
    const size_t start = std::min(text.find_first_not_of(' ', keyword.size()), text.size());
    if (text.substr(start).starts_with("()") || text.substr(start).starts_with("[]")) return start + 2;
    const size_t end = std::min(text.find_first_not_of("+-*/%^&|~!=<>,", start), text.size());
    return end > start ? end : std::min(text.find('('), text.size());
  }
  return std::min({text.find_first_of("<([ "), text.find("::"), text.size()});
}

NamePart take_part(std::string_view& text) {
  NamePart part{text.substr(0, base_length(text))};
  text.remove_prefix(part.base.size());
  while (text.starts_with('[')) take_group(text);  // an ABI tag
  if (text.starts_with("::<") && !text.starts_with("::<impl ")) text.remove_prefix(2);
  if (trim(text).starts_with('<') || trim(text).starts_with('(')) text = trim(text);
  if (text.starts_with('<')) part.arguments = take_group(text);
  if (text.starts_with('(')) {
    part.parameters = take_group(text);
    part.qualifiers = text.substr(0, text.find("::"));
    text.remove_prefix(part.qualifiers.size());
  }
  return part;
}

std::vector<NamePart> parse_name(std::string_view text, int nesting = 0) {
  std::vector<NamePart> parts;
  text.remove_suffix(namesake_number(text).size());
  // Rust writes a method as "<Type>::method" or "<Type as Trait>::method".
  if (text.starts_with('<') && nesting < impl_nesting_limit) {
    const std::string_view type = take_group(text);
    parts = parse_name(type.substr(0, type.find(" as ")), nesting + 1);
  }
  while (!text.empty()) {
    if (text.starts_with("::")) {
      text.remove_prefix(2);
    } else if (!parts.empty()) {
      // What came before was a return type.
      parts.clear();
      text.remove_prefix(std::min(text.find_first_not_of(" *&"), text.size()));
    }
    const size_t before = text.size();
    parts.push_back(take_part(text));
    if (text.size() == before && !text.empty() && !text.starts_with("::")) text.remove_prefix(1);
  }
  return parts;
}

void replace_text(std::string& text, std::string_view from, std::string_view to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

std::string without_spaces(std::string_view text) {
  std::string result(text);
  std::erase(result, ' ');
  return result;
}

// Moves "const" behind the type that it precedes, which is where the demangler puts it.
void move_const_east(std::string& types) {
  constexpr std::string_view word = "const ";
  for (size_t at = types.find(word); at != std::string::npos; at = types.find(word, at + 1)) {
    const std::string_view before = trim(std::string_view(types).substr(0, at));
    if (!before.empty() && before.back() != ',' && before.back() != '<') continue;
    std::string_view rest = std::string_view(types).substr(at + word.size());
    while (!rest.empty() && rest.find_first_of("*&,>(") != 0) {
      if (rest.front() == '<') {
        take_group(rest);
      } else {
        rest.remove_prefix(1);
      }
    }
    types.insert(types.size() - rest.size(), " const");
    types.erase(at, word.size());
  }
}

// One spelling for a list of types.
std::string canonical_types(std::string_view list) {
  std::string types(list);
  move_const_east(types);
  std::erase(types, ' ');
  replace_text(types, "__cxx11::", "");
  replace_text(types, "__1::", "");
  replace_text(types, "(anonymousnamespace)::", "");
  replace_text(types, "basic_string<char,std::char_traits<char>,std::allocator<char>>", "string");
  replace_text(types, "basic_string_view<char,std::char_traits<char>>", "string_view");
  replace_text(types, "unsignedint", "unsigned");
  replace_text(types, "std::size_t", "unsignedlong");
  replace_text(types, "size_t", "unsignedlong");
  return types == "void" ? "" : types;
}

bool part_matches(const NamePart& typed, const NamePart& actual) {
  if (typed.base.starts_with("basic_string") && typed.base.substr(std::string_view("basic_").size()) == actual.base)
    return true;
  if (without_spaces(typed.base) != without_spaces(actual.base)) return false;
  if (typed.arguments) {
    // Trailing template arguments are often defaults that nobody writes.
    const std::string given = canonical_types(*typed.arguments) + ",";
    if (!actual.arguments || !(canonical_types(*actual.arguments) + ",").starts_with(given)) return false;
  }
  // C names, and those of C++ that DWARF does not mangle, have no parameters to compare.
  if (!typed.parameters || !actual.parameters) return true;
  return canonical_types(*typed.parameters) == canonical_types(*actual.parameters) &&
         (trim(typed.qualifiers).empty() || without_spaces(typed.qualifiers) == without_spaces(actual.qualifiers));
}

bool is_unwritten_scope(const NamePart& part) {
  return part.base == anonymous_scope || part.base == "__cxx11" || part.base == "__1";
}

}  // namespace

std::string plain_name(std::string_view demangled_name) {
  std::vector<std::string> bases;
  for (const NamePart& part : parse_name(demangled_name)) {
    if (!is_unwritten_scope(part) && !part.base.empty()) bases.emplace_back(part.base);
  }
  return join(bases, "::");
}

void add_name_suggestions(std::string_view demangled_name, std::vector<std::string>& names) {
  // Only C++ and Rust have scopes. Go's names and "f@plt" stay whole.
  const bool is_scoped = demangled_name.ends_with(')') || demangled_name.find("::") != std::string_view::npos;
  std::string name = is_scoped ? plain_name(demangled_name) : std::string(demangled_name);
  if (const size_t scope = name.rfind("::"); scope != std::string::npos) names.push_back(name.substr(scope + 2));
  names.push_back(std::move(name));
}

NamePattern::NamePattern(std::string_view typed) : typed_(trim(typed)) {
  const std::vector<NamePart> parts = parse_name(typed_);
  if (parts.empty()) return;
  std::string_view base = parts.back().base;
  if (base.starts_with('~')) base.remove_prefix(1);
  const bool is_mangled_away =
      (base.starts_with("operator") && !std::all_of(base.begin(), base.end(), is_identifier_character)) ||
      base.starts_with('{');
  if (!is_mangled_away) keyword_ = base;
}

bool NamePattern::matches_symbol(std::string_view linkage_name) const {
  if (linkage_name == typed_) return true;
  // Thunks, vtables and guard variables are not the thing that they are named after.
  if (linkage_name.starts_with("_ZT") || linkage_name.starts_with("_ZG")) return false;
  // The classes that have two-letter abbreviations, such as std::allocator, are not spelt out.
  const bool abbreviated = linkage_name.starts_with("_ZNS") && !linkage_name.starts_with("_ZNSt");
  if (!abbreviated && linkage_name.find(keyword_) == std::string_view::npos) return false;
  linkage_name.remove_suffix(clone_suffix(linkage_name).size());
  return linkage_name == typed_ || matches_demangled(function_name(linkage_name));
}

bool NamePattern::matches_demangled(std::string_view name) const {
  if (name == typed_) return true;
  if (name.find(keyword_) == std::string_view::npos) return false;
  if (!namesake_number(typed_).empty() && namesake_number(typed_) != namesake_number(name)) return false;
  const std::vector<NamePart> wanted = parse_name(typed_);
  std::vector<NamePart> actual = parse_name(name);
  for (const auto& part : std::views::reverse(wanted)) {
    while (!actual.empty() && is_unwritten_scope(actual.back()) && part.base != actual.back().base) actual.pop_back();
    if (actual.empty() || !part_matches(part, actual.back())) return false;
    actual.pop_back();
  }
  return !wanted.empty() &&
         (!typed_.starts_with("::") || std::all_of(actual.begin(), actual.end(), is_unwritten_scope));
}

}  // namespace tally::symbols
