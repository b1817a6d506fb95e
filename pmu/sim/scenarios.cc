#include "pmu/sim/scenarios.h"

#include <algorithm>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"
#include "events/cpu_table.h"
#include "pmu/sim/hosts.h"

namespace tally::pmu::sim {
namespace {

using counters::Ability;

constexpr std::string_view kvm_signature = "KVMKVMKVM";
constexpr const char* without_pmu = "/sys/bus/event_source/devices/cpu = <absent>\n";
constexpr const char* with_filter = "/proc/self/status = CapEff: 0\\nSeccomp: 2\n/.dockerenv =\n";

std::string ice_lake() { return intel_host(0x6a, "Intel Xeon (Ice Lake)"); }
std::string kvm_guest() { return guest_of(ice_lake(), kvm_signature) + dmi_lines("QEMU", "Standard PC"); }
std::string zen3() { return amd_host(0x19, 0x01, "AMD EPYC (Milan)"); }
std::string xen_guest() {
  return guest_of(ice_lake(), "XenVMMXenVMM") +
         "/sys/hypervisor/type = xen\n/sys/hypervisor/version/major = 4\n/sys/hypervisor/version/minor = 17\n";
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
  list.add("no-branch-counter", "instructions count, and branches stay at 0", kvm_guest()).offered =
      Model::Offered::no_branches;
  Model& filter = list.add("filtered-event", "Xen with vpmu=arch leaves the tick event at 0", xen_guest());
  filter.offered = Model::Offered::architectural;
  filter.miscounts = {{Occasion::timer_interrupt, 1, 1, true}, {Occasion::page_fault, 1, 1, true}};
  list.add("wrong-event", "the tick event counts only taken branches", kvm_guest()).ticks_only_if_taken = true;
  list.add("hybrid", "only the performance cores count", hybrid_host(), "master").dead_cpus = {2, 3};
  list.add("contended", "another job holds every counter").counters_in_use = 8;
  list.add("host-contention", "the host backs three of the guest's counters", kvm_guest()).counters_backed = 3;
  Model& starved = list.add("rr-counters", "the host backs one counter and cycles, and rr needs two", kvm_guest());
  starved.counters_backed = 1;
  starved.cycle_counter = true;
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
  list.add("freeze-on-smi", "counters run on in firmware, which rr master refuses",
           kvm_guest() + "/sys/devices/cpu/freeze_on_smi = 0\n", "master");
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
  list.add("narrow-writes", "the kernel can write only 32 bits of a counter", kvm_guest()).counter.writable_bits = 32;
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
  list.add("rare-skid", "one interrupt in 32 is very late on a Zen", zen3()).counter = {.most_skid = 3000,
                                                                                        .rare_skid_one_in = 32};
  list.add("late-interrupt", "interrupts wait for the next entry to the kernel", kvm_guest())
      .counter.interrupt_waits_for_kernel = true;
  list.add("late-period", "a new period starts only after the next overflow").counter.late_period_change = true;
  list.add("minimum-period", "periods below 32 are refused", intel_host(0x3c, "Intel Core i7 (Haswell)"))
      .counter.minimum_period = 32;
  list.add("rr-minimum-period", "rr 5.8 asks for a period of 1, which is refused",
           intel_host(0x3c, "Intel Core i7 (Haswell)"), "5.8.0")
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
  list.add("rr-new-kernel", "the kernel is Linux 6.13, with rr 5.8", ice_lake() + "release = 6.13.0\n", "5.8.0");
  list.add("no-seccomp-filters", "the kernel was built without seccomp filters").refusals = {
      {Ability::filter_system_calls, EINVAL}};
  list.add("no-timestamp-trap", "RDTSC cannot be trapped").refusals = {{Ability::trap_timestamps, EINVAL}};
  list.add("no-cpuid-faulting", "Xen accepts CPUID faulting, and never faults", xen_guest()).refusals = {
      {Ability::trap_cpuid, counters::no_effect}};
}

void add_software_faults(ScenarioList& list) {
  Model& container = list.add("container", "Docker's default profile forbids counters", ice_lake() + with_filter);
  container.open_error = EPERM;
  container.refusals = {{Ability::signal_ring_writes, EPERM}};
  list.add("no-procfs", "/proc is not mounted", ice_lake() + "/proc = <absent>\n");
  list.add("no-code-patching", "a tracer may not write to code").refusals = {{Ability::patch_code, EIO}};
  list.add("no-code-cache", "a security module forbids running code from memory").refusals = {
      {Ability::map_code_cache, EACCES}};
  list.add("address-space", "ulimit -v is small").refusals = {{Ability::reserve_addresses, ENOMEM}};
  list.add("no-cpu-profile", "the hypervisor hides SSE4", kvm_guest() + "cpuid 1 0 = 0x606a0 0 0x84000001 0\n");
}

void add_awkward_cpus(ScenarioList& list) {
  list.add("old-rr", "the CPU is newer than rr 5.6", intel_host(0x8f, "Intel Xeon (Sapphire Rapids)"), "5.6.0");
  list.add("new-rr", "rr 5.9 no longer knows the CPU", amd_host(0x19, 0x90, "AMD Instinct MI300A"), "5.9.0");
  list.add("rr-small-cores", "rr 5.9 may choose a small core, where its event is dead", hybrid_host(), "5.9.0");
  list.add("unknown-cpu", "no table has this CPU", intel_host(0xfe, "Intel Xeon (unknown)")).tick_config = 0x5111c4;
  list.add("unsupported-cpu", "rr does not support a Core 2", intel_host(0x17, "Intel Core 2 (Penryn)")).tick_config =
      0x5101c4;
  list.add("rr-mistakes-cpu", "rr takes a Zen 5 for a Piledriver", amd_host(0x1a, 0x02, "AMD EPYC (Turin)"))
      .counter.most_skid = 3000;
  list.add("cpu-erratum", "Intel lists an erratum on this core's ticks", intel_host(0x55, "Intel Xeon (Skylake)"));
  list.add("big-little", "two Cortex-A76 beside two A55, which overcount", arm_host(0xd0b, 0xd05)).tick_config = 0x21;
  list.add("rr-pmu-name", "a device tree gives the PMUs other names than rr knows", arm_host(0xd0b, 0xd05) + R"(
/sys/bus/event_source/devices/armv8_pmuv3 = <absent>
/sys/bus/event_source/devices/armv8_cortex_a76/type = 8
/sys/bus/event_source/devices/armv8_cortex_a76/cpus = 0-1
/sys/bus/event_source/devices/armv8_cortex_a55/type = 9
/sys/bus/event_source/devices/armv8_cortex_a55/cpus = 2-3
)")
      .tick_config = 0x21;
  list.add("rr-offline-cpu", "an Arm CPU is offline", arm_host(0xd0c) + "/sys/devices/system/cpu/cpu4/online = 0\n");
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
    add_software_faults(list);
    add_awkward_cpus(list);
    std::ranges::move(common_machines(), std::back_inserter(list.all));
    return list.all;
  }();
  return scenarios;
}

Scenario with_cpu(Scenario scenario, const host::CpuId& id) {
  const bool is_arm = id.vendor == "arm";
  const bool small = id.vendor == "intel" && (id.variety == "atom" || id.variety == "lowpower");
  const bool encodable = is_arm ? id.family <= 0xff : id.family >= 6 && id.family <= 0x10e && id.model <= 0xff;
  if ((!is_arm && id.vendor != "intel" && id.vendor != "amd") || (!id.variety.empty() && !small) || !encodable) {
    throw Error(fmt::format("no CPU has the id '{}'", to_string(id)),
                "give intel, amd or arm, then the family and the model in hexadecimal, as in amd-1a-44");
  }
  scenario.host = with_cpu(scenario.host, id);
  scenario.blocker.reset();
  // A core that the table has no event for is taken to count like its vendor's others.
  const events::Core* core = events::look_up_cpu(id).core();
  const uint64_t usual = is_arm ? 0x21 : id.vendor == "amd" ? 0x5100d1 : 0x5111c4;
  scenario.model.tick_config = core != nullptr && core->ticks ? 0 : usual;
  return scenario;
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
