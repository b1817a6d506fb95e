#include "cli/options/engine_options.h"
#include "cli/options/target_options.h"
#include "cli/options/value_options.h"
#include "cli/output/repeat_output.h"
#include "cli/output/stat_output.h"
#include "core/error.h"
#include "core/json.h"

namespace tally::cli {
namespace {

constexpr uint64_t shortest_interval = 1'000'000;

class StatCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "stat",
            .summary = "Count what a program does",
            .details =
                "Counts events in a command with its threads and children, in a running process, or in the "
                "whole system. Each total names its engine and quality. The text goes to standard error.\n\n"
                "The exit status is the program's own (128+N for a signal), 125 for an error of Tally's, 126 if "
                "the program cannot be executed, and 127 if it is not found.",
            .examples = {"tally stat -- ls", "tally stat -e instructions,call:malloc --json out.json -- ./server",
                         "tally stat --deterministic --repeat 5 -- python3 work.py",
                         "tally stat -e task-clock,page-faults --interval 1s -p 1234",
                         "tally stat -a --per-socket -e uncore_imc/cas_count_read/ --duration 5s"},
            .error_status = status_error_beside_program};
  }

  void declare(Options& options) override {
    options.list("-e,--event", "EVENTS", event_lists_,
                 "What to count, as a comma list (default: instructions,branches)");
    values_.declare_query(options);
    engines_.declare(options);
    pins_.declare(options);
    options.count("--repeat", "N", runs_, "Run N times; show the spread, and the functions and inputs behind it", 1);
    options.text("--json", "FILE", json_path_, "Write the result as JSON too; - is standard output");
    options.flag("--per-thread", view_.all_threads, "List every thread, however many there are");
    options.flag("--per-cpu", view_.per_cpu, "Break the counts down by CPU");
    options.flag("--per-socket", view_.per_socket, "Break the counts down by socket");
    options.choice("--trace-threads", "WHEN", trace_threads_, {"auto", "always", "never"},
                   "Whether the perf engine uses ptrace to count by thread");
    options.duration("-I,--interval", interval_, "Print the counts of each interval as it ends");
    target_.declare(options);
  }

  int run() override {
    if (!json_path_.empty()) check_writable(json_path_);
    view_.palette = Palette::for_descriptor(STDERR_FILENO);
    pmu::Job job = make_job();
    if (runs_) return run_repeatedly(job);
    pins_.apply(job);
    protect_attached_process(job);
    Schedule schedule(0, target_.duration);
    job.observers.push_back(&schedule);
    settings_.on_interval = [&](const pmu::perf::Interval& interval) {
      print_beside_program(format_interval(job, interval, view_));
      if (!json_path_.empty()) intervals_.push_back(interval);
    };

    pmu::Measurement measurement = engines_.measure(job);
    schedule.amend(measurement);
    print_beside_program(format_measurement(job, measurement, view_));
    if (!json_path_.empty()) write_json(json_path_, stat_json(job, measurement, view_, intervals_));
    return measurement.exit_status;
  }

 private:
  int run_repeatedly(const pmu::Job& job) {
    if (job.target.pid || job.target.whole_system || target_.duration || interval_) {
      throw Error("--repeat runs a command to its end each time", "leave out -p, -a, --duration and --interval");
    }
    const Repetition repetition = repeat_job(job, engines_, pins_, *runs_);
    print_beside_program(format_measurement(job, repetition.first, view_) + format_repetition(job, repetition));
    if (!json_path_.empty()) {
      Json document = stat_json(job, repetition.first, view_);
      document["repeat"] = repetition_json(job, repetition);
      write_json(json_path_, document);
    }
    return repetition.first.exit_status;
  }

  pmu::Job make_job() {
    if (interval_ && *interval_ < shortest_interval) throw Error("--interval is too short", "give 1ms or more");
    settings_.per_cpu = view_.per_cpu || view_.per_socket;
    if (trace_threads_ != "auto") settings_.trace_threads = trace_threads_ == "always";
    settings_.interval = interval_.value_or(0);
    if (settings_.per_cpu) view_.topology = pmu::perf::read_topology();
    pmu::Job job{.target = target_.target(), .perf = &settings_};
    job.events = event_lists_.empty() ? default_events(job) : resolve_events(event_lists_);
    values_.apply(job);
    if (!needs_perf_engine()) return job;
    const std::vector<std::string> engines = engines_.check(job);
    for (size_t i = 0; i < engines.size(); ++i) {
      if (engines[i] == "perf") continue;
      throw Error(fmt::format("{} comes from the {} engine, which cannot count by CPU or by interval",
                              job.events[i].name, engines[i]),
                  "use --engine perf, with events that 'tally events' lists for it");
    }
    return job;
  }

  bool needs_perf_engine() const { return settings_.per_cpu || interval_; }

  // Where the software engines are of no use, the default is whichever of a few events the kernel can count.
  std::vector<events::Event> default_events(pmu::Job job) const {
    const bool launched = !job.target.pid && !job.target.whole_system;
    if (launched && !needs_perf_engine()) return resolve_events({{"instructions,branches"}});
    std::vector<events::Event> events = resolve_events({{"task-clock,page-faults"}});
    for (const events::Event& event : resolve_events({{"context-switches,instructions,cycles"}})) {
      job.events = {event};
      try {
        if (engines_.check(job).front() == "perf") events.push_back(event);
      } catch (const Error&) {
        continue;
      }
    }
    return events;
  }

  std::vector<std::string> event_lists_;
  ValueOptions values_;
  EngineOptions engines_;
  PinOptions pins_;
  std::optional<uint64_t> runs_;
  TargetOptions target_;
  std::string json_path_;
  std::string trace_threads_ = "auto";
  StatView view_;
  std::optional<uint64_t> interval_;
  pmu::perf::Settings settings_;
  std::vector<pmu::perf::Interval> intervals_;
};

}  // namespace

std::unique_ptr<Command> stat_command() { return std::make_unique<StatCommand>(); }

}  // namespace tally::cli
