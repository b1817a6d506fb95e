#include "report/model/event_list.h"

#include <algorithm>

#include "core/error.h"
#include "report/model/selection.h"

namespace tally::report {
namespace {

class EventLister final : public trace::Visitor {
 public:
  EventLister(const Profile& profile, EventList& list, size_t limit)
      : profile_(profile), list_(list), limit_(limit), columns_(columns_by_event(profile)) {}

  void samples(std::span<const trace::Sample> batch) override {
    for (const trace::Sample& sample : batch) {
      const NodeId path = list_.paths.ends[row(sample.stack)].node;
      const std::optional<uint64_t> weight = path != no_node ? profile_.selected_weight(sample) : std::nullopt;
      if (!weight) continue;
      add(sample, path, sample.event, *weight);
      for (const trace::CounterValue& counter : sample.counters) add(sample, path, counter.event, counter.value);
    }
    if (list_.events.size() / 2 > limit_) keep_earliest();
  }

  void keep_earliest() {
    std::vector<ListedEvent>& events = list_.events;
    if (!std::ranges::is_sorted(events, {}, &ListedEvent::time)) {
      std::ranges::stable_sort(events, {}, &ListedEvent::time);
    }
    if (events.size() <= limit_) return;
    events.resize(limit_);
    too_late_ = events.empty() ? 0 : events.back().time;
  }

 private:
  void add(const trace::Sample& sample, NodeId path, size_t event, uint64_t weight) {
    const size_t column = columns_[event];
    if (column == no_column) return;
    list_.whole[column].add_sample(weight);
    const uint64_t time = profile_.time_of(sample);
    if (too_late_ && time >= *too_late_) return;
    EventDetail more{sample.data_address, sample.data, sample.latency, sample.data_source, sample.tick};
    if (sample.values != nullptr) {
      more.values = static_cast<uint32_t>(list_.values.size());
      list_.values.push_back(*sample.values);
    }
    uint32_t detail = 0;
    if (more.has_data() || more.tick || more.values != 0) {
      detail = static_cast<uint32_t>(list_.details.size());
      list_.details.push_back(more);
    }
    list_.events.push_back(
        {time, weight, sample.thread, path, sample.cpu, detail, static_cast<uint16_t>(column), sample.state});
  }

  const Profile& profile_;
  EventList& list_;
  size_t limit_;
  std::vector<size_t> columns_;
  std::optional<uint64_t> too_late_;
};

}  // namespace

uint64_t EventList::omitted() const {
  uint64_t count = 0;
  for (const Figure& figure : whole) count += figure.samples;
  return count - events.size();
}

bool EventList::has_ticks() const {
  return std::ranges::any_of(details, [](const EventDetail& detail) { return detail.tick.has_value(); });
}

EventList list_events(trace::Reader& reader, const Profile& profile, const Shaping& shaping, size_t limit) {
  if (profile.is_exact()) {
    throw Error("an exact profile holds sums, and no list of events",
                "for the count of every instruction, use --view leaf --by address");
  }
  EventList list{.labels = Labels(*profile.catalog), .whole = std::vector<Figure>(profile.events.size())};
  list.paths = shape_paths(profile, shaping, list.labels);
  size_t count = 0;
  for (const EventInfo& event : profile.events) count += event.selected.samples;
  list.events.reserve(std::min(count, limit));
  EventLister lister(profile, list, limit);
  reader.read(lister);
  lister.keep_earliest();
  return list;
}

EventList list_costs(const Profile& profile, const Shaping& shaping) {
  EventList list{.labels = Labels(*profile.catalog), .whole = std::vector<Figure>(profile.events.size())};
  list.paths = shape_paths(profile, shaping, list.labels);
  for (size_t i = 0; i < profile.rows.size(); ++i) {
    const NodeId path = list.paths.ends[profile.rows[i].place].node;
    for (size_t column = 0; column < profile.events.size(); ++column) {
      const Figure& figure = profile.figures[i][column];
      if (path == no_node || figure.value == 0) continue;
      list.whole[column] += figure;
      list.events.push_back({.weight = figure.value,
                             .thread = profile.contexts[profile.rows[i].context].thread,
                             .path = path,
                             .column = static_cast<uint16_t>(column)});
    }
  }
  return list;
}

}  // namespace tally::report
