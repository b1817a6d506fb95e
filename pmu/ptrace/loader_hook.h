#pragma once

#include "core/process/task.h"
#include "pmu/sampler/module_cache.h"

namespace tally::pmu::ptrace {

// The function that a dynamic loader calls, for debuggers, before and after it loads or unloads libraries.
struct LoaderHook {
  Address function;
  Address state;  // r_debug::r_state, where the loader has one

  static std::optional<LoaderHook> find(Tid tid, ModuleCache& modules);
  // At a call of the function: whether a change begins, as opposed to ends.
  bool change_begins(process::Task& task) const;
};

}  // namespace tally::pmu::ptrace
