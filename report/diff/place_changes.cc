#include "report/diff/place_changes.h"

#include <set>

#include "core/escape.h"
#include "core/files.h"
#include "report/diff/line_matching.h"
#include "report/diff/module_matching.h"

namespace tally::report::diff {
namespace {

struct FileSides {
  std::string path;
  LineCosts before;
  LineCosts after;
};

struct FunctionSides {
  std::string module;
  std::map<std::string, FileSides> files;
};

void add_ambiguous_names(const Places& places, std::set<std::string>& ambiguous) {
  std::map<std::string_view, std::string_view> first_module;
  for (const auto& [place, cost] : places) {
    if (first_module.emplace(place.function, place.module).first->second != place.module) {
      ambiguous.insert(place.function);
    }
  }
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

void add_place_changes(Places before, Places after, EventDiff& event) {
  match_modules(before, after);
  std::set<std::string> ambiguous;
  add_ambiguous_names(before, ambiguous);
  add_ambiguous_names(after, ambiguous);

  // The new run goes in last, so that its module and path are the ones shown.
  std::map<std::pair<std::string, std::string>, FunctionSides> functions;
  for (const auto& [places, side] : {std::pair(&before, &FileSides::before), std::pair(&after, &FileSides::after)}) {
    for (const auto& [place, cost] : *places) {
      FunctionSides& function = functions[{place.function, ambiguous.contains(place.function) ? place.module : ""}];
      function.module = place.module;
      FileSides& file = function.files[printable(base_name(place.file))];
      file.path = place.file;
      (file.*side)[place.line] += cost;
    }
  }
  for (const auto& [key, function] : functions) add_function(key.first, function, event);
}

}  // namespace tally::report::diff
