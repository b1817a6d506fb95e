// Where the paths of two recordings part. Each thread keeps a hash of the branches that it has taken, which is compared
// at ever closer ticks. Threads are compared one by one, so that another schedule is in itself no difference.
#pragma once

#include "replay/replayer/replay_session.h"

namespace tally::replay {

struct IndexedRecording {
  explicit IndexedRecording(const std::string& path) : recording(path), timeline(recording) {}

  Recording recording;
  Timeline timeline;
};

// One recording's side of the instruction after which two threads are at different places.
struct PathSplit {
  uint32_t thread = 0;
  EventPlace next;    // after the instruction
  uint64_t tick = 0;  // of all threads, likewise
  std::string name;
  std::string source;
  std::string stack;
  std::string next_source;  // empty if the thread ends
};

// The earliest in the first recording. Nothing if every thread takes the same path in both.
std::optional<std::array<PathSplit, 2>> find_split(std::span<IndexedRecording, 2> both);

}  // namespace tally::replay
