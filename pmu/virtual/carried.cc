// Which of the simulator's machines the virtual PMU can stand in for. It has the counters, CPUID and a few files in its
// hands, but not the kernel.
#include <algorithm>

#include "core/host/facts.h"
#include "pmu/virtual_pmu.h"

namespace tally::pmu {
namespace {

// Translated code does not stop at these, and Tally's own stops would pass for preemptions.
bool is_unseen(const sim::Miscount& fault) {
  using enum sim::Occasion;
  return std::ranges::count(
             std::array{preemption, locked_instruction, rep_instruction, vector_instruction, x87_instruction},
             fault.occasion) != 0;
}

}  // namespace

std::string why_not_carried(const sim::Scenario& scenario) {
  const host::RecordedSource source(scenario.host);
  const host::Cpu cpu = host::read_cpu(source);
  const sim::Model& model = scenario.model;
  if (cpu.architecture != "x86_64") return "it is not an x86-64 machine";
  if (cpu.groups.size() > 1 || !model.dead_cpus.empty()) return "its cores are not all alike";
  if (std::ranges::any_of(model.miscounts, is_unseen))
    return "it miscounts at moments that the virtual PMU does not see";
  if (model.counter.throttle_after != 0 || model.stamps_samples_late) return "its fault depends on real time";
  const auto is_of_kernel = [](const auto& refusal) { return refusal.first != counters::Ability::trap_cpuid; };
  const host::Kernel kernel = host::read_facts(source).kernel;
  const bool blames_release = !kernel.at_least(4, 7) || kernel.at_least(6, 13);
  if (std::ranges::any_of(model.refusals, is_of_kernel) || blames_release || !source.read("/proc/self/status")) {
    return "its fault is in the kernel or a sandbox, and not in the PMU";
  }
  const bool lacks_features = cpu.x86_level < 3 || !cpu.features.contains("xsavec");
  return lacks_features ? "its fault is in the instruction set, and not in the PMU" : "";
}

}  // namespace tally::pmu
