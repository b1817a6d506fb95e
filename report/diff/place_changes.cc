#include "report/diff/place_changes.h"

#include <set>

#include "core/escape.h"
#include "core/files.h"
#include "report/diff/line_matching.h"

namespace tally::report::diff {
namespace {

using Places = std::map<Place, uint64_t>;

struct FileSides {
  std::string path;
  LineCosts before;
  LineCosts after;
};

struct FunctionSides {
  std::string module;
  std::map<std::string, FileSides> files;
};

// Names are matched in their printable form, which is all that a baseline keeps of them.
void add_ambiguous_names(const Places& places, std::set<std::string>& ambiguous) {
  std::map<std::string_view, std::string_view> first_module;
  for (const auto& [place, cost] : places) {
    if (first_module.emplace(place.function, place.module).first->second != place.module) {
      ambiguous.insert(printable(place.function));
    }
  }
}

// Whether any cost of each module has a line.
std::map<std::string, bool> modules_with_lines(const Places& places) {
  std::map<std::string, bool> modules;
  for (const auto& [place, cost] : places) modules[printable(place.module)] |= place.line != 0;
  return modules;
}

// Debug information that only one machine has, as for libc, would show every function in it as changed.
std::set<std::string> unevenly_described_modules(const Places& before, const Places& after) {
  const std::map<std::string, bool> old_modules = modules_with_lines(before);
  std::set<std::string> uneven;
  for (const auto& [module, has_lines] : modules_with_lines(after)) {
    if (old_modules.contains(module) && old_modules.at(module) != has_lines) uneven.insert(module);
  }
  return uneven;
}

uint64_t cost_of_line(const LineCosts& costs, std::optional<uint32_t> line) { return line ? costs.at(*line) : 0; }

void add_function(const std::string& name, const FunctionSides& function, EventDiff& event) {
  Change total;
  for (const auto& [key, file] : function.files) {
    for (const LinePair& pair : match_lines(file.before, file.after)) {
      const Change change = {cost_of_line(file.before, pair.before), cost_of_line(file.after, pair.after)};
      total.before += change.before;
      total.after += change.after;
      if (change.delta() == 0) continue;
      const uint32_t line = pair.after ? *pair.after : *pair.before;
      event.lines.push_back({.place = {function.module, name, file.path, line},
                             .moved_from = pair.before == line ? std::nullopt : pair.before,
                             .change = change});
    }
  }
  if (total.delta() != 0) event.functions.push_back({name, function.module, total});
}

}  // namespace

void add_place_changes(const Places& before, const Places& after, EventDiff& event) {
  std::set<std::string> ambiguous;
  add_ambiguous_names(before, ambiguous);
  add_ambiguous_names(after, ambiguous);
  const std::set<std::string> uneven = unevenly_described_modules(before, after);

  // The new run goes in last, so that its module and path are the ones shown.
  std::map<std::pair<std::string, std::string>, FunctionSides> functions;
  for (const auto& [places, side] : {std::pair(&before, &FileSides::before), std::pair(&after, &FileSides::after)}) {
    for (const auto& [exact_place, cost] : *places) {
      const std::string& module = exact_place.module;
      const Place place = uneven.contains(printable(module)) ? Place{module, "[all of " + module + "]"} : exact_place;
      const std::string name = printable(place.function);
      FunctionSides& function = functions[{name, ambiguous.contains(name) ? printable(place.module) : ""}];
      function.module = place.module;
      FileSides& file = function.files[printable(base_name(place.file))];
      file.path = place.file;
      (file.*side)[place.line] += cost;
    }
  }
  for (const auto& [key, function] : functions) add_function(key.first, function, event);
}

}  // namespace tally::report::diff
