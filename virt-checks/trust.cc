#include "virt-checks/trust.h"

namespace tally::checks {

pmu::Offer judge_hardware(const events::Event& /*event*/) { return {Quality::unverified, "no probe has tested it"}; }

}  // namespace tally::checks
