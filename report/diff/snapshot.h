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

// The cost of one line of the project's own source, with that of the library code that it calls or has inlined.
struct Charge {
  Places parts;       // by function
  uint32_t text = 0;  // a hash of the line's text, if that is known
};

// What a profile knows of the calls that led to a cost.
enum class Callers { unknown, by_function, by_line };

// The costs of a run or of a region.
struct Profile {
  Places places;  // self costs
  // The same costs by the project's lines, with the rest under an empty Place. Empty if no such line ran.
  std::map<Place, Charge> charges;
  Callers callers = Callers::unknown;
  bool has_estimates = false;  // some function's cost was shared out among its callers in proportion
  bool is_sampled = false;
};

struct Figure {
  uint64_t value = 0;
  Quality quality = Quality::exact;
  std::string engine;
};

struct EventCounts {
  std::string name;
  Figure total;
  std::map<std::string, uint64_t> regions;
  std::optional<Profile> profile;
  std::map<std::string, Profile> region_profiles;
};

// What can be compared of one run, whether it came from stat's JSON, a trace or a baseline.
struct Snapshot {
  std::vector<std::string> command;
  int exit_status = 0;
  std::map<std::string, uint64_t> statistics;  // the engine's; a baseline keeps none
  std::map<std::string, std::string> conditions;
  std::vector<std::string> notes;
  std::vector<EventCounts> events;
  std::map<std::string, uint64_t> region_entries;  // a baseline of the first format has none

  // Letter case is ignored, as it is in all event names.
  const EventCounts* find(std::string_view event) const;
};

// Reads what `tally stat --json` writes.
Snapshot snapshot_of_stat(const JsonField& root);

}  // namespace tally::report::diff
