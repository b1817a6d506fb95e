#include "report/gate/lost_regions.h"

#include <fmt/core.h>

#include "core/text.h"

namespace tally::report::gate {
namespace {

using diff::Change;
using diff::Snapshot;

std::optional<uint64_t> entries_of(const Snapshot& run, const std::string& region) {
  const auto found = run.region_entries.find(region);
  return found == run.region_entries.end() ? std::nullopt : std::optional(found->second);
}

// Whether the cost of the missing entries has turned up outside the region. It has not if the calls were saved, or if
// fewer of them now do the same work.
bool has_moved_out(Change entries, Change region, Change total, const std::optional<diff::Limit>& limit) {
  if (entries.after >= entries.before) return false;
  const auto kept = static_cast<uint64_t>(static_cast<__uint128_t>(region.before) * entries.after / entries.before);
  const __int128_t growth_outside = static_cast<__int128_t>(total.delta()) - region.delta();
  return limit && limit->is_exceeded(kept, region.before) && 2 * growth_outside >= region.before - kept;
}

}  // namespace

std::vector<std::string> lost_regions(const Snapshot& before, const Snapshot& after, const diff::Rules& rules) {
  constexpr std::string_view remedy = "if it has been inlined, mark it noinline, and otherwise run --update";
  std::map<std::string, std::string> lost;
  for (const diff::EventCounts& event : after.events) {
    const diff::EventCounts& old_event = *before.find(event.name);
    for (const auto& [name, value] : old_event.regions) {
      const std::optional<uint64_t> old_entries = entries_of(before, name);
      const uint64_t entries = entries_of(after, name).value_or(0);
      if (!event.regions.contains(name)) {
        lost[name] = fmt::format("the region {} is gone: drop it with --update", name);
      } else if (entries == 0 && value != 0 && event.regions.at(name) == 0) {
        lost[name] = fmt::format("the region {} is no longer entered: {}", name, remedy);
      } else if (rules.judges_only_regions && old_entries &&
                 has_moved_out({*old_entries, entries}, {value, event.regions.at(name)},
                               {old_event.total.value, event.total.value}, rules.limit_for(event.name))) {
        lost[name] = fmt::format("the entries of the region {} fell from {} to {}, and the cost outside it grew: {}",
                                 name, group_digits(*old_entries), group_digits(entries), remedy);
      }
    }
  }
  std::vector<std::string> reasons;
  reasons.reserve(lost.size());
  for (auto& [name, reason] : lost) reasons.push_back(std::move(reason));
  return reasons;
}

}  // namespace tally::report::gate
