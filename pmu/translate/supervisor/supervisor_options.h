#pragma once

#include "core/error.h"
#include "core/process/tracer.h"
#include "pmu/translate/code/codegen_options.h"
#include "pmu/translate/supervisor/guest_thread.h"

namespace tally::pmu::translate {

struct SupervisorOptions {
  CodegenOptions codegen;
  // Leave clocks out of an address space's code until one of its threads needs one, since they cost time.
  bool lazy_clocks = false;
  bool use_cache = true;
  // The controller lets only one thread run the program's code at a time, and all system calls stop.
  bool runs_one_thread = false;
  // The system calls to report as events.
  bool all_syscalls = false;
  std::vector<process::SeccompRule> syscalls;
  // May rebuild the address space around the runtime after each exec, before anything else has looked at it. See
  // CallBatch.
  std::function<void(process::Tracer&, process::Task&)> replace_program;
  // Called before each 32-bit system call, which gives no event. If it returns a result, the call is not made.
  std::function<std::optional<int64_t>(GuestThread&)> answer_legacy_syscall;

  // Returns the clock's number.
  size_t add_clock(events::Portable event, bool has_deadlines = true) {
    if (codegen.clocks.size() == CodegenOptions::most_clocks) {
      throw Error(fmt::format("the translate engine has only {} clocks", CodegenOptions::most_clocks),
                  "record fewer events at once");
    }
    codegen.clocks.push_back({event, has_deadlines});
    return codegen.clocks.size() - 1;
  }
};

}  // namespace tally::pmu::translate
