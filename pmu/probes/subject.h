// A program-level event, taken apart.
#pragma once

#include "core/types.h"
#include "events/event.h"
#include "pmu/inline_events.h"

namespace tally::pmu::probes {

inline constexpr size_t debug_registers = 4;

struct Subject {
  using Kind = events::ProgramEvent::Kind;

  size_t event = 0;  // an index of Job::events
  Kind kind{};
  std::string label;    // the event's name, for messages
  std::string name;     // of a function, variable or source file; empty for a raw address
  std::string module;   // what follows '@'
  long number = 0;      // of a line, system call or signal
  uint64_t offset = 0;  // within the variable or, with no name, from address 0
  std::optional<uint64_t> length;
  InlineNeeds needs = 0;  // of each occurrence, from a driver that finds it with no stop

  bool is_watch() const { return kind == Kind::write || kind == Kind::access; }
  bool is_allocation() const { return kind == Kind::allocation || kind == Kind::allocated_bytes; }
  // Whether it is found by looking in the program's modules.
  bool needs_search() const { return !name.empty() || is_allocation(); }
  bool names_module(std::string_view path) const;
};

// Throws if the text makes no sense, or names an unknown system call or signal.
Subject parse_subject(const events::Event& event, size_t index);

}  // namespace tally::pmu::probes
