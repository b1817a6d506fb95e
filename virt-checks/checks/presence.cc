#include <algorithm>

#include "core/error.h"
#include "virt-checks/checks/checks.h"
#include "virt-checks/gauge.h"

namespace tally::checks {
namespace {

using events::Portable;

Subject instructions_at(const Site& site) {
  return generic_subject(Portable::instructions, site.facts.cpu, site.group());
}

bool has_mixed_cores(const Site& site) { return site.facts.cpu.groups.size() > 1; }

Finding explain_closed_pmu(const Site& site, int error) {
  const host::Facts& facts = site.facts;
  const std::string evidence = "perf_event_open gives " + errno_name(error);
  const auto unknown = [&](const char* quirk, const std::string& detail) {
    return fail(quirk, evidence + detail).figures("present", "unknown").unsure();
  };
  const auto absent = [&](const char* quirk, const std::string& detail) {
    return fail(quirk, evidence + detail).figures("present", "absent");
  };
  // The kernel's own refusals give EACCES. A filter hides what the kernel would have said.
  if ((error == EPERM || error == ENOSYS) && facts.privileges.seccomp_filter.value_or(error == EPERM)) {
    return unknown("seccomp", ", so whether there is a PMU is unknown");
  }
  if (error == ENOSYS || facts.hypervisor.kind == host::Hypervisor::gvisor) return absent("no-perf-events", "");
  // No permission would help where there is no PMU.
  if (!facts.pmus.empty() && !facts.has_core_pmu()) return absent("no-pmu", ", and sysfs lists no core PMU");
  if (error == EACCES || error == EPERM) {
    const int64_t level = facts.kernel.sysctl("perf_event_paranoid").value_or(0);
    if (level > 2 && !facts.privileges.overrides_paranoid(level)) {
      return unknown("paranoid", fmt::format(", and kernel.perf_event_paranoid is {}{}", level,
                                             facts.privileges.cap_perfmon ? ", which CAP_PERFMON does not lift" : ""));
    }
    return unknown("perf-denied", "");
  }
  if (error == EBUSY) return fail("contended", evidence).figures("present", "present");
  if (error != ENOENT && error != ENODEV && error != ENXIO && error != EOPNOTSUPP && error != EINVAL) {
    throw os_error(error, "open a counter");
  }
  if (has_mixed_cores(site) && facts.has_core_pmu()) return absent("hybrid", " on this kind of core");
  return absent("no-pmu", ", for instructions too");
}

// The readings of one group of `size` copies of the subject, each read alone. Nothing if it does not open.
std::optional<std::vector<pmu::counters::Reading>> run_copies(const Site& site, size_t size) {
  std::vector<std::unique_ptr<pmu::counters::Counter>> group;
  while (group.size() < size) {
    pmu::counters::Opened opened = site.machine.open(
        {.event = site.subject.event, .pinned = false, .leader = group.empty() ? nullptr : group[0].get()});
    if (!opened.counter) return std::nullopt;
    group.push_back(std::move(opened.counter));
  }
  site.machine.run(Gauge(site).or_mixed(&probes::taken).program(1000), {});
  std::vector<pmu::counters::Reading> readings;
  readings.reserve(size);
  for (const auto& member : group) readings.push_back(member->read().value_or(pmu::counters::Reading{}));
  return readings;
}

}  // namespace

// Xen and KVM filter an event where the guest's kernel writes it to the PMU, so it opens and stays at 0. A hypervisor
// with no branch counter at all looks the same, unless it is one that is known to filter.
bool is_behind_filter(const Site& site) {
  const host::Facts& facts = site.facts;
  if (!facts.hypervisor.present() || !Gauge(site, instructions_at(site)).counts_at_all()) return false;
  return !facts.cloud.name.empty() || facts.hypervisor.kind == host::Hypervisor::xen ||
         Gauge(site, generic_subject(Portable::branches, facts.cpu, site.group())).counts_at_all();
}

std::optional<uint64_t> usable_counters(const Site& site) {
  const Finding* finding = site.finding_of("counters");
  const auto* count = finding != nullptr ? std::get_if<uint64_t>(&finding->observed) : nullptr;
  return count != nullptr ? std::optional(*count) : std::nullopt;
}

Finding check_pmu(const Site& site) {
  const int error = site.machine.open({site.asked.event}).error_number;
  if (error != 0 && !site.machine.open({instructions_at(site).event}).counter) return explain_closed_pmu(site, error);
  const auto& pmu = site.group().pmu;
  return pass(pmu ? "sysfs calls it " + pmu->name : "a hardware event opens").figures("present", "present");
}

Finding check_counter(const Site& site) {
  Gauge gauge(site, site.asked);
  const bool has_stand_in = site.subject.name != site.asked.name;
  const std::string stand_in = has_stand_in ? "; the other checks use instructions, which count" : "";
  if (const int error = gauge.refusal(); error != 0) {
    return fail("filtered-event", fmt::format("{} gives {}{}", site.asked.name, errno_name(error), stand_in));
  }
  const Trial trial = gauge.run(gauge.or_mixed(&probes::taken), 500);
  const auto conclude = [&](Finding finding) {
    return gauge.credit(std::move(finding).figures(trial.expected, trial.observed));
  };
  if (trial.crowded_out) return conclude(fail("contended", "a pinned counter opens, and finds no place on the PMU"));
  if (trial.observed != 0) return conclude(pass(site.asked.name + " counts"));
  const std::string evidence = site.asked.name + " opens, and reads 0 after a loop";
  if (!Gauge(site, instructions_at(site)).counts_at_all()) {
    return conclude(fail(has_mixed_cores(site) ? "hybrid" : "dead-counter", evidence));
  }
  return conclude(fail(is_behind_filter(site) ? "filtered-event" : "no-branch-counter",
                       evidence + (has_stand_in ? stand_in : ", while instructions count")));
}

Finding check_counters(const Site& site) {
  constexpr size_t most = 32;
  uint64_t usable = 0;
  for (; usable < most; ++usable) {
    const auto readings = run_copies(site, usable + 1);
    if (!readings) break;
    if (readings->front().time_running == 0 || readings->front().multiplexed()) {
      if (usable < 2) break;
      const bool watchdog = site.facts.kernel.sysctl("nmi_watchdog") == 1;
      return warn(watchdog ? "nmi-watchdog" : "oversized-group",
                  fmt::format("a group of {} counts; one of {} opens, and is left off the PMU", usable, usable + 1))
          .figures(usable + 1, usable);
    }
    const auto [least, greatest] = std::ranges::minmax(*readings, {}, &pmu::counters::Reading::value);
    if (least.value != greatest.value) {
      return warn("host-contention",
                  fmt::format("of {} copies of one event, with equal times, one reads {} and another {}", usable + 1,
                              greatest.value, least.value))
          .figures(usable + 1, usable);
    }
  }
  if (usable < 2) return warn("one-counter", "a group of two does not count").figures("2 or more", usable);
  return pass(fmt::format("{} copies of the event count together, and agree", usable)).figures("2 or more", usable);
}

}  // namespace tally::checks
