#include <algorithm>
#include <csignal>
#include <cstdio>
#include <filesystem>

#include "cli/commands/replay/debugger_launch.h"
#include "cli/options/replayable_options.h"
#include "cli/options/sampling_options.h"
#include "cli/options/target_options.h"
#include "cli/options/value_options.h"
#include "cli/output/recording_text.h"
#include "cli/output/stat_output.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/json.h"
#include "virt-checks/trust.h"

namespace tally::cli {
namespace {

class ReplayCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "replay",
            .summary = "Run a recording again, and ask questions of it",
            .details =
                "Repeats a run that 'tally record --replayable' has recorded, with the same output, exit status and "
                "counts, and with no other effect. With -e or --exact it writes a trace of that same run. --processes, "
                "--list and --mark-output help to find a moment, and --to-crash, --to-event, --to-tick or --process "
                "stops there and shows it. With --debug, gdb starts there, and runs the program forwards and "
                "backwards.\n\n"
                "The exit status of a whole replay is the recorded program's own, and otherwise 0. It is 125 for an "
                "error of Tally's, and if the replay departs from the recording.",
            .examples = {"tally replay run.tally", "tally replay run.tally -e write:balance -o writes.tally",
                         "tally replay run.tally --to-tick 150000", "tally replay run.tally --to-crash --debug",
                         "gdb -ex 'target remote | tally replay run.tally --gdb'"},
            .error_status = status_error_beside_program};
  }

  void declare(Options& options) override {
    options.positional("FILE", path_, "The recording").required = true;
    sampling_.declare_for_replay(options);
    sampling_.declare_exact(options);
    values_.declare(options);
    engines_.declare(options);
    options.text("-o,--output", "FILE", trace_path_, "The trace to write (default: the next profile_NNNN.tally)");
    options.text("--json", "FILE", json_path_, "Write the counts as 'tally stat --json' does");
    options.flag("--mark-output", marks_output_, "Put the number of its event before each line of output");
    options.flag("--list", lists_, "List the recording's events, or those of --process");
    options.flag("--processes", lists_processes_, "List each process, with its parent, exit status and arguments");
    options.count("--to-tick", "N", destination_.tick, "Stop just after the Nth conditional branch");
    options.count("--to-event", "N", destination_.event, "Stop just before event N of --list");
    options.flag("--to-crash", destination_.crash, "Stop where the first process dies of a signal");
    options.count("--process", "PID", process_, "Look at this process of --processes: alone, where its program starts",
                  1);
    options.flag("--debug", debugs_, "Start gdb there");
    options.text("--debugger", "PROGRAM", debugger_, "With --debug, start this instead, such as rust-gdb or lldb");
    options.flag("--gdb", serves_gdb_, "Serve gdb or lldb from there, on standard input and output or on --port");
    options.count("--port", "N", port_, "With --gdb, listen on this port of 127.0.0.1; 0 takes a free one");
    options.text("--simulate", "NAME", simulation_,
                 "Take ticks from a simulated hardware counter: see 'pmucheck --list-simulations'");
    options.flag("--force", forces_, "Use that counter even if it fails pmucheck");
    options
        .add("ARGUMENTS", "", "With --debug, what follows -- goes to the debugger",
             [this](const std::string& word) { debugger_arguments_.push_back(word); })
        .many = true;
  }

  int run() override {
    check_options();
    if (process_) destination_.process = Pid{static_cast<int>(std::min<uint64_t>(*process_, INT32_MAX))};
    return showing_divergence([&] {
      const auto print = [](std::string_view text) { std::fwrite(text.data(), 1, text.size(), stdout); };
      if (lists_processes_) {
        print(replay::list_processes(path_));
      } else if (lists_) {
        list_events();
      } else if (debugs_) {
        debug();
      } else if (serves_gdb_) {
        serve_gdb();
      } else if (seeks() || process_) {
        print(replay::describe_destination(path_, destination_));
      } else {
        return replay_all();
      }
      return 0;
    });
  }

 private:
  bool seeks() const { return destination_.tick || destination_.event || destination_.crash; }

  void check_combinations() const {
    const auto several = [](std::initializer_list<bool> given) { return std::ranges::count(given, true) > 1; };
    if (several({destination_.tick.has_value(), destination_.event.has_value(), destination_.crash}))
      throw Error("--to-tick, --to-event and --to-crash cannot be combined", "choose one");
    const bool measures = sampling_.given() || !json_path_.empty() || !simulation_.empty();
    const bool has_debugger = serves_gdb_ || debugs_;
    const bool stops = seeks() || has_debugger || (process_ && !lists_);
    if (several({measures, stops, lists_, lists_processes_})) {
      throw Error(
          "a replay can measure (-e, --exact, --json, --simulate), stop (--to-tick, --to-event, --to-crash, --process, "
          "--debug, --gdb), --list or show --processes, but only one of these",
          "replay it once for each");
    }
    if (marks_output_ && (lists_ || lists_processes_ || (stops && !has_debugger)))
      throw Error("--mark-output needs a replay that shows the program's output", "use it alone, or with --debug");
    if (debugs_ && serves_gdb_)
      throw Error("--debug cannot be combined with --gdb", "--debug starts the server itself");
    if (!debugs_ && !debugger_.empty()) throw Error("--debugger needs --debug", "add that");
    if (!debugs_ && !debugger_arguments_.empty()) {
      throw Error(fmt::format("unexpected argument '{}'", debugger_arguments_.front()),
                  "give one recording; only --debug takes more, after --");
    }
  }

  void check_options() const {
    check_combinations();
    if (values_.given() && !sampling_.given())
      throw Error("--values, --where and --weight need events", "add -e EVENTS");
    if (!trace_path_.empty() && !sampling_.given())
      throw Error("-o needs something to record", "add -e EVENTS or --exact");
    if (port_ && !serves_gdb_) throw Error("--port needs --gdb", "add that");
    if (port_ > UINT16_MAX) throw Error("--port cannot be above 65535", "0 takes a free port");
    if (forces_ && simulation_.empty())
      throw Error("--force needs --simulate", "the engine's own ticks are always exact");
    if (serves_gdb_ && !port_ && ::isatty(STDIN_FILENO) != 0) {
      throw Error("--gdb needs gdb on its standard input, or a --port",
                  fmt::format("to start gdb, run: tally replay {} --debug", quote_shell(path_)));
    }
    for (const std::string& output : {trace_path_, json_path_}) {
      std::error_code ignored;
      if (!std::filesystem::equivalent(path_, output, ignored)) continue;
      throw Error(fmt::format("{} is the recording itself", output), "write to another file");
    }
  }

  void list_events() const {
    try {
      replay::list_events(path_, destination_.process, [](std::string_view text) {
        if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) throw os_error(errno, "write the list");
      });
    } catch (const Error& error) {
      // A replay ignores SIGPIPE until it has cleaned up, and `--list | head` should end in silence.
      if (error.error_number() == EPIPE) std::raise(SIGPIPE);
      throw;
    }
  }

  void debug() const {
    std::vector<std::string> server = {link_target("/proc/self/exe"), "replay", std::filesystem::absolute(path_),
                                       "--gdb"};
    std::ranges::copy(destination_options(destination_), std::back_inserter(server));
    if (marks_output_) server.emplace_back("--mark-output");
    launch_debugger(
        {debugger_.empty() ? "gdb" : debugger_, debugger_arguments_, server, replay::program_at(path_, destination_)});
  }

  void serve_gdb() const {
    const auto announce = [](uint16_t bound) {
      print_beside_program(fmt::format("Connect with: gdb -ex 'target remote 127.0.0.1:{}'\n", bound));
    };
    const auto port = port_ ? std::optional(static_cast<uint16_t>(*port_)) : std::nullopt;
    const auto warn = [](const std::string& warning) { print_beside_program("Note: " + printable(warning) + "\n"); };
    replay::serve_gdb(path_, destination_, {port, announce, marks_output_, warn});
  }

  void check_counter() const {
    if (simulation_.empty() || forces_) return;
    if (const std::optional<std::string> fault = checks::why_ticks_are_unfit(simulation_)) {
      throw Error(fmt::format("the simulated counter {} cannot drive a replay: {}", simulation_, *fault),
                  "leave out --simulate, or see it fail with --force");
    }
  }

  // The time and the page faults of a replay are its own.
  static void check_events(const pmu::Job& job) {
    for (const events::Event& event : job.events) {
      if (event.portable || (event.program && event.program->kind != events::ProgramEvent::page_fault)) continue;
      throw Error(fmt::format("a recording does not hold {}", event.name),
                  "ask with -e for instructions, branches, calls, lines, writes, system calls or signals");
    }
  }

  int replay_all() {
    if (!json_path_.empty()) check_writable(json_path_);
    const replay::Replay replay =
        replay::open_replay(path_, {simulation_, marks_output_, sampling_.given() && !sampling_.exact()});
    check_counter();
    pmu::Job job{.target = {.command = {.arguments = replay.command}}, .events = replay_events()};
    job.software.controller = replay.controller.get();
    std::optional<pmu::Recording> trace;
    if (sampling_.given()) {
      sampling_.apply(job);
      values_.apply(job, true);
      check_events(job);
      pmu::RecorderOptions options = sampling_.recorder_options();
      options.replayed = replay.run;
      trace.emplace(trace_path_, pmu::make_trace_header(job, engines_.check(job)), job, options);
    }
    const pmu::Measurement measurement = engines_.measure(job);
    const StatView view{.palette = Palette::for_descriptor(STDERR_FILENO)};
    print_beside_program(trace ? finish_and_describe(*trace, job, measurement)
                               : format_measurement(job, measurement, view));
    if (!json_path_.empty()) write_json(json_path_, stat_json(job, measurement));
    return measurement.exit_status;
  }

  std::string path_;
  SamplingOptions sampling_;
  ValueOptions values_;
  EngineOptions engines_;
  std::string trace_path_;
  std::string json_path_;
  bool marks_output_ = false;
  bool lists_ = false;
  bool lists_processes_ = false;
  replay::Destination destination_;
  std::optional<uint64_t> process_;
  bool debugs_ = false;
  std::string debugger_;
  std::vector<std::string> debugger_arguments_;
  bool serves_gdb_ = false;
  std::optional<uint64_t> port_;
  std::string simulation_;
  bool forces_ = false;
};

}  // namespace

std::unique_ptr<Command> replay_command() { return std::make_unique<ReplayCommand>(); }

}  // namespace tally::cli
