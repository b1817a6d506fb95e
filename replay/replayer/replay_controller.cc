#include "pmu/measurement.h"
#include "pmu/sampler/recorder.h"
#include "replay/replayer/recorded_labels.h"
#include "replay/replayer/replayer.h"
#include "replay/replaying.h"

namespace tally::replay {
namespace {

class ReplayController final : public pmu::translate::Controller, public pmu::ReplayedRun {
 public:
  ReplayController(const std::string& path, const ReplayRequest& request)
      : simulation_(request.simulation),
        recording_(path),
        replayer_(recording_,
                  {.output = {STDOUT_FILENO, STDERR_FILENO},
                   .simulation = request.simulation,
                   .runs_straight = !request.marks_output,
                   .stops_often = request.gives_ticks,
                   .marks_output = request.marks_output,
                   .on_event = [this](ReplayThread&, const RecordedEvent& event) { labels_.note(event); }}) {
    labels_.note(recording_.event(0));
  }

  std::pair<Pid, Tid> recorded_ids(pmu::Thread& thread) override { return labels_.ids(guest_of(thread).number()); }

  uint64_t tick(pmu::Thread& thread) override {
    GuestThread& guest = guest_of(thread);
    return labels_.tick(guest.number(), replayer_.ticks_of(guest));
  }

  const std::vector<std::string>& command() const { return recording_.start().command; }

  void prepare(pmu::translate::SupervisorOptions& options, process::Command& command) override {
    replayer_.prepare(options, command);
  }

  int control(Supervisor& supervisor) override {
    supervisor_ = &supervisor;
    replayer_.start(supervisor);
    replayer_.run();
    return recording_.end().exit_status;
  }

  void describe(pmu::Measurement& measurement) override {
    labels_.relabel(measurement, supervisor_->rows());
    // What shaped the run is the recording's, and not this machine's.
    for (const auto& [name, value] : recording_.conditions()) measurement.conditions[name] = value;
    measurement.statistics["replayed_events"] = recording_.numbers().number_of({recording_.end().events});
    measurement.statistics["buffered_calls"] = replayer_.buffered_calls();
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
  // An observer may pass a view of a thread, with its registers of an earlier moment.
  GuestThread& guest_of(pmu::Thread& thread) const {
    if (auto* const guest = dynamic_cast<GuestThread*>(&thread)) return *guest;
    for (const auto& [number, replayed] : replayer_.state().threads) {
      if (&replayed.task() == &thread.task()) return *replayed.thread;
    }
    throw Error("an event belongs to no thread of the replay", "report it with 'tally bug-report'");
  }

  std::string simulation_;
  Recording recording_;
  RecordedLabels labels_;
  Replayer replayer_;
  const Supervisor* supervisor_ = nullptr;
};

}  // namespace

Replay open_replay(const std::string& path, const ReplayRequest& request) {
  const auto controller = std::make_shared<ReplayController>(path, request);
  return {controller->command(), controller, controller.get()};
}

}  // namespace tally::replay
