#include "report/diff/place_changes.h"

#include <algorithm>
#include <array>
#include <set>

#include "core/escape.h"
#include "core/files.h"
#include "report/diff/line_matching.h"
#include "report/diff/module_matching.h"

namespace tally::report::diff {
namespace {

// The old run's and the new run's.
template <typename T>
using Sides = std::array<T, 2>;

Place matched(const ModuleMatch& modules, size_t side, const Place& place) {
  return side == 0 ? modules.of_old(place) : modules.of_new(place);
}

// Pairs the lines of two runs, by function and file.
class LinePairing {
 public:
  explicit LinePairing(const ModuleMatch& modules) : modules_(modules) {}

  // All of the old run's lines go in first, so that the new run's module and path are the ones shown.
  void add(size_t side, const Place& place, uint64_t cost, const Charge* charge = nullptr) {
    rows_.push_back({side, matched(modules_, side, place), cost, charge});
  }

  void find_changes(std::vector<FunctionChange>* functions, std::vector<LineChange>& lines) const {
    for (const auto& [key, function] : group()) {
      Change total;
      for (const auto& [name, file] : function.files)
        add_file({function.module, key.first, file.path}, file, total, lines);
      if (functions != nullptr && total.delta() != 0) functions->push_back({key.first, function.module, total});
    }
  }

  std::vector<FunctionChange> changed_parts(const Sides<std::vector<const Charge*>>& charges) const {
    std::map<std::string, FunctionChange> parts;
    for (const size_t side : {0U, 1U}) {
      for (const Charge* charge : charges[side]) {
        for (const auto& [original, cost] : charge->parts) {
          const Place place = matched(modules_, side, original);
          FunctionChange& part = parts[place.function];
          part = {place.function, place.module, part.change};
          (side == 0 ? part.change.before : part.change.after) += cost;
        }
      }
    }
    std::vector<FunctionChange> changed;
    for (const auto& [name, part] : parts) {
      if (part.change.delta() != 0) changed.push_back(part);
    }
    sort_largest_first(changed);
    return changed;
  }

 private:
  struct Row {
    size_t side;
    Place place;
    uint64_t cost;
    const Charge* charge;
  };
  struct File {
    std::string path;
    Sides<LineCosts> costs;
    Sides<LineTexts> texts;
    Sides<std::map<uint32_t, std::vector<const Charge*>>> charges;
  };
  struct Function {
    std::string module;
    std::map<std::string, File> files;
  };

  std::map<std::pair<std::string, std::string>, Function> group() const {
    std::set<std::string_view> ambiguous;
    Sides<std::map<std::string_view, std::string_view>> first_module;
    for (const Row& row : rows_) {
      const auto first = first_module[row.side].emplace(row.place.function, row.place.module).first;
      if (first->second != row.place.module) ambiguous.insert(row.place.function);
    }
    std::map<std::pair<std::string, std::string>, Function> functions;
    for (const auto& [side, place, cost, charge] : rows_) {
      Function& function = functions[{place.function, ambiguous.contains(place.function) ? place.module : ""}];
      function.module = place.module;
      File& file = function.files[printable(base_name(place.file))];
      file.path = place.file;
      file.costs[side][place.line] += cost;
      if (charge == nullptr) continue;
      file.charges[side][place.line].push_back(charge);
      if (charge->text != 0) file.texts[side][place.line] = charge->text;
    }
    return functions;
  }

  void add_file(Place place, const File& file, Change& total, std::vector<LineChange>& lines) const {
    for (const LinePair& pair : match_lines(file.costs[0], file.costs[1], file.texts[0], file.texts[1])) {
      const Change change = {pair.before ? file.costs[0].at(*pair.before) : 0,
                             pair.after ? file.costs[1].at(*pair.after) : 0};
      total = {total.before + change.before, total.after + change.after};
      if (change.delta() == 0) continue;
      const auto charges = [&](size_t side, std::optional<uint32_t> line) {
        return line && file.charges[side].contains(*line) ? file.charges[side].at(*line) : std::vector<const Charge*>();
      };
      place.line = pair.after ? *pair.after : *pair.before;
      lines.push_back({.place = place,
                       .moved_from = pair.before == place.line ? std::nullopt : pair.before,
                       .change = change,
                       .parts = changed_parts({charges(0, pair.before), charges(1, pair.after)})});
    }
  }

  const ModuleMatch& modules_;
  std::vector<Row> rows_;
};

std::vector<LineChange> charged_lines(const Sides<const Profile*>& profiles, const ModuleMatch& modules) {
  LinePairing pairing(modules);
  Sides<std::vector<const Charge*>> outside;
  LineChange rest = {.place = {.function = std::string(outside_the_project)}};
  for (const size_t side : {0U, 1U}) {
    for (const auto& [place, charge] : profiles[side]->charges) {
      uint64_t cost = 0;
      for (const auto& part : charge.parts) cost += part.second;
      if (place != Place{}) {
        pairing.add(side, place, cost, &charge);
        continue;
      }
      outside[side] = {&charge};
      (side == 0 ? rest.change.before : rest.change.after) = cost;
    }
  }
  std::vector<LineChange> lines;
  pairing.find_changes(nullptr, lines);
  if (rest.change.delta() != 0) {
    rest.parts = pairing.changed_parts(outside);
    lines.push_back(std::move(rest));
  }
  sort_largest_first(lines);
  if (lines.size() > 1 && lines[0].place.function == outside_the_project) std::swap(lines[0], lines[1]);
  return lines;
}

}  // namespace

ProfileChanges compare_profiles(const Profile& before, const Profile& after) {
  const ModuleMatch modules(before.places, after.places);
  LinePairing pairing(modules);
  for (const auto& [place, cost] : before.places) pairing.add(0, place, cost);
  for (const auto& [place, cost] : after.places) pairing.add(1, place, cost);
  ProfileChanges changes;
  pairing.find_changes(&changes.functions, changes.self_lines);
  sort_largest_first(changes.functions);
  sort_largest_first(changes.self_lines);
  changes.is_charged = !before.charges.empty() && !after.charges.empty() && before.callers == after.callers;
  changes.lines = changes.is_charged ? charged_lines({&before, &after}, modules) : changes.self_lines;
  return changes;
}

}  // namespace tally::report::diff
