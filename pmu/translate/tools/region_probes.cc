#include "pmu/translate/tools/region_probes.h"

#include "pmu/tracing/machine_code.h"

namespace tally::pmu::translate {

void RegionProbes::follow(Thread& thread, const ModuleMap::Changes& changes, FunctionTable& functions) {
  for (const auto& [module, bias] : changes.removed) {
    const symbols::Segment& last = module->segments().back();
    const AddressRange gone{{module->segments().front().address + bias}, {last.address + last.memory_size + bias}};
    std::erase_if(probes_, [&](const auto& probe) {
      if (gone.contains(probe.first)) thread.remove_probe(probe.first);
      return gone.contains(probe.first);
    });
  }
  for (const auto& [module, bias] : changes.added) {
    for (const auto& [function, regions] : functions.regions_in(*module)) {
      if (probes_.try_emplace({function + bias}, true).second) thread.add_probe({function + bias});
    }
  }
}

void RegionProbes::hit(Thread& thread, Address address, Budget& budget) {
  const auto found = probes_.find(address);
  if (found == probes_.end()) return;
  if (budget.stops == 0) {
    for (const auto& [place, probe] : probes_) thread.remove_probe(place);
    return probes_.clear();
  }
  --budget.stops;
  // Its entry stays, so that it is not set again.
  if (++found->second.stops == most_stops_at_one_place) thread.remove_probe(address);
  if (!found->second.is_entry || budget.return_places == 0) return;
  const std::optional<Address> caller = return_address(thread.registers(), thread.task().memory());
  if (!caller || !probes_.try_emplace(*caller).second) return;
  --budget.return_places;
  thread.add_probe(*caller);
}

}  // namespace tally::pmu::translate
