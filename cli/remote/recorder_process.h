#pragma once

#include <atomic>
#include <optional>
#include <thread>

#include "cli/remote/start_request.h"
#include "core/error.h"
#include "core/json_fwd.h"

namespace tally::cli::remote {

// One `tally record` process, watched by a thread of its own.
class RecorderProcess {
 public:
  RecorderProcess(uint64_t id, const std::string& directory, StartRequest request);
  RecorderProcess(const RecorderProcess&) = delete;
  RecorderProcess& operator=(const RecorderProcess&) = delete;
  // Stops it, and waits.
  ~RecorderProcess();

  uint64_t id() const { return id_; }
  // The name of its trace, which may not exist yet.
  const std::string& trace_name() const { return trace_name_; }
  bool is_running() const { return running_; }
  bool is_stopping() const { return stop_wanted_; }
  void stop() { stop_wanted_ = true; }

  // A row of `recordings`.
  Json to_json() const;

 private:
  void run();
  void watch();

  uint64_t id_;
  std::string directory_;
  StartRequest request_;
  std::string trace_name_;
  uint64_t start_;
  std::atomic<bool> stop_wanted_ = false;
  std::atomic<bool> running_ = true;

  // These belong to the thread until running_ is false.
  uint64_t end_ = 0;
  int exit_status_;
  std::optional<Error> error_;
  std::string output_;
  std::string log_;

  std::thread thread_;
};

}  // namespace tally::cli::remote
