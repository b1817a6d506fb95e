#include "report/gate/run.h"

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "report/diff/snapshot_file.h"
#include "report/gate/conditions.h"
#include "report/gate/own_lines.h"

namespace tally::report::gate {
namespace {

bool is_shell_line(const std::vector<std::string>& command) {
  return command.size() == 3 && command[0] == "sh" && command[1] == "-c";
}

void drop_lines(diff::Profile& profile) {
  diff::Places functions;
  for (const auto& [place, cost] : profile.places) functions[{place.module, place.function}] += cost;
  profile = {.places = std::move(functions)};
}

bool has_entered_a_region(const diff::Snapshot& counts) {
  return std::ranges::any_of(counts.region_entries, [](const auto& region) { return region.second != 0; });
}

// A shell drops the status of every command of a pipeline but the last. A failure can be the normal end of one, as of
// grep, so only a change in their number counts.
void check_shell_commands(diff::Snapshot& counts, const Benchmark& benchmark) {
  if (counts.statistics.contains("crashed_children")) throw Error("one of its shell's commands crashed");
  const auto failures = counts.statistics.find("failed_pipeline_commands");
  if (failures == counts.statistics.end() || benchmark.exit_status != 0) return;
  counts.conditions[std::string(failed_commands_condition)] = std::to_string(failures->second);
}

}  // namespace

diff::Snapshot read_counts(const std::string& path, const Benchmark& benchmark) {
  diff::Snapshot counts = diff::load_snapshot(path, ProjectSources(benchmark.checkout));
  if (is_shell_line(benchmark.command)) check_shell_commands(counts, benchmark);
  for (diff::EventCounts& event : counts.events) {
    if (event.total.quality != Quality::exact && event.total.quality != Quality::modelled) {
      throw Error(fmt::format("its count of {} is {}, and a gate needs exact counts", event.name,
                              to_string(event.total.quality)));
    }
    if (benchmark.limits.judges_only_regions && event.regions.empty()) {
      throw Error(fmt::format(R"(judge is "regions", and it has no region that counts {})", event.name),
                  "name functions in 'regions', or mark a region in the source");
    }
    if (benchmark.limits.judges_only_regions && !has_entered_a_region(counts)) {
      throw Error(R"(judge is "regions", and it entered none of them)",
                  "name a function that runs; if the compiler has inlined it, mark it noinline");
    }
    if (benchmark.detail != Detail::functions) continue;
    drop_lines(*event.profile);
    for (auto& [name, profile] : event.region_profiles) drop_lines(profile);
  }
  // The value may be a secret, and its length is what moves a count.
  for (const auto& [name, value] : benchmark.variables) {
    const std::optional<std::string> passed = value ? std::nullopt : environment_value(name.c_str());
    if (passed)
      counts.conditions[std::string(variable_condition) + name] = fmt::format("{} bytes long", passed->size());
  }
  identify_own_lines(counts, benchmark.checkout);
  return counts;
}

}  // namespace tally::report::gate
