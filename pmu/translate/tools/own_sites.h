#pragma once

#include <optional>
#include <vector>

#include "core/project_sources.h"
#include "pmu/sampler/recorder.h"
#include "pmu/translate/tools/function_facts.h"

namespace tally::pmu::translate {

// Finds the addresses that lie in the project's own source, be it only around inlined library code.
class OwnSites {
 public:
  OwnSites(Recorder& recorder, std::string project_root) : recorder_(recorder), project_(std::move(project_root)) {}

  // The address's frame if it is such a one, or else none.
  trace::FrameId frame_at(Pid pid, Address address);
  // The log of calls does not say where a jump came from, so they are looked for in the function's code. None if that
  // cannot be decoded.
  std::vector<TailCall> find_tail_calls(Pid pid, const symbols::LoadedModule& loaded, const symbols::Symbol& function);

 private:
  Recorder& recorder_;
  ProjectSources project_;
  std::vector<std::optional<bool>> known_;  // by frame
};

}  // namespace tally::pmu::translate
