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

ModuleOutlines outline_modules(const Places& places) {
  ModuleOutlines modules;
  for (const auto& [place, cost] : places) {
    ModuleOutline& module = modules[place.module];
    module.has_lines |= place.line != 0;
    if (is_named_by_address(place)) module.unnamed_functions.insert(place.function);
  }
  return modules;
}

template <typename Rename>
void rename_places(Places& places, const Rename& rename) {
  Places renamed;
  for (const auto& [place, cost] : places) renamed[rename(place)] += cost;
  places = std::move(renamed);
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

void match_modules(Places& before, Places& after) {
  // The printable form is all that a baseline keeps of a name.
  for (Places* places : {&before, &after}) {
    rename_places(*places, [](const Place& place) {
      return Place{printable(place.module), printable(place.function), place.file, place.line};
    });
  }

  const ModuleOutlines new_modules = outline_modules(after);
  const std::map<std::string, std::string> new_names = find_renamed_modules(outline_modules(before), new_modules);
  rename_places(before, [&](Place place) {
    const auto found = new_names.find(place.module);
    if (found == new_names.end()) return place;
    if (is_named_by_address(place)) place.function.replace(0, place.module.size(), found->second);
    place.module = found->second;
    return place;
  });

  std::set<std::string> uneven;
  std::set<std::string> moved;
  for (const auto& [name, outline] : outline_modules(before)) {
    if (!new_modules.contains(name)) continue;
    if (outline.has_lines != new_modules.at(name).has_lines) uneven.insert(name);
    if (may_have_moved(outline, new_modules.at(name))) moved.insert(name);
  }
  for (Places* places : {&before, &after}) {
    rename_places(*places, [&](const Place& place) {
      if (uneven.contains(place.module)) return Place{place.module, "[all of " + place.module + "]"};
      if (!moved.contains(place.module) || !is_named_by_address(place)) return place;
      return Place{place.module, "[unnamed code of " + place.module + "]"};
    });
  }
}

}  // namespace tally::report::diff
