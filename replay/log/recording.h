#pragma once

#include <functional>
#include <map>

#include "core/trace/container.h"
#include "replay/log/event.h"
#include "replay/log/event_numbers.h"

namespace tally::replay {

// A recording on disk. Memory holds an index and one batch of events.
class Recording {
 public:
  // Reads it through once. Throws if it is not a recording, is corrupt or newer, or ends before its first event.
  explicit Recording(const std::string& path);

  const std::string& path() const { return file_.path(); }
  const RecordingStart& start() const { return start_; }
  const RecordingEnd& end() const { return end_; }
  // What to tell the user of one that is not complete.
  std::optional<std::string> warning() const;
  // As in pmu::Measurement.
  const std::map<std::string, std::string>& conditions() const { return conditions_; }
  // Throws if the recorded program may use instructions that this CPU lacks.
  void check_processor() const;

  // Events count from 0 to below end().events. The reference lasts until the next call.
  const RecordedEvent& event(uint64_t number);
  const EventNumbers& numbers() const { return numbers_; }
  // By the number that users see.
  RecordedEvent numbered_event(uint64_t number);

  // Ids count from 1 up to this.
  size_t files() const { return files_.size(); }
  const StoredFile& file(FileId id) const;
  // Passes on each part of a file that is not all zero.
  void read_file(FileId id, const std::function<void(uint64_t offset, Bytes bytes)>& take);

  // Throws the error for a recording whose checksums are right, and whose content is not.
  [[noreturn]] void fail_invalid(std::string_view fault) const;

 private:
  struct Batch {
    uint64_t first_event;
    uint64_t position;
  };
  struct IndexedFile {
    StoredFile file;
    std::vector<uint64_t> chunk_positions;
  };

  void index(const trace::Message& message, uint64_t position);
  void index_events(Bytes message, uint64_t position);
  void end_early();
  Bytes message_at(uint64_t position);
  void load(const Batch& batch);

  trace::ContainerReader file_;
  RecordingStart start_;
  RecordingEnd end_;
  std::map<std::string, std::string> conditions_;
  bool has_start_ = false;
  bool has_end_ = false;
  uint64_t indexed_events_ = 0;
  std::optional<uint64_t> progress_;         // where such a message is, unless events follow it
  std::vector<RecordedEvent> added_deaths_;  // they follow the indexed events
  std::vector<Batch> batches_;
  EventNumbers numbers_;
  std::vector<IndexedFile> files_;
  uint64_t first_loaded_ = 0;
  std::vector<RecordedEvent> loaded_;
};

}  // namespace tally::replay
