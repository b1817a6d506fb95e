#include "report/export/tracks.h"

namespace tally::report {

std::vector<Track> split_into_tracks(const Profile& profile, const EventList& list) {
  std::map<std::pair<uint16_t, trace::ThreadId>, Track> by_key;
  for (const ListedEvent& entry : list.events) {
    Track& track = by_key[{entry.column, entry.thread}];
    track.thread = &(*profile.catalog)[entry.thread];
    track.event = &profile.events[entry.column];
    track.entries.push_back(&entry);
    track.total += entry.weight;
  }
  std::vector<Track> tracks;
  tracks.reserve(by_key.size());
  for (auto& [key, track] : by_key) tracks.push_back(std::move(track));
  return tracks;
}

}  // namespace tally::report
