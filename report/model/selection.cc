#include "report/model/selection.h"

#include <algorithm>
#include <numeric>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"

namespace tally::report {
namespace {

// Takes the longest event name from the front of a comma list, since a name may have commas of its own.
size_t take_event(const std::vector<std::string>& known, std::string_view& list) {
  for (size_t end = list.size(); end != std::string_view::npos && end != 0; end = list.rfind(',', end - 1)) {
    const std::string_view name = trim(list.substr(0, end));
    // Symbols that differ only in case are different events.
    auto found = std::ranges::find(known, name);
    if (found == known.end()) found = std::ranges::find(known, to_lower(name), to_lower);
    if (found == known.end()) continue;
    list.remove_prefix(std::min(list.size(), end + 1));
    return found - known.begin();
  }
  const std::string_view name = split(list, ',').front();
  throw Error(fmt::format("the trace has no event '{}'", name), suggest(name, known, "it has " + join(known, ", ")));
}

struct Candidate {
  int id;
  std::string_view name;
};

// Clears the flags of the candidates that no pattern matches.
void narrow(std::vector<bool>& flags, std::span<const Candidate> candidates, std::span<const std::string> patterns,
            std::string_view kind) {
  if (patterns.empty()) return;
  std::vector<bool> matched(flags.size());
  for (const std::string& pattern : patterns) {
    const std::optional<int64_t> id = parse_signed(pattern);
    bool found = false;
    for (size_t i = 1; i < candidates.size(); ++i) {
      if (id == candidates[i].id || matches_pattern(pattern, candidates[i].name)) matched[i] = found = true;
    }
    if (found) continue;
    throw Error(fmt::format("the trace has no {} '{}'", kind, pattern),
                fmt::format("list them with 'tally report --view leaf --by {}'", kind));
  }
  for (size_t i = 0; i < flags.size(); ++i) flags[i] = flags[i] && matched[i];
}

}  // namespace

std::vector<size_t> select_events(const trace::Header& header, std::span<const std::string> names) {
  std::vector<size_t> selected(names.empty() ? header.events.size() : 0);
  std::iota(selected.begin(), selected.end(), 0);
  std::vector<std::string> known;
  known.reserve(header.events.size());
  for (const trace::EventType& event : header.events) known.push_back(event.name);
  for (std::string_view list : names) {
    do {
      const size_t index = take_event(known, list);
      if (std::ranges::count(selected, index) == 0) selected.push_back(index);
    } while (!list.empty());
  }
  return selected;
}

std::vector<bool> select_threads(const trace::Catalog& catalog, const Selection& selection) {
  const std::vector<std::string_view> names = process_names(catalog);
  std::vector<Candidate> processes;
  std::vector<Candidate> threads;
  for (size_t i = 0; i < catalog.threads.size(); ++i) {
    processes.push_back({raw(catalog.threads[i].pid), names[i]});
    threads.push_back({raw(catalog.threads[i].tid), catalog.threads[i].name});
  }
  std::vector<bool> flags(catalog.threads.size(), true);
  narrow(flags, processes, selection.processes, "process");
  narrow(flags, threads, selection.threads, "thread");
  return flags;
}

const trace::Region& select_region(const trace::Catalog& catalog, std::string_view name) {
  const std::vector<trace::Region>& regions = catalog.summary.regions;
  const auto region = std::ranges::find(regions, name, &trace::Region::name);
  if (region == regions.end()) {
    std::vector<std::string> known;
    std::ranges::transform(regions, std::back_inserter(known), &trace::Region::name);
    throw Error(fmt::format("the trace has no region '{}'", name),
                suggest(name, known, known.empty() ? "it has none" : "it has " + join(known, ", ")));
  }
  const auto is_above_zero = [](const auto& count) { return count.second != 0; };
  if (region->scopes.empty() && std::ranges::any_of(region->counts, is_above_zero)) {
    throw Error(fmt::format("the trace has only the totals of region '{}'", name), "record it again with --exact");
  }
  return *region;
}

std::vector<size_t> columns_by_event(const Profile& profile) {
  std::vector<size_t> columns(profile.catalog->header.events.size(), no_column);
  for (size_t column = 0; column < profile.events.size(); ++column) columns[profile.events[column].index] = column;
  return columns;
}

}  // namespace tally::report
