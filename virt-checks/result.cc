#include "virt-checks/result.h"

#include "core/text.h"

namespace tally::checks {

std::optional<double> AccuracyRow::error_per_interrupt() const {
  // A dead counter's error has nothing to do with interrupts.
  if (interrupts.value_or(0) == 0 || greatest == 0) return std::nullopt;
  return static_cast<double>(total_error) / static_cast<double>(*interrupts);
}

std::optional<double> AccuracyRow::error_per_fault() const {
  if (page_faults == 0) return std::nullopt;
  return static_cast<double>(total_error) / static_cast<double>(page_faults);
}

std::string Result::pmu() const {
  for (const Finding& finding : findings) {
    if (finding.id != "pmu") continue;
    if (finding.quirk == "hybrid") return "present";
    return finding.inconclusive ? "unknown" : to_string(finding.observed);
  }
  return "unknown";
}

std::string Result::taskset() const {
  std::vector<int> passing;
  for (const CpuVerdicts& each : cpus) {
    if (each.verdicts[required] == Verdict::pass) passing.push_back(each.cpu);
  }
  return passing.size() == cpus.size() ? "" : format_cpu_list(passing);
}

Status Result::reported_status(const Finding& finding) const {
  const bool aside =
      finding.level == Level::software ? required != Level::software : finding.spares_rr && required == Level::rr;
  return aside ? std::min(finding.status, Status::warn) : finding.status;
}

const Finding* Result::obstacle(Level level) const {
  for (const Finding& finding : findings) {
    if (verdicts[level] != Verdict::pass && verdict_of(finding, level) == verdicts[level]) return &finding;
  }
  return nullptr;
}

}  // namespace tally::checks
