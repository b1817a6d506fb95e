#pragma once

#include "report/model/event_list.h"

namespace tally::report {

// The entries of one event in one thread, in time order.
struct Track {
  const trace::Thread* thread = nullptr;
  const EventInfo* event = nullptr;
  std::vector<const ListedEvent*> entries;
  uint64_t total = 0;
};

// By event, then by thread. None is empty.
std::vector<Track> split_into_tracks(const Profile& profile, const EventList& list);

}  // namespace tally::report
