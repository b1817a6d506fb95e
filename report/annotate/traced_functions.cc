#include "report/annotate/traced_functions.h"

#include <algorithm>
#include <functional>
#include <set>

#include "core/files.h"
#include "core/symbols/names.h"
#include "report/annotate/listing.h"

namespace tally::annotate {

TracedFunctions::TracedFunctions(const trace::Catalog& catalog)
    : catalog_(catalog), index_of_frame_(catalog.frames.size()) {
  std::map<std::tuple<trace::ModuleId, uint64_t, trace::StringId>, uint32_t> indexes;
  for (uint32_t i = 1; i < catalog.frames.size(); ++i) {
    const trace::Frame& frame = catalog.frames[i];
    const auto locations = catalog.locations(trace::FrameId{i});
    const trace::StringId name = locations.empty() ? trace::StringId::empty : locations.back().function;
    const bool stands_alone = frame.function_address == 0 && name == trace::StringId::empty;
    const uint64_t start = stands_alone ? frame.address : frame.function_address;
    const auto [entry, is_new] = indexes.try_emplace({frame.module, start, name}, functions_.size());
    if (is_new) functions_.push_back({frame.module, start != 0 ? start : frame.address, catalog[name]});
    TracedFunction& function = functions_[entry->second];
    function.address = std::min(function.address, frame.address);
    function.frames.push_back(trace::FrameId{i});
    index_of_frame_[i] = entry->second;
  }
  for (TracedFunction& function : functions_) {
    std::ranges::stable_sort(function.frames, {}, [&](trace::FrameId frame) { return catalog[frame].address; });
    if (function.name.empty()) {
      const std::string_view file = base_name(catalog[function.module].path);
      function.name = fmt::format("{}{}{:#x}", file, file.empty() ? "" : "+", function.address);
    }
  }
}

const TracedFunction* TracedFunctions::of(trace::FrameId frame) const {
  return frame == trace::FrameId::none ? nullptr : &functions_[index_of_frame_[trace::row(frame)]];
}

std::vector<const TracedFunction*> TracedFunctions::find(std::string_view name,
                                                         std::span<const trace::ModuleId> modules) const {
  const symbols::NamePattern pattern(name);
  const auto address = parse_code_address(name);
  const auto holds_copy = [&](trace::FrameId frame) {
    return std::ranges::any_of(catalog_.locations(frame), [&](const trace::Location& location) {
      return pattern.matches_demangled(catalog_[location.function]);
    });
  };
  const auto those_that = [&](const std::function<bool(const TracedFunction&)>& passes) {
    std::vector<const TracedFunction*> found;
    for (const TracedFunction& function : functions_) {
      if (std::ranges::find(modules, function.module) != modules.end() && passes(function)) found.push_back(&function);
    }
    return found;
  };
  auto found =
      those_that([&](const TracedFunction& function) { return function.name == name || function.address == address; });
  if (found.empty()) {
    found = those_that([&](const TracedFunction& function) {
      if (address) return function.address <= *address && *address <= catalog_[function.frames.back()].address;
      return pattern.matches_demangled(function.name) || function.name == symbols::function_name(name);
    });
  }
  if (address || (!found.empty() && catalog_.header.content != trace::Content::samples)) return found;
  const auto holders = those_that([&](const TracedFunction& function) {
    return std::ranges::find(found, &function) == found.end() && std::ranges::any_of(function.frames, holds_copy);
  });
  found.insert(found.end(), holders.begin(), holders.end());
  return found;
}

std::vector<std::string> TracedFunctions::plain_names() const {
  std::set<trace::StringId> names;
  for (const trace::Location& location : catalog_.all_locations) names.insert(location.function);
  std::vector<std::string> plain;

  for (const trace::StringId name : names) symbols::add_name_suggestions(catalog_[name], plain);
  return plain;
}

}  // namespace tally::annotate
