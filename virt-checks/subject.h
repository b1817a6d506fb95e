// The event that checks measure. Every check takes it as a parameter, so the code that tests conditional branches on
// one machine tests instructions on another.
#pragma once

#include "core/host/cpu.h"
#include "events/cpu_table.h"

namespace tally::checks {

struct Subject {
  std::string name;
  events::Encoding event;
  std::optional<events::Encoding> minus;  // to be subtracted
  events::Portable counts = events::Portable::cond_branches;
};

Subject tick_subject(const events::TickEvent& ticks, const host::CoreGroup& group);
// The table's tick event for a kind of core, and then any others that are worth trying. Never empty.
std::vector<Subject> tick_subjects(const host::CoreGroup& group);
// For `instructions` or `branches`.
Subject generic_subject(events::Portable counts, const host::Cpu& cpu, const host::CoreGroup& group);
// "instructions", "branches", or a raw code and what it should count: "r11=instructions". Throws on anything else.
Subject parse_subject(std::string_view text, const host::Cpu& cpu, const host::CoreGroup& group);

// "conditional branches", and so on.
std::string_view describe_counts(events::Portable counts);

}  // namespace tally::checks
