#include "report/gate/run.h"

#include "core/error.h"
#include "report/diff/snapshot_file.h"

namespace tally::report::gate {
namespace {

bool is_shell_line(const std::vector<std::string>& command) {
  return command.size() == 3 && command[0] == "sh" && command[1] == "-c";
}

void drop_lines(diff::EventCounts& event) {
  diff::Places functions;
  for (const auto& [place, cost] : *event.places) functions[{place.module, place.function}] += cost;
  event.places = std::move(functions);
}

}  // namespace

diff::Snapshot read_counts(const std::string& path, const Benchmark& benchmark) {
  diff::Snapshot counts = diff::load_snapshot(path);
  if (counts.statistics.contains("crashed_children") && is_shell_line(benchmark.command) &&
      benchmark.exit_status <= 128) {
    throw Error("one of its shell's commands crashed");
  }
  for (diff::EventCounts& event : counts.events) {
    if (event.total.quality != Quality::exact) {
      throw Error(fmt::format("its count of {} is {}, and a gate needs exact counts", event.name,
                              to_string(event.total.quality)));
    }
    if (benchmark.detail == Detail::functions) drop_lines(event);
  }
  return counts;
}

}  // namespace tally::report::gate
