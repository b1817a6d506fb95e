#include <sys/stat.h>

#include "cli/output/stat_output.h"
#include "core/error.h"
#include "core/files.h"
#include "core/json.h"
#include "core/version.h"

namespace tally::cli {
namespace {

Json stat_values_json(const pmu::Job& job, const std::map<size_t, uint64_t>& values) {
  Json object = Json::object();
  for (const auto& [event, value] : values) object[job.events[event].name] = value;
  return object;
}

Json stat_counts_json(const pmu::Job& job, std::span<const pmu::Count> counts) {
  Json object = Json::object();
  for (size_t i = 0; i < counts.size(); ++i) {
    const events::Event& event = job.events[i];
    Json& count = object[event.name];
    count["value"] = counts[i].value;
    count["quality"] = to_string(counts[i].quality);
    count["engine"] = counts[i].engine;
    if (counts[i].lost != 0) count["lost"] = counts[i].lost;
    if (!counts[i].note.empty()) count["note"] = counts[i].note;
    if (!event.unit.empty()) count["unit"] = event.unit;
    if (event.scale != 1) count["scale"] = event.scale;
  }
  return object;
}

void add_places_json(const pmu::Job& job, const ValuesByPlace& cpus, const StatView& view, Json& object) {
  const auto list = [&](const ValuesByPlace& places, const char* kind) {
    Json rows = Json::array();
    for (const auto& [place, values] : places) {
      Json& row = rows.emplace_back();
      row[kind] = place;
      row["counts"] = stat_values_json(job, values);
    }
    return rows;
  };
  if (view.per_cpu) object["cpus"] = list(cpus, "cpu");
  if (view.per_socket) object["sockets"] = list(sum_by_socket(cpus, view.topology), "socket");
}

}  // namespace

Json stat_json(const pmu::Job& job, const pmu::Measurement& measurement, const StatView& view,
               std::span<const pmu::perf::Interval> intervals) {
  Json document;
  document["schema"] = 1;
  document["tool_version"] = version();
  document["command"] = job.target.command.arguments;
  if (job.target.pid) document["pid"] = raw(*job.target.pid);
  if (job.target.whole_system) document["whole_system"] = true;
  document["exit_status"] = measurement.exit_status;
  document["wall_time_ns"] = measurement.wall_time;
  document["counts"] = stat_counts_json(job, measurement.counts);
  document["threads"] = Json::array();
  for (const pmu::ThreadCounts& thread : measurement.threads) {
    Json& row = document["threads"].emplace_back();
    row["pid"] = raw(thread.pid);
    row["tid"] = raw(thread.tid);
    row["name"] = thread.name;
    row["counts"] = stat_values_json(job, thread.values);
  }
  document["regions"] = Json::array();
  for (const pmu::RegionCounts& region : measurement.regions) {
    Json& row = document["regions"].emplace_back();
    row["name"] = region.name;
    row["entries"] = region.entries;
    row["counts"] = stat_values_json(job, region.values);
  }
  add_places_json(job, measurement.cpus, view, document);
  for (const pmu::perf::Interval& interval : intervals) {
    Json& row = document["intervals"].emplace_back();
    row["end_ns"] = interval.end;
    row["counts"] = stat_counts_json(job, interval.counts);
    add_places_json(job, interval.cpus, view, row);
  }
  document["conditions"] = measurement.conditions;
  document["statistics"] = measurement.statistics;
  document["notes"] = measurement.notes;
  return document;
}

void check_writable(const std::string& path) {
  if (path == "-") return;
  struct stat status{};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  if (exists && S_ISDIR(status.st_mode)) throw os_error(EISDIR, "write " + path);
  const std::string directory = path.substr(0, path.size() - base_name(path).size()) + ".";
  check_os(::access(exists ? path.c_str() : directory.c_str(), W_OK), "write {}", path);
}

void write_json(const std::string& path, const Json& document) {
  const std::string text = dump_json(document) + "\n";
  if (path == "-") return write_all(STDOUT_FILENO, text, "to standard output");
  write_file(path, text);
}

}  // namespace tally::cli
