#include "pmu/translate/cache/idle_units.h"

#include <algorithm>

namespace tally::pmu::translate {

void IdleUnits::add(uint64_t key, std::unique_ptr<Unit> unit) {
  if (unit->statistics().blocks == 0 || !unit->is_movable() || !unit->is_half_empty() || !unit->arena().memory().file())
    return;
  bytes_ += unit->memory_used();
  units_.emplace_front(key, std::move(unit));
  while (units_.size() > most_units || bytes_ > most_bytes) {
    bytes_ -= units_.back().second->memory_used();
    units_.pop_back();
  }
}

std::unique_ptr<Unit> IdleUnits::take(uint64_t key) {
  const auto found = std::ranges::find(units_, key, &decltype(units_)::value_type::first);
  if (found == units_.end()) return nullptr;
  std::unique_ptr<Unit> unit = std::move(found->second);
  units_.erase(found);
  bytes_ -= unit->memory_used();
  return unit;
}

}  // namespace tally::pmu::translate
