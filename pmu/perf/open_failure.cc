#include "pmu/perf/open_failure.h"

#include <algorithm>
#include <system_error>

#include "core/error.h"
#include "core/host/facts.h"

namespace tally::pmu::perf {
namespace {

OpenFailure missing_pmu(const AccessFacts& facts) {
  if (facts.virtualized) {
    return {OpenFailure::no_pmu, "the hypervisor exposes no PMU to this virtual machine",
            "turn on the virtual PMU on the host, or use a machine that has one; 'tally events' lists what can be "
            "counted without it"};
  }
  return {OpenFailure::no_pmu, "the kernel has found no PMU on this machine",
          "see 'dmesg | grep -i -e pmu -e perf' for its reason; 'tally events' lists what can be counted without it"};
}

OpenFailure refusal(int error_number, const perf_event_attr& attr, Scope scope, const AccessFacts& facts) {
  // The kernel's own checks give EACCES, so under a filter the other two come from that.
  if (facts.seccomp_filter && error_number != EACCES) {
    return {OpenFailure::seccomp, "a seccomp filter forbids perf_event_open",
            "allow that system call; in Docker, add --cap-add PERFMON or --security-opt seccomp=unconfined"};
  }
  if (error_number == ENOSYS || !facts.paranoid) {
    return {OpenFailure::no_kernel_support, "this kernel has no perf_event_open",
            "use a kernel built with CONFIG_PERF_EVENTS"};
  }
  const int needed = scope.tid == -1 ? 0 : attr.exclude_kernel ? 2 : 1;
  if (!facts.privileged && *facts.paranoid > needed) {
    const char* what = needed == 0 ? "watching whole CPUs" : needed == 1 ? "watching the kernel" : "any perf event";
    return {OpenFailure::paranoid,
            fmt::format("kernel.perf_event_paranoid is {}, and {} needs {} or less", *facts.paranoid, what, needed),
            fmt::format("run 'sudo sysctl kernel.perf_event_paranoid={}', or run as root", needed)};
  }
  if (scope.tid > 0 && !facts.privileged) {
    return {OpenFailure::denied, fmt::format("this user may not watch process {}", scope.tid),
            "run as the user who owns it, or as root"};
  }
  return {OpenFailure::denied, "the kernel denies access to this event",
          "run as root outside any user namespace, and look in the audit log for SELinux, AppArmor or lockdown"};
}

OpenFailure unsupported_settings(const perf_event_attr& attr) {
  if (attr.type == PERF_TYPE_BREAKPOINT) {
    return {OpenFailure::unsupported, "the debug registers cannot watch that address, length or kind of access",
            "watch 1, 2, 4 or 8 bytes at an address that is a multiple of the length"};
  }
  if (attr.precise_ip != 0) {
    return {OpenFailure::unsupported, "the PMU cannot sample this event that precisely",
            "ask for fewer 'p' modifiers; on AMD, watch the kernel too, as in cycles:ukp"};
  }
  if (attr.sample_period != 0) {
    return {OpenFailure::unsupported, "the PMU cannot sample this event, or not with that period",
            "try a period of 128 or more, or count the event with 'tally stat'"};
  }
  return {OpenFailure::unsupported, "the PMU rejects this event's settings, or its group is too large",
          "check the encoding with 'tally events NAME', and put fewer events in a group"};
}

}  // namespace

AccessFacts AccessFacts::of(const host::Source& source) {
  const host::Privileges privileges = host::read_privileges(source);
  const host::Hypervisor hypervisor = host::read_hypervisor(source);
  AccessFacts facts{.has_core_pmu = std::ranges::any_of(host::read_pmus(source), &host::Pmu::is_core),
                    .virtualized = hypervisor.present() || (hypervisor.kind == host::Hypervisor::unknown &&
                                                            !source.list("/sys/bus/virtio/devices").empty())};
  if (const auto level = source.read_number("/proc/sys/kernel/perf_event_paranoid")) {
    facts.paranoid = static_cast<int>(*level);
  }
  facts.privileged = privileges.overrides_paranoid(facts.paranoid.value_or(0));
  facts.seccomp_filter = privileges.seccomp_filter.value_or(false);
  return facts;
}

bool is_hardware(uint32_t type) {
  return type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_TRACEPOINT && type != PERF_TYPE_BREAKPOINT;
}

OpenFailure explain_open_failure(int error_number, const perf_event_attr& attr, Scope scope, const AccessFacts& facts) {
  const bool refused = error_number == EPERM || error_number == EACCES || error_number == ENOSYS;
  const bool filtered = refused && facts.seccomp_filter && error_number != EACCES;
  // No permission would help where there is no PMU, so that comes first.
  const bool needs_core_pmu = is_hardware(attr.type) && attr.type < PERF_TYPE_MAX;
  if (needs_core_pmu && !facts.has_core_pmu && facts.paranoid && !filtered) return missing_pmu(facts);
  if (refused) return refusal(error_number, attr, scope, facts);
  switch (error_number) {
    case ENOENT:
    case ENODEV:
    case ENXIO:
      return {OpenFailure::no_such_event,
              is_hardware(attr.type) ? "this machine's PMU has no such event" : "this kernel has no such event",
              "'tally events' lists those that it has"};
    case EINVAL:
    case EOPNOTSUPP: return unsupported_settings(attr);
    case EBUSY: return {OpenFailure::busy, "another program has the PMU to itself", "stop other profilers"};
    case ENOSPC:
      return {OpenFailure::no_breakpoint_left, "every hardware debug register is in use", "watch fewer addresses"};
    case ESRCH: return {OpenFailure::target_gone, fmt::format("there is no process {}", scope.tid), "check the id"};
    default:
      return {OpenFailure::other, "perf_event_open failed: " + std::generic_category().message(error_number),
              os_error(error_number, "").remedy()};
  }
}

Descriptor open_or_throw(const perf_event_attr& attr, Scope scope, std::string_view subject, const Descriptor* leader) {
  Descriptor descriptor = Descriptor::open(attr, scope, leader);
  if (descriptor) return descriptor;
  const OpenFailure failure = explain_open_failure(descriptor.error_number(), attr, scope);
  throw Error(fmt::format("cannot count {}: {}", subject, failure.cause), failure.remedy, descriptor.error_number());
}

}  // namespace tally::pmu::perf
