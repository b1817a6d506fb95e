#include <algorithm>
#include <cstdio>

#include "cli/options/target_options.h"
#include "cli/output/stat_output.h"
#include "core/escape.h"
#include "core/text.h"

namespace tally::cli {
namespace {

constexpr size_t listed_thread_limit = 12;

using StatRow = std::vector<std::string>;

std::string format_event_value(const events::Event& event, uint64_t value) {
  if (event.unit == "ns") return fmt::format("{}.{:03} ms", group_digits(value / 1'000'000), value / 1000 % 1000);
  if (event.scale != 1) {
    return std::string(trim(fmt::format("{:.2f} {}", static_cast<double>(value) * event.scale, printable(event.unit))));
  }
  return event.unit.empty() ? group_digits(value) : fmt::format("{} {}", group_digits(value), printable(event.unit));
}

// Every column is aligned right but the last, which holds a name of any length.
std::string format_stat_table(const std::vector<StatRow>& rows, const Palette& palette) {
  std::vector<size_t> widths(rows.front().size());
  for (const StatRow& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text = "\n";
  for (const StatRow& row : rows) {
    std::string line;
    for (size_t i = 0; i + 1 < row.size(); ++i) line += fmt::format("  {:>{}}", row[i], widths[i]);
    line += "  " + row.back();
    text += (&row == &rows.front() ? palette(Style::bold, line) : line) + "\n";
  }
  return text;
}

StatRow heading_row(const pmu::Job& job, const StatRow& rest) {
  StatRow row;
  for (const events::Event& event : job.events) row.push_back(printable(event.name));
  row.insert(row.end(), rest.begin(), rest.end());
  return row;
}

StatRow values_row(const pmu::Job& job, const std::map<size_t, uint64_t>& values, const StatRow& rest) {
  StatRow row;
  for (size_t i = 0; i < job.events.size(); ++i) {
    row.push_back(values.contains(i) ? format_event_value(job.events[i], values.at(i)) : "-");
  }
  row.insert(row.end(), rest.begin(), rest.end());
  return row;
}

std::string format_thread_counts(const pmu::Job& job, const pmu::Measurement& measurement, const StatView& view) {
  if (measurement.threads.size() < 2 && !view.all_threads) return {};
  std::vector<const pmu::ThreadCounts*> threads;
  threads.reserve(measurement.threads.size());
  for (const pmu::ThreadCounts& thread : measurement.threads) threads.push_back(&thread);
  const size_t shown = view.all_threads ? threads.size() : std::min(threads.size(), listed_thread_limit);
  if (shown < threads.size()) {
    std::ranges::stable_sort(threads, std::greater{}, [](const pmu::ThreadCounts* thread) {
      return thread->values.empty() ? 0 : thread->values.begin()->second;
    });
  }
  std::vector<StatRow> rows = {heading_row(job, {"pid", "tid", "thread"})};
  std::map<size_t, uint64_t> others;
  for (size_t i = 0; i < threads.size(); ++i) {
    const pmu::ThreadCounts& thread = *threads[i];
    if (i < shown) {
      const StatRow who = {std::to_string(raw(thread.pid)), std::to_string(raw(thread.tid)), printable(thread.name)};
      rows.push_back(values_row(job, thread.values, who));
    } else {
      for (const auto& [event, value] : thread.values) others[event] += value;
    }
  }
  if (shown < threads.size()) {
    rows.push_back(
        values_row(job, others, {"", "", fmt::format("({} more: see --per-thread)", threads.size() - shown)}));
  }
  return format_stat_table(rows, view.palette);
}

std::string format_place_counts(const pmu::Job& job, const ValuesByPlace& cpus, const StatView& view) {
  const auto table = [&](const ValuesByPlace& places, const std::string& kind) {
    std::vector<StatRow> rows = {heading_row(job, {kind})};
    for (const auto& [place, values] : places) {
      rows.push_back(values_row(job, values, {place < 0 ? "unknown" : std::to_string(place)}));
    }
    return format_stat_table(rows, view.palette);
  };
  return (view.per_socket ? table(sum_by_socket(cpus, view.topology), "socket") : "") +
         (view.per_cpu ? table(cpus, "cpu") : "");
}

std::string format_region_counts(const pmu::Job& job, const pmu::Measurement& measurement, const Palette& palette) {
  if (measurement.regions.empty()) return {};
  std::vector<StatRow> rows = {heading_row(job, {"entries", "region"})};
  for (const pmu::RegionCounts& region : measurement.regions) {
    rows.push_back(values_row(job, region.values, {group_digits(region.entries), printable(region.name)}));
  }
  return format_stat_table(rows, palette);
}

}  // namespace

ValuesByPlace sum_by_socket(const ValuesByPlace& cpus, const pmu::perf::Topology& topology) {
  ValuesByPlace sockets;
  for (const auto& [cpu, values] : cpus) {
    for (const auto& [event, value] : values) sockets[pmu::perf::socket_of(topology, cpu)][event] += value;
  }
  return sockets;
}

std::string format_counts(std::span<const events::Event> events, std::span<const pmu::Count> counts,
                          const Palette& palette) {
  size_t value_width = 16;
  size_t name_width = 0;
  for (size_t i = 0; i < events.size(); ++i) {
    value_width = std::max(value_width, format_event_value(events[i], counts[i].value).size());
    name_width = std::max(name_width, printable(events[i].name).size());
  }
  std::string text;
  for (size_t i = 0; i < events.size(); ++i) {
    const pmu::Count& count = counts[i];
    const Style style = count.quality == Quality::incomplete ? Style::red
                        : is_doubtful(count.quality)         ? Style::yellow
                                                             : Style::green;
    text += fmt::format("  {:>{}}  {:<{}}  {} ({})", format_event_value(events[i], count.value), value_width,
                        printable(events[i].name), name_width, palette(style, to_string(count.quality)), count.engine);
    if (count.lost != 0) text += fmt::format(", {} lost", group_digits(count.lost));
    text += count.note.empty() ? "\n" : fmt::format(": {}\n", printable(count.note));
  }
  return text;
}

std::string format_notes(std::span<const std::string> notes, const Palette& palette) {
  std::string text;
  for (const std::string& note : notes)
    text += fmt::format("{} {}\n", palette(Style::yellow, "note:"), printable(note));
  return text;
}

std::string format_measurement(const pmu::Job& job, const pmu::Measurement& measurement, const StatView& view) {
  std::string text = fmt::format("\nCounts for {}:\n\n", view.palette(Style::bold, describe_target(job.target)));
  text += format_counts(job.events, measurement.counts, view.palette);
  text += format_thread_counts(job, measurement, view);
  text += format_place_counts(job, measurement.cpus, view);
  text += format_region_counts(job, measurement, view.palette);
  text += fmt::format("\n  {:.3f} s elapsed", static_cast<double>(measurement.wall_time) / 1e9);
  if (measurement.exit_status != 0) {
    text += ", " + view.palette(Style::red, fmt::format("exit status {}", measurement.exit_status));
  }
  return text + "\n" + format_notes(measurement.notes, view.palette);
}

std::string format_interval(const pmu::Job& job, const pmu::perf::Interval& interval, const StatView& view) {
  const std::string lines = format_counts(job.events, interval.counts, view.palette);
  std::string text;
  for (const std::string_view line : split(lines, '\n')) {
    if (!line.empty()) text += fmt::format("{:10.3f} s{}\n", static_cast<double>(interval.end) / 1e9, line);
  }
  const std::string places = format_place_counts(job, interval.cpus, view);
  return places.empty() ? text : text + places + "\n";
}

void print_beside_program(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace tally::cli
