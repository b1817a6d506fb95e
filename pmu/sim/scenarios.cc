#include "pmu/sim/scenarios.h"

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"
#include "pmu/sim/hosts.h"

namespace tally::pmu::sim {
namespace {

using counters::Ability;

constexpr std::string_view kvm_signature = "KVMKVMKVM";
constexpr const char* without_pmu = "/sys/bus/event_source/devices/cpu = <absent>\n";
constexpr const char* with_filter = "/proc/self/status = CapEff: 0\\nSeccomp: 2\n/.dockerenv =\n";

std::string ice_lake() { return intel_host(0x6a, "Intel Xeon (Ice Lake)"); }
std::string kvm_guest() { return guest_of(ice_lake(), kvm_signature); }
std::string zen3() { return amd_host(0x19, 0x01, "AMD EPYC (Milan)"); }
std::string xen_guest() {
  return guest_of(ice_lake(), "XenVMMXenVMM") +
         "/sys/hypervisor/type = xen\n/sys/hypervisor/version/major = 4\n/sys/hypervisor/version/minor = 17\n";
}
std::string sysctl_line(std::string_view name, int value) {
  return fmt::format("/proc/sys/kernel/{} = {}\n", name, value);
}

class ScenarioList {
 public:
  Model& add(std::string name, std::string summary, std::string host = ice_lake(), std::string rr_version = {}) {
    all.push_back({std::move(name), std::move(summary), std::move(host), {}, std::move(rr_version)});
    return all.back().model;
  }
  void miscount(std::string name, std::string summary, const Miscount& fault, std::string host = ice_lake()) {
    add(std::move(name), std::move(summary), std::move(host)).miscounts = {fault};
  }

  std::vector<Scenario> all;
};

void add_healthy(ScenarioList& list) {
  list.add("ideal", "nothing is wrong");
  list.add("ideal-zen", "nothing is wrong with an AMD Zen, whose skid is long", zen3()).counter.most_skid = 3000;
  list.add("ideal-bulldozer", "nothing is wrong with an AMD whose ticks are one event less another",
           amd_host(0x15, 0x30, "AMD A10 (Steamroller)"));
  list.add("ideal-arm", "nothing is wrong with a Neoverse N1", arm_host(0xd0c));
}

void add_missing_counters(ScenarioList& list) {
  list.add("no-pmu", "the hypervisor exposes no PMU", kvm_guest() + without_pmu).open_error = ENOENT;
  list.add("dead-counter", "counters open, and stay at 0", kvm_guest()).counter.dead = true;
  list.add("no-branch-counter", "instructions count, and ticks stay at 0", kvm_guest()).ticks = Model::Ticks::zero;
  list.add("filtered-event", "Xen with vpmu=arch refuses the tick event", xen_guest()).ticks = Model::Ticks::refused;
  list.add("wrong-event", "the tick event counts only taken branches", kvm_guest()).ticks = Model::Ticks::taken_only;
  list.add("hybrid", "only the performance cores count", hybrid_host(), "master").dead_cpus = {2, 3};
  list.add("contended", "another job holds every counter").counters_in_use = 8;
  list.add("host-contention", "the host backs three of the guest's counters", kvm_guest()).counters_backed = 3;
  list.add("one-counter", "the hypervisor offers a single counter", kvm_guest()).counters = 1;
  list.add("oversized-group", "a group that cannot fit opens, and never runs").counters_in_use = 1;
  list.add("nmi-watchdog", "the watchdog holds a counter", ice_lake() + sysctl_line("nmi_watchdog", 1))
      .counters_in_use = 1;
}

void add_miscounts(ScenarioList& list) {
  using enum Occasion;
  list.add("drops-events", "one event in a million is lost", kvm_guest()).counter.drop_event_one_in = 1'000'000;
  list.miscount("overcount", "each timer interrupt adds a tick", {timer_interrupt}, kvm_guest());
  list.miscount("smi-leak", "firmware's branches are counted now and then", {timer_interrupt, 41'000, 5},
                intel_host(0x8c, "Intel Core i7 (Tiger Lake)") + "/sys/devices/cpu/freeze_on_smi = 0\n");
  Model& zen = list.add("speclockmap", "a Zen guest counts twice after some locks", guest_of(zen3(), kvm_signature));
  zen.miscounts = {{locked_instruction, 1, 5000}};
  zen.speculates_past_locks = true;
  list.miscount("vmware-clusters", "VMware emulates some branches between CPUIDs", {cpuid_instruction, -1, 50},
                guest_of(ice_lake(), "VMwareVMware"));
  list.miscount("kvm-emulation", "an old KVM leaves CPUID out of the instructions", {cpuid_instruction, -1, 1, true},
                kvm_guest());
  list.add("interrupt-overcount", "interrupts and faults add to instructions and branches").miscounts = {
      {timer_interrupt, 1, 1, true}, {page_fault, 1, 1, true}};
  list.miscount("system-call-miscount", "each system call adds a tick", {system_call});
  list.miscount("fault-miscount", "each page fault adds a tick", {page_fault});
  list.miscount("signal-miscount", "each signal adds a tick", {signal});
  list.miscount("switch-miscount", "a tick is lost at each sleep", {sleep, -1}, kvm_guest());
  list.miscount("load-miscount", "ticks leak in from a task that preempts", {preemption, 30}, kvm_guest());
  list.miscount("migration-miscount", "ticks are lost on moving to another CPU", {migration, -2}, kvm_guest());
  list.miscount("rep-miscount", "rep instructions count as branches", {rep_instruction});
  list.miscount("vector-miscount", "some SSE instructions count as branches", {vector_instruction},
                intel_host(0x1a, "Intel Xeon (Nehalem)"));
  list.miscount("x87-miscount", "x87 stack overflows add to instructions", {x87_instruction, 1, 1, true});
  list.miscount("lock-miscount", "locked instructions add ticks on an Intel", {locked_instruction, 1, 5000});
  list.miscount("cpuid-miscount", "CPUID counts as a branch", {cpuid_instruction});
  list.miscount("step-miscount", "single steps add ticks", {single_step, 1, 7}, kvm_guest());
  list.add("counter-wrap", "counts jump by 2^31", guest_of(ice_lake(), " lrpepyh  vr")).counter.bad_carry = true;
  list.add("in-txcp", "an old KVM stalls IN_TXCP counters",
           guest_of(intel_host(0x4f, "Intel Xeon (Broadwell)", true), kvm_signature))
      .stalls_checkpointed = true;
  list.add("group-read", "a group reads 0 once its task has exited").forgets_group_at_exit = true;
  list.add("direct-read", "rdpmc returns only 16 bits", kvm_guest()).direct_read_bits = 16;
}

void add_interrupt_faults(ScenarioList& list) {
  list.add("xen-zero-counter", "Xen turns an overflowed 0 into 1", xen_guest()).counter.xen_zero_rewrite = true;
  list.add("adds-per-interrupt", "each overflow adds a tick", kvm_guest()).counter.error_per_interrupt = 1;
  list.add("drops-per-interrupt", "each overflow loses a tick", kvm_guest()).counter.error_per_interrupt = -1;
  list.add("no-interrupt", "overflows never interrupt", kvm_guest()).counter.lose_interrupt_one_in = 1;
  list.add("lost-interrupt", "one interrupt in five is lost", kvm_guest()).counter.lose_interrupt_one_in = 5;
  list.add("kernel-entry-interrupt", "interrupts that skid into the kernel are dropped")
      .counter.drops_interrupt_in_kernel = true;
  list.add("large-skid", "interrupts come up to 5,000 ticks late", kvm_guest()).counter.most_skid = 5000;
  list.add("late-interrupt", "interrupts wait for the next entry to the kernel", kvm_guest())
      .counter.interrupt_waits_for_kernel = true;
  list.add("late-period", "a new period starts only after the next overflow").counter.late_period_change = true;
  list.add("minimum-period", "periods below 32 are refused", intel_host(0x3c, "Intel Core i7 (Haswell)"))
      .counter.minimum_period = 32;
  list.add("throttled", "the kernel has lowered its sample rate",
           kvm_guest() + sysctl_line("perf_event_max_sample_rate", 1000))
      .counter.throttle_after = 4;
  list.add("migration-interrupt", "a Neoverse N1 misses overflows when a task moves", arm_host(0xd0c))
      .migration_loses_interrupt = true;
  list.add("pebs-time", "precise samples carry the time of their draining").stamps_samples_late = true;
}

void add_refusals(ScenarioList& list) {
  Model& sandbox = list.add("seccomp", "a container forbids perf_event_open and ptrace", ice_lake() + with_filter);
  sandbox.open_error = EPERM;
  sandbox.refusals = {{Ability::trace, EPERM}, {Ability::signal_ring_writes, EPERM}};
  list.add("paranoid", "perf_event_paranoid is 3, as on Debian", ice_lake() + sysctl_line("perf_event_paranoid", 3))
      .open_error = EACCES;
  list.add("ptrace-scope", "Yama forbids ptrace", ice_lake() + sysctl_line("yama/ptrace_scope", 3)).refusals = {
      {Ability::trace, EPERM}};
  list.add("perf-denied", "a security module forbids counters").open_error = EACCES;
  list.add("ptrace-denied", "a security module forbids ptrace").refusals = {{Ability::trace, EPERM}};
  list.add("rr-paranoid", "perf_event_paranoid is 2, on Linux 6.1",
           ice_lake() + sysctl_line("perf_event_paranoid", 2) + "release = 6.1.0\n")
      .refusals = {{Ability::signal_ring_writes, counters::no_effect}};
}

void add_kernel_faults(ScenarioList& list) {
  list.add("gvisor", "gVisor has no perf_event_open",
           kvm_guest() + without_pmu + "version = #1 SMP Sun Jan 10 15:06:54 PST 2016\n")
      .open_error = ENODEV;
  list.add("old-kernel", "the kernel is Linux 4.4", ice_lake() + "release = 4.4.0\n");
  list.add("no-seccomp-filters", "the kernel was built without seccomp filters").refusals = {
      {Ability::filter_system_calls, EINVAL}};
  list.add("no-timestamp-trap", "RDTSC cannot be trapped").refusals = {{Ability::trap_timestamps, EINVAL}};
  list.add("no-cpuid-faulting", "Xen accepts CPUID faulting, and never faults", xen_guest()).refusals = {
      {Ability::trap_cpuid, counters::no_effect}};
}

void add_awkward_cpus(ScenarioList& list) {
  list.add("old-rr", "the CPU is newer than rr 5.6", intel_host(0x8f, "Intel Xeon (Sapphire Rapids)"), "5.6.0");
  list.add("unknown-cpu", "no table has this CPU", intel_host(0xfe, "Intel Xeon (unknown)")).tick_config = 0x5111c4;
  list.add("unsupported-cpu", "rr does not support a Core 2", intel_host(0x17, "Intel Core 2 (Penryn)")).tick_config =
      0x5101c4;
  list.add("rr-mistakes-cpu", "rr takes a Zen 5 for a Piledriver", amd_host(0x1a, 0x02, "AMD EPYC (Turin)"));
  list.add("cpu-erratum", "Intel lists an erratum on this core's ticks", intel_host(0x55, "Intel Xeon (Skylake)"));
  list.add("big-little", "two Cortex-A76 beside two A55, which overcount", arm_host(0xd0b, 0xd05)).tick_config = 0x21;
  list.add("no-lse", "the hypervisor hides LSE atomics", arm_host(0xd0c) + "hwcap = 0\n");
  list.add("no-xsave", "the hypervisor hides XSAVEC", kvm_guest() + "cpuid 13 1 = 0 0 0 0\n");
}

}  // namespace

std::span<const Scenario> all_scenarios() {
  static const std::vector<Scenario> scenarios = [] {
    ScenarioList list;
    add_healthy(list);
    add_missing_counters(list);
    add_miscounts(list);
    add_interrupt_faults(list);
    add_refusals(list);
    add_kernel_faults(list);
    add_awkward_cpus(list);
    return list.all;
  }();
  return scenarios;
}

const Scenario& find_scenario(std::string_view name) {
  std::vector<std::string> names;
  for (const Scenario& scenario : all_scenarios()) {
    if (names.emplace_back(scenario.name) == to_lower(name)) return scenario;
  }
  throw Error(fmt::format("there is no simulation '{}'", name),
              suggest(name, names, "see 'pmucheck --list-simulations'"));
}

}  // namespace tally::pmu::sim
