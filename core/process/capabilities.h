#pragma once

#include "core/process/status.h"
#include "core/text.h"

namespace tally::process {

// Whether a thread has that capability in effect, in its own user namespace. One that has gone has none.
inline bool has_capability(Tid tid, unsigned capability) {
  return (parse_unsigned(Status(tid).field("CapEff").value_or("0"), 16).value_or(0) >> capability & 1) != 0;
}

}  // namespace tally::process
