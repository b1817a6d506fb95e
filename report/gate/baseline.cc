#include "report/gate/baseline.h"

#include <fmt/core.h>

#include "core/escape.h"
#include "core/files.h"
#include "core/json.h"
#include "core/text.h"

namespace tally::report::gate {
namespace {

using diff::EventCounts;
using diff::Place;
using diff::Places;
using diff::Snapshot;

constexpr uint64_t baseline_schema = 1;
// What lies this deep, such as one count or one function, is written on one line.
constexpr int one_line_depth = 4;

// A part of what `tally stat --json` writes, so that one reader serves both.
Json totals_json(const Snapshot& run) {
  Json counts = Json::object();
  std::map<std::string, Json> regions;
  for (const EventCounts& event : run.events) {
    counts[event.name] = {
        {"value", event.total.value}, {"quality", to_string(event.total.quality)}, {"engine", event.total.engine}};
    for (const auto& [name, value] : event.regions) regions[name][event.name] = value;
  }
  Json rows = Json::array();
  for (const auto& [name, values] : regions) rows.push_back({{"name", name}, {"counts", values}});
  return {{"command", run.command},
          {"exit_status", run.exit_status},
          {"conditions", run.conditions},
          {"counts", std::move(counts)},
          {"regions", std::move(rows)}};
}

// Rows of [module, function, file, {line: cost}].
Json profile_json(const Places& places) {
  std::map<Place, std::map<uint32_t, uint64_t>> functions;
  for (const auto& [place, cost] : places) {
    functions[{printable(place.module), printable(place.function), printable(base_name(place.file))}][place.line] +=
        cost;
  }
  Json rows = Json::array();
  for (const auto& [place, costs] : functions) {
    Json lines = Json::object();
    for (const auto& [line, cost] : costs) lines[std::to_string(line)] = cost;
    rows.push_back(Json::array({place.module, place.function, place.file, std::move(lines)}));
  }
  return rows;
}

Places parse_profile(const JsonField& rows) {
  Places places;
  uint64_t room = diff::largest_count;
  for (const JsonField& row : rows.elements()) {
    const std::vector<JsonField> fields = row.elements();
    if (fields.size() != 4) row.reject("a module, a function, a file and its lines");
    Place place = {fields[0].text(), fields[1].text(), fields[2].text()};
    for (const std::string& key : fields[3].keys()) {
      const std::optional<uint64_t> line = parse_unsigned(key, 10);
      if (!line || *line > UINT32_MAX) fields[3].reject("keyed by line numbers");
      place.line = static_cast<uint32_t>(*line);
      const uint64_t cost = fields[3][key].count(room);
      room -= cost;
      places[place] += cost;
    }
  }
  return places;
}

void lay_out(const Json& value, int depth, std::string& text) {
  if (depth == one_line_depth || !value.is_structured() || value.empty() ||
      (value.is_array() && value[0].is_string())) {
    text += dump_json(value, -1);
    return;
  }
  const std::string indent(2 * static_cast<size_t>(depth), ' ');
  const char* separator = value.is_array() ? "[" : "{";
  for (const auto& item : value.items()) {
    text += fmt::format("{}\n{}  ", std::exchange(separator, ","), indent);
    if (value.is_object()) text += dump_json(item.key()) + ": ";
    lay_out(item.value(), depth + 1, text);
  }
  text += fmt::format("\n{}{}", indent, value.is_array() ? ']' : '}');
}

}  // namespace

Baseline parse_baseline(std::string_view text, const std::string& path) {
  const JsonField root = JsonField::parse(text, path, "restore the file, or delete it and run 'tally gate --update'");
  root.check_schema(baseline_schema);
  if (!root["benchmarks"]) root["benchmarks"].reject("an object");
  Baseline baseline;
  for (const std::string& name : root["benchmarks"].keys()) {
    Snapshot& run = baseline[name] = diff::snapshot_of_stat(root["benchmarks"][name]);
    for (EventCounts& event : run.events) {
      if (const JsonField rows = root["profiles"][name][event.name]) event.places = parse_profile(rows);
    }
  }
  return baseline;
}

std::string format_baseline(const Baseline& baseline) {
  Json document = {{"schema", baseline_schema}, {"benchmarks", Json::object()}, {"profiles", Json::object()}};
  for (const auto& [name, run] : baseline) {
    document["benchmarks"][name] = totals_json(run);
    for (const EventCounts& event : run.events) {
      if (event.places) document["profiles"][name][event.name] = profile_json(*event.places);
    }
  }
  std::string text;
  lay_out(document, 0, text);
  return text + '\n';
}

}  // namespace tally::report::gate
