// The samples of a trace, one by one and in time order. Unlike the other views, this needs memory for each.
#pragma once

#include "report/model/paths.h"

namespace tally::report {

struct ListedEvent {
  uint64_t time = 0;  // nanoseconds since the start of the recording
  uint64_t weight = 0;
  trace::ThreadId thread{};
  NodeId path = root_node;  // in EventList::paths
  int cpu = -1;
  uint32_t detail = 0;  // in EventList::details
  uint16_t column = 0;  // in Profile::events
  trace::ThreadState state = trace::ThreadState::unknown;
};

// What only some samples have.
struct EventDetail {
  std::optional<uint64_t> data_address;
  trace::DataId data{};
  uint64_t latency = 0;
  uint64_t data_source = 0;
  std::optional<uint64_t> tick;
  uint32_t values = 0;  // in EventList::values; 0 for none

  bool has_data() const { return data_address || latency != 0 || data_source != 0; }
};

struct EventList {
  Labels labels;
  Paths paths;
  // A further counter that was read at a sample is an entry of its own.
  std::vector<ListedEvent> events;
  std::vector<EventDetail> details{1};
  std::vector<trace::Values> values{1};
  std::vector<Figure> whole;  // of all that the filters left, even beyond the limit

  // How many entries were beyond the limit.
  uint64_t omitted() const;
  bool has_ticks() const;
  bool has_values() const { return values.size() > 1; }
};

// Reads the trace again, for the earliest `limit` samples in the profile's selection that the filters leave. Throws
// for an exact profile, which has none.
EventList list_events(trace::Reader& reader, const Profile& profile, const Shaping& shaping = {},
                      size_t limit = SIZE_MAX);

// The same for an exact profile, as exports need it: an entry for each row and event, all at time 0.
EventList list_costs(const Profile& profile, const Shaping& shaping = {});

}  // namespace tally::report
