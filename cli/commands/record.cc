#include "cli/control/control_server.h"
#include "cli/control/pause_signal.h"
#include "cli/options/engine_options.h"
#include "cli/options/replayable_options.h"
#include "cli/options/sampling_options.h"
#include "cli/options/target_options.h"
#include "cli/options/value_options.h"
#include "cli/output/recording_text.h"
#include "cli/output/stat_output.h"
#include "cli/remote/remote_options.h"
#include "core/error.h"

namespace tally::cli {
namespace {

class RecordCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "record",
            .summary = "Record events with their stacks, into a trace",
            .details =
                "Samples a command, a running process or the whole system; by default, where its time goes. "
                "Calls, lines, writes, system calls, signals and page faults are recorded one by one, and none "
                "is lost. Ctrl-C ends the recording and leaves a complete trace.\n\n"
                "The exit status is the program's own (128+N for a signal), 125 for an error of Tally's, 126 if "
                "the program cannot be executed, and 127 if it is not found.",
            .examples = {"tally record -- ./server", "tally record -e call:malloc -o malloc.tally -- sqlite3 db .dump",
                         "tally record --exact -- lua5.4 work.lua",
                         "tally record --replayable --until-failure -o bad.tally -- ./test",
                         "tally record --config thread-time --duration 10s -p 1234", "tally record -a --duration 5s"},
            .error_status = status_error_beside_program};
  }

  void declare(Options& options) override {
    sampling_.declare(options);
    sampling_.declare_exact(options);
    values_.declare(options);
    engines_.declare(options);
    pins_.declare(options);
    replayable_.declare(options);
    options.text("-o,--output", "FILE", path_, "The trace to write (default: the next profile_NNNN.tally)");
    options.duration("--delay", delay_, "Start recording after this long");
    options.flag("--start-paused", start_paused_, "Record nothing until tally gets SIGUSR2, which pauses and resumes");
    options.flag("--allow-control", allow_control_, "Start paused, and obey 'tally control' and the control API");
    target_.declare(options);
    remote_.declare(options);
  }

  int run() override {
    if (remote_.given() && (pins_.given() || replayable_.given())) {
      throw Error("a remote recording cannot be pinned or made replayable", "run tally on that machine");
    }
    if (replayable_.given()) return record_for_replay();
    if (remote_.given()) return remote_.record(path_);
    if (delay_ && start_paused_) throw Error("--delay cannot be combined with --start-paused", "choose one");
    if (sampling_.exact() && (delay_ || start_paused_ || allow_control_)) {
      throw Error("--exact counts a whole run, and cannot pause", "count a part with --region or <tally/region.h>");
    }
    pmu::Job job{.target = target_.target()};
    sampling_.apply(job);
    values_.apply(job);
    pins_.apply(job);
    protect_attached_process(job);
    trace::Header header = pmu::make_trace_header(job, engines_.check(job));
    if (job.target.pid || job.target.whole_system) header.notes.push_back("recorded " + describe_target(job.target));
    std::optional<ControlSocket> socket;
    if (allow_control_) socket.emplace();
    pmu::Recording recording(path_, header, job, sampling_.recorder_options());
    if (start_paused_ || allow_control_ || delay_.value_or(0) != 0) recording.recorder().pause();
    std::optional<PauseSignal> pause_signal;
    if (!sampling_.exact()) pause_signal.emplace(recording.recorder());
    Schedule schedule(delay_.value_or(0), target_.duration, &recording.recorder());
    job.observers.push_back(&schedule);

    std::optional<ControlServer> control;
    if (socket) control.emplace(*socket, recording.recorder());
    pmu::Measurement measurement = engines_.measure(job);
    control.reset();
    schedule.amend(measurement);
    print_beside_program(finish_and_describe(recording, job, measurement));
    return measurement.exit_status;
  }

 private:
  int record_for_replay() const {
    if (sampling_.given() || values_.given() || delay_ || start_paused_ || allow_control_) {
      throw Error("--replayable records a whole run, and takes no samples",
                  "ask afterwards, with 'tally replay FILE -e EVENTS' or 'tally replay FILE --exact'");
    }
    return replayable_.record(target_.target(), target_.duration, path_, engines_, pins_);
  }

  SamplingOptions sampling_;
  ValueOptions values_;
  EngineOptions engines_;
  PinOptions pins_;
  ReplayableOptions replayable_;
  TargetOptions target_;
  remote::RemoteOptions remote_;
  std::string path_;
  std::optional<uint64_t> delay_;
  bool start_paused_ = false;
  bool allow_control_ = false;
};

}  // namespace

std::unique_ptr<Command> record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace tally::cli
