#include "pmu/measurement.h"
#include "replay/replayer/replayer.h"
#include "replay/replaying.h"

namespace tally::replay {
namespace {

class ReplayController final : public pmu::translate::Controller {
 public:
  ReplayController(const std::string& path, const std::string& simulation)
      : simulation_(simulation),
        recording_(path),
        replayer_(recording_, {.output = {STDOUT_FILENO, STDERR_FILENO}, .simulation = simulation}) {}

  const std::vector<std::string>& command() const { return recording_.start().command; }

  void prepare(pmu::translate::SupervisorOptions& options, process::Command& command) override {
    replayer_.prepare(options, command);
  }

  int control(Supervisor& supervisor) override {
    replayer_.start(supervisor);
    replayer_.run();
    return recording_.end().exit_status;
  }

  void describe(pmu::Measurement& measurement) override {
    // What shaped the run is the recording's, and not this machine's.
    for (const auto& [name, value] : recording_.conditions()) measurement.conditions[name] = value;
    measurement.statistics["replayed_events"] = recording_.end().events;
    if (const std::optional<std::string> warning = recording_.warning()) {
      measurement.notes.push_back(*warning);
      for (pmu::Count& count : measurement.counts) {
        count.quality = Quality::incomplete;
        count.note = "the recording was cut short";
      }
    }
    if (simulation_.empty()) return;
    measurement.notes.push_back(fmt::format("SIMULATED: the ticks came from the scenario {}", simulation_));
  }

 private:
  std::string simulation_;
  Recording recording_;
  Replayer replayer_;
};

}  // namespace

Replay open_replay(const std::string& path, const std::string& simulation) {
  const auto controller = std::make_shared<ReplayController>(path, simulation);
  return {controller->command(), controller};
}

}  // namespace tally::replay
