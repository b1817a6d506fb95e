#pragma once

#include <optional>
#include <vector>

#include "core/project_sources.h"
#include "pmu/sampler/recorder.h"

namespace tally::pmu::translate {

// Finds the addresses that lie in the project's own source, be it only around inlined library code.
class OwnSites {
 public:
  OwnSites(Recorder& recorder, std::string project_root) : recorder_(recorder), project_(std::move(project_root)) {}

  // The address's frame if it is such a one, or else none.
  trace::FrameId frame_at(Pid pid, Address address) {
    const trace::FrameId frame = recorder_.frame_at(pid, address);
    if (known_.size() <= trace::row(frame)) known_.resize(trace::row(frame) + 1);
    std::optional<bool>& is_own = known_[trace::row(frame)];
    if (!is_own) is_own = recorder_.is_own_code(pid, address, project_);
    return *is_own ? frame : trace::FrameId::none;
  }

 private:
  Recorder& recorder_;
  ProjectSources project_;
  std::vector<std::optional<bool>> known_;  // by frame
};

}  // namespace tally::pmu::translate
