// Machines that people really have, cut down to four CPUs. The numbers of counters and the files follow Linux's drivers
// and KVM. Skids are assumed: within rr's margin, but for the rare late interrupt of a Zen.

#include <cerrno>

#include "pmu/sim/hosts.h"
#include "pmu/sim/scenarios.h"

namespace tally::pmu::sim {
namespace {

// The return from an interrupt or a fault retires in user mode.
Model x86_metal() {
  return {.miscounts = {{Occasion::timer_interrupt, 1, 1, true}, {Occasion::page_fault, 1, 1, true}}};
}

// The NMI watchdog takes the fixed counter of cycles, and leaves the general ones free.
Model intel_metal(size_t counters) {
  Model model = x86_metal();
  model.counter = {.least_skid = 2, .most_skid = 70};
  model.counters = counters;
  model.cycle_counter = true;
  return model;
}

// Here the watchdog takes one of six counters. Linux has no CPUID faulting for AMD before 6.17.
Model zen_metal() {
  Model model = x86_metal();
  model.counter = {.least_skid = 20, .most_skid = 3000, .rare_skid_one_in = 100};
  model.counters = 6;
  model.counters_in_use = 1;
  model.refusals = {{counters::Ability::trap_cpuid, ENODEV}};
  return model;
}

// A guest's kernel leaves its watchdog off.
Model as_guest(Model model) {
  model.counters_in_use = 0;
  model.precise_samples = false;
  return model;
}

std::string linux_release(std::string_view release) { return "release = " + std::string(release) + "\n"; }
std::string with_watchdog() { return sysctl_line("nmi_watchdog", 1); }
std::string on_kvm(const std::string& host) { return guest_of(host, "KVMKVMKVM"); }

// Linux 6.1 leaves freeze_on_smi off, and has no signal for a ring's watermark.
std::string older_intel_kernel() { return linux_release("6.1.0") + "/sys/devices/cpu/freeze_on_smi = 0\n"; }

Model before_linux_6_10(Model model) {
  model.refusals[counters::Ability::signal_ring_writes] = counters::no_effect;
  return model;
}

void add_intel_machines(std::vector<Scenario>& all) {
  all.push_back({"skylake-server", "a Xeon Gold with TSX, on Debian 12",
                 intel_host(0x55, "Intel(R) Xeon(R) Gold 6148", true) + older_intel_kernel() + with_watchdog(),
                 before_linux_6_10(intel_metal(4)), "5.6.0", ""});

  const std::string laptop = with_cpu(hybrid_host(), {"intel", 6, 0x9a}) + linux_release("6.8.0") + with_watchdog() +
                             "/sys/devices/cpu_core/freeze_on_smi = 0\n/sys/devices/cpu_atom/freeze_on_smi = 0\n";
  Model model = before_linux_6_10(intel_metal(8));
  model.small_core_counters = 6;
  all.push_back(
      {"alder-lake-laptop", "on Ubuntu 24.04, with perf_event_paranoid lowered", laptop, model, "master", ""});
  all.push_back({"alder-lake-packaged-rr", "the same, with Ubuntu's own rr", laptop, model, "5.7.0", "rr-small-cores"});
  model.open_error = EACCES;
  all.push_back(
      {"alder-lake-ubuntu", "the same at Ubuntu's perf_event_paranoid of 4, with CAP_PERFMON",
       laptop + sysctl_line("perf_event_paranoid", 4) + "/proc/self/status = CapEff: 4000000000\\nSeccomp: 0\n", model,
       "master", "paranoid"});
}

void add_amd_machines(std::vector<Scenario>& all) {
  const std::string zen3_desktop = amd_host(0x19, 0x21, "AMD Ryzen 9 5950X") + with_watchdog();
  all.push_back({"zen3-desktop", "a Ryzen 5000 with SpecLockMap turned off", zen3_desktop, zen_metal(), "5.9.0", ""});
  Model speculating = zen_metal();
  speculating.speculates_past_locks = true;
  speculating.miscounts.push_back({Occasion::locked_instruction, 1, 5000});
  all.push_back({"zen3-secure-boot", "the same as it boots, with Secure Boot",
                 zen3_desktop + "/sys/kernel/security/lockdown = none [integrity] confidentiality\n", speculating,
                 "5.9.0", "speclockmap"});

  const std::string zen5_desktop = amd_host(0x1a, 0x44, "AMD Ryzen 9 9950X") + with_watchdog();
  all.push_back({"zen5-desktop", "a Ryzen 9000 at a perf_event_paranoid of 2",
                 zen5_desktop + sysctl_line("perf_event_paranoid", 2), zen_metal(), "5.9.0", ""});
  all.push_back(
      {"zen5-packaged-rr", "a Ryzen 9000 with Ubuntu's rr", zen5_desktop, zen_metal(), "5.7.0", "rr-too-old"});

  Model guest = as_guest(zen_metal());
  guest.counters_backed = 5;
  guest.refusals.clear();  // KVM emulates CPUID faulting
  all.push_back({"kvm-amd-guest", "on an EPYC Milan whose watchdog holds a counter",
                 on_kvm(amd_host(0x19, 0x01, "AMD EPYC 7543")) + dmi_lines("QEMU", "Standard PC"), guest, "5.9.0", ""});
}

void add_rented_machines(std::vector<Scenario>& all) {
  const auto on_aws = [](unsigned model, std::string_view name, std::string_view type) {
    return on_kvm(intel_host(model, name)) + older_intel_kernel() + dmi_lines("Amazon EC2", type);
  };
  Model model = before_linux_6_10(as_guest(intel_metal(8)));
  all.push_back({"aws-whole-pmu", "an m6i.16xlarge, which has a whole socket",
                 on_aws(0x6a, "Intel(R) Xeon(R) Platinum 8375C", "m6i.16xlarge"), model, "5.9.0", ""});
  model.offered = Model::Offered::architectural;
  all.push_back({"aws-partial-pmu", "an m7i.xlarge, if its few events leave out rr's",
                 on_aws(0x8f, "Intel(R) Xeon(R) Platinum 8488C", "m7i.xlarge"), model, "5.9.0", "filtered-event"});

  Model graviton = before_linux_6_10({.counter = {.least_skid = 5, .most_skid = 400, .writable_bits = 32},
                                      .counters = 6,
                                      .cycle_counter = true,
                                      .precise_samples = false,
                                      .direct_read_bits = 0});
  graviton.refusals[counters::Ability::trap_timestamps] = EINVAL;
  all.push_back({"graviton3", "a c7g.16xlarge on Linux 6.1",
                 arm_host(0xd40) + linux_release("6.1.0") + sysctl_line("perf_user_access", 0) +
                     dmi_lines("Amazon EC2", "c7g.16xlarge"),
                 graviton, "5.9.0", ""});
}

void add_wsl_machines(std::vector<Scenario>& all) {
  const std::string wsl = guest_of(intel_host(0xa5, "Intel(R) Core(TM) i7-10700"), "Microsoft Hv") +
                          older_intel_kernel() + linux_release("6.6.87.2-microsoft-standard-WSL2");
  Model model = before_linux_6_10(as_guest(intel_metal(4)));
  model.counter.writable_bits = 32;
  model.refusals[counters::Ability::trap_cpuid] = ENODEV;
  all.push_back({"wsl2", "with a PMU, and perf_event_paranoid lowered", wsl, model, "5.9.0", ""});
  const std::string as_installed = wsl + sysctl_line("perf_event_paranoid", 2);
  all.push_back({"wsl2-as-installed", "the same at its own level of 2", as_installed, model, "5.9.0", "rr-paranoid"});
  all.push_back({"wsl2-no-pmu", "where Windows offers no PMU",
                 as_installed + "/sys/bus/event_source/devices/cpu = <absent>\n", model, "5.9.0", "no-pmu"});
}

}  // namespace

std::vector<Scenario> common_machines() {
  std::vector<Scenario> all;
  add_intel_machines(all);
  add_amd_machines(all);
  add_rented_machines(all);
  add_wsl_machines(all);
  return all;
}

}  // namespace tally::pmu::sim
