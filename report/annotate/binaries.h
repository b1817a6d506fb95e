#pragma once

#include "core/symbols/module.h"
#include "core/trace/trace.h"

namespace tally::annotate {

struct FoundBinary {
  std::unique_ptr<symbols::Module> module;
  std::string problem;  // why there is no module, and what to do about it

  // Whether looking again would find the same. A server outlasts rebuilds, and a file may be rewritten in place.
  bool is_current() const;
};

// The very file that was traced: at one of `places`, which are files or folders, or where it was then. Any other
// build is refused, since its instructions would be shown with costs that are not theirs.
FoundBinary find_binary(const trace::Module& traced, std::span<const std::string> places);

}  // namespace tally::annotate
