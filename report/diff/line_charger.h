#pragma once

#include <unordered_map>

#include "core/project_sources.h"
#include "core/trace/catalog.h"
#include "report/diff/snapshot.h"

namespace tally::report::diff {

// One event's costs in some of a trace's rows.
struct TraceRows {
  std::unordered_map<trace::FrameId, uint64_t> by_frame;  // of samples or instructions
  std::unordered_map<trace::StackId, uint64_t> by_stack;  // of samples or call paths
};

// Charges each cost to the nearest line of the project's own source: the one into which its code was inlined, or else
// the one whose call led to it.
class LineCharger {
 public:
  LineCharger(const trace::Catalog& catalog, const ProjectSources& project, std::span<const trace::CallEdge> edges);

  // With `instructions_may_lack`, a function's cost on its call paths counts where it is more than its instructions'.
  Profile profile_of(const TraceRows& rows, bool instructions_may_lack = false);

 private:
  using Line = uint32_t;  // an index of lines_
  using Function = std::pair<trace::ModuleId, uint64_t>;
  static constexpr Line outside = 0;

  struct OwnLocation {
    Line line = outside;
    uint32_t depth = 0;  // among the frame's locations
  };
  // The part of a function's cost that lies in no line of the project, and so goes to its callers.
  struct FunctionCosts {
    trace::FrameId frame{};
    uint64_t in_instructions = 0;
    uint64_t to_pass_on = 0;
    uint64_t in_paths = 0;
    std::map<Line, uint64_t> by_caller;
  };

  Function function_of(trace::FrameId frame) const;
  Place place_of(trace::FrameId frame, size_t depth) const;
  Place function_place(trace::FrameId frame, size_t depth) const;
  Line intern(const Place& place);
  OwnLocation find_own_location(trace::FrameId frame);
  Line whole_function(trace::FrameId frame);
  Line calling_line(trace::FrameId caller, trace::FrameId callee, Line inherited);
  void find_calling_lines(std::span<const trace::CallEdge> edges);
  void pass_on(const FunctionCosts& function, Profile& profile) const;

  const trace::Catalog& catalog_;
  const ProjectSources& project_;
  std::vector<Place> lines_{1};
  std::map<Place, Line> line_numbers_;
  std::map<std::tuple<trace::ModuleId, trace::StringId, trace::StringId>, bool> is_own_;
  std::vector<OwnLocation> own_locations_;                                   // by frame
  std::map<std::pair<Function, Function>, std::optional<Line>> call_lines_;  // none if there are several
  std::vector<Line> calling_lines_;                                          // by stack
};

}  // namespace tally::report::diff
