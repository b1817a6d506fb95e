// Examining simulated machines, for tests.
#pragma once

#include <algorithm>
#include <set>

#include "core/text.h"
#include "pmu/sim/simulator.h"
#include "virt-checks/examine.h"

namespace tally::checks {

inline Result examine_scenario(const pmu::sim::Scenario& scenario, Plan plan = {}) {
  plan.time_limit = 0;
  plan.rr_version = scenario.rr_version;
  return examine(*pmu::sim::make_simulated_machine(scenario), plan);
}

// Each quirk that was found, once, in alphabetical order. That an Arm has no translate engine is left out.
inline std::string quirks_of(const Result& result) {
  std::set<std::string> quirks;
  for (const Finding& finding : result.findings) {
    if (!finding.quirk.empty() && finding.quirk != "no-translation") quirks.insert(finding.quirk);
  }
  return join(std::vector<std::string>(quirks.begin(), quirks.end()), " ");
}

// The quirks that keep a verdict from passing, in order.
inline std::string blockers_of(const Result& result, Level level = Level::rr) {
  std::vector<std::string> quirks;
  for (const Finding& finding : result.findings) {
    if (verdict_of(finding, level) == Verdict::pass || std::ranges::count(quirks, finding.quirk) != 0) continue;
    quirks.push_back(finding.quirk);
  }
  return join(quirks, " ");
}

inline bool mentions(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

// The first letters of the three verdicts on the hardware: "pff" if only counting passes.
inline std::string verdicts_of(const Result& result) {
  std::string letters;
  for (const Level level : {Level::counting, Level::overflow, Level::rr})
    letters += to_string(result.verdicts[level]).front();
  return letters;
}

inline Finding finding_in(const Result& result, std::string_view check) {
  return result.findings.at(std::ranges::find(result.findings, check, &Finding::id) - result.findings.begin());
}

inline Plan plan_for(std::string event) {
  return {.event = [event = std::move(event)](const host::Cpu& cpu, const host::CoreGroup& group) {
    return parse_subject(event, cpu, group);
  }};
}

}  // namespace tally::checks
