#include "virt-checks/checks/checks.h"

namespace tally::checks {

constexpr bool also_software = true;

std::span<const Check> all_checks() {
  using enum Level;
  constexpr Check::Reach cpu = Check::each_cpu, host = Check::host;
  static constexpr auto checks = std::to_array<Check>({
      {"pmu", counting, cpu, "", check_pmu},
      {"counter", counting, cpu, "pmu", check_counter},

      {"mixed-branches", counting, cpu, "counter", check_mixed_branches},
      {"taken-branches", counting, cpu, "mixed-branches", check_taken_branches},
      {"not-taken-branches", counting, cpu, "taken-branches", check_not_taken_branches},
      {"long-run", counting, cpu, "not-taken-branches", check_long_run},
      {"system-calls", counting, cpu, "long-run", check_system_calls},
      {"page-faults", counting, cpu, "long-run", check_page_faults},
      {"signals", counting, cpu, "system-calls", check_signals},
      {"context-switches", counting, cpu, "system-calls", check_context_switches},
      {"load", counting, cpu, "context-switches", check_load},
      {"migration", counting, cpu, "context-switches", check_migration},
      {"locked-instructions", counting, cpu, "long-run", check_locked_instructions},
      {"speclockmap", counting, cpu, "counter", check_speclockmap},
      {"rep-instructions", counting, cpu, "long-run", check_rep_instructions},
      {"cpuid", counting, cpu, "long-run", check_cpuid},
      {"vector-instructions", counting, cpu, "long-run", check_vector_instructions},
      {"x87-instructions", counting, cpu, "long-run", check_x87_instructions},
      {"wrap", counting, cpu, "long-run", check_wrap},
      {"counters", counting, cpu, "long-run", check_counters},
      {"groups", counting, cpu, "counters", check_groups},
      {"other-task", counting, cpu, "groups context-switches", check_other_task},
      {"errata", counting, cpu, "pmu", check_errata},
      {"direct-read", advice, cpu, "system-calls", check_direct_read},
      {"in-txcp", advice, cpu, "long-run", check_in_txcp},
      {"instructions", advice, cpu, "system-calls page-faults cpuid x87-instructions", check_instructions},
      {"branches", advice, cpu, "system-calls page-faults cpuid x87-instructions", check_branches},

      {"interrupt-delivery", overflow, cpu, "mixed-branches", check_interrupt_delivery},
      {"skid", overflow, cpu, "interrupt-delivery long-run", check_skid},
      {"kernel-entry", overflow, cpu, "skid", check_kernel_entry},
      {"xen-zero-counter", overflow, cpu, "interrupt-delivery long-run", check_xen_zero_counter},
      {"overflow-count", overflow, cpu, "xen-zero-counter", check_overflow_count},
      {"rehearsal", overflow, cpu, "skid overflow-count context-switches", check_rehearsal},
      {"period-change", rr, cpu, "interrupt-delivery", check_period_change},
      {"throttling", advice, cpu, "interrupt-delivery", check_throttling},
      {"interrupt-migration", advice, cpu, "interrupt-delivery migration", check_interrupt_migration},
      {"pebs-time", advice, cpu, "skid", check_pebs_time},

      {"rr-cpu", rr, cpu, "", check_rr_cpu},
      {"rr-event", rr, cpu, "mixed-branches rr-cpu", check_rr_event},
      {"rr-pmu", rr, cpu, "pmu rr-cpu", check_rr_pmu},
      {"rr-counters", rr, cpu, "counters", check_rr_counters},
      {"minimum-period", rr, cpu, "interrupt-delivery", check_minimum_period},
      {"freeze-on-smi", rr, cpu, "pmu", check_freeze_on_smi},
      {"procfs", rr, host, "", check_procfs, also_software},
      {"paranoid", rr, host, "procfs", check_paranoid},
      {"ptrace", rr, host, "", check_ptrace, also_software},
      {"seccomp-filters", rr, host, "", check_seccomp_filters, also_software},
      {"kernel", rr, host, "", check_kernel},
      {"timestamp-trap", rr, host, "", check_timestamp_trap},
      {"atomics", rr, host, "", check_atomics},
      {"cpuid-faulting", advice, host, "", check_cpuid_faulting},
      {"portability", advice, host, "", check_portability},
      {"nmi-watchdog", advice, host, "pmu", check_nmi_watchdog},
      {"hybrid", advice, host, "pmu", check_hybrid},

      {"cpu-profiles", software, host, "", check_cpu_profiles},
      {"code-patching", software, host, "procfs ptrace", check_code_patching},
      {"code-cache", software, host, "", check_code_cache},
      {"address-space", software, host, "", check_address_space},
  });
  return checks;
}

std::span<const Check> cpu_model_checks() {
  using enum Level;
  constexpr auto unmeasured = [](const Site&) {
    return skip("its counters, kernel and permissions can be tested only on the machine itself").unsure();
  };
  static constexpr auto checks = std::to_array<Check>({
      {"pmu", counting, Check::host, "", unmeasured, also_software},
      {"errata", counting, Check::each_cpu, "", check_errata},
      {"speclockmap", counting, Check::each_cpu, "", check_speclockmap_by_table},
      {"rr-cpu", rr, Check::each_cpu, "", check_rr_cpu},
      {"rr-event", rr, Check::each_cpu, "rr-cpu", check_rr_event_by_table},
      {"hybrid", advice, Check::host, "", check_hybrid_by_table},
  });
  return checks;
}

}  // namespace tally::checks
