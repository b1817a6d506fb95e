#pragma once

#include "replay/debug/diversion.h"
#include "replay/debug/seeker.h"

namespace tally::replay {

// Moves through the life of one address space of a recording, in either direction, as a debugger asks.
class Debugger {
 public:
  // The address space is that of the thread at `destination`.
  Debugger(Recording& recording, const Destination& destination, ReplayOptions options);

  StopRequests requests;
  std::set<int> passed_signals;  // not worth a stop
  std::function<bool()> is_interrupted;
  Console console;
  bool calls_can_map_memory = true;  // in a diversion

  const DebugStop& last_stop() const { return last_stop_; }
  // With a `stepper`, by one of its instructions. If it is `alone`, traps in other threads are passed over.
  void go_forward(std::optional<uint32_t> stepper, bool alone);
  void step_back(uint32_t thread);
  // To the last of these stops, or else to the beginning.
  void go_back(const StopRequests& wanted);
  void go_to(const Place& place);

  // Throws if that is outside the life of the address space.
  Place find(const Destination& destination);
  Place beginning() const { return place_at(timeline_, beginning_, first_thread_); }
  // Makes it quick to come back here.
  Place keep_place();

  // For changing memory and registers. The changes last until the replay itself next moves.
  Diversion& divert();
  // The siginfo_t of the last stop, but for those at the end of a called function. Empty if it is not known.
  const std::string& signal_info() const;

  std::vector<ReplayThread*> threads();
  ReplayThread& thread(uint32_t number) { return *replayer_.find(number); }
  ReplayThread& current_thread() { return thread(last_stop_.thread); }
  const ReplayAddressSpace& space() { return replayer_.state().spaces.at(space_); }
  Recording& recording() { return recording_; }
  const Timeline& timeline() const { return timeline_; }
  // The event that loaded the program.
  const RecordedEvent& exec_event();
  // The event with which the address space ends.
  const RecordedEvent& last_event() { return recording_.event(end_.event); }
  FileStore& files() { return replayer_.files(); }
  std::string describe_now();

 private:
  // Every stop between two moments.
  struct Scan {
    StopRequests requests;
    Moment from;
    Moment until;
    std::vector<ReplayStop> hits;
  };
  // Where the replay stood when it was changed.
  struct Origin {
    Moment moment;
    DebugStop stop;
    std::string description;
  };
  struct Limit {
    Moment moment;
    DebugStop stop;
    std::optional<uint64_t> signal_event;
  };

  void index_events();
  Limit next_limit(Moment start, std::optional<uint32_t> only_thread);
  DebugStop stop_for_signal(uint64_t event);
  std::optional<Scan> scan_before(Moment until, const StopRequests& wanted);
  void end_diversion();
  void report(DebugStop stop, std::optional<uint64_t> signal_event = {});

  Recording& recording_;
  Timeline timeline_;
  Place first_place_;
  ReplaySession session_;
  Replayer& replayer_;
  Seeker seeker_;
  uint64_t space_ = 0;
  uint32_t first_thread_ = 0;
  Moment beginning_;
  Moment end_;
  std::set<uint64_t> signal_events_;  // the first of each signal: a fault, or else its handler or the death
  std::optional<uint64_t> reported_signal_event_;
  DebugStop last_stop_;
  Scan scan_;
  std::optional<Diversion> diversion_;
  Origin origin_;
};

}  // namespace tally::replay
