#include "report/gate/run.h"

#include "core/error.h"
#include "report/diff/snapshot_file.h"

namespace tally::report::gate {
namespace {

void drop_lines(diff::EventCounts& event) {
  diff::Places functions;
  for (const auto& [place, cost] : *event.places) functions[{place.module, place.function}] += cost;
  event.places = std::move(functions);
}

}  // namespace

diff::Snapshot read_counts(const std::string& path, const Benchmark& benchmark) {
  diff::Snapshot counts = diff::load_snapshot(path);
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
