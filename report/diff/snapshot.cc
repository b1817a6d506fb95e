#include "report/diff/snapshot.h"

#include <algorithm>

#include "core/json_field.h"
#include "core/text.h"

namespace tally::report::diff {
namespace {

EventCounts stat_event(const JsonField& document, const std::string& name) {
  const JsonField count = document["counts"][name];
  const uint64_t value = count["value"].count(largest_count);
  const std::optional<Quality> quality = parse_quality(count["quality"].text());
  if (!quality) count["quality"].reject("a quality such as \"exact\"");
  EventCounts event = {.name = name, .total = {value, *quality, count["engine"].text()}};
  for (const JsonField& region : document["regions"].elements()) {
    const JsonField counts = region["counts"];
    if (counts[name]) event.regions[region["name"].text()] = counts[name].count(largest_count);
  }
  return event;
}

}  // namespace

const EventCounts* Snapshot::find(std::string_view event) const {
  const std::string wanted = to_lower(event);
  auto found = std::ranges::find(events, event, &EventCounts::name);
  if (found == events.end()) {
    found = std::ranges::find_if(events, [&](const EventCounts& counts) { return to_lower(counts.name) == wanted; });
  }
  return found == events.end() ? nullptr : &*found;
}

Snapshot snapshot_of_stat(const JsonField& root) {
  Snapshot snapshot;
  for (const std::string& name : root["counts"].keys()) snapshot.events.push_back(stat_event(root, name));
  if (snapshot.events.empty()) root["counts"].reject("an object with at least one event");
  for (const JsonField& region : root["regions"].elements()) {
    if (region["entries"]) snapshot.region_entries[region["name"].text()] = region["entries"].count();
  }
  snapshot.exit_status = static_cast<int>(root["exit_status"].count(255));
  for (const std::string& key : root["statistics"].keys()) snapshot.statistics[key] = root["statistics"][key].count();
  for (const JsonField& word : root["command"].elements()) snapshot.command.push_back(word.text());
  for (const JsonField& note : root["notes"].elements()) snapshot.notes.push_back(note.text());
  for (const std::string& key : root["conditions"].keys()) snapshot.conditions[key] = root["conditions"][key].text();
  return snapshot;
}

}  // namespace tally::report::diff
