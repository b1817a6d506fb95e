// Recording a run, and all that can be done with the recording. docs/replay.md is the manual.
//
// docs/architecture.md says what each folder is for.
#pragma once

#include <functional>
#include <optional>
#include <set>

#include "core/error.h"
#include "core/trace/writer.h"
#include "replay/pinning.h"

namespace tally::pmu {
class ReplayedRun;
}

namespace tally::replay {

struct RecordingOptions {
  std::string cpu_profile = "native";
  uint64_t seed = 0;  // chooses the lengths of turns
  // Make turns far shorter, by a factor that the seed chooses, to bring out races.
  bool hunts_races = false;
};

// A controller that logs every input of the program to a trace, which the caller then finishes.
// It fills in `doubts`: clauses that say what may have happened unseen. If there are any, only a replay can
// tell whether the recording is whole.
std::shared_ptr<pmu::translate::Controller> make_recording_controller(trace::Writer& trace,
                                                                      const RecordingOptions& options,
                                                                      std::set<std::string>& doubts);

// Whether a file holds at least the start of a recording.
bool can_be_replayed(const std::string& path);

// The replayed program has not done what the recorded one did.
class Divergence : public Error {
 public:
  Divergence(const std::string& cause, std::string remedy, std::string evidence)
      : Error(cause, std::move(remedy)), evidence_(std::move(evidence)) {}

  // Lines of expected and observed values, and the stack. They are safe to print.
  const std::string& evidence() const { return evidence_; }

 private:
  std::string evidence_;
};

// Each of the rest throws that, or an Error if the recording is damaged or needs another CPU.

struct ReplayRequest {
  std::string simulation;     // the scenario whose hardware counter supplies the ticks, if any
  bool marks_output = false;  // puts the event's number before each line that the program writes
  bool gives_ticks = false;   // Replay::run will be asked for them
};

struct Replay {
  std::vector<std::string> command;  // as it was recorded
  std::shared_ptr<pmu::translate::Controller> controller;
  pmu::ReplayedRun* run = nullptr;  // it lives as long as the controller
};

// A whole replay, for pmu::measure().
Replay open_replay(const std::string& path, const ReplayRequest& request);

// A whole replay with no output.
void replay_silently(const std::string& path);

// A moment of a recording, by at most one of the first three, and the process to look at. With only a process, it is
// the first instruction of its last program. With nothing, it is the first instruction of all.
struct Destination {
  std::optional<uint64_t> tick;   // just after this conditional branch, of all threads together, from 1
  std::optional<uint64_t> event;  // just before this event, from 0
  bool crash = false;             // just before a signal ends a process
  std::optional<Pid> process;
};

// Where to look for the reason why the recorded command failed. It runs nothing.
Destination find_failure(const std::string& path);

// Replays up to there, and returns the thread's registers, source line and stack as text.
std::string describe_destination(const std::string& path, const Destination& destination);

// Runs nothing, and returns the recorded path of the program that the process has there.
std::string program_at(const std::string& path, const Destination& destination);

struct GdbService {
  // The client is on this port of 127.0.0.1 or, with none, on standard input and output.
  std::optional<uint16_t> port;
  std::function<void(uint16_t)> on_listening;  // gets the port, which for 0 is a free one
  bool marks_output = false;
  std::function<void(const std::string&)> on_warning;
};

// Replays up to there, and serves one gdb or lldb.
void serve_gdb(const std::string& path, const Destination& destination, const GdbService& service);

// Passes on a heading, and then a line for each event, or for each of one process. Paths and data are read from the
// memory of a replay. If that fails, the other events are listed without them before the error is thrown.
void list_events(const std::string& path, std::optional<Pid> process,
                 const std::function<void(std::string_view)>& print);

// A table with a line for each process. It runs nothing.
std::string list_processes(const std::string& path);

struct Comparison {
  enum Verdict { same, different, not_comparable } verdict = same;
  std::string text;
};

Comparison find_divergence(const std::string& first, const std::string& second);

}  // namespace tally::replay
