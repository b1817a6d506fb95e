// The virtual PMU on an architecture that the translate engine cannot translate.
#include "core/error.h"
#include "pmu/virtual_pmu.h"

namespace tally::pmu {

std::string why_not_carried(const sim::Scenario& /*scenario*/) { return {}; }

std::string client_that_goes_by_cpu(const process::Command& /*command*/) { return {}; }

Measurement run_on_virtual_pmu(const process::Command& /*command*/, const VirtualPmuSettings& /*settings*/) {
  throw Error("the virtual PMU needs the translate engine, which runs on x86-64 only",
              "count with 'tally stat --engine step'");
}

}  // namespace tally::pmu
