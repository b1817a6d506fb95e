#include "cli/options/replayable_options.h"

#include <csignal>
#include <random>

#include "cli/options/target_options.h"
#include "cli/output/stat_output.h"
#include "core/escape.h"
#include "core/text.h"
#include "pmu/sampler/recording.h"
#include "replay/recorded_run.h"
#include "replay/repeating.h"

namespace tally::cli {
namespace {

pmu::Measurement measure_recorded(pmu::Job job, replay::RecordedRun& run, Schedule& schedule,
                                  const EngineOptions& engines) {
  job.software.controller = run.controller();
  job.observers.push_back(&schedule);
  try {
    return engines.measure(job);
  } catch (const Error& error) {
    throw run.salvage(error);
  }
}

std::string format_recorded(const trace::Writer& file, const pmu::Job& job, const pmu::Measurement& measurement) {
  const Palette palette = Palette::for_descriptor(STDERR_FILENO);
  return fmt::format("\nWrote a recording of {} events to {} ({} bytes):\n\n{}\n{}Run it again with: tally replay {}\n",
                     group_digits(measurement.statistics.at("recorded_events")),
                     palette(Style::bold, printable(file.path())), group_digits(file.bytes_written()),
                     format_counts(job.events, measurement.counts, palette), format_notes(measurement.notes, palette),
                     printable(quote_shell(file.path())));
}

std::string format_next_steps(const std::string& path, const pmu::Target& target,
                              const replay::RecordingOptions& options, std::optional<uint64_t> duration) {
  constexpr double second = 1e9;
  std::string again = fmt::format("--seed {}", options.seed);
  if (options.cpu_profile != "native") again += " --cpu-profile " + options.cpu_profile;
  if (target.command.orphans == process::Orphans::kill) again += " --orphans kill";
  if (duration) again += fmt::format(" --duration {}s", static_cast<double>(*duration) / second);
  return fmt::format(
      "Record that schedule again with: tally record --replayable {} -- {}\n"
      "Open it at the failure with: tally replay {} {} --debug\n",
      again, describe_target(target), printable(quote_shell(path)),
      join(destination_options(replay::find_failure(path)), " "));
}

}  // namespace

void ReplayableOptions::declare(Options& options) {
  options.flag("--replayable", replayable_, "Log every input of the program, for 'tally replay'");
  options.flag("--until-failure", until_failure_,
               "With --replayable, run under ever other schedules until one fails or outlasts --duration, and keep it");
  options.count("--max-runs", "N", most_runs_, "Give up --until-failure after this many runs", 1);
  options.count("--seed", "N", seed_, "With --replayable, choose the schedule (default: at random)");
}

int ReplayableOptions::record(const pmu::Target& target, std::optional<uint64_t> duration, const std::string& path,
                              const EngineOptions& engines, const PinOptions& pins) const {
  if (!replayable_) throw Error("--until-failure, --max-runs and --seed need --replayable", "add that");
  if (most_runs_ && !until_failure_) throw Error("--max-runs needs --until-failure", "add that");
  if (pins.pins().deterministic) {
    throw Error("--replayable cannot be combined with --deterministic", "every replay is the same without it");
  }
  if (target.pid || target.whole_system) {
    throw Error("--replayable must see the program from its start", "give a command in place of -p or -a");
  }
  pmu::Job job{.target = target, .events = replay_events()};
  job.periods.assign(job.events.size(), 0);
  trace::Header header = pmu::make_trace_header(job, std::vector<std::string>(job.events.size(), "translate"));
  header.notes.emplace_back(
      "this is a recording, with no samples; 'tally replay' makes traces of it, with -e or --exact");

  const replay::InputMark input;
  // A seed means the same with and without --until-failure, so that the one which that prints repeats its run.
  replay::RecordingOptions options{pins.pins().cpu_profile, seed_.value_or(std::random_device()()),
                                   until_failure_ || seed_};
  for (uint64_t run = 1; run <= most_runs_.value_or(UINT64_MAX); ++run, ++options.seed) {
    input.rewind();
    replay::RecordedRun recorded(path, header, options);
    Schedule schedule(0, duration);
    pmu::Measurement measurement = measure_recorded(job, recorded, schedule, engines);
    const bool has_hung = until_failure_ && schedule.has_expired();
    if (!has_hung) schedule.amend(measurement);
    const int status = measurement.exit_status;
    if (until_failure_ && status == 0 && !has_hung) continue;
    if (until_failure_) {
      print_beside_program(fmt::format("\nRun {}, with --seed {}, {}ended with status {}.\n", run, options.seed,
                                       has_hung ? "was sent SIGTERM after --duration, and " : "", status));
    }
    if (const auto warning = recorded.keep(measurement)) print_beside_program("Warning: " + printable(*warning) + "\n");
    print_beside_program(format_recorded(recorded.writer(), job, measurement));
    if (until_failure_) print_beside_program(format_next_steps(recorded.writer().path(), target, options, duration));
    return has_hung && status == 0 ? 128 + SIGTERM : status;
  }
  print_beside_program(fmt::format("\nNone of {} runs failed, so no recording was kept.\n", group_digits(*most_runs_)));
  return 0;
}

std::vector<events::Event> replay_events() { return resolve_events({{"instructions,ticks"}}); }

std::vector<std::string> destination_options(const replay::Destination& destination) {
  std::vector<std::string> words;
  if (destination.process) words.insert(words.end(), {"--process", std::to_string(raw(*destination.process))});
  if (destination.tick) words.insert(words.end(), {"--to-tick", std::to_string(*destination.tick)});
  if (destination.event) words.insert(words.end(), {"--to-event", std::to_string(*destination.event)});
  if (destination.crash) words.emplace_back("--to-crash");
  return words;
}

int showing_divergence(const std::function<int()>& work) {
  try {
    return work();
  } catch (const replay::Divergence& divergence) {
    print_beside_program("\n" + divergence.evidence() + "\n");
    throw;
  }
}

}  // namespace tally::cli
