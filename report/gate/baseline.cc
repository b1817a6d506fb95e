#include "report/gate/baseline.h"

#include <unistd.h>

#include "core/error.h"
#include "core/files.h"
#include "core/json.h"
#include "core/log.h"
#include "core/output_file.h"
#include "report/gate/detail.h"

namespace tally::report::gate {
namespace {

using diff::EventCounts;
using diff::Snapshot;

// The first format had the profiles within it.
constexpr uint64_t baseline_schema = 2;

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
  for (const auto& [name, values] : regions) {
    Json& row = rows.emplace_back(Json{{"name", name}});
    if (run.region_entries.contains(name)) row["entries"] = run.region_entries.at(name);
    row["counts"] = values;
  }
  return {{"command", run.command},
          {"exit_status", run.exit_status},
          {"conditions", run.conditions},
          {"counts", std::move(counts)},
          {"regions", std::move(rows)}};
}

// A command, a total, and a region with one event each take one line.
bool fits_one_line(const Json& value, int depth) {
  constexpr int figure_depth = 4;
  if (!value.is_structured() || value.empty()) return true;
  if (value.is_array()) return value[0].is_string();
  return depth == figure_depth && (!value.contains("counts") || value["counts"].size() == 1);
}

void lay_out(const Json& value, int depth, std::string& text) {
  if (fits_one_line(value, depth)) {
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

std::string totals_text(const Snapshot& run) { return dump_json(totals_json(run), -1); }

Baseline load_baseline(const std::string& path) {
  const JsonField root =
      JsonField::parse(read_file(path), path, "restore the file, or delete it and run 'tally gate --update'");
  root.check_schema(baseline_schema);
  if (!root["benchmarks"]) root["benchmarks"].reject("an object");
  Baseline baseline;
  for (const std::string& name : root["benchmarks"].keys()) {
    Snapshot& run = baseline[name] = diff::snapshot_of_stat(root["benchmarks"][name]);
    for (EventCounts& event : run.events) {
      if (const JsonField rows = root["profiles"][name][event.name]) event.profile = {.places = parse_places(rows)};
    }
  }
  if (const std::string detail = detail_path(path); path_exists(detail)) {
    try {
      add_detail(read_file(detail), detail, baseline);
    } catch (const Error& error) {
      log_line(fmt::format("going on without the baseline's detail: {}", error.what()));
    }
  }
  return baseline;
}

void save_baseline(const Baseline& baseline, const std::string& path) {
  Json document = {{"schema", baseline_schema}, {"benchmarks", Json::object()}};
  for (const auto& [name, run] : baseline) document["benchmarks"][name] = totals_json(run);
  std::string text;
  lay_out(document, 0, text);
  write_file(path, text + '\n');
  if (!replaceable_file(path)) return;
  if (const std::string detail = format_detail(baseline); !detail.empty()) {
    write_file(detail_path(path), detail);
  } else {
    ::unlink(detail_path(path).c_str());
  }
}

}  // namespace tally::report::gate
