#pragma once

#include "core/host/source.h"
#include "core/text.h"
#include "pmu/virtual_pmu.h"

namespace tally::checks {

// Nothing unless this process runs under `tally run`. Then it is the scenario that the PMU simulates, or empty.
inline std::optional<std::string> read_virtual_pmu(const host::Source& source) {
  const std::optional<std::string> text = source.read(pmu::virtual_pmu_marker);
  return text ? std::optional(std::string(trim(*text))) : std::nullopt;
}

}  // namespace tally::checks
