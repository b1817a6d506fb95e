#include "cli/commands/gate/runner.h"

#include <cstring>
#include <list>

#include "cli/command.h"
#include "core/command_line.h"
#include "core/error.h"
#include "core/log.h"
#include "core/process/stop_request.h"
#include "core/process/subprocess.h"
#include "core/scratch.h"
#include "core/terminal.h"

namespace tally::cli {
namespace {

using report::gate::Benchmark;
using report::gate::Detail;
using report::gate::Run;

constexpr size_t kept_log_bytes = 2000;

process::Launch launch_of(const Benchmark& benchmark, const ScratchDirectory& scratch) {
  process::Launch launch = {.arguments = {process::own_program()},
                            .directory = benchmark.directory,
                            .input = benchmark.input,
                            .errors = scratch.file("errors"),
                            .time_limit = benchmark.time_limit};
  const auto add = [&](const std::vector<std::string>& words) {
    launch.arguments.insert(launch.arguments.end(), words.begin(), words.end());
  };
  if (benchmark.detail == Detail::totals) {
    add({"stat", "--json", scratch.file("result")});
  } else {
    add({"record", "--exact=flat", "-o", scratch.file("result")});
  }
  add({"--deterministic", "--cpu-profile", benchmark.cpu_profile, "--engine", benchmark.engine});
  for (const std::string& event : benchmark.events) add({"--event=" + event});
  for (const std::string& region : benchmark.regions) add({"--region=" + region});
  for (const auto& [name, value] : benchmark.variables) {
    add({"--env=" + name});
    if (value) launch.variables[name] = *value;
  }
  add({"--"});
  add(benchmark.command);
  explain("{}: {}", benchmark.name, join_command_line(launch.arguments));
  return launch;
}

void check_ending(const process::Subprocess::Ending& ending, const Benchmark& benchmark) {
  if (ending.timed_out) {
    throw Error(
        fmt::format("it was stopped at its timeout of {:g} s", static_cast<double>(benchmark.time_limit) / 1e9));
  }
  if (ending.status == benchmark.exit_status) return;
  if (ending.status > 128) {
    throw Error(
        fmt::format("it crashed or was killed: signal {} ({})", ending.status - 128, ::strsignal(ending.status - 128)));
  }
  if (ending.status >= status_error_beside_program)
    throw Error(fmt::format("it could not be measured (status {})", ending.status));
  throw Error(fmt::format("it ended with status {}, and not {}", ending.status, benchmark.exit_status));
}

class RunningBenchmark {
 public:
  RunningBenchmark(const Benchmark& benchmark, Run& run) : benchmark_(benchmark), run_(run) {}

  // Starts it on the first call. True once the Run is filled in.
  bool advance() {
    try {
      if (!process_) process_.emplace(launch_of(benchmark_, scratch_));
      const std::optional<process::Subprocess::Ending> ending = process_->poll();
      if (!ending) return false;
      run_.wall_time = ending->wall_time;
      check_ending(*ending, benchmark_);
      run_.counts = read_counts(scratch_.file("result"), benchmark_);
    } catch (const Error& error) {
      run_.error = error.what();
      run_.log = process::end_of_file(scratch_.file("errors"), kept_log_bytes);
    }
    return true;
  }

 private:
  const Benchmark& benchmark_;
  Run& run_;
  ScratchDirectory scratch_;
  std::optional<process::Subprocess> process_;
};

}  // namespace

std::vector<Run> run_benchmarks(std::span<const Benchmark> benchmarks, size_t jobs) {
  std::vector<Run> runs(benchmarks.size());
  const process::StopSignals signals(std::nullopt);
  Progress progress("measuring");
  std::list<RunningBenchmark> running;
  for (size_t next = 0; next < benchmarks.size() || !running.empty(); process::pause_between_polls()) {
    for (; next < benchmarks.size() && running.size() < jobs; ++next)
      running.emplace_back(benchmarks[next], runs[next]);
    running.remove_if([](RunningBenchmark& benchmark) { return benchmark.advance(); });
    progress.update(next - running.size(), benchmarks.size());
  }
  return runs;
}

}  // namespace tally::cli
