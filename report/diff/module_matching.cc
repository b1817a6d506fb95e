#include "report/diff/module_matching.h"

#include <algorithm>
#include <set>

#include "core/escape.h"

namespace tally::report::diff {
namespace {

struct ModuleOutline {
  bool has_lines = false;
  std::set<std::string> unnamed_functions;
};

using ModuleOutlines = std::map<std::string, ModuleOutline>;

bool is_named_by_address(const Place& place) { return place.function.starts_with(place.module + "+0x"); }

// The printable form is all that a baseline keeps of a name.
Place printable_place(const Place& place) {
  return {printable(place.module), printable(place.function), place.file, place.line};
}

ModuleOutlines outline_modules(const Places& places, const auto& rename) {
  ModuleOutlines modules;
  for (const auto& entry : places) {
    const Place place = rename(entry.first);
    // A stub has no line in any build, and may be all that a rare event has met in a module.
    if (place.function.ends_with("@plt")) continue;
    ModuleOutline& module = modules[place.module];
    module.has_lines |= place.line != 0;
    if (is_named_by_address(place)) module.unnamed_functions.insert(place.function);
  }
  return modules;
}

// "libz.so" for any version of that library, and "" for any program.
std::string module_family(const std::string& module) {
  const size_t suffix = module.find(".so");
  return suffix != std::string::npos ? module.substr(0, suffix + 3) : module.starts_with('[') ? module : "";
}

// From old names to new, wherever just one module of a family has gone and just one has come.
std::map<std::string, std::string> find_renamed_modules(const ModuleOutlines& before, const ModuleOutlines& after) {
  std::map<std::string, std::pair<std::vector<std::string>, std::vector<std::string>>> families;
  for (const auto& [name, outline] : before) {
    if (!after.contains(name) && !name.empty()) families[module_family(name)].first.push_back(name);
  }
  for (const auto& [name, outline] : after) {
    if (!before.contains(name) && !name.empty()) families[module_family(name)].second.push_back(name);
  }
  std::map<std::string, std::string> renamed;
  for (const auto& [family, names] : families) {
    if (names.first.size() == 1 && names.second.size() == 1) renamed[names.first[0]] = names.second[0];
  }
  return renamed;
}

// A run may enter more functions than the other did. If each has some that the other lacks, the code may have moved.
bool may_have_moved(const ModuleOutline& before, const ModuleOutline& after) {
  return !std::ranges::includes(before.unnamed_functions, after.unnamed_functions) &&
         !std::ranges::includes(after.unnamed_functions, before.unnamed_functions);
}

}  // namespace

ModuleMatch::ModuleMatch(const Places& before, const Places& after) {
  const ModuleOutlines new_modules = outline_modules(after, printable_place);
  new_names_ = find_renamed_modules(outline_modules(before, printable_place), new_modules);
  for (const auto& [name, outline] : outline_modules(before, [&](const Place& place) { return renamed(place); })) {
    if (!new_modules.contains(name)) continue;
    if (outline.has_lines != new_modules.at(name).has_lines) uneven_.insert(name);
    if (may_have_moved(outline, new_modules.at(name))) moved_.insert(name);
  }
}

Place ModuleMatch::of_new(const Place& place) const { return merged(printable_place(place)); }

Place ModuleMatch::renamed(const Place& place) const {
  Place result = printable_place(place);
  const auto found = new_names_.find(result.module);
  if (found == new_names_.end()) return result;
  if (is_named_by_address(result)) result.function.replace(0, result.module.size(), found->second);
  result.module = found->second;
  return result;
}

Place ModuleMatch::merged(Place place) const {
  if (uneven_.contains(place.module)) return {place.module, "[all of " + place.module + "]"};
  if (!moved_.contains(place.module) || !is_named_by_address(place)) return place;
  return {place.module, "[unnamed code of " + place.module + "]"};
}

}  // namespace tally::report::diff
