// One reading of a thread's /proc/ID/status.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/types.h"

namespace tally::process {

class Status {
 public:
  // A thread that has gone has no fields.
  explicit Status(Tid tid);

  std::optional<std::string> field(std::string_view name) const;
  // A set such as SigPnd. Bit N-1 stands for signal N.
  uint64_t signals(std::string_view name) const;

 private:
  std::string text_;
};

// Whether the calling thread traces it.
bool is_our_tracee(Tid tid);
// Whether a thread is dead, reported or not.
bool has_ended(Tid tid);

}  // namespace tally::process
