// The checks, by the file that holds them. list.cc puts them in order.
#pragma once

#include "virt-checks/check.h"

namespace tally::checks {

// presence.cc: is there a counter?
Finding check_pmu(const Site& site);
Finding check_counter(const Site& site);
Finding check_counters(const Site& site);
// Whether a hypervisor lets instructions count, and seems to withhold the event that was asked for.
bool is_behind_filter(const Site& site);
// How many copies of the event `counters` found to count together. Nothing if it has not run.
std::optional<uint64_t> usable_counters(const Site& site);

// exactness.cc: does it count exactly?
Finding check_mixed_branches(const Site& site);
Finding check_taken_branches(const Site& site);
Finding check_not_taken_branches(const Site& site);
Finding check_long_run(const Site& site);
Finding check_system_calls(const Site& site);
Finding check_page_faults(const Site& site);
Finding check_signals(const Site& site);
Finding check_context_switches(const Site& site);
Finding check_load(const Site& site);
Finding check_migration(const Site& site);
Finding check_locked_instructions(const Site& site);
Finding check_rep_instructions(const Site& site);
Finding check_cpuid(const Site& site);
Finding check_vector_instructions(const Site& site);
Finding check_x87_instructions(const Site& site);
Finding check_wrap(const Site& site);
Finding check_instructions(const Site& site);
Finding check_branches(const Site& site);

// reading.cc: do the other ways to use it agree?
Finding check_groups(const Site& site);
Finding check_other_task(const Site& site);
Finding check_direct_read(const Site& site);
Finding check_in_txcp(const Site& site);
Finding check_speclockmap(const Site& site);

// interrupts.cc and rehearsal.cc
Finding check_minimum_period(const Site& site);
Finding check_interrupt_delivery(const Site& site);
Finding check_kernel_entry(const Site& site);
Finding check_skid(const Site& site);
Finding check_xen_zero_counter(const Site& site);
Finding check_overflow_count(const Site& site);
Finding check_period_change(const Site& site);
Finding check_throttling(const Site& site);
Finding check_interrupt_migration(const Site& site);
Finding check_pebs_time(const Site& site);
Finding check_rehearsal(const Site& site);

// rr_cpu.cc: does this rr know the CPU and its PMU?
Finding check_rr_cpu(const Site& site);
Finding check_rr_event(const Site& site);
Finding check_rr_event_by_table(const Site& site);
Finding check_rr_pmu(const Site& site);
Finding check_rr_counters(const Site& site);

// preflight.cc: what else does rr need?
Finding check_procfs(const Site& site);
Finding check_paranoid(const Site& site);
Finding check_ptrace(const Site& site);
Finding check_seccomp_filters(const Site& site);
Finding check_kernel(const Site& site);
Finding check_timestamp_trap(const Site& site);
Finding check_cpuid_faulting(const Site& site);
Finding check_atomics(const Site& site);
Finding check_portability(const Site& site);

// "gives EPERM", for what Machine::attempt() returns.
std::string describe_outcome(int outcome);

// software.cc: what else do Tally's own engines, the gate and replay need?
Finding check_cpu_profiles(const Site& site);
Finding check_code_patching(const Site& site);
Finding check_code_cache(const Site& site);
Finding check_address_space(const Site& site);

// advisories.cc: what do the host's facts alone say?
Finding check_errata(const Site& site);
Finding check_freeze_on_smi(const Site& site);
Finding check_nmi_watchdog(const Site& site);
Finding check_hybrid(const Site& site);
Finding check_speclockmap_by_table(const Site& site);
Finding check_hybrid_by_table(const Site& site);

}  // namespace tally::checks
