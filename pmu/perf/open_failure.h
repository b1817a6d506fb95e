// perf_event_open gives one errno for many causes. This tells them apart.
#pragma once

#include "core/host/source.h"
#include "pmu/perf/descriptor.h"

namespace tally::pmu::perf {

// What bears on whether an event can be opened.
struct AccessFacts {
  bool has_core_pmu = false;
  bool virtualized = false;
  std::optional<int> paranoid;  // none if the kernel has no perf events
  bool privileged = false;      // a capability overrides that level
  bool seccomp_filter = false;

  static AccessFacts of(const host::Source& source);
  static AccessFacts of_this_process() { return of(host::this_machine()); }
};

struct OpenFailure {
  enum Kind {
    no_pmu,
    no_such_event,
    seccomp,
    paranoid,
    denied,  // by ownership of the target, or by a security module
    no_kernel_support,
    unsupported,  // the PMU has the event, but not with these settings
    busy,
    no_breakpoint_left,
    target_gone,
    other,
  };

  Kind kind = other;
  std::string cause;  // in lower case, to follow "cannot count EVENT: "
  std::string remedy;
};

// Whether the event needs a PMU, as opposed to the kernel's own bookkeeping or the debug registers.
bool is_hardware(uint32_t type);

OpenFailure explain_open_failure(int error_number, const perf_event_attr& attr, Scope scope,
                                 const AccessFacts& facts = AccessFacts::of_this_process());

// Descriptor::open(), throwing an Error that names `subject` and explains the failure.
Descriptor open_or_throw(const perf_event_attr& attr, Scope scope, std::string_view subject,
                         const Descriptor* leader = nullptr);

}  // namespace tally::pmu::perf
