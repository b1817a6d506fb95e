// A Measurement as `tally stat` shows it: text for people, and the JSON of docs/schemas/stat.schema.json.
#pragma once

#include "core/json_fwd.h"
#include "core/terminal.h"
#include "pmu/engine.h"
#include "pmu/perf/settings.h"
#include "pmu/perf/topology.h"

namespace tally::cli {

using ValuesByPlace = std::map<int, std::map<size_t, uint64_t>>;

struct StatView {
  bool per_cpu = false;
  bool per_socket = false;
  bool all_threads = false;  // otherwise only the busiest, where there are many
  pmu::perf::Topology topology;
  Palette palette;
};

// Adds up the values of each socket's CPUs.
ValuesByPlace sum_by_socket(const ValuesByPlace& cpus, const pmu::perf::Topology& topology);

// A line for each event: its value, name, quality and engine.
std::string format_counts(std::span<const events::Event> events, std::span<const pmu::Count> counts,
                          const Palette& palette = {});
std::string format_notes(std::span<const std::string> notes, const Palette& palette = {});
// The totals, then threads, CPUs, regions and notes.
std::string format_measurement(const pmu::Job& job, const pmu::Measurement& measurement, const StatView& view = {});
std::string format_interval(const pmu::Job& job, const pmu::perf::Interval& interval, const StatView& view);

Json stat_json(const pmu::Job& job, const pmu::Measurement& measurement, const StatView& view = {},
               std::span<const pmu::perf::Interval> intervals = {});
// Throws now if write_json() could not write there later, so that no run is wasted.
void check_writable(const std::string& path);
// "-" is standard output.
void write_json(const std::string& path, const Json& document);

// `stat` and `record` leave standard output to the program.
void print_beside_program(std::string_view text);

}  // namespace tally::cli
