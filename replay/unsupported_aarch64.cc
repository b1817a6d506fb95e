#include "core/error.h"
#include "replay/replaying.h"

namespace tally::replay {
namespace {

Error no_replay() {
  return Error("recording for replay, and replaying, need the translate engine, which is for x86-64 only",
               "use an x86-64 machine");
}

}  // namespace

std::shared_ptr<pmu::translate::Controller> make_pinning_controller(const Pins& /*pins*/,
                                                                    std::vector<std::string>* /*unpinned_inputs*/) {
  throw Error("--deterministic and --cpu-profile need the translate engine, which is for x86-64 only",
              "leave them out; --repeat still shows the spread");
}

std::shared_ptr<pmu::translate::Controller> make_recording_controller(trace::Writer& /*trace*/,
                                                                      const RecordingOptions& /*options*/,
                                                                      std::set<std::string>& /*doubts*/) {
  throw no_replay();
}

bool can_be_replayed(const std::string& /*path*/) { return false; }

Replay open_replay(const std::string& /*path*/, const ReplayRequest& /*request*/) { throw no_replay(); }

void replay_silently(const std::string& /*path*/) { throw no_replay(); }

std::string describe_destination(const std::string& /*path*/, const Destination& /*destination*/) { throw no_replay(); }

Destination find_failure(const std::string& /*path*/) { throw no_replay(); }

std::string program_at(const std::string& /*path*/, const Destination& /*destination*/) { throw no_replay(); }

void serve_gdb(const std::string& /*path*/, const Destination& /*destination*/, const GdbService& /*service*/) {
  throw no_replay();
}

void list_events(const std::string& /*path*/, std::optional<Pid> /*process*/,
                 const std::function<void(std::string_view)>& /*print*/) {
  throw no_replay();
}

std::string list_processes(const std::string& /*path*/) { throw no_replay(); }

Comparison find_divergence(const std::string& /*first*/, const std::string& /*second*/) { throw no_replay(); }

}  // namespace tally::replay
