#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/json_field.h"
#include "core/quality.h"

namespace tally::report::diff {

// With no figure above this, the difference of any two fits in an int64_t.
inline constexpr uint64_t largest_count = std::numeric_limits<int64_t>::max();

// Any part may be empty or 0 where the program has no such information.
struct Place {
  std::string module;  // its file name, with no folder
  std::string function;
  std::string file;
  uint32_t line = 0;

  auto operator<=>(const Place&) const = default;
};

using Places = std::map<Place, uint64_t>;

struct Figure {
  uint64_t value = 0;
  Quality quality = Quality::exact;
  std::string engine;
};

struct EventCounts {
  std::string name;
  Figure total;
  std::map<std::string, uint64_t> regions;
  std::optional<Places> places;  // self costs, if the run was profiled
  bool places_are_sampled = false;
};

// What can be compared of one run, whether it came from stat's JSON, a trace or a baseline.
struct Snapshot {
  std::vector<std::string> command;
  int exit_status = 0;
  std::map<std::string, uint64_t> statistics;  // the engine's; a baseline keeps none
  std::map<std::string, std::string> conditions;
  std::vector<std::string> notes;
  std::vector<EventCounts> events;

  // Letter case is ignored, as it is in all event names.
  const EventCounts* find(std::string_view event) const;
};

// Reads what `tally stat --json` writes.
Snapshot snapshot_of_stat(const JsonField& root);

}  // namespace tally::report::diff
