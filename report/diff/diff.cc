#include "report/diff/diff.h"

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"
#include "report/diff/place_changes.h"

namespace tally::report::diff {
namespace {

// Each key of either map, with its value in both.
template <typename Value>
auto side_by_side(const std::map<std::string, Value>& before, const std::map<std::string, Value>& after) {
  std::map<std::string, std::pair<std::optional<Value>, std::optional<Value>>> both;
  for (const auto& [key, value] : before) both[key].first = value;
  for (const auto& [key, value] : after) both[key].second = value;
  return both;
}

std::vector<std::string> event_names_of(const Snapshot& snapshot) {
  std::vector<std::string> names(snapshot.events.size());
  std::ranges::transform(snapshot.events, names.begin(), &EventCounts::name);
  return names;
}

void check_named_events(const Snapshot& before, const Snapshot& after, const Rules& rules) {
  std::vector<std::string> named = rules.events;
  for (const auto& [event, limit] : rules.limit_by_event) named.push_back(event);
  for (const std::string& event : named) {
    if (before.find(event) != nullptr || after.find(event) != nullptr) continue;
    const std::vector<std::string> known = event_names_of(after);
    throw Error(fmt::format("neither run counted '{}'", event),
                suggest(event, known, "choose from " + join(known, ", ")));
  }
}

// An event with a limit of its own is among them, so that no limit goes unchecked in silence.
std::vector<std::string> events_to_compare(const Snapshot& before, const Rules& rules) {
  std::vector<std::string> names = rules.events.empty() ? event_names_of(before) : rules.events;
  for (const auto& [event, limit] : rules.limit_by_event) {
    if (std::ranges::count(names, to_lower(event), to_lower) == 0) names.push_back(event);
  }
  return names;
}

void find_condition_obstacles(const Snapshot& before, const Snapshot& after, Diff& diff) {
  for (const auto& [key, values] : side_by_side(before.conditions, after.conditions)) {
    if (is_recorded_on_use(key) && !(values.first && values.second)) continue;
    if (values.first != values.second) diff.obstacles.push_back(describe_difference(key, values.first, values.second));
  }
}

void find_figure_obstacles(const EventDiff& event, Diff& diff) {
  // These two have only calls, lines and accesses in common, which they count alike.
  const bool count_alike =
      std::set{event.before.engine, event.after.engine} == std::set<std::string>{"ptrace", "translate"};
  if (event.before.engine != event.after.engine && !count_alike) {
    diff.obstacles.push_back(
        fmt::format("the engine for {} was {}, and is now {}", event.name, event.before.engine, event.after.engine));
  }
  const Quality quality = worse(event.before.quality, event.after.quality);
  if (quality == Quality::incomplete) {
    diff.obstacles.push_back(
        fmt::format("the {} count of {} is incomplete", event.after.quality == quality ? "new" : "old", event.name));
  } else if (quality != Quality::exact && quality != Quality::modelled) {
    diff.notes.push_back(fmt::format("{} is {}, so its difference is not exact", event.name, to_string(quality)));
  }
}

void compare_whole_profiles(const EventCounts& before, const EventCounts& after, EventDiff& event, Diff& diff) {
  if (!before.profile || !after.profile) {
    if (!before.profile && !after.profile) return;
    diff.notes.push_back(fmt::format("only the {} run has {} by function", before.profile ? "old" : "new", event.name));
    return;
  }
  event.within = compare_profiles(*before.profile, *after.profile);
  if (before.profile->is_sampled || after.profile->is_sampled) {
    diff.notes.push_back(fmt::format("{} by function and line is sampled, and not exact", event.name));
  }
  if (event.within.is_charged && !event.within.lines.empty() &&
      (before.profile->has_estimates || after.profile->has_estimates)) {
    diff.notes.push_back(fmt::format(
        "{} by line is partly estimated: a library function that has the project's code inlined in it is shared out "
        "among the lines that call it",
        event.name));
  }
}

void judge_event(const EventCounts& before, const EventCounts& after, EventDiff& event, Diff& diff) {
  const auto exceeds = [&](Change change) {
    return event.limit && event.limit->is_exceeded(change.before, change.after);
  };
  event.exceeds_limit = event.is_total_judged && exceeds(event.total());
  for (const auto& [name, values] : side_by_side(before.regions, after.regions)) {
    const Change change = {values.first.value_or(0), values.second.value_or(0)};
    const bool in_both = values.first && values.second;
    event.regions.push_back({name, change, in_both, in_both && exceeds(change)});
    if (before.region_profiles.contains(name) && after.region_profiles.contains(name)) {
      event.regions.back().within = compare_profiles(before.region_profiles.at(name), after.region_profiles.at(name));
    }
    if (in_both) continue;
    diff.notes.push_back(fmt::format("only the {} run has {} for the region {}, so that is not judged",
                                     values.first ? "old" : "new", event.name, name));
  }
  sort_largest_first(event.regions);
  compare_whole_profiles(before, after, event, diff);
}

void note_uncompared_events(const Snapshot& before, const Snapshot& after, Diff& diff) {
  for (const EventCounts& event : after.events) {
    if (before.find(event.name) == nullptr) diff.notes.push_back("only the new run counted " + event.name);
  }
}

// What else than the code may have caused a change.
void note_sources_of_noise(const Snapshot& before, const Snapshot& after, Diff& diff) {
  if (std::ranges::all_of(diff.events, [](const EventDiff& event) { return event.total().delta() == 0; })) return;
  for (const std::string& note : before.notes) {
    if (std::ranges::count(after.notes, note) == 0) diff.notes.push_back("in the old run, " + note);
  }
  for (const std::string& note : after.notes) diff.notes.push_back("in the new run, " + note);
  const bool could_be_pinned =
      std::ranges::any_of(diff.events, [](const EventDiff& event) { return event.after.engine == "translate"; });
  if (could_be_pinned && !before.conditions.contains("pinned") && !after.conditions.contains("pinned")) {
    diff.notes.emplace_back("these runs were made without --deterministic, so a small change may be noise");
  }
}

}  // namespace

bool EventDiff::has_regressed() const {
  return exceeds_limit || std::ranges::any_of(regions, &RegionChange::exceeds_limit);
}

std::optional<Limit> Rules::limit_for(std::string_view event) const {
  for (const auto& [name, own_limit] : limit_by_event) {
    if (to_lower(name) == to_lower(event)) return own_limit;
  }
  return limit;
}

Diff compare(const Snapshot& before, const Snapshot& after, const Rules& rules) {
  check_named_events(before, after, rules);
  Diff diff;
  find_condition_obstacles(before, after, diff);
  if (before.exit_status != 0 || after.exit_status != 0) {
    diff.notes.push_back(fmt::format("the old run ended with status {}, and the new one with {}", before.exit_status,
                                     after.exit_status));
  }
  if (rules.events.empty()) note_uncompared_events(before, after, diff);
  for (const std::string& name : events_to_compare(before, rules)) {
    const EventCounts* old_counts = before.find(name);
    const EventCounts* new_counts = after.find(name);
    if (old_counts == nullptr || new_counts == nullptr) {
      diff.obstacles.push_back(fmt::format("the {} run did not count {}", old_counts == nullptr ? "old" : "new", name));
      continue;
    }
    diff.events.push_back({new_counts->name, old_counts->total, new_counts->total, rules.limit_for(name)});
    diff.events.back().is_total_judged = !rules.judges_only_regions;
    find_figure_obstacles(diff.events.back(), diff);
  }

  if (diff.events.empty() || (!diff.obstacles.empty() && !rules.force)) {
    diff.verdict = Verdict::not_comparable;
    return diff;
  }
  for (EventDiff& event : diff.events) judge_event(*before.find(event.name), *after.find(event.name), event, diff);
  note_sources_of_noise(before, after, diff);
  if (std::ranges::any_of(diff.events, &EventDiff::has_regressed)) diff.verdict = Verdict::regressed;
  return diff;
}

bool is_recorded_on_use(std::string_view condition) { return condition == "user" || condition.starts_with("syscall "); }

std::string describe_difference(std::string_view condition, const std::optional<std::string>& before,
                                const std::optional<std::string>& after) {
  return fmt::format("{} was {}, and is now {}", condition, before.value_or("not set"), after.value_or("not set"));
}

std::string_view to_string(Verdict verdict) {
  return verdict == Verdict::pass ? "pass" : verdict == Verdict::regressed ? "regressed" : "not_comparable";
}

}  // namespace tally::report::diff
