#pragma once

#include <unordered_map>

#include "pmu/inline_events.h"
#include "pmu/sampler/module_map.h"
#include "pmu/sampler/recorder.h"

namespace tally::pmu::probes {

// Gives the stacks and data addresses that the threads of one address space have logged their rows in the trace.
// Millions come each second, and few are new, so it remembers them until the code changes.
class LoggedStacks {
 public:
  LoggedStacks(Recorder& recorder, const ModuleMap& space)
      : recorder_(recorder), space_(space), depth_limit_(recorder.depth_limit()) {}

  // If the thread could not unwind itself, this does, and teaches it how.
  trace::StackId stack_of(Thread& thread, const LoggedEvent& event);
  trace::DataId data_at(Thread& thread, Address address);

 private:
  struct Known {
    std::vector<uint64_t> sites;
    trace::StackId id{};
  };

  trace::StackId unwind(Thread& thread, const process::Registers& registers);
  trace::StackId intern(Thread& thread, std::span<const uint64_t> sites, bool truncated);

  Recorder& recorder_;
  const ModuleMap& space_;
  size_t depth_limit_;
  std::unordered_map<uint64_t, Known> stacks_;  // by a hash of their sites
  size_t sites_kept_ = 0;
  std::unordered_map<uint64_t, trace::FrameId> frames_;  // of modules only
  std::unordered_map<Address, trace::DataId> data_;
  bool met_generated_code_ = false;  // in the last stack that was interned
  std::vector<trace::FrameId> scratch_;
};

}  // namespace tally::pmu::probes
