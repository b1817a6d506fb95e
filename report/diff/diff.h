// The difference between two runs, in exact integers. Nothing in this folder does I/O.
//
// Each side is first reduced to a Snapshot. compare() then decides whether the two may be compared at all, takes the
// differences by total, region, function and line, and judges them against limits. `tally diff`, `tally gate` and the
// viewer all show the resulting Diff.
#pragma once

#include <algorithm>

#include "report/diff/limit.h"
#include "report/diff/snapshot.h"

namespace tally::report::diff {

struct Change {
  uint64_t before = 0;
  uint64_t after = 0;

  int64_t delta() const { return static_cast<int64_t>(after - before); }
  uint64_t magnitude() const { return after > before ? after - before : before - after; }
};

template <typename Row>
void sort_largest_first(std::vector<Row>& rows) {
  std::ranges::stable_sort(rows, std::greater{},
                           [](const Row& row) { return std::pair(row.change.magnitude(), row.change.delta()); });
}

struct FunctionChange {
  std::string function;
  std::string module;
  Change change;
};

struct LineChange {
  Place place;                         // in the new run; or in the old, if the line is only there
  std::optional<uint32_t> moved_from;  // its number in the old run, if that was another
  Change change;
  std::vector<FunctionChange> parts;  // of a line that is charged with library code
};

// The function of the row for the costs that no line of the project led to.
inline constexpr std::string_view outside_the_project = "[outside the project]";

// Each list has the largest change first, and no rows that have not changed.
struct ProfileChanges {
  std::vector<FunctionChange> functions;
  std::vector<LineChange> self_lines;
  // If `is_charged`, the project's own lines and one row for the rest, which is never first. Otherwise `self_lines`.
  std::vector<LineChange> lines;
  bool is_charged = false;
};

struct RegionChange {
  std::string name;
  Change change;
  bool is_in_both = false;
  bool exceeds_limit = false;
  ProfileChanges within;
};

struct EventDiff {
  std::string name;
  Figure before;
  Figure after;
  std::optional<Limit> limit;
  bool exceeds_limit = false;  // the total does
  bool is_total_judged = true;
  std::vector<RegionChange> regions;  // all, with the largest change first
  ProfileChanges within;

  Change total() const { return {before.value, after.value}; }
  bool has_regressed() const;
};

enum class Verdict { pass, regressed, not_comparable };

struct Diff {
  Verdict verdict = Verdict::pass;
  std::vector<std::string> obstacles;  // why the runs are not comparable
  std::vector<std::string> notes;
  std::vector<EventDiff> events;  // only totals, if the verdict is not_comparable
};

struct Rules {
  std::vector<std::string> events;  // none means all those of the old run
  std::optional<Limit> limit;       // for the total and the regions of each event
  std::map<std::string, Limit> limit_by_event;
  bool judges_only_regions = false;
  bool force = false;  // judge in spite of obstacles, which are still listed

  std::optional<Limit> limit_for(std::string_view event) const;
};

// Throws if the rules name an event that neither run has.
Diff compare(const Snapshot& before, const Snapshot& after, const Rules& rules = {});

// Whether a run has this condition only if its program made use of the thing. If just one of two runs has it, the
// program has changed, and not the host.
bool is_recorded_on_use(std::string_view condition);
// "libc was 2.36, and is now 2.37".
std::string describe_difference(std::string_view condition, const std::optional<std::string>& before,
                                const std::optional<std::string>& after);
// "pass", "regressed" or "not_comparable".
std::string_view to_string(Verdict verdict);
// As docs/schemas/diff.schema.json has it. Each list of functions or lines is cut after `top` rows.
Json to_json(const Diff& diff, size_t top = SIZE_MAX);

}  // namespace tally::report::diff
