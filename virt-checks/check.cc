#include "virt-checks/check.h"

#include <algorithm>

namespace tally::checks {

bool Site::has_trait(std::string_view trait) const {
  const events::Core* core = cpu_entry().core();
  return core != nullptr && core->has_trait(trait);
}

std::optional<int> Site::other_cpu() const {
  std::vector<int> peers = facts.cpu.allowed_in(group());
  std::erase(peers, cpu);
  if (peers.empty()) return std::nullopt;
  const auto next = std::ranges::upper_bound(peers, cpu);
  return next == peers.end() ? peers.front() : *next;
}

std::string Site::rr_name() const { return "rr " + (rr_version.empty() ? to_string(rr) : rr_version); }

uint64_t Site::skid_margin() const {
  if (const events::Core* core = cpu_entry().core()) return core->skid_margin;
  uint64_t widest = 0;
  for (const events::Core& core : events::all_cores()) {
    if (core.vendor == group().id.vendor) widest = std::max(widest, core.skid_margin);
  }
  return widest != 0 ? widest : 1000;
}

const Finding* Site::finding_of(std::string_view id) const {
  const auto found = std::ranges::find(earlier, id, &Finding::id);
  return found == earlier.end() ? nullptr : &*found;
}

}  // namespace tally::checks
