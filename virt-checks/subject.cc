#include "virt-checks/subject.h"

#include <linux/perf_event.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/text.h"

namespace tally::checks {

using events::Portable;

Subject tick_subject(const events::TickEvent& ticks, const host::CoreGroup& group) {
  Subject subject{fmt::format("ticks (r{:x})", ticks.config), events::raw_encoding(ticks.config, group.pmu),
                  std::nullopt, ticks.counts};
  if (ticks.minus) {
    subject.name = fmt::format("ticks (r{:x} - r{:x})", ticks.config, *ticks.minus);
    subject.minus = events::raw_encoding(*ticks.minus, group.pmu);
  }
  return subject;
}

std::vector<Subject> tick_subjects(const host::CoreGroup& group) {
  const events::CpuEntry entry = events::look_up_cpu(group.id);
  std::vector<Subject> subjects;
  if (const events::Core* core = entry.core(); core != nullptr && core->ticks) {
    subjects.push_back(tick_subject(*core->ticks, group));
    // rr may be right where it differs: QEMU gives its Ice Lake servers the number of a Tremont.
    if (entry.rr != nullptr && entry.rr->ticks && entry.rr->ticks != core->ticks) {
      subjects.push_back(tick_subject(*entry.rr->ticks, group));
    }
    return subjects;
  }
  const bool known_vendor = !events::candidate_tick_events(group.id.vendor).empty();
  // Other makers of x86 CPUs follow one of the two.
  for (const std::string& vendor :
       known_vendor ? std::vector{group.id.vendor} : std::vector<std::string>{"intel", "amd"}) {
    for (const auto& ticks : events::candidate_tick_events(vendor)) subjects.push_back(tick_subject(ticks, group));
  }
  return subjects;
}

Subject generic_subject(Portable counts, const host::Cpu& cpu, const host::CoreGroup& group) {
  const bool instructions = counts == Portable::instructions;
  Subject subject{instructions ? "instructions" : "branches", {}, std::nullopt, counts};
  if (const auto code = events::raw_code_of(counts, group.id)) {
    subject.event = events::raw_encoding(*code, group.pmu);
    return subject;
  }
  subject.event.type = PERF_TYPE_HARDWARE;
  subject.event.config = instructions ? PERF_COUNT_HW_INSTRUCTIONS : PERF_COUNT_HW_BRANCH_INSTRUCTIONS;
  if (cpu.groups.size() > 1 && group.pmu) subject.event.config |= uint64_t{group.pmu->type} << PERF_PMU_TYPE_SHIFT;
  return subject;
}

Subject parse_subject(std::string_view text, const host::Cpu& cpu, const host::CoreGroup& group) {
  // In the order of Portable.
  constexpr std::array<std::string_view, 4> kinds{"instructions", "branches", "cond-branches", "taken-branches"};
  const std::string name = to_lower(text);
  const std::vector<std::string_view> parts = split(name, '=');
  const size_t kind = std::ranges::find(kinds, parts.back()) - kinds.begin();
  if (parts.size() == 1 && kind < 2) return generic_subject(static_cast<Portable>(kind), cpu, group);
  const auto code = parts[0].starts_with('r') ? parse_unsigned(parts[0].substr(1), 16) : std::nullopt;
  if (parts.size() != 2 || !code || kind == kinds.size()) {
    throw Error(fmt::format("--event cannot be '{}'", text),
                "give ticks, instructions, branches, or a raw code and what it should count: rCODE=instructions, "
                "branches, cond-branches or taken-branches");
  }
  return {name, events::raw_encoding(*code, group.pmu), std::nullopt, static_cast<Portable>(kind)};
}

std::string_view describe_counts(Portable counts) {
  return std::array{"instructions", "branches", "conditional branches", "taken branches", "calls", "returns", "ticks"}
      .at(static_cast<size_t>(counts));
}

}  // namespace tally::checks
