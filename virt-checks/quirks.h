// The catalogue of what can be wrong. docs/quirks.md has a longer entry for each.
#pragma once

#include <span>

#include "core/host/facts.h"
#include "virt-checks/finding.h"

namespace tally::checks {

struct Quirk {
  // Whether the machine cannot, the user may not, or rr does not know how.
  enum Kind { hardware, permission, kernel, rr };
  // `owner` is whoever runs the hardware: the administrator, the VM host or the cloud provider.
  enum Who { user, administrator, owner };

  std::string_view id;
  Kind kind;
  Who who;
  std::string_view cause;
  std::string_view remedy;
};

std::span<const Quirk> all_quirks();

// Fills in the cause, remedy, kind and who of a finding that names a quirk, as they apply to this host.
void explain_quirk(Finding& finding, const host::Facts& facts);

}  // namespace tally::checks
