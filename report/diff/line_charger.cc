#include "report/diff/line_charger.h"

#include <algorithm>

#include "core/files.h"

namespace tally::report::diff {
namespace {

constexpr size_t outermost = SIZE_MAX;

uint64_t scaled_down(uint64_t value, uint64_t numerator, uint64_t denominator) {
  return static_cast<uint64_t>(static_cast<__uint128_t>(value) * numerator / denominator);
}

}  // namespace

LineCharger::LineCharger(const trace::Catalog& catalog, const ProjectSources& project,
                         std::span<const trace::CallEdge> edges)
    : catalog_(catalog), project_(project) {
  own_locations_.reserve(catalog.frames.size());
  for (uint32_t frame = 0; frame < catalog.frames.size(); ++frame) {
    own_locations_.push_back(find_own_location(trace::FrameId{frame}));
  }
  find_calling_lines(edges);
}

LineCharger::Function LineCharger::function_of(trace::FrameId frame) const {
  return {catalog_[frame].module, catalog_[frame].function_address};
}

// An address would differ from build to build, so the unnamed code of a module is one function.
Place LineCharger::place_of(trace::FrameId frame, size_t depth) const {
  Place place = {.module = std::string(base_name(catalog_[catalog_[frame].module].path))};
  if (const auto locations = catalog_.locations(frame); !locations.empty()) {
    const trace::Location& location = locations[std::min(depth, locations.size() - 1)];
    place.function = catalog_[location.function];
    place.file = catalog_[location.file];
    place.line = location.line;
  }
  if (place.function.empty()) place.function = "[unknown]";
  return place;
}

Place LineCharger::function_place(trace::FrameId frame, size_t depth) const {
  Place place = place_of(frame, depth);
  return {std::move(place.module), std::move(place.function)};
}

LineCharger::Line LineCharger::intern(const Place& place) {
  const auto [found, is_new] = line_numbers_.try_emplace(place, lines_.size());
  if (is_new) lines_.push_back(place);
  return found->second;
}

// Compilers give line 0 to code that several lines share. The line around it then says more.
LineCharger::OwnLocation LineCharger::find_own_location(trace::FrameId frame) {
  const trace::ModuleId module = catalog_[frame].module;
  const std::span<const trace::Location> locations = catalog_.locations(frame);
  std::optional<uint32_t> found;
  for (uint32_t depth = 0; depth < locations.size(); ++depth) {
    const trace::Location& location = locations[depth];
    const auto [is_own, is_new] = is_own_.try_emplace({module, location.function, location.file});
    if (is_new)
      is_own->second = project_.owns(catalog_[module].path, catalog_[location.function], catalog_[location.file]);
    if (!is_own->second) continue;
    if (!found || location.line != 0) found = depth;
    if (location.line != 0) break;
  }
  return found ? OwnLocation{intern(place_of(frame, *found)), *found} : OwnLocation{};
}

// For a cost that is known to be an own function's, and no more.
LineCharger::Line LineCharger::whole_function(trace::FrameId frame) {
  if (own_locations_[row(frame)].line == outside) return outside;
  Place place = place_of(frame, outermost);
  if (!project_.owns(catalog_[catalog_[frame].module].path, place.function, place.file)) return outside;
  place.line = 0;
  return intern(place);
}

LineCharger::Line LineCharger::calling_line(trace::FrameId caller, trace::FrameId callee, Line inherited) {
  const trace::Frame& frame = catalog_[caller];
  const bool is_call_site =
      catalog_.header.content == trace::Content::samples || frame.address != frame.function_address;
  Line line = outside;
  if (is_call_site) {
    line = own_locations_[row(caller)].line;
  } else if (const auto known = call_lines_.find({function_of(caller), function_of(callee)});
             known != call_lines_.end() && known->second) {
    line = *known->second;
  } else {
    line = whole_function(caller);
  }
  return line == outside ? inherited : line;
}

// A whole call path names only functions. The edges give the line, where one function calls another from just one.
void LineCharger::find_calling_lines(std::span<const trace::CallEdge> edges) {
  calling_lines_.resize(catalog_.stacks.size(), outside);
  if (lines_.size() == 1) return;
  for (const trace::CallEdge& edge : edges) {
    if (catalog_.header.content != trace::Content::exact_paths || edge.site == trace::FrameId::none) continue;
    const Line line = own_locations_[row(edge.site)].line;
    const auto known = call_lines_.try_emplace({function_of(edge.site), function_of(edge.callee)}, line).first;
    if (known->second != line) known->second.reset();
  }
  for (size_t i = 0; i < catalog_.stacks.size(); ++i) {
    const trace::Stack& stack = catalog_.stacks[i];
    const trace::FrameId caller = catalog_[stack.parent].frame;
    if (caller == trace::FrameId::none) continue;
    calling_lines_[i] = calling_line(caller, stack.frame, calling_lines_[row(stack.parent)]);
  }
}

Profile LineCharger::profile_of(const TraceRows& rows, bool instructions_may_lack) {
  const trace::Content content = catalog_.header.content;
  Profile profile = {.callers = content == trace::Content::exact_paths ? Callers::by_function
                                : catalog_.stacks.size() > 2           ? Callers::by_line
                                                                       : Callers::unknown};
  std::map<Function, FunctionCosts> functions;
  for (const auto& [frame, cost] : rows.by_frame) {
    profile.places[place_of(frame, 0)] += cost;
    FunctionCosts& function = functions[function_of(frame)];
    function.frame = std::max(function.frame, frame);
    function.in_instructions += cost;
    if (const auto [line, depth] = own_locations_[row(frame)]; line != outside) {
      // Of the functions that were inlined there, the one that the line itself calls.
      profile.charges[lines_[line]].parts[function_place(frame, depth - (depth != 0))] += cost;
    } else {
      function.to_pass_on += cost;
    }
  }
  for (const auto& [stack, cost] : rows.by_stack) {
    const trace::FrameId frame = catalog_[stack].frame;
    if (content == trace::Content::samples && own_locations_[row(frame)].line != outside) continue;
    FunctionCosts& function = functions[function_of(frame)];
    function.frame = std::max(function.frame, frame);
    function.in_paths += cost;
    function.by_caller[calling_lines_[row(stack)]] += cost;
  }
  for (auto& [key, function] : functions) {
    if (instructions_may_lack && function.in_paths > function.in_instructions) {
      const uint64_t rest = function.in_paths - function.in_instructions;
      const Place place = function_place(function.frame, outermost);
      const Line line = whole_function(function.frame);
      profile.places[place] += rest;
      (line != outside ? profile.charges[lines_[line]].parts[place] : function.to_pass_on) += rest;
    }
    if (function.to_pass_on != 0) pass_on(function, profile);
  }
  if (profile.charges.size() == profile.charges.count({})) profile.charges.clear();
  return profile;
}

void LineCharger::pass_on(const FunctionCosts& function, Profile& profile) const {
  const Place place = function_place(function.frame, outermost);
  if (function.in_paths == 0) {
    profile.charges[{}].parts[place] += function.to_pass_on;
    return;
  }
  // The callers' costs are the shares themselves, unless own code was inlined in the function, as in a template.
  profile.has_estimates |= function.to_pass_on != function.in_paths && function.by_caller.size() > 1;
  uint64_t paths = 0;
  uint64_t passed = 0;
  for (const auto& [line, cost] : function.by_caller) {
    const uint64_t share = scaled_down(function.to_pass_on, paths += cost, function.in_paths) - passed;
    passed += share;
    if (share != 0) profile.charges[lines_[line]].parts[place] += share;
  }
}

}  // namespace tally::report::diff
