#include "pmu/translate/tools/region_matcher.h"

#include <fnmatch.h>

#include <algorithm>

#include "core/error.h"
#include "core/suggest.h"
#include "core/symbols/names.h"

namespace tally::pmu::translate {
namespace {

bool is_region_glob(std::string_view text) { return text.find_first_of("*?") != std::string_view::npos; }

// Brackets are part of many names, and so are no wildcards.
std::string escape_brackets(std::string_view glob) {
  std::string escaped;
  for (const char letter : glob) {
    if (letter == '[' || letter == '\\') escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

// As in a name, the parameters, the template arguments and the leading scopes may be left out. So may a Go package.
bool glob_matches(const std::string& glob, const std::string& name) {
  const auto matches = [&](const char* text) { return ::fnmatch(glob.c_str(), text, 0) == 0; };
  const std::string plain = symbols::plain_name(name);
  if (matches(name.c_str()) || matches(plain.c_str())) return true;
  for (size_t end = plain.find("::"); end != std::string::npos; end = plain.find("::", end + 2)) {
    if (matches(&plain[end + 2])) return true;
  }
  for (const char separator : {'/', '.'}) {
    if (const size_t end = name.rfind(separator); end != std::string::npos && matches(&name[end + 1])) return true;
  }
  return false;
}

void add_match(RegionMatcher::Matches& matches, symbols::Vaddr function, uint32_t region) {
  if (std::ranges::count(matches[function], region) == 0) matches[function].push_back(region);
}

Error no_such_region(const std::string& name, const std::set<symbols::Module*>& modules) {
  if (is_region_glob(name)) {
    return Error(fmt::format("cannot count region {}: the program loaded no function that matches", name),
                 "see 'tally inspect PROGRAM' for its functions; one that exists only inlined must be marked noinline");
  }
  std::vector<std::string> names;
  for (symbols::Module* module : modules) {
    if (!module->find_inlined(name).empty()) {
      return Error(fmt::format("cannot count region {}: the function exists only inlined in others", name),
                   "mark it noinline, or use tally_region_begin() from <tally/region.h>");
    }
    std::ranges::move(module->function_names(), std::back_inserter(names));
  }
  return Error(fmt::format("cannot count region {}: the program loaded no function of that name", name),
               suggest(name, names, "see 'tally inspect PROGRAM' for its functions"));
}

}  // namespace

RegionMatcher::RegionMatcher(std::span<const std::string> patterns, RegionTotals& totals) : totals_(totals) {
  for (const std::string& text : patterns) {
    patterns_.push_back({text});
    if (!is_region_glob(text)) totals.number_of(text);
  }
}

const RegionMatcher::Matches& RegionMatcher::in(symbols::Module& module) {
  const auto [found, is_new] = matches_.try_emplace(&module);
  if (!is_new) return found->second;
  for (Pattern& pattern : patterns_) {
    add_named(module, pattern, found->second);
    // The star in operator* or in Go's (*T).Method is no wildcard.
    if (is_region_glob(pattern.text) && !pattern.names_one_in.contains(&module))
      add_globbed(module, pattern, found->second);
  }
  return found->second;
}

void RegionMatcher::add_named(symbols::Module& module, Pattern& pattern, Matches& matches) {
  for (const symbols::Symbol& symbol : module.find_functions(pattern.text)) {
    if (symbol.kind == symbols::SymbolKind::ifunc) {
      throw Error(
          fmt::format("cannot count region {}: it only chooses among other functions when the program is loaded",
                      pattern.text),
          "name the one that runs here, which 'tally record --exact' shows");
    }
    // In Go, the symbol that is found begins after the function's stack check.
    const symbols::Symbol* whole = module.function_at(symbol.address);
    add_match(matches, whole != nullptr ? whole->address : symbol.address, totals_.number_of(pattern.text));
    pattern.names_one_in.insert(&module);
  }
}

void RegionMatcher::add_globbed(symbols::Module& module, Pattern& pattern, Matches& matches) {
  const std::string glob = escape_brackets(pattern.text);
  std::optional<symbols::Vaddr> last;
  for (const symbols::Symbol& symbol : module.symbols()) {
    // Of a function's aliases, the best-known one that matches names its region.
    const bool is_function = symbol.kind == symbols::SymbolKind::function || symbol.kind == symbols::SymbolKind::label;
    if (!is_function || last == symbol.address || symbols::is_cold_part(symbol.name)) continue;
    const std::string name = symbols::function_name(symbol.name);
    if (!glob_matches(glob, name)) continue;
    // A part that the compiler has split off may be reached only through the function itself.
    if (symbols::clone_suffix(symbol.name).starts_with(".part") &&
        std::ranges::count(module.find_functions(name), symbol.address, &symbols::Symbol::address) == 0) {
      continue;
    }
    last = symbol.address;
    add_match(matches, symbol.address, pattern.globbed.emplace_back(totals_.number_of(name, false)));
  }
}

std::vector<std::string> RegionMatcher::check(const std::set<symbols::Module*>& modules,
                                              const std::set<std::string>& unreadable) {
  for (symbols::Module* module : modules) in(*module);
  std::vector<std::string> notes;
  for (const Pattern& pattern : patterns_) {
    if (!pattern.has_matched() && !unreadable.empty()) {
      throw Error(fmt::format("cannot count region {}: {}", pattern.text, *unreadable.begin()),
                  "make the file readable");
    }
    if (!pattern.has_matched()) throw no_such_region(pattern.text, modules);
    const auto has_run = [&](uint32_t region) { return totals_.has_run(region); };
    if (pattern.names_one_in.empty() && std::ranges::none_of(pattern.globbed, has_run)) {
      notes.push_back(fmt::format("region {} matches functions, but none of them ran", pattern.text));
    }
    const auto has_inlined_copies = [&](symbols::Module* module) {
      return module->debug_file().empty() && !module->find_inlined(pattern.text).empty();
    };
    if (std::ranges::any_of(pattern.names_one_in, has_inlined_copies)) {
      notes.push_back(fmt::format("region {} leaves out the copies of that function that were inlined", pattern.text));
    }
  }
  return notes;
}

}  // namespace tally::pmu::translate
