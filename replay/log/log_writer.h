#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "core/trace/writer.h"
#include "replay/log/event.h"

namespace tally::replay {

// Adds a recording to a trace. A thread of its own encodes, compresses and writes, so that the program need not wait;
// an error there is thrown by a later call. That thread also sees that no event stays in memory for long, so that a
// recorder which is killed loses little.
class LogWriter {
 public:
  LogWriter(trace::Writer& trace, const RecordingStart& start);
  LogWriter(const LogWriter&) = delete;
  LogWriter& operator=(const LogWriter&) = delete;
  ~LogWriter();

  FileId add_file(const StoredFile& file);
  void add_chunk(FileId file, uint64_t offset, std::string_view bytes);
  void add(RecordedEvent event);
  // For a thread that has run long with no event. A recording that breaks off before the next one ends with this.
  void add_progress(const RecordedEvent& killed);
  uint64_t events() const { return events_; }
  // Returns once everything is in the trace.
  void finish(const RecordingEnd& end);

 private:
  using Clock = std::chrono::steady_clock;
  // It has either its bytes, or the events that are to become those.
  struct Message {
    trace::MessageKind kind;
    std::string bytes;
    std::vector<RecordedEvent> events;
    uint64_t size = 0;  // in memory
  };

  FileId spill(std::string_view bytes);
  void post(trace::MessageKind kind, std::string bytes);
  // Returns once the queue has room.
  std::unique_lock<std::mutex> lock_queue();
  void enqueue(Message message);
  void enqueue_batch();
  std::optional<Message> next_message();
  void write_messages();
  void stop();

  trace::Writer& trace_;
  uint32_t files_ = 0;
  uint64_t events_ = 0;

  std::mutex mutex_;  // for the members below
  std::condition_variable changed_;
  std::deque<Message> queue_;
  uint64_t queued_bytes_ = 0;
  std::vector<RecordedEvent> batch_;  // these come after the queue
  uint64_t batch_bytes_ = 0;
  Clock::time_point batch_due_;
  Clock::time_point last_batch_;
  bool stopping_ = false;
  std::exception_ptr failure_;
  std::thread thread_;
};

}  // namespace tally::replay
