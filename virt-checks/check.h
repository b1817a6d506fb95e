// A check is one function from a Site to a Finding. To add one, write it in checks/, give it a row in checks/list.cc,
// and give whatever it can find a row in quirks.cc and a scenario in pmu/sim/scenarios.cc.
#pragma once

#include <span>

#include "core/host/facts.h"
#include "pmu/counters/machine.h"
#include "virt-checks/finding.h"
#include "virt-checks/subject.h"

namespace tally::checks {

// Where a check runs: the machine is already pinned to `cpu`.
struct Site {
  pmu::counters::Machine& machine;
  const host::Facts& facts;
  int cpu = 0;
  bool thorough = false;
  std::string rr_version;  // empty if there is no rr
  events::RrRelease rr;    // to judge for

  Subject asked;  // the event that the verdicts are about
  bool asked_for_ticks = true;
  Subject subject;               // `asked` or, on an Arm with no branch counter, instructions
  std::vector<Finding> earlier;  // on this CPU

  const host::CoreGroup& group() const { return facts.cpu.group_of(cpu); }
  events::CpuEntry cpu_entry() const { return events::look_up_cpu(group().id); }
  bool has_trait(std::string_view trait) const;
  // An allowed CPU with the same kind of core.
  std::optional<int> other_cpu() const;
  // "rr 5.9.0" or "rr master".
  std::string rr_name() const;
  // How late an interrupt can be on this core, by rr's table.
  uint64_t skid_margin() const;
  size_t repeats(size_t usual) const { return thorough ? 10 * usual : usual; }
  const Finding* finding_of(std::string_view id) const;
};

struct Check {
  enum Reach { each_cpu, host };

  std::string_view id;
  Level level;
  Reach reach;
  // It is skipped if one of these earlier checks has failed, so that a fault is reported once, as itself.
  std::string_view needs;
  Finding (*run)(const Site& site);
  bool also_software = false;  // Tally's own engines need it too
};

// Root causes first.
std::span<const Check> all_checks();
// What can be said from a CPU's id alone.
std::span<const Check> cpu_model_checks();

}  // namespace tally::checks
